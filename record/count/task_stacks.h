/* Finds, from /proc, the tasks that are inside probed functions when counting starts or stops. */
#pragma once

#include "record/count/infer.h"

/* The pid_t of every thread that we can see, except our own and those of process `but`. */
GArray *tasks_list_all(pid_t but);

/* Fills in the snapshot's `sleepers`, `other_frames` and `runnable` from these threads. */
void tasks_locate(const GArray *threads, const struct map *map, struct count_snapshot *snapshot);

/* Notes the frames in the text of one /proc/TID/stack. */
void tasks_note_stack(const char *stack, const struct map *map, struct count_snapshot *snapshot);
