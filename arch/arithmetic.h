/* The results and flags of lifted operations on known numbers. Sizes are in bytes. */
#pragma once

#include "arch/semantics.h"

enum truth {
	TRUTH_NO,
	TRUTH_YES,
	TRUTH_UNKNOWN
};

static inline uint64_t size_mask(uint8_t size)
{
	return size >= 8 ? UINT64_MAX : (1ULL << 8 * size) - 1;
}

int64_t sign_extend(uint64_t bits, uint8_t size);

/* `kind` is one that operation_arithmetic() gives. *flags gets the carry and overflow, if any. */
uint64_t arithmetic_result(uint8_t kind, uint64_t a, uint64_t b, uint8_t size, uint8_t *flags);

/* The flags that a comparison would set for these operands. */
uint8_t comparison_flags(const struct operation *comparison, uint64_t to, uint64_t from);

/* The flags that a condition depends on. */
uint8_t condition_needs(uint8_t condition);

/* `known` says which of the flags are known. */
enum truth condition_holds(uint8_t condition, uint8_t flags, uint8_t known);
