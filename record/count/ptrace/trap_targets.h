/*
 * Finds places near a branch that raise a signal when they are jumped to, and that nothing else
 * jumps to: padding that is never run, and bytes that happen to be an undefined instruction.
 */
#pragma once

#include "lib/util/address_array.h"
#include "record/ptrace/program_text.h"

struct trap_target {
	uint64_t address;
	uint32_t next_free; /* the index of a later one if this is taken, else its own */
	bool is_padding;
};

/*
 * The trap targets within `range`, by address. `blocks` has the sorted struct range of the known
 * code, and `patches` the sorted addresses that may be patched, on whose bytes no trap target can
 * depend.
 */
GArray *trap_targets_find(struct program_text *text, struct range range, GArray *blocks,
			  GArray *patches);

/* Takes the first free trap target within `reach`. NULL if there is none. */
const struct trap_target *trap_targets_take(GArray *trap_targets, struct range reach);
