/*
 * Follows the tasks that descend from those in scope, and keeps perf's uprobes in them.
 *
 * The kernel keeps a breakpoint in a process while some perf event names one of its tasks as its
 * target. But it swaps inherited events between related tasks as it switches from one to the other,
 * and frees them with the task that then holds them: so a process can lose its probes, silently,
 * when its child exits. From 6.12 an event can forbid the swap. Before that, each new task is
 * pinned at once with an event of our own, which nothing inherits.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct family *family_new(GError **error);
void family_free(struct family *family);

/* Adds a thread, with all that it starts from now on. It does nothing for one that is known. */
bool family_adopt(struct family *family, pid_t thread, GError **error);

/* The pid_t of each living member. */
GArray *family_threads(struct family *family);

/* Starts and stops pinning the trace event that has this id. Pins keep it armed. */
void family_pin(struct family *family, uint64_t event);
void family_unpin(struct family *family, uint64_t event);

/* Why hits may have gone unseen, as a clause, or NULL if none can have. */
const char *family_lapse(struct family *family);
