/*
 * Pairs the tail calls of a program's functions with the returns that end them.
 *
 * A function that ends in a tail call returns when its callee does. That callee may have other
 * callers, so its return counts only if it has the task, stack pointer and return address of a tail
 * call that is still open. Fibers and signal handlers have other stack pointers, and do not mix.
 */
#pragma once

#include "lib/trace/reader.h"

/* The map must outlive it. */
struct tail_calls *tail_calls_new(const struct map *map);
void tail_calls_free(struct tail_calls *calls);

/* Takes each hit of a SITE_RETURN, in time order. Gives the number of calls that end at it. */
uint32_t tail_calls_hit(struct tail_calls *calls, const struct reading *reading);
