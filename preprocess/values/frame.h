/* The stack frame of one machine function, and how far it is set up at each instruction. */
#pragma once

#include "debuginfo/cfi.h"
#include "preprocess/code/flowgraph.h"
#include "preprocess/values/term.h"

struct frame_facts {
	const struct flowgraph *graph;
	const struct abi *abi;
	struct cfi *cfi;
	bool is_compiled, by_gcc, optimised;
	bool untracked; /* a variable is said to be in a register that others share with it */
	/* By here, parameters are where a location without ranges says. */
	uint64_t prologue_end;
	bool has_steady;
	struct cfi_rule steady; /* what holds between the prologue and the epilogue */
};

struct frame_facts frame_study(const struct flowgraph *graph, struct cfi *cfi);

/* The first instruction from `address` on that changes anything. */
uint64_t frame_skip_inert(const struct frame_facts *frame, uint64_t address);

/* Whether the registers at `address` are as the caller left them, on the first pass at least. */
bool frame_is_at_entry(const struct frame_facts *frame, uint64_t address);

/* Whether a jump in the machine function leads to its entry, or past there up to `address`. */
bool frame_loops_before(const struct frame_facts *frame, uint64_t address);

/* clang drops the unused arguments and result of a static function, and leaves no sign of that. */
bool frame_has_private_convention(const struct frame_facts *frame);

bool frame_rule_at(const struct frame_facts *frame, uint64_t address, struct cfi_rule *rule);

/* An address in the stack. */
struct slot {
	const struct term *address;
	bool in_own_frame; /* rather than among the arguments that the caller put there */
};

/* `offset` from the CFA. */
struct slot frame_slot_from_cfa(const struct frame_facts *frame, GPtrArray *pool, uint64_t address,
				int64_t offset);

/* `offset` from a general register, as the compiler means it. */
struct slot frame_slot_from_register(const struct frame_facts *frame, GPtrArray *pool,
				     uint64_t address, int base, int64_t offset);
