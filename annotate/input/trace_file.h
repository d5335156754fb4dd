/*
 * The records of a trace.dat, from all its buffers, in time order. libtracecmd trusts its input, so
 * call this only through subprocess_run().
 */
#pragma once

#include <event-parse.h>
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct trace_file *trace_file_open(const char *path, GError **error);
void trace_file_close(struct trace_file *file);

typedef struct trace_file TraceFile;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TraceFile, trace_file_close)

struct tep_handle *trace_file_tep(const struct trace_file *file);

/* Buffer 0 is the top one, and the others are instances. */
unsigned int trace_file_buffers(const struct trace_file *file);

/* The `uname -r` of the machine that recorded it, or NULL. Free it. */
char *trace_file_release(const struct trace_file *file);

struct trace_visitor {
	/* Failing stops the reading. */
	bool (*record)(void *context, unsigned int buffer, struct tep_record *record,
		       GError **error);
	/* The buffer lacks events from now until then. Comes before the records of that time. */
	void (*gap)(void *context, unsigned int buffer, uint64_t until);
	void *context;
};

/* Reads it all, once. Fails if the file turns out to be damaged. */
bool trace_file_read(struct trace_file *file, const struct trace_visitor *visitor, GError **error);

struct trace_losses {
	uint64_t lost;	  /* events that the kernel dropped, or that the file lacks */
	uint64_t trimmed; /* those of them that the file lacks */
	bool uncounted;	  /* there were more, of an unknown number */
};

/* Known once it has been read. */
struct trace_losses trace_file_losses(const struct trace_file *file);
