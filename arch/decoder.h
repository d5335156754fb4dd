/* Decodes single instructions of a code image, whichever its machine. */
#pragma once

#include "arch/arch.h"
#include "arch/code_image.h"

struct decoder {
	const struct arch *arch;
	struct code_image image;
	csh capstone;
	cs_insn *scratch;
};

/* Fails for a machine that is not supported. */
bool decoder_open(struct decoder *decoder, struct code_image image, GError **error);
void decoder_close(struct decoder *decoder);

/* Decodes the instruction at `address`, which must end by `end`, and names its callee. */
bool decoder_decode(struct decoder *decoder, uint64_t address, uint64_t end,
		    struct instruction *instruction);

/* Runs Capstone on the bytes; the result is in decoder->scratch. */
bool decoder_disassemble(struct decoder *decoder, const uint8_t *bytes, size_t size,
			 uint64_t address);

/*
 * Sets the target or callee of a direct jump or call from a module's relocation, if it has one.
 * `origin` is the address that the machine counts the distance from.
 */
void decoder_relocate(const struct decoder *decoder, struct instruction *instruction,
		      uint64_t origin);

/*
 * The address that a module's relocation makes the instruction refer to, or else `unrelocated`.
 * `origin` is as above, or 0 if the instruction holds the address itself.
 */
uint64_t decoder_relocate_reference(const struct decoder *decoder,
				    const struct instruction *instruction, uint64_t origin,
				    uint64_t unrelocated);
