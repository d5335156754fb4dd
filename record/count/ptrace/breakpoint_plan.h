/* Chooses the breakpoints for one object of a map, and turns what they saw into counts. */
#pragma once

#include "lib/flow/needed_counts.h"
#include "lib/flow/solver.h"
#include "record/count/ptrace/breakpoint_table.h"
#include "record/ptrace/program_text.h"

/* It observes what `demand` asks for, and the map's points. The map must outlive it. */
struct breakpoint_plan *breakpoint_plan_new(const struct map *map, uint32_t object,
					    const struct demand *demand, struct program_text *text);
void breakpoint_plan_free(struct breakpoint_plan *plan);

/* Writes the plan's table, which takes breakpoint_plan_size() bytes. */
size_t breakpoint_plan_size(const struct breakpoint_plan *plan);
void breakpoint_plan_write(const struct breakpoint_plan *plan, void *memory);

/*
 * Sets the counts that the table shows: at least once for what was seen, and 0 for what was not if
 * the file was watched `throughout`. A NULL table stands for a file that was never loaded.
 */
void breakpoint_plan_count(const struct breakpoint_plan *plan, const struct breakpoint_table *table,
			   bool throughout, struct flow *flow);
