#include "record/run.h"

#include <string.h>

#include "lib/util/array.h"
#include "record/cgroup_filter.h"
#include "record/host/signals.h"

/* How long COMMAND is still traced after a signal, so that its handler and exit are seen. */
#define SIGNAL_GRACE (1 * G_TIME_SPAN_SECOND)
/* A pidfd cannot stand for a thread before Linux 6.9, so tasks are polled in /proc. */
#define TASK_POLL_MS 100

struct run {
	struct run_options options;
	struct child *child;
	struct session *session;
	struct cgroup_filter *cgroup;
	const GArray *awaited_tasks;
	enum run_state state;
	gint64 deadline;
	bool started, signalled;
};

struct run *run_new(const struct run_options *options, GError **error)
{
	g_autoptr(Run) run = g_new0(struct run, 1);

	run->options = *options;
	run->options.child.user = options->scope->user;
	signals_catch();
	return run_restart(run, error) ? g_steal_pointer(&run) : NULL;
}

bool run_restart(struct run *run, GError **error)
{
	char *const *command = run->options.scope->command;

	g_clear_pointer(&run->child, child_free);
	run->state = RUN_ACTIVE;
	run->deadline = G_MAXINT64;
	run->started = run->signalled = false;
	if (command)
		run->child = child_hold(command, &run->options.child, error);
	return !command || run->child;
}

void run_free(struct run *run)
{
	if (!run)
		return;
	cgroup_filter_free(run->cgroup);
	session_free(run->session);
	child_free(run->child);
	g_free(run);
}

const struct scope_options *run_scope(const struct run *run)
{
	return run->options.scope;
}

struct child *run_child(const struct run *run)
{
	return run->child;
}

struct session *run_session(struct run *run, GError **error)
{
	if (!run->session)
		run->session = session_begin(error);
	return run->session;
}

bool run_confine_to_cgroup(struct run *run, const char *instance, GError **error)
{
	const char *path = run->options.scope->cgroup;

	if (!path)
		return true;
	if (!scope_check_namespace(run->options.scope, error) ||
	    (!run->cgroup && !(run->cgroup = cgroup_filter_new(run->session, path, error))) ||
	    !cgroup_filter_add_instance(run->cgroup, instance, error))
		return false;
	cgroup_filter_start(run->cgroup);
	return true;
}

void run_add_scope_gaps(const struct run *run, GArray *gaps, const struct map *map)
{
	if (run->cgroup)
		cgroup_filter_add_gaps(run->cgroup, gaps, map);
}

void run_prime(struct run *run)
{
	if (run->cgroup)
		cgroup_filter_start(run->cgroup);
	child_prime(run->child);
}

/* child_start() waits for the exec, which the gate would hold if COMMAND is insmod. */
static bool run_start_child(struct run *run, GError **error)
{
	struct module_gate *gate = session_module_gate(run->session);

	module_gate_exempt(gate, child_pid(run->child));

	bool started = child_start(run->child, error);

	module_gate_exempt(gate, 0);
	return started;
}

bool run_start(struct run *run, GError **error)
{
	double duration = run->options.scope->duration;

	if (!module_gate_start(session_module_gate(run->session), error) ||
	    !(run->child ? run_start_child(run, error) : signals_check("setting up", error)))
		return false;
	if (duration > 0)
		run->deadline = g_get_monotonic_time() + (gint64)(duration * G_USEC_PER_SEC);
	run->started = true;
	return true;
}

bool run_has_started(const struct run *run)
{
	return run->started;
}

void run_end_after_tasks(struct run *run, const GArray *tasks)
{
	run->awaited_tasks = tasks->len ? tasks : NULL;
}

/* The leader of a process stays a zombie while its other threads run. */
static bool task_has_exited(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/status", pid);
	g_autofree char *status = NULL;

	return !g_file_get_contents(path, &status, NULL, NULL) ||
	       (strstr(status, "\nState:\tZ") && strstr(status, "\nThreads:\t1\n"));
}

static bool run_target_has_exited(struct run *run)
{
	if ((run->child && child_has_exited(run->child)) ||
	    (scope_task(run->options.scope) && task_has_exited(scope_task(run->options.scope))))
		return true;
	if (!run->awaited_tasks)
		return false;
	array_each (pid_t, task, run->awaited_tasks)
		if (!task_has_exited(*task))
			return false;
	return true;
}

static enum run_state run_check(struct run *run)
{
	gint64 now = g_get_monotonic_time();

	if (signals_count() && !run->signalled) {
		run->signalled = true;
		run->deadline = run->child && run->started ? now + SIGNAL_GRACE : now;
	}
	if (run_target_has_exited(run))
		return run->signalled ? RUN_SIGNALLED : RUN_EXITED;
	if (now >= run->deadline)
		return run->signalled ? RUN_SIGNALLED : RUN_EXPIRED;
	return RUN_ACTIVE;
}

/* Serves the module gate and follows the cgroup meanwhile. Returns whether one of `fds` is ready.
 */
static bool run_poll(struct run *run, GPollFD *fds, unsigned int count, int timeout_ms)
{
	struct module_gate *gate = session_module_gate(run->session);
	g_autofree GPollFD *all = g_new(GPollFD, count + MODULE_GATE_FDS + 1);
	int ready;

	for (unsigned int i = 0; i < count; i++)
		all[i] = fds[i];
	module_gate_fds(gate, all + count);
	all[count + MODULE_GATE_FDS] =
		(GPollFD){ .fd = run->cgroup ? cgroup_filter_descriptor(run->cgroup) : -1,
			   .events = G_IO_IN };
	ready = signals_poll(all, count + MODULE_GATE_FDS + 1, timeout_ms);
	if (run->cgroup)
		cgroup_filter_update(run->cgroup);

	int ready_for_caller = 0;

	for (unsigned int i = 0; i < count; i++) {
		fds[i].revents = all[i].revents;
		ready_for_caller += fds[i].revents != 0;
	}
	if (ready > ready_for_caller)
		module_gate_serve(gate);
	return ready_for_caller;
}

enum run_state run_wait(struct run *run, GPollFD *fds, unsigned int count, int timeout_ms)
{
	int longest_ms = scope_task(run->options.scope) || run->awaited_tasks || run->cgroup
				 ? TASK_POLL_MS
				 : G_MAXINT;
	gint64 until = timeout_ms < 0
			       ? G_MAXINT64
			       : g_get_monotonic_time() + timeout_ms * G_TIME_SPAN_MILLISECOND;

	for (bool done = false; run->state == RUN_ACTIVE;) {
		run->state = run_check(run);
		if (run->state != RUN_ACTIVE || done)
			break;

		gint64 left = MIN(until, run->deadline) - g_get_monotonic_time();
		int wait_ms = left <= 0 ? 0 : (int)MIN(left / 1000 + 1, longest_ms);

		done = run_poll(run, fds, count, wait_ms) || g_get_monotonic_time() >= until;
	}
	return run->state;
}

enum run_state run_state(const struct run *run)
{
	return run->state;
}

bool run_end_session(struct run *run, GError **error)
{
	return !run->session || session_end(run->session, error);
}

int run_finish(struct run *run, GError **error)
{
	return child_finish(run->child, error);
}
