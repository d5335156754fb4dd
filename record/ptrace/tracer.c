/* The event loop, and the events that make and end processes. */
#include <errno.h>
#include <linux/sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "record/ptrace/inject.h"
#include "record/ptrace/privileges.h"
#include "record/ptrace/signal_state.h"
#include "record/ptrace/task.h"
#include "record/ptrace/traps.h"

/*
 * A task is detached when it starts to exit. Otherwise a leader that exits before its threads would
 * stay with us as a zombie, and EXITKILL would kill those threads when we end.
 */
#define TRACE_OPTIONS                                                                          \
	(PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC | \
	 PTRACE_O_TRACEEXIT | PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL)

/* A parent reports a new child at once, unless it is killed first. */
#define ORPHAN_TIMEOUT (2 * G_TIME_SPAN_SECOND)
/* Test harnesses often signal a server and exit, without waiting for it. */
#define EXIT_GRACE (200 * G_TIME_SPAN_MILLISECOND)
#define TIMER_TICK_NANOSECONDS (10 * 1000 * 1000)

static volatile sig_atomic_t end_requested;

static void on_terminate(int number G_GNUC_UNUSED)
{
	end_requested = true;
	raise(SIGCHLD);
}

struct tracer *tracer_attach(pid_t pid, const struct tracer_client *client)
{
	struct rlimit files;
	sigset_t mask;

	/* Each process takes a descriptor. */
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	sigemptyset(&mask);
	sigaddset(&mask, SIGCHLD);
	signal(SIGCHLD, SIG_DFL);
	signal(SIGTERM, on_terminate);
	sigprocmask(SIG_SETMASK, &mask, NULL);
	if (ptrace(PTRACE_SEIZE, pid, 0, TRACE_OPTIONS) != 0)
		return NULL;

	struct tracer *tracer = g_new(struct tracer, 1);

	*tracer = (struct tracer){ .client = client,
				   .files = file_cache_new(client),
				   .tasks = g_hash_table_new(NULL, NULL),
				   .deferred = array_new(struct task_event) };

	struct task *task = task_get(tracer, pid);

	task->started = true;
	task_set_context(task, address_space_new(client, pid), signal_actions_new(NULL));
	return tracer;
}

/* The flags of the clone that the task has just made. */
static uint64_t task_clone_flags(const struct task *task)
{
	struct tracee_registers registers;
	int event = status_event(task->status);

	if (tracee_get_registers(task->tid, &registers)) {
		uint64_t number = tracee_register(&registers, syscall_in_progress);
		uint64_t flags = tracee_register(&registers, syscall_arguments[0]);

		if (number == SYS_clone ||
		    (number == SYS_clone3 &&
		     address_space_read(task->space, flags, &flags, sizeof(flags))))
			return flags;
	}
	return event == PTRACE_EVENT_CLONE   ? CLONE_VM | CLONE_SIGHAND
	       : event == PTRACE_EVENT_VFORK ? CLONE_VM
					     : 0;
}

static bool task_set_dumpable(struct task *task, uint64_t instruction, bool dumpable)
{
	return inject_syscall(task,
			      &(struct injected_call){ .number = SYS_prctl,
						       .arguments = { PR_SET_DUMPABLE, dumpable },
						       .instruction = instruction });
}

/*
 * The child of a process that has turned off core dumps has its breakpoints, but its memory cannot
 * be opened to remove them. So the child turns them on for that moment, before it runs.
 */
static void task_open_undumpable(struct task *task)
{
	struct tracee_registers registers;

	if (!tracee_get_registers(task->tid, &registers))
		return;

	uint64_t instruction = tracee_register(&registers, pc) - tracee_support()->syscall.size;

	if (task_set_dumpable(task, instruction, true)) {
		address_space_open_memory(task->space, task->tid);
		task_set_dumpable(task, instruction, false);
	}
}

/* Call it once a new task has stopped and has an address space. */
static void task_start(struct task *task)
{
	task->started = true;
	task->blocked = tracee_get_signal_mask(task->tid);
	if (task->tracer->ending)
		task_release(task);
	task_resume(task, 0);
}

/* Its first stop comes before it runs, so waiting for that does not take long. */
static bool task_await_first_stop(struct task *task)
{
	GArray *deferred = task->tracer->deferred;

	for (guint i = 0; i < deferred->len && !task->status; i++) {
		struct task_event event = g_array_index(deferred, struct task_event, i);

		if (event.tid != task->tid)
			continue;
		if (status_event(event.status) != PTRACE_EVENT_STOP)
			return false;
		task->status = event.status;
		g_array_remove_index(deferred, i);
	}
	return task->status || inject_await_stop(task);
}

static void task_inherit(struct task *child, struct task *parent)
{
	uint64_t flags = task_clone_flags(parent);
	struct address_space *space =
		flags & CLONE_VM ? g_rc_box_acquire(parent->space)
				 : address_space_new(parent->tracer->client, child->tid);

	task_set_context(child, space,
			 flags & CLONE_SIGHAND ? g_rc_box_acquire(parent->actions)
					       : signal_actions_new(parent->actions));
	if (flags & CLONE_CLEAR_SIGHAND)
		signal_actions_drop_handlers(child->actions);
	if (flags & CLONE_VM)
		return;
	child->handler_sp = parent->handler_sp;
	if (space->memory < 0 && errno == EACCES && parent->space->memory >= 0 &&
	    task_await_first_stop(child))
		task_open_undumpable(child);
	address_space_inherit(space, parent->space);
}

static void task_handle_clone(struct task *task)
{
	unsigned long tid = 0;

	/* A child that was killed at once may have been reported, and forgotten, already. */
	if (ptrace(PTRACE_GETEVENTMSG, task->tid, 0, &tid) != 0 ||
	    (!task_find(task->tracer, (pid_t)tid) &&
	     waitid(P_PID, tid, &(siginfo_t){ 0 }, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0)) {
		task_resume(task, 0);
		return;
	}

	struct task *child = task_get(task->tracer, (pid_t)tid);

	if (!child->space)
		task_inherit(child, task);
	task_resume(task, 0);
	if (child->status && !child->started)
		task_start(child);
	if (child->gone)
		task_free(child);
}

static void task_handle_exec(struct task *task)
{
	struct signal_actions *actions = signal_actions_new(task->actions);
	bool released = task->space->released;

	signal_actions_drop_handlers(actions);
	*task = (struct task){ .tracer = task->tracer,
			       .tid = task->tid,
			       .status = task->status,
			       .space = task->space,
			       .actions = task->actions,
			       .started = true };
	task_set_context(task, address_space_new(task->tracer->client, task->tid), actions);
	if (privileges_were_withheld(task->tid)) {
		task_report_gap(task, GAP_PRIVILEGED);
		if (privileges_repeat_exec(task)) {
			task_detach(task);
			return;
		}
	}
	traps_update_libraries(task);
	/* The loader's hook may have no notifier to tell the state. */
	if (!task->space->instrumented) {
		signal_state_restore(task);
		signal_state_read(task);
	}
	if (released)
		task_release(task);
	task_resume(task, 0);
}

/* A thread that calls exec takes over the id of its leader. */
static void tracer_rename_thread(struct tracer *tracer, pid_t tid)
{
	unsigned long former = tid;

	ptrace(PTRACE_GETEVENTMSG, tid, 0, &former);

	struct task *thread = task_find(tracer, (pid_t)former), *leader = task_find(tracer, tid);

	if (!thread || thread == leader)
		return;
	if (leader) {
		task_remove(leader);
		task_free(leader);
	}
	g_hash_table_remove(tracer->tasks, GINT_TO_POINTER(thread->tid));
	thread->tid = tid;
	g_hash_table_insert(tracer->tasks, GINT_TO_POINTER(tid), thread);
}

static void task_handle_stop(struct task *task)
{
	int event = status_event(task->status);

	if (event == PTRACE_EVENT_EXIT) {
		task_detach(task);
	} else if (!task->space) {
		task->tracer->unclaimed += !task->unclaimed_since;
		task->unclaimed_since = g_get_monotonic_time();
	} else if (!task->started) {
		task_start(task);
	} else if (event == PTRACE_EVENT_EXEC) {
		task_handle_exec(task);
	} else if (event == PTRACE_EVENT_STOP) {
		signal_state_note_stop(task);
		task_resume(task, 0);
	} else if (event) {
		task_handle_clone(task);
	} else if (WSTOPSIG(task->status) == SYSCALL_STOP) {
		traps_handle_syscall(task);
	} else {
		traps_handle_signal(task);
	}
}

static void tracer_handle(struct tracer *tracer, struct task_event event)
{
	if (WIFSTOPPED(event.status) && status_event(event.status) == PTRACE_EVENT_EXEC)
		tracer_rename_thread(tracer, event.tid);

	struct task *task = task_get(tracer, event.tid);

	task->status = event.status;
	if (WIFSTOPPED(event.status))
		task_handle_stop(task);
	else
		task_remove(task);
	if (task->gone)
		task_free(task);
	traps_release_held(tracer);
}

/* The child of a parent that was killed in fork(). Its memory says which breakpoints it has. */
static void tracer_adopt_orphans(struct tracer *tracer)
{
	g_autoptr(GList) tasks = tracer->unclaimed ? g_hash_table_get_values(tracer->tasks) : NULL;

	for (GList *item = tasks; item; item = item->next) {
		struct task *task = item->data;

		if (!task->unclaimed_since ||
		    g_get_monotonic_time() - task->unclaimed_since < ORPHAN_TIMEOUT)
			continue;
		task_set_context(task, address_space_new(tracer->client, task->tid),
				 signal_actions_new(NULL));
		traps_update_libraries(task);
		task_start(task);
		if (task->gone)
			task_free(task);
	}
}

static gboolean task_is_instrumented(void *tid G_GNUC_UNUSED, void *data,
				     void *unused G_GNUC_UNUSED)
{
	const struct task *task = data;

	return task->space && task->space->instrumented && !task->space->released;
}

static void tracer_end(struct tracer *tracer)
{
	GHashTableIter iterator;
	struct task *task;

	tracer->ending = true;
	g_hash_table_iter_init(&iterator, tracer->tasks);
	while (g_hash_table_iter_next(&iterator, NULL, (void **)&task)) {
		if (task_is_instrumented(NULL, task, NULL))
			task_report_gap(task, GAP_OUTLIVED);
		if (task->space)
			task_release(task);
	}
}

/* Its tid is 0 if there is none yet, and negative if there never will be. */
static struct task_event tracer_poll(struct tracer *tracer)
{
	struct task_event event = { 0 };

	if (!tracer->deferred->len) {
		event.tid = waitpid(-1, &event.status, __WALL | WNOHANG);
		return event;
	}
	event = g_array_index(tracer->deferred, struct task_event, 0);
	g_array_remove_index(tracer->deferred, 0);
	return event;
}

void tracer_run(struct tracer *tracer)
{
	const struct timespec tick = { .tv_nsec = TIMER_TICK_NANOSECONDS };
	gint64 end_by = 0;
	sigset_t children;

	sigemptyset(&children);
	sigaddset(&children, SIGCHLD);
	for (struct task_event event; (event = tracer_poll(tracer)).tid >= 0;) {
		if (event.tid)
			tracer_handle(tracer, event);
		else
			tracer_adopt_orphans(tracer);
		if (end_requested && !tracer->ending) {
			end_by = end_by ?: g_get_monotonic_time() + EXIT_GRACE;
			if (g_get_monotonic_time() >= end_by ||
			    !g_hash_table_find(tracer->tasks, task_is_instrumented, NULL))
				tracer_end(tracer);
		}
		if (!event.tid && g_hash_table_size(tracer->tasks))
			sigtimedwait(&children, NULL, end_by || tracer->unclaimed ? &tick : NULL);
	}
	g_array_unref(tracer->deferred);
	g_hash_table_unref(tracer->tasks);
	file_cache_free(tracer->files);
	g_free(tracer);
}
