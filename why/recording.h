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

#include "arch/semantics.h"
#include "debuginfo/kernel_layout.h"

#define MAX_WAKER_DEPTH 32
#define MAX_READ_DEPTH 5
#define MAX_MEMORY_READS 48 /* of one probe, whose definition has a limited length */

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
	char *call;	   /* the function of --call, whose returns are the failures; or NULL */
	/* With -x, the file that has that function. The layout's modules are then the process's
	 * files, by path, and their bases are load biases. */
	char *program;
};

/* A chain of loads that starts at a register: each offset is added to what the last one gave. */
struct memory_read {
	int32_t base, depth;
	int32_t offsets[MAX_READ_DEPTH];
};

/*
 * The machine's state before a probed instruction ran. The sample of a call is that at its entry,
 * and is followed by `words` more, each of which has an address in registers[0] and the eight
 * bytes there in `memory`.
 */
struct recorded_sample {
	uint64_t registers[MAX_REGISTERS]; /* in the order of struct semantics */
	uint64_t memory;		   /* the memory operand, if the instruction compares one */
	uint8_t register_count;
	bool has_memory;
	uint32_t words;
};

/* Finds `size` bytes among the words that follow a call's sample. */
bool sample_read_memory(const struct recorded_sample *entry, uint64_t address, uint8_t size,
			uint64_t *bits);

/* How a task learnt of an error. The numbers are those of the file. */
enum delivery {
	DELIVERY_RESULT = 0,	   /* the call returned it, or else sent it as a netlink reply */
	DELIVERY_SOCKET_ERROR = 1, /* getsockopt(SO_ERROR) succeeded, and gave it */
	DELIVERY_COMPLETION = 2,   /* it is the result in an io_uring completion */
	DELIVERY_RETURN = 3,	   /* the function of --call returned it. Its entry is event 0 */
	DELIVERIES
};

/* One that a program was seen to make, and that failed unless `error` is 0. */
struct system_call {
	int64_t number;
	uint64_t arguments[SYSCALL_ARGUMENTS];
	int error;
};

/* A call that the function tracer saw, or the hit of a probe. */
struct recorded_event {
	uint64_t address; /* of the callee, or of the probe */
	uint64_t value;	  /* the return address, or the result register before the instruction */
	uint32_t cpu_flags;
	uint32_t is_hit : 1;
	uint32_t sample : 31; /* one more than the index of its sample, or 0 */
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
	const struct recorded_sample *samples;
	size_t sample_count;
	enum delivery delivery;
	int64_t returned;      /* with DELIVERY_RETURN; `error` is 0 unless this is an errno */
	const char *messages;  /* what the kernel said during the call, a line each; or NULL */
	const char *lookup;    /* the last path that the kernel looked up by itself, or NULL */
	uint32_t lookup_event; /* how many events came before that */
	uint64_t member;       /* with DELIVERY_SOCKET_ERROR, the address that the error was at */
	const uint64_t *waker; /* the stack of what last woke the task, innermost first */
	size_t waker_count;
};

enum recording_entry_kind {
	ENTRY_PROBE,
	ENTRY_FAILURE,
	ENTRY_STDERR_WRITE,
	ENTRY_OUTPUT_LINE, /* to standard output or standard error */
	ENTRY_EXEC,
	ENTRY_EXIT,
	ENTRY_LOSS,	 /* the trace buffer overflowed */
	ENTRY_ELSEWHERE, /* the hits in another task or in interrupts, as a failure's events */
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
		struct {
			const char *line; /* of ENTRY_OUTPUT_LINE */
			bool discarded;	  /* it was written to /dev/null */
		} output;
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

/* Memory to read whenever the function at `entry` is called. */
struct read_request {
	uint64_t entry;
	const GArray *reads; /* of struct memory_read */
};

struct probe_request {
	GArray *addresses;
	GArray *reads;	 /* of struct read_request */
	bool everywhere; /* their hits are wanted from all tasks and interrupts too */
};

/* Gives the analysis a recording, one run at a time, since each run decides the next one's probes.
 */
struct recording_source {
	const struct recording_header *header;
	/*
	 * Sends the next run to `sink`. It fails with ERROR_INTERRUPTED if there is no further run.
	 */
	bool (*next_run)(struct recording_source *source, const struct probe_request *probes,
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
