/*
 * Runs the user's COMMAND, and waits for a run to end. A run goes:
 *
 *	child_hold, session_begin, probes_install, set the scope, probes_enable,
 *	watch_begin, watch_wait..., probes_disable, results, session_end, child_finish
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct child_options {
	bool stdout_to_stderr;
	bool allow_ptrace; /* while it is held, let our other children attach to it despite Yama */
	const char *user;  /* run it as this user, or NULL */
};

/* As getpwnam(), but it also fails if we have no right to become that user. */
const struct passwd *child_find_user(const char *name, GError **error);

/*
 * Makes a process that will run `command` once released, and until then does nothing. Fails with
 * ERROR_NOT_FOUND or ERROR_CANNOT_RUN where that is plain already.
 */
struct child *child_hold(char *const *command, const struct child_options *options, GError **error);
pid_t child_pid(const struct child *child);

/*
 * Has it make its last system calls before execve(), and then spin in user space, so that none of
 * ours are traced as its own. Call it just before counting starts, or never. NULL is allowed.
 */
void child_prime(struct child *child);

/* Lets it run, and passes our signals on to it. Fails with ERROR_INTERRUPTED if one has come. */
bool child_start(struct child *child, GError **error);
bool child_has_exited(struct child *child);

/*
 * For a back end that ptraces it, and so has to be the one that calls wait(). While `traced` is
 * set, only child_note_exit() tells of its exit. Detach from it before child_finish().
 */
void child_set_traced(struct child *child, bool traced);
void child_note_exit(struct child *child, int wait_status);

/* Lets it run, and passes our signals on to it. watch_begin() calls it. */
void child_release(struct child *child);

/*
 * Waits for it, and gives its exit status, 128+N if signal N killed it. One that outlasts the run
 * without having been signalled is sent SIGTERM, and dying of that gives 0. Sets *error, with
 * ERROR_NOT_FOUND or ERROR_CANNOT_RUN, if execve() failed. A NULL child gives 0.
 */
int child_finish(struct child *child, GError **error);

/* Kills one that was never released, and sends SIGTERM to one that still runs. */
void child_free(struct child *child);

typedef struct child Child;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Child, child_free)

/* What ends a run, besides a signal. Any member may be 0. */
struct watch_options {
	struct child *child;
	double duration; /* seconds from watch_begin() */
	pid_t pid;	 /* a process or thread, not our child, whose exit ends it */
};

struct watch {
	struct watch_options options;
	gint64 deadline;
	bool signalled;
};

enum watch_result {
	WATCH_GOES_ON, /* the time given has passed, or a descriptor is ready */
	WATCH_EXITED,  /* the child or `pid` */
	WATCH_EXPIRED,
	WATCH_SIGNALLED, /* a child has had a moment to exit, so that its last steps are seen */
};

/* Starts the clock and releases the child. It holds nothing that needs freeing. */
struct watch watch_begin(const struct watch_options *options);

/* Waits for the run to end, for `timeout_ms` (-1 for ever), or for one of `fds` as poll() does. */
enum watch_result watch_wait(struct watch *watch, GPollFD *fds, unsigned int count, int timeout_ms);
