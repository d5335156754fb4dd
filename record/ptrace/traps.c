#include "record/ptrace/traps.h"

#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "record/ptrace/signal_state.h"
#include "record/ptrace/task.h"

static void threads_read_masks(const struct task *task)
{
	GHashTableIter iterator;
	struct task *other;

	g_hash_table_iter_init(&iterator, task->tracer->tasks);
	while (g_hash_table_iter_next(&iterator, NULL, (void **)&other))
		if (other->space == task->space && other != task) {
			g_autofree char *status = tracee_read_status(other->tid);

			other->blocked = status_number(status, "SigBlk", 0, 16);
		}
}

void traps_update_libraries(struct task *task)
{
	struct address_space *space = task->space;
	bool was_instrumented = space->instrumented;

	if (space->released)
		return;
	if (!address_space_update(space, task->tracer->files, task->tid))
		task_report_gap(task, GAP_UNREADABLE);
	if (was_instrumented || !space->instrumented)
		return;
	signal_state_read(task);
	if (space->tasks > 1)
		threads_read_masks(task);
}

static void hook_run(struct task *task, const struct hook *hook,
		     const struct tracee_registers *registers)
{
	const uint64_t *first_argument =
		hook->arguments_ready ? &tracee_register(registers, syscall_arguments[0]) : NULL;

	/* Without HOOK_SIGNALS, or once it is detached, the program could see a reset action. */
	if (!task->space->instrumented || hook->kind == HOOK_PTRACE)
		signal_state_restore(task);
	if (hook->kind == HOOK_LOADER)
		traps_update_libraries(task);
	else if (hook->kind == HOOK_PTRACE ||
		 signal_state_depends_on(hook->syscall, first_argument))
		task->hooked_calls++;
}

/* Whether the trap was a breakpoint's. If so, the task is set to go on as if there had been none.
 */
static bool trap_take(struct task *task, struct trap trap, int raised,
		      struct tracee_registers *registers, const struct hook **hook)
{
	uint64_t resume;
	bool taken = address_space_offer_trap(task->space, trap, &resume);

	*hook = trap.kind == TRAP_ARRIVED
			? NULL
			: address_space_find_hook(task->space, trap.address, &resume);
	if (!taken && !*hook)
		return false;
	if (*hook && (*hook)->kind != HOOK_LOADER)
		tracee_register(registers, syscall_number) = (*hook)->syscall;
	if (resume != tracee_register(registers, pc)) {
		tracee_register(registers, pc) = resume;
		tracee_set_registers(task->tid, registers);
	}
	if (*hook && (*hook)->in_notifier && !task->space->instrumented)
		signal_state_read_notifier(task, tracee_register(registers, sp));
	/* Nothing tells the signal state at a system call's hook without HOOK_SIGNALS. */
	if (raised && (task->space->instrumented || (*hook && (*hook)->kind == HOOK_LOADER)))
		signal_state_repair(task, raised);
	return true;
}

/*
 * A signal is dropped if another of its number is pending. So a breakpoint may have fired, and
 * unblocked its signal, although the one that arrives is the program's own.
 */
static bool signal_is_only_a_trap(struct task *task, const siginfo_t *info,
				  struct tracee_registers *registers)
{
	const struct breakpoint_support *support = tracee_support();
	uint64_t pc = tracee_register(registers, pc);
	bool executed = info->si_signo == SIGTRAP && info->si_code == support->trap_si_code;
	struct trap trap = { .kind = executed ? TRAP_EXECUTED : TRAP_POSSIBLE,
			     .tid = task->tid,
			     .address = pc - support->trap_advance,
			     .registers = registers,
			     .has_siblings = task->space->tasks > 1,
			     .start_stepping = &task->stepping };
	const struct hook *hook;

	if (info->si_signo == SIGTRAP && (executed || info->si_code <= 0) &&
	    trap_take(task, trap, SIGTRAP, registers, &hook)) {
		if (hook && executed)
			hook_run(task, hook, registers);
		else if (hook && hook->kind != HOOK_LOADER)
			task->hooked_calls++;
		else if (hook)
			address_space_update(task->space, task->tracer->files, task->tid);
		return executed;
	}
	/* No handler may see, or return to, the place that a branch has been redirected to. */
	trap.kind = TRAP_ARRIVED;
	trap.address = pc;
	return !executed &&
	       trap_take(task, trap, info->si_signo == SIGILL ? SIGILL : 0, registers, &hook) &&
	       info->si_signo == SIGILL && info->si_code > 0;
}

void traps_handle_signal(struct task *task)
{
	struct tracee_registers registers;
	int signal = WSTOPSIG(task->status);
	siginfo_t info;

	if (ptrace(PTRACE_GETSIGINFO, task->tid, 0, &info) != 0 ||
	    !tracee_get_registers(task->tid, &registers)) {
		task_resume(task, signal);
	} else if (task->stepping && signal == SIGTRAP && info.si_code > 0 &&
		   info.si_code != tracee_support()->trap_si_code) {
		signal_state_repair(task, SIGTRAP);
		task->stepping = task->tracer->client->thread_step(
			task->tracer->client->data, task->space, task->tid, &registers);
		task_resume(task, 0);
	} else if (signal_is_only_a_trap(task, &info, &registers)) {
		task_resume(task, 0);
	} else {
		tracee_undo_interruption(task->tid, &registers);
		task_resume(task,
			    signal_state_deliver(task, &info, tracee_register(&registers, sp)));
	}
}

/* The task that a system call is about to put under another tracer, or NULL. */
static struct task *syscall_find_tracee(struct task *task)
{
	const uint64_t *arguments = task->syscall.entry.args;
	uint64_t number = task->syscall.entry.nr;

	if ((number == SYS_clone && arguments[0] & CLONE_UNTRACED) ||
	    (number == SYS_ptrace && arguments[0] == PTRACE_TRACEME))
		return task;
	if (number == SYS_ptrace && (arguments[0] == PTRACE_ATTACH || arguments[0] == PTRACE_SEIZE))
		return task_find(task->tracer, (pid_t)arguments[1]);
	return NULL;
}

/* A thread can have only one tracer, so we give it up before the call goes ahead. */
static void task_make_way(struct task *task, struct task *tracee)
{
	bool is_clone = task->syscall.entry.nr == SYS_clone;

	task_report_gap(task, is_clone ? GAP_LEAK_CHECK : GAP_USES_PTRACE);
	task->awaited = g_rc_box_acquire(tracee->space);
	task->tracer->held++;
	task_release(tracee);
}

static bool task_must_wait(const struct task *task)
{
	GHashTableIter iterator;
	struct task *other;

	/* The parent of a vfork() cannot stop until its child has gone on. */
	if (task->syscall.entry.nr == SYS_ptrace && task->syscall.entry.args[0] == PTRACE_TRACEME)
		return false;
	g_hash_table_iter_init(&iterator, task->tracer->tasks);
	while (g_hash_table_iter_next(&iterator, NULL, (void **)&other))
		if (other->space == task->awaited && !other->awaited)
			return true;
	return false;
}

void traps_release_held(struct tracer *tracer)
{
	g_autoptr(GList) tasks = tracer->held ? g_hash_table_get_values(tracer->tasks) : NULL;

	for (GList *item = tasks; item; item = item->next) {
		struct task *task = item->data;

		if (!task->awaited || task_must_wait(task))
			continue;
		g_clear_pointer(&task->awaited, address_space_unref);
		tracer->held--;
		if (task->space->released)
			task_detach(task);
		else
			task_resume(task, 0);
		if (task->gone)
			task_free(task);
	}
}

static bool syscall_has_hook(uint64_t number)
{
	return number == SYS_rt_sigaction || number == SYS_rt_sigprocmask || number == SYS_ptrace ||
	       number == SYS_clone;
}

void traps_handle_syscall(struct task *task)
{
	struct __ptrace_syscall_info info = { 0 };
	bool was_in_syscall = task->syscall.op == PTRACE_SYSCALL_INFO_ENTRY;

	ptrace(PTRACE_GET_SYSCALL_INFO, task->tid, sizeof(info), &info);
	if (info.op != PTRACE_SYSCALL_INFO_ENTRY) {
		if (was_in_syscall)
			signal_state_note_exit(task, !info.exit.is_error);
		task->syscall.op = PTRACE_SYSCALL_INFO_NONE;
		task_resume(task, 0);
		return;
	}
	task->syscall = info;
	task->hooked_calls -= task->hooked_calls && syscall_has_hook(info.entry.nr);
	signal_state_note_entry(task);

	struct task *tracee = syscall_find_tracee(task);

	if (tracee && tracee->space)
		task_make_way(task, tracee);
	else
		task_resume(task, 0);
}
