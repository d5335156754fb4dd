/* The life of a traced thread: making it, resuming it, and letting it go. */
#pragma once

#include "record/ptrace/tracer_private.h"

struct task *task_find(const struct tracer *tracer, pid_t tid);

/* The task with this id. It is made, with no address space yet, if it is not known. */
struct task *task_get(struct tracer *tracer, pid_t tid);

/* Takes over a reference to each, and drops those that it had. Both may be NULL. */
void task_set_context(struct task *task, struct address_space *space,
		      struct signal_actions *actions);

/* Forgets a task that has exited or been detached. The pointer is good until task_free(). */
void task_remove(struct task *task);
void task_free(struct task *task);

/* Ends its stop. If its address space has been released, this leads to its being detached. */
void task_resume(struct task *task, int signal);

/* Detaches it at once. It must have no breakpoint to hit, and no trap pending. */
void task_detach(struct task *task);

/* Removes the breakpoints of its address space, and interrupts each task there to detach it. */
void task_release(struct task *task);

/* Tells the client that code may run unseen, and names the task's program. */
void task_report_gap(const struct task *task, enum tracer_gap gap);
