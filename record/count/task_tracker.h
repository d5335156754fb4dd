/*
 * Follows the tasks that descend from those in scope, and keeps perf's uprobes in them.
 *
 * The kernel keeps a breakpoint in a process only while some perf event targets one of its tasks.
 * But on a context switch between related tasks it swaps their inherited events, and later frees
 * them with whichever task holds them. So a process can silently lose its probes when its child
 * exits. From 6.12 an event can forbid the swap. On older kernels the tracker pins each new task:
 * it opens an event on it that is not inherited, and so is never swapped.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct task_tracker *task_tracker_new(GError **error);
void task_tracker_free(struct task_tracker *tracker);

/* Adds a thread, with all that it starts from now on. It does nothing for one that is known. */
bool task_tracker_adopt(struct task_tracker *tracker, pid_t thread, GError **error);

/* The pid_t of each tracked task that is alive. */
GArray *task_tracker_threads(struct task_tracker *tracker);

/* Start and stop pinning every task with the trace event that has this id. */
void task_tracker_pin(struct task_tracker *tracker, uint64_t event);
void task_tracker_unpin(struct task_tracker *tracker, uint64_t event);

/* Why hits may have gone unseen, as a clause, or NULL if none can have. */
const char *task_tracker_loss_reason(struct task_tracker *tracker);
