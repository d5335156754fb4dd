/*
 * A recording is all that the analysis learns of the traced machine. It is a header, and then for
 * each run a stream of entries:
 *
 *	ENTRY_PROBE ...		the probes that were added for this run; earlier ones stay
 *	the other kinds ...	what the tasks did, in time order
 *	ENTRY_RUN_END
 *
 * It holds every failed system call, neither filtered nor ranked, and nothing that points into
 * debuginfo: addresses are run-time addresses. why/capture/ produces one while the command runs,
 * and recording_file.h keeps one in a file.
 */
#pragma once

#include <stdbool.h>

#include "debuginfo/kernel_layout.h"

#define SYSCALL_ARGUMENTS 6

/* A function that -L names. */
struct recorded_function {
	char *symbol;
	char *module; /* "" for vmlinux */
	char *build_id;
	uint64_t address; /* in the object's file */
};

struct recording_header {
	struct kernel_layout *layout; /* before the first run */
	char **command;		      /* or NULL */
	bool reruns;	   /* each run starts the command; else it waits for the next failure */
	GArray *functions; /* of struct recorded_function, or NULL if there was no -L */
};

/* A call that the function tracer saw, or the hit of a probe. */
struct recorded_event {
	uint64_t address; /* of the callee, or of the probe */
	uint64_t value;	  /* the return address, or the result register before the instruction */
	uint32_t cpu_flags;
	uint32_t is_hit;
};

struct recorded_failure {
	const char *comm;
	const char *path; /* the first path that the call read, or NULL */
	uint64_t time;
	int64_t number;
	uint64_t arguments[SYSCALL_ARGUMENTS];
	int error;
	uint32_t reply; /* the event of netlink_ack() if the error was sent as a reply, or MAP_NONE
			 */
	bool compat;	/* the number and arguments are those of the 32-bit ABI */
	bool entered;	/* false if it was rejected before the call began */
	bool lossy;	/* some of its events are missing */
	const struct recorded_event *events;
	size_t event_count;
};

enum recording_entry_kind {
	ENTRY_PROBE,
	ENTRY_FAILURE,
	ENTRY_STDERR_WRITE,
	ENTRY_OUTPUT_LINE, /* to standard output or standard error */
	ENTRY_EXEC,
	ENTRY_EXIT,
	ENTRY_LOSS, /* the trace buffer overflowed */
	ENTRY_RUN_END,
	ENTRY_KINDS
};

struct recording_entry {
	enum recording_entry_kind kind;
	int pid;
	union {
		struct {
			uint64_t address;
			bool armed; /* false if the instruction cannot have a probe */
		} probe;
		struct recorded_failure failure;
		const char *line;
		int exit_status;
		uint64_t lost_since; /* the time of the last event before the loss */
		struct {
			int status; /* the command's, if it ran to its end */
			bool final; /* a signal came, or the watched process is gone */
			/* The command may have loaded modules. It is valid until the next one. */
			const struct kernel_layout *layout;
		} end;
	};
};

struct recording_sink {
	/*
	 * The entry is valid during the call. Returning true for a failure ends a run that waits
	 * for one; ENTRY_RUN_END still follows.
	 */
	bool (*take)(void *context, const struct recording_entry *entry);
	void *context;
};

/* Gives the analysis a recording, one run at a time, since each run decides the next one's probes.
 */
struct recording_source {
	const struct recording_header *header;
	/*
	 * Sends the next run to `sink`. `probes` holds the addresses that the analysis wants
	 * probed. It fails with ERROR_INTERRUPTED if there is no further run.
	 */
	bool (*next_run)(struct recording_source *source, const GArray *probes,
			 const struct recording_sink *sink, GError **error);
	/* Called before a long wait between two runs. It may be NULL. */
	void (*pause)(struct recording_source *source);
	/* Called after the last run. It may be NULL. */
	bool (*finish)(struct recording_source *source, GError **error);
	void (*free)(struct recording_source *source);
};

static inline void recording_source_free(struct recording_source *source)
{
	source->free(source);
}

typedef struct recording_source RecordingSource;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RecordingSource, recording_source_free)

static inline bool recording_emit(const struct recording_sink *sink, struct recording_entry entry)
{
	return sink->take(sink->context, &entry);
}

/* An empty array for a header's `functions`, which frees their strings. */
GArray *recorded_functions_new(void);
void recording_header_clear(struct recording_header *header);
