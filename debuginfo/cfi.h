/* Call frame information: where a function's frame is, and what it keeps of its caller's state. */
#pragma once

#include "arch/arch.h"
#include "debuginfo/object.h"

/* Where the value that a register had in the caller is. */
struct saved {
	enum {
		SAVED_NOWHERE,
		SAVED_IN_REGISTER,
		SAVED_IN_FRAME,
	} kind;
	int64_t where; /* the register, or the distance from the CFA */
};

/* The canonical frame address (CFA) is the stack pointer's value at the call, or near it. */
struct cfi_rule {
	int base; /* the CFA is this register plus `offset` */
	int64_t offset;
	struct saved return_address, frame_pointer;
};

struct cfi *cfi_new(struct object *object);
void cfi_free(struct cfi *cfi);

/* What holds before the instruction at `address`. False if it is unknown, or not that simple. */
bool cfi_rule_at(struct cfi *cfi, uint64_t address, struct cfi_rule *rule);

/* What holds at the entry of any function. */
struct cfi_rule cfi_entry_rule(const struct abi *abi);

static inline bool cfi_rules_share_frame(const struct cfi_rule *a, const struct cfi_rule *b)
{
	return a->base == b->base && a->offset == b->offset;
}
