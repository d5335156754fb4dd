#include "record/ptrace/inject.h"

#include <errno.h>
#include <sys/wait.h>

/* Past the red zone of x86-64, with room for two struct sigaction. */
#define SCRATCH_BELOW_SP 192

/* It takes all tasks' events, as a leader's death is reported only after those of its threads. */
bool inject_await_stop(struct task *task)
{
	for (;;) {
		struct task_event event;

		event.tid = waitpid(-1, &event.status, __WALL);
		if (event.tid < 0 && errno == EINTR)
			continue;
		if (event.tid < 0)
			return false;

		int kind = status_event(event.status);

		if (event.tid == task->tid && WIFSTOPPED(event.status) &&
		    kind != PTRACE_EVENT_EXIT && kind != PTRACE_EVENT_EXEC) {
			task->status = event.status;
			return true;
		}
		g_array_append_val(task->tracer->deferred, event);
		if (event.tid == task->tid) {
			task->status = 0;
			return false;
		}
	}
}

/* The signal to pass on from the task's stop. All but SIGSTOP are blocked. */
static int task_stop_signal(const struct task *task)
{
	return !status_event(task->status) && WSTOPSIG(task->status) != SYSCALL_STOP
		       ? WSTOPSIG(task->status)
		       : 0;
}

static bool task_run_to_syscall(struct task *task, int signal)
{
	do {
		if (ptrace(PTRACE_SYSCALL, task->tid, 0, signal) != 0 || !inject_await_stop(task))
			return false;
		signal = task_stop_signal(task);
	} while (WSTOPSIG(task->status) != SYSCALL_STOP && (!signal || signal == SIGSTOP));
	return !signal;
}

/* The kernel finishes the system call that the task is in, and stops it again before user code. */
static bool task_run_to_interrupt(struct task *task)
{
	return ptrace(PTRACE_INTERRUPT, task->tid, 0, 0) == 0 &&
	       ptrace(PTRACE_CONT, task->tid, 0, 0) == 0 && inject_await_stop(task);
}

bool inject_finish_exec(struct task *task)
{
	return status_event(task->status) != PTRACE_EVENT_EXEC || task_run_to_interrupt(task);
}

bool inject_syscall(struct task *task, const struct injected_call *call)
{
	uint64_t instruction = call->instruction ?: address_space_find_syscall(task->space);
	struct tracee_registers saved, registers;

	if (!instruction || !task->status || !inject_finish_exec(task) ||
	    !tracee_get_registers(task->tid, &saved))
		return false;

	uint64_t mask = tracee_get_signal_mask(task->tid);

	registers = saved;
	tracee_register(&registers, pc) = instruction;
	/* The kernel must not restart a call that the thread was in. */
	tracee_register(&registers, syscall_in_progress) = -1;
	tracee_register(&registers, syscall_number) = call->number;
	for (int i = 0; i < SYSCALL_ARGUMENTS; i++)
		tracee_register(&registers, syscall_arguments[i]) = call->arguments[i];
	tracee_set_registers(task->tid, &registers);
	/* A signal that is blocked when it is passed on goes back into the queue. */
	tracee_set_signal_mask(task->tid, UINT64_MAX);

	bool done = task_run_to_syscall(task, call->requeued_signal) &&
		    task_run_to_interrupt(task) && tracee_get_registers(task->tid, &registers);

	tracee_set_registers(task->tid, &saved);
	tracee_set_signal_mask(task->tid, mask);
	return done && (int64_t)tracee_register(&registers, syscall_result) >= 0;
}

uint64_t inject_scratch_address(const struct task *task)
{
	struct tracee_registers registers;

	if (!tracee_get_registers(task->tid, &registers))
		return 0;
	return (tracee_register(&registers, sp) - SCRATCH_BELOW_SP) & ~(uint64_t)15;
}
