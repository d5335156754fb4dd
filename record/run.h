/*
 * The life of a run, which record, stream, cover and why share: start COMMAND at the right moment,
 * wait for the run to end, restore the kernel, and collect COMMAND's exit status.
 *
 *	run = run_new(&options, error);		COMMAND is forked, and waits
 *	session = run_session(run, error);	only a back end that uses tracefs calls this
 *	... set the probes and turn them on ...
 *	run_prime(run);
 *	... start recording or counting ...
 *	run_start(run, error);			COMMAND runs
 *	while (run_wait(run, ...) == RUN_ACTIVE)
 *		... read ...
 *	... stop, and read the results ...
 *	run_end_session(run, error);		the probes are removed
 *	status = run_finish(run, error);	COMMAND has exited
 *
 * Without run_session(), a run needs no root, tracefs or journal.
 */
#pragma once

#include "lib/map/map.h"
#include "record/scope.h"

struct run_options {
	const struct scope_options *scope; /* must outlive the run */
	struct child_options child;	   /* its `user` is taken from the scope */
};

enum run_state {
	RUN_ACTIVE,
	RUN_EXITED,    /* COMMAND has exited, or the task of --pid or --tid has */
	RUN_EXPIRED,   /* --duration has passed */
	RUN_SIGNALLED, /* COMMAND has had a second to exit, so that its last steps are traced */
};

/* Catches signals, and forks the scope's COMMAND if it has one. Fails as child_hold() does. */
struct run *run_new(const struct run_options *options, GError **error);

/* Ends the session if it is still open. A COMMAND that still runs is sent SIGTERM. */
void run_free(struct run *run);

typedef struct run Run;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Run, run_free)

const struct scope_options *run_scope(const struct run *run);

/* COMMAND's process, or NULL if there is none. The run owns it. */
struct child *run_child(const struct run *run);

/* The run's session, which the first call begins. Make that call before starting any thread. */
struct session *run_session(struct run *run, GError **error);

/* Applies --cgroup, if it was given, to an instance. run_wait() then keeps that up to date. */
bool run_confine_to_cgroup(struct run *run, const char *instance, GError **error);

/* Adds to an array of struct probe_gap where that fell behind. */
void run_add_scope_gaps(const struct run *run, GArray *gaps, const struct map *map);

/* Calls child_prime() on COMMAND, if there is one. */
void run_prime(struct run *run);

/*
 * Releases COMMAND and starts the clock of --duration. If a signal has arrived it fails with
 * ERROR_INTERRUPTED, and COMMAND never runs.
 */
bool run_start(struct run *run, GError **error);
bool run_has_started(const struct run *run);

/*
 * Waits for the run to end, for `timeout_ms` (-1 means no limit), or for one of `fds` as poll()
 * does. Once the run has ended, it returns at once with the same state.
 */
enum run_state run_wait(struct run *run, GPollFD *fds, unsigned int count, int timeout_ms);

/* The state that run_wait() last returned. */
enum run_state run_state(const struct run *run);

/* Makes the run also end once all of these tasks (pid_t) have exited. The array must outlive it. */
void run_end_after_tasks(struct run *run, const GArray *tasks);

/* Calls session_end(), if there is a session. Do it before run_finish(), which can take long. */
bool run_end_session(struct run *run, GError **error);

/* Waits for COMMAND, and returns its exit status as child_finish() does; 0 if there is none. */
int run_finish(struct run *run, GError **error);

/* After run_finish(), forks COMMAND again for another run_start(). The session stays as it is. */
bool run_restart(struct run *run, GError **error);
