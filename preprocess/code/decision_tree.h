/*
 * Finds which edges each value takes through the comparisons and jump tables that a switch was
 * compiled to, by running them on that value. Blocks count from the machine function's first.
 */
#pragma once

#include "arch/emulator.h"
#include "preprocess/code/flowgraph.h"
#include "preprocess/code/lifted_code.h"

/* Where a value is just before an instruction. */
struct value_origin {
	uint32_t instruction;
	struct operand operand;
	bool is_live_in; /* nothing before the instruction in its block writes the register */
	/* It holds a table's index, which is (value - subtracted) >> shifted. */
	bool is_index;
	int64_t subtracted;
	uint8_t shifted;
};

/* The instruction that always runs just before this one, or MAP_NONE. It looks past no call. */
uint32_t instruction_before(const struct flowgraph *graph, uint32_t instruction);

/* The latest before an instruction that changes the flags, or MAP_NONE. */
uint32_t flags_setter_find(const struct flowgraph *graph, const struct operation *operations,
			   uint32_t instruction);

/* Gives the emulator the instruction's inputs that were loaded long before, such as a table's
 * address. */
void constants_assume(struct emulator *emulator, const struct lifted_code *lifted, uint32_t at);

/*
 * Gives a struct value_origin for each place that may hold what a branch or a comparison tests,
 * before any constant was added to it. The earliest comes last.
 */
GArray *decision_tree_origins(const struct flowgraph *graph, const struct operation *operations,
			      uint32_t at);

/*
 * Appends the edges that the value takes. Gives the block whose way out it does not decide, or
 * MAP_NONE if it indexes a table beyond its end.
 */
uint32_t decision_tree_follow(const struct flowgraph *graph, const struct lifted_code *lifted,
			      const struct value_origin *origin, int64_t value, GArray *edges);
