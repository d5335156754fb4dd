/* Which tasks a run traces, and for how long; and the PID filters of tracefs that select them. */
#pragma once

#include "record/host/child.h"
#include "record/host/pid_namespace.h"
#include "record/host/session.h"

struct scope_options {
	pid_t pid; /* its threads, with the threads and processes that they start from now on */
	pid_t tid; /* this thread alone */
	const char *cgroup; /* its tasks, and those of the groups below it */
	bool all;
	const char *comm; /* of those tasks, or of all, the ones with this name; it may have a * */
	double duration;
	/* Ends the run, and is what is watched unless one of the above is. It may be NULL. */
	char *const *command;
	const char *user; /* who runs the command, or NULL for our own user */
};

enum scope_kind {
	SCOPE_SYSTEM, /* which a `cgroup` or a `comm` may narrow */
	SCOPE_COMMAND,
	SCOPE_PROCESS,
	SCOPE_THREAD,
};

enum scope_kind scope_kind(const struct scope_options *options);

/* The task of --pid or --tid, or 0. */
static inline pid_t scope_task(const struct scope_options *options)
{
	return options->pid ?: options->tid;
}

/* Whether something other than COMMAND says which tasks to watch. */
static inline bool scope_names_tasks(const struct scope_options *options)
{
	return scope_task(options) || options->cgroup || options->comm;
}

/* The kernel's event filter for `comm`, or NULL. Free it. */
char *scope_event_filter(const struct scope_options *options);

/* Drops the threads (pid_t) that `comm` or `cgroup` leaves out. */
void scope_narrow_threads(const struct scope_options *options, GArray *threads);

/* Fails with ERROR_USAGE if the options disagree, and otherwise if their task or user does not
 * exist. */
bool scope_check(const struct scope_options *options, GError **error);

/* Like "the command `ls -l` and its children". Call it while the task lives, and free it. */
char *scope_describe(const struct scope_options *options);

/* What ends the run. `child` is the held command, or NULL; the same goes for all below. */
struct watch_options scope_watch(const struct scope_options *options, struct child *child);

/* The pid_t of each thread that is in scope now, as we see them. None for SCOPE_SYSTEM. */
GArray *scope_threads(const struct scope_options *options, struct child *child, GError **error);

/* The PID by which tracefs knows a task that ignores SIGWINCH, as our held child does; or 0. */
pid_t scope_kernel_pid(struct session *session, pid_t pid, GError **error);

enum scope_filter {
	SCOPE_EVENTS,	 /* set_event_pid */
	SCOPE_FUNCTIONS, /* set_ftrace_pid, for the function tracer */
};

/*
 * Confines one of the session's instances to the scope. Inside a PID namespace that works for a
 * command, and is refused for --pid, --tid and --cgroup. For a `cgroup`, see
 * run_confine_to_cgroup().
 */
bool scope_apply(const struct scope_options *options, struct child *child, struct session *session,
		 const char *instance, enum scope_filter filter, GError **error);

/* Leaves a task out of an instance that watches the whole system. Use it as scope_kernel_pid(). */
bool scope_exclude_task(struct session *session, const char *instance, pid_t task, GError **error);

/* Fails now if scope_apply() would refuse, so that nothing is installed in vain. */
bool scope_check_namespace(const struct scope_options *options, GError **error);
