#include "debuginfo/ifunc.h"

#include <elf.h>
#include <string.h>

#include "debuginfo/object_private.h"

/*
 * These match bytes rather than decode. That is sound here: a stray match counts only if it gives
 * the exact start of a function, and each site in that function is decoded like any other.
 */
struct chooser {
	struct object *object;
	const char *name;
	uint64_t address;
	const uint8_t *bytes;
	size_t size;
	GPtrArray *choices;
};

static uint32_t chooser_word(const struct chooser *chooser, size_t at)
{
	uint32_t word;

	memcpy(&word, chooser->bytes + at, sizeof(word));
	return chooser->object->machine == EM_S390 ? GUINT32_FROM_BE(word) : GUINT32_FROM_LE(word);
}

static void chooser_add(struct chooser *chooser, uint64_t address)
{
	const struct symbol *symbol = object_function_at(chooser->object, address, chooser->name);

	if (symbol && symbol->address == address && address != chooser->address &&
	    !g_ptr_array_find(chooser->choices, symbol, NULL))
		g_ptr_array_add(chooser->choices, (void *)symbol);
}

/* lea OFFSET(%rip), and in fixed-address code mov $ADDRESS. */
static void chooser_read_x86(struct chooser *chooser)
{
	for (size_t at = 1; at + 4 <= chooser->size; at++) {
		const uint8_t *field = chooser->bytes + at;
		int32_t word = (int32_t)chooser_word(chooser, at);

		if (at >= 2 && field[-2] == 0x8d && (field[-1] & 0xc7) == 0x05)
			chooser_add(chooser, chooser->address + at + 4 + word);
		else if ((field[-1] & 0xf8) == 0xb8)
			chooser_add(chooser, (uint32_t)word);
	}
}

/* adrp, then add to its register. */
static void chooser_read_arm64(struct chooser *chooser)
{
	uint64_t pages[32] = { 0 };

	for (size_t at = 0; at + 4 <= chooser->size; at += 4) {
		uint32_t word = chooser_word(chooser, at);
		int64_t distance = (int32_t)((word >> 5 & 0x7ffff) << 13 | (word >> 29 & 3) << 11);

		if ((word & 0x9f000000) == 0x90000000)
			pages[word & 31] = ((chooser->address + at) & ~0xfffULL) + distance * 2;
		else if ((word & 0xffc00000) == 0x91000000)
			chooser_add(chooser, pages[word >> 5 & 31] + (word >> 10 & 0xfff));
	}
}

/* larl. */
static void chooser_read_s390(struct chooser *chooser)
{
	for (size_t at = 0; at + 6 <= chooser->size; at += 2)
		if (chooser->bytes[at] == 0xc0 && !(chooser->bytes[at + 1] & 0x0f))
			chooser_add(chooser,
				    chooser->address + at +
					    2 * (int64_t)(int32_t)chooser_word(chooser, at + 2));
}

GPtrArray *indirect_choices(struct object *object, const struct symbol *symbol)
{
	const struct section *section = object_section_at(object, symbol->address);
	struct chooser chooser = { object, symbol->name, symbol->address,
				   .choices = g_ptr_array_new() };

	if (!section || !section->bytes)
		return chooser.choices;
	chooser.bytes = section->bytes + (symbol->address - section->address);
	chooser.size = MIN(symbol->size, section->address + section->size - symbol->address);
	if (object->machine == EM_X86_64)
		chooser_read_x86(&chooser);
	else if (object->machine == EM_AARCH64)
		chooser_read_arm64(&chooser);
	else if (object->machine == EM_S390)
		chooser_read_s390(&chooser);
	return chooser.choices;
}
