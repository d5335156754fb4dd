/*
 * A perf ring buffer for each CPU that is present, online or not, which the events of many tasks
 * share. Each ring has a reader thread. The readers have the highest ordinary priority (nice -20),
 * so they run ahead of the tasks that fill the rings, but never ahead of a real-time task.
 */
#pragma once

#include <glib.h>
#include <linux/perf_event.h>
#include <stdbool.h>

/* Runs in any thread, but never twice at once for one ring. `ring` is below rings_count(). */
typedef void ring_handler(void *context, unsigned int ring, const struct perf_event_header *record);

struct ring_options {
	size_t size;	    /* in bytes, a power of two */
	size_t wake_at;	    /* bytes that wake its thread */
	ring_handler *take; /* gets each record */
	void *context;
	/* Wake each reader on its ring's CPU, so that it preempts the task that wrote. */
	bool preempt_writer;
};

struct rings *rings_new(const struct ring_options *options, GError **error);
void rings_free(struct rings *rings);

unsigned int rings_count(const struct rings *rings);

/*
 * Opens the event for the task on each CPU, and adds the descriptors to `fds`. It is enabled unless
 * `enable_on_exec` is set. A task that has gone is no error. `filter` may be NULL.
 */
bool rings_attach(struct rings *rings, struct perf_event_attr attr, pid_t task, const char *filter,
		  GArray *fds, GError **error);

/* Hands over all that has been written so far. */
void rings_drain(struct rings *rings);

/* Whether some ring has been full, so that the kernel may have dropped records. Drain first. */
bool rings_overflowed(const struct rings *rings);

/* Whether a CPU that has no ring is present now: it was plugged in after rings_new(). */
bool rings_miss_a_cpu(const struct rings *rings);

/* perf_event_open() with the monotonic clock. Gives a descriptor, or -1 with errno. */
int perf_open(struct perf_event_attr attr, pid_t task, int cpu);

/* An array of int that closes them as they are removed. */
GArray *descriptors_new(void);
