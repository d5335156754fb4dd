#include "record/ptrace/task.h"

#include <sys/wait.h>

#include "record/ptrace/signal_state.h"

struct task *task_find(const struct tracer *tracer, pid_t tid)
{
	return g_hash_table_lookup(tracer->tasks, GINT_TO_POINTER(tid));
}

struct task *task_get(struct tracer *tracer, pid_t tid)
{
	struct task *task = task_find(tracer, tid);

	if (task)
		return task;
	task = g_new(struct task, 1);
	*task = (struct task){ .tracer = tracer, .tid = tid };
	g_hash_table_insert(tracer->tasks, GINT_TO_POINTER(tid), task);
	return task;
}

void task_set_context(struct task *task, struct address_space *space,
		      struct signal_actions *actions)
{
	if (task->space) {
		task->space->tasks--;
		task->actions->threads--;
		address_space_unref(task->space);
		g_rc_box_release(task->actions);
	}
	task->space = space;
	task->actions = actions;
	if (space) {
		space->tasks++;
		actions->threads++;
	}
	task->tracer->unclaimed -= task->unclaimed_since != 0;
	task->unclaimed_since = 0;
}

void task_remove(struct task *task)
{
	task_set_context(task, NULL, NULL);
	task->tracer->held -= task->awaited != NULL;
	g_clear_pointer(&task->awaited, address_space_unref);
	g_hash_table_remove(task->tracer->tasks, GINT_TO_POINTER(task->tid));
	task->gone = true;
}

void task_free(struct task *task)
{
	g_free(task);
}

/* If it has just been killed, its exit is still to be reported. */
void task_detach(struct task *task)
{
	if (ptrace(PTRACE_DETACH, task->tid, 0, 0) == 0)
		task_remove(task);
}

static bool task_is_in_group_stop(const struct task *task)
{
	return status_event(task->status) == PTRACE_EVENT_STOP && WSTOPSIG(task->status) != SIGTRAP;
}

/* The kernel keeps a process that job control has stopped in that state. */
static void task_detach_when_clean(struct task *task)
{
	struct tracee_registers registers;
	uint64_t resume;

	if (tracee_has_pending_trap(task->tid)) {
		ptrace(PTRACE_CONT, task->tid, 0, 0);
		return;
	}
	if (tracee_get_registers(task->tid, &registers)) {
		struct trap trap = { .kind = TRAP_ARRIVED,
				     .tid = task->tid,
				     .address = tracee_register(&registers, pc),
				     .registers = &registers };

		if (address_space_offer_trap(task->space, trap, &resume)) {
			tracee_register(&registers, pc) = resume;
			tracee_set_registers(task->tid, &registers);
		} else if (!task_is_in_group_stop(task)) {
			tracee_undo_interruption(task->tid, &registers);
		}
	}
	signal_state_restore(task);
	if (task->status)
		task_detach(task);
}

void task_resume(struct task *task, int signal)
{
	bool in_syscall = task->syscall.op == PTRACE_SYSCALL_INFO_ENTRY;
	bool wants_syscalls =
		!task->space->released && (in_syscall || task->hooked_calls || task->handler_sp);

	/* It died during an injected call, and the event for that is waiting. */
	if (!task->status)
		return;
	if (task->space->released && status_event(task->status) == PTRACE_EVENT_STOP) {
		task_detach_when_clean(task);
		return;
	}
	if (task->space->released)
		ptrace(PTRACE_INTERRUPT, task->tid, 0, 0);
	if (task_is_in_group_stop(task))
		ptrace(PTRACE_LISTEN, task->tid, 0, 0);
	else if (task->stepping && !wants_syscalls && !task->space->released)
		ptrace(PTRACE_SINGLESTEP, task->tid, 0, signal);
	else
		ptrace(wants_syscalls ? PTRACE_SYSCALL : PTRACE_CONT, task->tid, 0, signal);
}

void task_release(struct task *task)
{
	GHashTableIter iterator;
	struct task *other;

	if (task->space->released)
		return;
	address_space_release(task->space, task->tid);
	g_hash_table_iter_init(&iterator, task->tracer->tasks);
	while (g_hash_table_iter_next(&iterator, NULL, (void **)&other))
		if (other->space == task->space && !other->awaited)
			ptrace(PTRACE_INTERRUPT, other->tid, 0, 0);
}

void task_report_gap(const struct task *task, enum tracer_gap gap)
{
	const struct tracer_client *client = task->tracer->client;
	g_autofree char *link = g_strdup_printf("/proc/%d/exe", task->tid);
	g_autofree char *comm = g_strdup_printf("/proc/%d/comm", task->tid);
	g_autofree char *program = g_file_read_link(link, NULL);

	if (program || g_file_get_contents(comm, &program, NULL, NULL))
		client->gap(client->data, gap, g_strchomp(program));
}
