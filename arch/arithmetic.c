#include "arch/arithmetic.h"

int64_t sign_extend(uint64_t bits, uint8_t size)
{
	uint64_t sign = (size_mask(size) >> 1) + 1;

	return (int64_t)(((bits & size_mask(size)) ^ sign) - sign);
}

uint8_t condition_needs(uint8_t condition)
{
	static const uint8_t needs[] = {
		[CONDITION_OVERFLOW] = FLAG_OVERFLOW,
		[CONDITION_BELOW] = FLAG_CARRY,
		[CONDITION_EQUAL] = FLAG_ZERO,
		[CONDITION_BELOW_OR_EQUAL] = FLAG_CARRY | FLAG_ZERO,
		[CONDITION_NEGATIVE] = FLAG_SIGN,
		[CONDITION_LESS] = FLAG_SIGN | FLAG_OVERFLOW,
		[CONDITION_LESS_OR_EQUAL] = FLAG_SIGN | FLAG_OVERFLOW | FLAG_ZERO,
	};
	return needs[condition & ~1];
}

enum truth condition_holds(uint8_t condition, uint8_t flags, uint8_t known)
{
	uint8_t needed = condition_needs(condition);
	bool holds = flags & needed;

	if (!needed || needed & ~known)
		return TRUTH_UNKNOWN;
	if (condition >= CONDITION_LESS)
		holds = !(flags & FLAG_SIGN) != !(flags & FLAG_OVERFLOW) ||
			flags & needed & FLAG_ZERO;
	return holds != (condition & 1) ? TRUTH_YES : TRUTH_NO;
}

uint64_t arithmetic_result(uint8_t kind, uint64_t a, uint64_t b, uint8_t size, uint8_t *flags)
{
	uint64_t mask = size_mask(size), sign = (mask >> 1) + 1, result;
	unsigned int shift = b & (size == 8 ? 63 : 31);

	a &= mask;
	b &= mask;
	switch (kind) {
	case OPERATION_ADD:
		result = (a + b) & mask;
		*flags = (result < a ? FLAG_CARRY : 0) |
			 (~(a ^ b) & (a ^ result) & sign ? FLAG_OVERFLOW : 0);
		return result;
	case OPERATION_SUBTRACT:
		result = (a - b) & mask;
		*flags = (a < b ? FLAG_CARRY : 0) |
			 ((a ^ b) & (a ^ result) & sign ? FLAG_OVERFLOW : 0);
		return result;
	case OPERATION_AND:
		return a & b;
	case OPERATION_OR:
		return a | b;
	case OPERATION_XOR:
		return a ^ b;
	case OPERATION_LEFT:
		return a << shift & mask;
	case OPERATION_RIGHT:
		return a >> shift;
	default:
		return (uint64_t)(sign_extend(a, size) >> shift) & mask;
	}
}

uint8_t comparison_flags(const struct operation *comparison, uint64_t to, uint64_t from)
{
	uint8_t flags = 0;
	uint64_t result = arithmetic_result(operation_arithmetic(comparison), to, from,
					    comparison->to.size, &flags);

	return flags | (result ? 0 : FLAG_ZERO) |
	       (sign_extend(result, comparison->to.size) < 0 ? FLAG_SIGN : 0);
}
