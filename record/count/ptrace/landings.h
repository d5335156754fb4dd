/*
 * Finds places near a branch that raise a signal when they are jumped to, and that nothing else
 * jumps to: padding that is never run, and bytes that happen to be an undefined instruction.
 */
#pragma once

#include "lib/util/address_array.h"
#include "record/ptrace/program_text.h"

struct landing {
	uint64_t address;
	uint32_t next_free; /* the index of a later one if this is taken, else its own */
	bool is_padding;
};

/*
 * The landings within `range`, by address. `blocks` has the sorted struct range of the known code,
 * and `patches` the sorted addresses that may be patched, on whose bytes no landing can depend.
 */
GArray *landings_find(struct program_text *text, struct range range, GArray *blocks,
		      GArray *patches);

/* Takes the first free landing within `reach`. NULL if there is none. */
const struct landing *landings_take(GArray *landings, struct range reach);
