/* Looks through /proc for the tasks that are in mid-function. */
#pragma once

#include "record/count/infer.h"

/* The pid_t of every thread that we can see, except our own and those of process `but`. */
GArray *tasks_list_all(pid_t but);

/* Fills in the moment's `sleepers`, `strays` and `awake` from these threads. */
void tasks_locate(const GArray *threads, const struct map *map, struct moment *moment);

/* Notes the frames in the text of one /proc/TID/stack. */
void tasks_note_stack(const char *stack, const struct map *map, struct moment *moment);
