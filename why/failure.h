/* The system calls that failed in one run, and how to find the same failure in a rerun. */
#pragma once

#include "why/syscall_names.h"
#include "why/trace_event.h"

/* How likely a failure is to be what the user asks about. */
enum weight {
	WEIGHT_NOISE,	 /* the loader's and the locale's searches, a shell's last wait() */
	WEIGHT_QUERY,	 /* the answer to a question, such as isatty() */
	WEIGHT_EXPECTED, /* often an answer more than an error: EAGAIN, ENODATA */
	WEIGHT_LOOKUP,	 /* a file is missing that is only looked at, or not on the command line */
	WEIGHT_NOTABLE,
	WEIGHTS
};

struct failure {
	int pid;
	char *comm;
	char *syscall;	/* or the function of --call */
	int64_t number; /* of the system call */
	bool compat;	/* it was made through the 32-bit ABI */
	char *path;	/* the first that the call was given, or NULL */
	uint64_t arguments[SYSCALL_ARGUMENTS];
	int error;
	enum delivery delivery;
	int64_t returned; /* with DELIVERY_RETURN */
	enum result_kind returned_kind;
	uint64_t time;
	GArray *events;
	struct recorded_sample *samples; /* which the events point into */
	char **messages;		 /* what the kernel said, or NULL */
	char *lookup;			 /* the last path that the kernel looked up by itself */
	uint32_t lookup_event;
	uint64_t member;  /* the address that SO_ERROR read */
	GArray *waker;	  /* the return addresses of what last woke the task */
	uint32_t handler; /* the event of the system call's own function, or MAP_NONE */
	uint32_t reply;	  /* if the error went into a netlink reply, that call; else MAP_NONE */
	bool entered;	  /* false if it was rejected before the call began */
	bool lossy;	  /* some of its events are missing */
	bool ran_probes;
	bool has_path;	    /* it read one, which may be missing from `path` */
	enum weight weight; /* from the call and its errno alone */
	enum weight rank;   /* the weight, adjusted by what its task did next */
	bool quoted;	    /* a message names its error */
	bool reported;	    /* the task went on to write to its standard error, or gave up */
	bool silenced;	    /* that went to /dev/null */
	bool recovered;	    /* the task went on to run another program, or to exit with 0 */
};

void failure_free(struct failure *failure);

/* What the function of --call returned, like "-EINVAL", "NULL" or "3". */
struct errno_name failure_result(const struct failure *failure);

/* The failures that the user asked for. A list that is NULL allows all. */
struct failure_filter {
	GArray *errors;			/* of int */
	GPtrArray *syscalls;		/* names */
	const struct system_call *like; /* a call that an earlier run made, or NULL */
	bool prefer_probed;		/* those that ran the code of a -L */
	char *const *command;
};

struct failure_count {
	char *name; /* like "openat ENOENT" */
	uint64_t count;
};

struct failures {
	const struct failure_filter *filter;
	GPtrArray *kept; /* in time order: the latest few of each weight that the filter allows */
	GArray *counts;	 /* of all, kept or not */
	uint64_t total;
	GPtrArray *elsewhere; /* of struct failure with only events: what other contexts ran */
};

struct failures *failures_new(const struct failure_filter *filter);
void failures_free(struct failures *failures);

typedef struct failures Failures;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Failures, failures_free)

static inline struct failure *failures_at(const struct failures *failures, guint index)
{
	return failures->kept->pdata[index];
}

/* Counts and ranks a failure, and takes ownership. False if the filter has dropped it. */
bool failures_add(struct failures *failures, struct failure *failure);

/* Takes one out of the counts. */
void failures_discount(struct failures *failures, const struct failure *failure);

/* The failure in run `later` that corresponds to `failure` in run `earlier`, or NULL. */
struct failure *failures_match(const struct failures *earlier, const struct failure *failure,
			       const struct failures *later);
bool failure_resembles(const struct failure *a, const struct failure *b);
