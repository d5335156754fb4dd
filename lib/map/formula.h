/*
 * The kernel can only read registers and follow pointers. What else it takes to arrive at a value
 * is a formula, worked out when the hit is read: words in postfix order, joined by commas.
 *
 *	$N	the site's Nth field, from 0, without sign
 *	0xN	a number
 *	bias	how far the object was moved when it was loaded
 *	add, sub...	an operator on the two 64-bit numbers before it
 *
 * A value that takes two numbers has two parts, joined by "|". One that is fetched in another way
 *on each CPU has a formula for each, and a ";" after every one.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define FORMULA_BIAS "bias"

/* They work as DWARF's do: division and comparison are signed. */
enum formula_operator {
	OPERATOR_ADD,
	OPERATOR_SUB,
	OPERATOR_MUL,
	OPERATOR_DIV,
	OPERATOR_MOD,
	OPERATOR_AND,
	OPERATOR_OR,
	OPERATOR_XOR,
	OPERATOR_SHL,
	OPERATOR_SHR,
	OPERATOR_SHRA,
	OPERATOR_EQ,
	OPERATOR_NE,
	OPERATOR_LT,
	OPERATOR_LE,
	OPERATOR_GT,
	OPERATOR_GE,
	OPERATORS
};

extern const char *const formula_operator_names[OPERATORS];

/* False for a division by zero. */
bool formula_apply(enum formula_operator operation, uint64_t left, uint64_t right,
		   uint64_t *result);

struct formula_inputs {
	bool (*field)(const void *context, uint64_t position, uint64_t *number);
	const void *context;
	uint64_t bias;
};

/* Where that part starts, for that CPU. It is empty if there is none. */
const char *formula_select(const char *formula, unsigned int cpu, bool second);

static inline bool formula_is_empty(const char *formula)
{
	return !*formula || *formula == '|' || *formula == ';';
}

/* Takes any text, up to the end of a part. False if it is not well formed, or one of its fields
 * cannot be read. */
bool formula_evaluate(const char *formula, const struct formula_inputs *inputs, uint64_t *result);

static inline uint64_t bits_mask(unsigned int bits)
{
	return bits >= 64 ? UINT64_MAX : (1ULL << bits) - 1;
}

/* The low `bits` of the number, extended with zeros or with their sign. */
static inline uint64_t bits_extend(uint64_t number, unsigned int bits, bool is_signed)
{
	uint64_t mask = bits_mask(bits);

	return is_signed && number & (mask ^ mask >> 1) ? number | ~mask : number & mask;
}
