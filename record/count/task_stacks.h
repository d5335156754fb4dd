/* Finds, from /proc, the tasks that are inside probed functions when counting starts or stops. */
#pragma once

#include "record/count/infer.h"
#include "record/scope.h"

/*
 * The pid_t of each thread in a scope other than a command's, except our own and those of process
 * `but`. NULL if the scope's process has exited.
 */
GArray *tasks_list(const struct scope_options *scope, pid_t but);

/* Fills in the snapshot's `sleepers`, `other_frames` and `runnable` from these threads. */
void tasks_locate(const GArray *threads, const struct map *map, struct count_snapshot *snapshot);

/* Notes the frames in the text of one /proc/TID/stack. */
void tasks_note_stack(const char *stack, const struct map *map, struct count_snapshot *snapshot);
