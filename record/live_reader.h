/*
 * Reads a buffer instance while it is being written, in time order across CPUs. It holds one page
 * for each CPU, however far behind it falls. libtracefs reads the pages. Its own merging loop,
 * tracefs_iterate_raw_events(), drops the pages that it holds whenever it returns, so it cannot
 *keep a record back until the other CPUs have committed their earlier ones.
 *
 *	live = live_open(instance, probes->group, ...);
 *	reader = reader_new(live_formats(live));
 *	while the run goes on:
 *		live_advance(live, false);
 *		while ((record = live_next(live)))
 *			reader_read(reader, record, &error);
 *	turn tracing_on off, and do that once more with live_advance(live, true);
 */
#pragma once

#include <event-parse.h>
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* How often to advance, so that lines appear promptly and the buffers seldom fill. */
#define LIVE_PERIOD_MS 20

struct live_options {
	const char *instance;
	/* Whose formats are needed, up to NULL; "ftrace" is implied. GROUP/EVENT names just one. */
	const char *const *groups;
	unsigned int buffer_kb; /* for each CPU; 0 for a default that suits their number */
};

/* For each CPU. */
unsigned int live_default_buffer_kb(void);

/*
 * Call it once the events exist, and before they are turned on: it sets the instance's clock to
 * CLOCK_MONOTONIC, and sizes its buffers. Free it before the instance is removed.
 */
struct live *live_open(const struct live_options *options, GError **error);
void live_free(struct live *live);

typedef struct live Live;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Live, live_free)

struct tep_handle *live_formats(const struct live *live);

/*
 * Lets live_next() give the records up to a moment ago, as a CPU may be in the middle of writing a
 * later one; or all of them if tracing has `stopped`. Gives that time, in nanoseconds.
 */
uint64_t live_advance(struct live *live, bool stopped);

/*
 * The next record, which lasts until the next call, or NULL if there are no more for now. Its
 * `missed_events` is the number that its CPU lost just before it, or -1 if those were counted with
 * an earlier loss.
 */
struct tep_record *live_next(struct live *live);

/* The record that follows the latest on its CPU, such as its stack, or NULL. It is not used up. */
struct tep_record *live_peek(struct live *live);

/* The name that a task had at the time of the latest record. */
const char *live_comm(struct live *live, int pid);
