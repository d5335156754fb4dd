/* The fields of an arm64 instruction, for the files that read them. */
#pragma once

#include <string.h>

#include "arch/disassembly.h"

#define ARM64_SIZE 4
#define ARM64_NO_REGISTER 32

static inline bool word_is(uint32_t word, uint32_t mask, uint32_t value)
{
	return (word & mask) == value;
}

static inline uint32_t word_field(uint32_t word, unsigned int first, unsigned int count)
{
	return word >> first & ((1U << count) - 1);
}

static inline int64_t word_signed(uint32_t word, unsigned int first, unsigned int count)
{
	int64_t sign = 1LL << (count - 1);

	return (word_field(word, first, count) ^ sign) - sign;
}

/* The destination, the second of a pair, and the two sources. */
#define word_rd(word) word_field(word, 0, 5)
#define word_second(word) word_field(word, 10, 5)
#define word_rn(word) word_field(word, 5, 5)
#define word_rm(word) word_field(word, 16, 5)

#define word_is_adr(word) word_is(word, 0x9f000000, 0x10000000)
#define word_is_adrp(word) word_is(word, 0x9f000000, 0x90000000)
#define word_is_add_immediate(word) word_is(word, 0xffc00000, 0x91000000)

/* Whether it is arithmetic or a load, with `reg` as a destination. */
static inline bool word_writes(uint32_t word, uint32_t reg)
{
	if (word_is(word, 0x1fe00000, 0x1a400000)) /* ccmp, whose last field holds flags */
		return false;
	if (word_is(word, 0x1c000000, 0x10000000) || word_is(word, 0x0e000000, 0x0a000000))
		return word_rd(word) == reg;
	if (word_is(word, 0x3e000000, 0x28000000))
		return word_field(word, 22, 1) &&
		       (word_rd(word) == reg || word_second(word) == reg);
	return word_is(word, 0x3e000000, 0x38000000) && word_field(word, 22, 2) &&
	       word_rd(word) == reg;
}

/* Instructions are little-endian even where data is not. */
static inline uint32_t word_read(const uint8_t *bytes)
{
	uint32_t word;

	memcpy(&word, bytes, sizeof(word));
	return GUINT32_FROM_LE(word);
}

/* 0, which is no instruction, for bytes that did not decode. */
static inline uint32_t word_at(const struct disassembly *disassembly, uint32_t index)
{
	const struct instruction *instruction = disassembly_at(disassembly, index);

	return instruction->kind == INSTRUCTION_UNKNOWN
		       ? 0
		       : word_read(disassembly_bytes(disassembly, instruction));
}

/* What an adr or adrp at `address` computes. */
static inline uint64_t word_address(uint32_t word, uint64_t address)
{
	int64_t distance = word_signed(word, 5, 19) * 4 + word_field(word, 29, 2);

	return word_is_adrp(word) ? (address & ~0xfffULL) + distance * 0x1000 : address + distance;
}

bool arm64_jump_targets(const struct disassembly *disassembly, uint32_t index, GArray *targets);
