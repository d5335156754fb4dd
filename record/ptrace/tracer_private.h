/* The tracer's state, for the files that make it up. */
#pragma once

#include <signal.h>
#include <sys/ptrace.h>

#include "record/ptrace/address_space.h"

/* The signals that breakpoints raise: SIGTRAP, and SIGILL for a redirected branch. */
#define TRAP_SIGNALS 2

/* struct sigaction as the kernel has it. */
struct kernel_sigaction {
	uint64_t handler, flags, restorer, mask;
};

/* The actions of the trap signals, as the program has set them. Threads share one by g_rc_box. */
struct signal_actions {
	struct kernel_sigaction actions[TRAP_SIGNALS];
	bool reset[TRAP_SIGNALS]; /* a breakpoint has made the kernel's SIG_DFL */
	unsigned int threads;
};

/* A thread. */
struct task {
	struct tracer *tracer;
	pid_t tid;
	int status; /* of its latest stop, as wait() gives it */
	bool gone;  /* it has exited or been detached, and is about to be freed */
	/* These are NULL for a new task until its parent has reported how it was made. */
	struct address_space *space;
	struct signal_actions *actions;
	gint64 unclaimed_since; /* when such a task stopped, or 0 */
	bool stepping;		/* it stops before each instruction, for the client */
	bool started;		/* its first stop has been handled */

	uint64_t blocked;	   /* its signal mask, as the program has set it */
	uint64_t delivery_sp;	   /* its stack pointer while a signal is being delivered, or 0 */
	uint64_t handler_sp;	   /* its stack pointer at the entry of a running handler, or 0 */
	unsigned int hooked_calls; /* system calls whose hook has fired, but which have not begun */
	struct __ptrace_syscall_info syscall; /* at the entry of the latest */
	struct kernel_sigaction new_action;   /* what that passed, if it is rt_sigaction */
	struct address_space *awaited;	      /* it is held until these threads are detached */
};

struct task_event {
	pid_t tid;
	int status;
};

struct tracer {
	const struct tracer_client *client;
	struct file_cache *files;
	GHashTable *tasks; /* by tid */
	GArray *deferred;  /* of struct task_event: those that came while we waited for another */
	unsigned int unclaimed, held; /* the tasks with `unclaimed_since`, and with `awaited` */
	bool ending;
};

static inline int status_event(int status)
{
	return status >> 16;
}

#define SYSCALL_STOP (SIGTRAP | 0x80)
