/*
 * Selects the instructions that the next run probes. A poor selection costs another run, but never
 * gives a wrong answer, because the slice asks again from where it stopped.
 */
#pragma once

#include "why/finding.h"

/*
 * Marks as PROBE_WANTED the instructions that would take a finding, its alternatives and its causes
 * further. Adds each function that has any to `functions`, the likeliest first.
 */
void probes_select(const struct finding *finding, GPtrArray *functions);

/* Adds a function to a list that lacks it. */
void functions_add(GPtrArray *functions, struct kernel_function *function);

/* Marks every block of a function. Returns whether any has no probe yet. */
bool probes_select_all_blocks(struct kernel_function *function);
