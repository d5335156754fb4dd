#include "record/ptrace/signal_state.h"

#include <sys/syscall.h>

#include "record/ptrace/inject.h"

#define HANDLER_DEFAULT 0
#define HANDLER_IGNORE 1
/* A system call further than this below a handler's frame is on another stack. */
#define MAX_HANDLER_STACK (1 << 20)

static const int trap_signals[TRAP_SIGNALS] = { SIGTRAP, SIGILL };

/* The signal's position in trap_signals, or -1. */
static int trap_signal_index(int signal)
{
	for (int i = 0; i < TRAP_SIGNALS; i++)
		if (trap_signals[i] == signal)
			return i;
	return -1;
}

struct signal_actions *signal_actions_new(const struct signal_actions *parent)
{
	struct signal_actions *actions = g_rc_box_new0(struct signal_actions);

	if (!parent)
		return actions;
	*actions = *parent;
	actions->threads = 0;
	/* Another thread may have trapped just before the fork, and not have reported it yet. */
	for (int i = 0; i < TRAP_SIGNALS; i++)
		actions->reset[i] |= parent->threads > 1 && actions->actions[i].handler;
	return actions;
}

void signal_actions_drop_handlers(struct signal_actions *actions)
{
	for (int i = 0; i < TRAP_SIGNALS; i++) {
		bool ignored = actions->actions[i].handler == HANDLER_IGNORE;

		actions->actions[i] = (struct kernel_sigaction){ .handler = ignored };
		actions->reset[i] &= ignored;
	}
}

static bool action_inject(struct task *task, int signal, uint64_t new, uint64_t old, int requeued)
{
	return inject_syscall(task, &(struct injected_call){ .number = SYS_rt_sigaction,
							     .arguments = { signal, new, old,
									    sizeof(task->blocked) },
							     .requeued_signal = requeued });
}

void signal_state_read(struct task *task)
{
	g_autofree char *status = tracee_read_status(task->tid);
	uint64_t ignored = status_number(status, "SigIgn", 0, 16);
	uint64_t caught = status_number(status, "SigCgt", 0, 16);

	task->blocked = status_number(status, "SigBlk", 0, 16);
	for (int i = 0; i < TRAP_SIGNALS; i++) {
		struct kernel_sigaction *action = &task->actions->actions[i];
		uint64_t bit = signal_bit(trap_signals[i]);
		uint64_t scratch = caught & bit ? inject_scratch_address(task) : 0;

		if (task->actions->reset[i])
			continue;
		*action =
			(struct kernel_sigaction){ .handler = ignored & bit ? HANDLER_IGNORE : 0 };
		if (scratch && action_inject(task, trap_signals[i], 0, scratch, 0))
			address_space_read(task->space, scratch, action, sizeof(*action));
	}
}

void signal_state_read_notifier(struct task *task, uint64_t sp)
{
	struct {
		struct kernel_sigaction action;
		uint64_t blocked;
	} saved;
	int index = trap_signal_index(SIGTRAP);

	if (!address_space_read(task->space, sp, &saved, sizeof(saved)))
		return;
	task->blocked = saved.blocked;
	if (saved.action.handler || !task->actions->reset[index])
		task->actions->actions[index] = saved.action;
}

/* Whether the kernel has reset the action to deliver a signal that an instruction raised. */
static bool signal_is_forced(const struct task *task, int index)
{
	return task->blocked & signal_bit(trap_signals[index]) ||
	       task->actions->actions[index].handler == HANDLER_IGNORE;
}

void signal_state_repair(struct task *task, int signal)
{
	int index = trap_signal_index(signal);

	if (task->blocked & signal_bit(signal))
		tracee_set_signal_mask(task->tid,
				       tracee_get_signal_mask(task->tid) | signal_bit(signal));
	if (index >= 0 && signal_is_forced(task, index) && task->actions->actions[index].handler)
		task->actions->reset[index] = true;
}

static bool action_restore(struct task *task, int index, int requeued)
{
	const struct kernel_sigaction *action = &task->actions->actions[index];
	uint64_t scratch = inject_scratch_address(task);

	task->actions->reset[index] = false;
	return scratch && address_space_write(task->space, scratch, action, sizeof(*action)) &&
	       action_inject(task, trap_signals[index], scratch, 0, requeued);
}

void signal_state_restore(struct task *task)
{
	for (int i = 0; i < TRAP_SIGNALS; i++)
		if (task->actions->reset[i] &&
		    (task->actions->actions[i].handler != HANDLER_IGNORE ||
		     task->actions->threads == 1))
			action_restore(task, i, 0);
}

/* Another thread may have trapped, and not have reported it yet. */
static bool handler_is_lost(const struct task *task, int index)
{
	if (task->actions->reset[index] || task->actions->threads == 1)
		return task->actions->reset[index];

	g_autofree char *status = tracee_read_status(task->tid);

	return !(status_number(status, "SigCgt", 0, 16) & signal_bit(trap_signals[index]));
}

/* False if the signal is not to be delivered now. */
static bool trap_signal_prepare(struct task *task, const siginfo_t *info, int index)
{
	struct kernel_sigaction *action = &task->actions->actions[index];

	if (info->si_code > 0 && signal_is_forced(task, index)) /* it is fatal, as without us */
		return true;
	if (action->handler == HANDLER_IGNORE)
		return (task->blocked & signal_bit(info->si_signo)) != 0;
	if (action->handler && handler_is_lost(task, index) &&
	    action_restore(task, index, info->si_signo))
		return false;
	if (action->flags & SA_RESETHAND && !(task->blocked & signal_bit(info->si_signo)))
		action->handler = HANDLER_DEFAULT;
	return true;
}

int signal_state_deliver(struct task *task, const siginfo_t *info, uint64_t sp)
{
	int index = trap_signal_index(info->si_signo);

	if (!task->space->instrumented)
		return index >= 0 && task->actions->reset[index] &&
				       !trap_signal_prepare(task, info, index)
			       ? 0
			       : info->si_signo;
	if (index >= 0 && !trap_signal_prepare(task, info, index))
		return 0;
	/* It stops again at the first instruction of the handler, with the handler's mask. */
	ptrace(PTRACE_INTERRUPT, task->tid, 0, 0);
	task->delivery_sp = sp;
	return info->si_signo;
}

bool signal_state_depends_on(long syscall, const uint64_t *first_argument)
{
	return syscall == SYS_rt_sigprocmask ||
	       (syscall == SYS_rt_sigaction &&
		(!first_argument || trap_signal_index((int)*first_argument) >= 0));
}

/*
 * A handler's return changes the mask. That system call can have no hook, because unwinders know a
 * signal frame by the bytes of its code. So all system calls are traced while a handler runs.
 */
void signal_state_note_stop(struct task *task)
{
	struct tracee_registers registers;

	if (!task->delivery_sp || !tracee_get_registers(task->tid, &registers))
		return;
	task->blocked = tracee_get_signal_mask(task->tid);
	if (tracee_register(&registers, sp) != task->delivery_sp && !task->handler_sp)
		task->handler_sp = tracee_register(&registers, sp);
	task->delivery_sp = 0;
}

void signal_state_note_entry(struct task *task)
{
	const struct __ptrace_syscall_info *call = &task->syscall;

	/* The handler is returning, or longjmp() has left it. */
	if (task->handler_sp - call->stack_pointer - 1 >= MAX_HANDLER_STACK)
		task->handler_sp = 0;
	if (call->entry.nr == SYS_rt_sigaction && call->entry.args[1])
		address_space_read(task->space, call->entry.args[1], &task->new_action,
				   sizeof(task->new_action));
}

static void sigaction_note(struct task *task, int index, uint64_t new, uint64_t old)
{
	struct kernel_sigaction *action = &task->actions->actions[index];
	uint64_t handler = HANDLER_DEFAULT;

	if (old && action->handler &&
	    address_space_read(task->space, old, &handler, sizeof(handler)) && !handler)
		address_space_write(task->space, old, &action->handler, sizeof(handler));
	if (!new)
		return;
	*action = task->new_action;
	task->actions->reset[index] = false;
}

void signal_state_note_exit(struct task *task, bool succeeded)
{
	const uint64_t *arguments = task->syscall.entry.args;
	uint64_t number = task->syscall.entry.nr;
	int index = trap_signal_index((int)arguments[0]);

	if (number == SYS_rt_sigprocmask || number == SYS_rt_sigreturn)
		task->blocked = tracee_get_signal_mask(task->tid);
	else if (number == SYS_rt_sigaction && index >= 0 && succeeded)
		sigaction_note(task, index, arguments[1], arguments[2]);
}
