/* What the planner needs to know of a machine's instructions. Each has a file, arch_NAME.c. */
#pragma once

#include <capstone/capstone.h>

#include "debuginfo/object.h"

enum instruction_kind {
	INSTRUCTION_PLAIN,
	INSTRUCTION_INERT, /* changes nothing: a nop, a landing mark, ftrace's stub */
	INSTRUCTION_JUMP,
	INSTRUCTION_BRANCH, /* jumps or falls through */
	INSTRUCTION_CALL,
	INSTRUCTION_RETURN,
	INSTRUCTION_TRAP,
	INSTRUCTION_UNKNOWN, /* bytes that did not decode */
};

struct instruction {
	uint64_t address;
	uint64_t target;    /* of a direct jump, branch or call, else 0 */
	uint64_t reference; /* an address that it loads or indexes, which may be a jump table's */
	const char *callee; /* the symbol that `target` starts, if that is outside the routine */
	const char *hazard; /* why a probe must not go here, or NULL */
	uint32_t size;
	uint8_t kind;
	bool indirect;	 /* its target is computed */
	bool selects;	 /* it picks a value by a condition, in place of a branch */
	bool padding;	 /* compilers fill gaps with it */
	bool costly;	 /* only a return probe, which must be at the entry, should go here */
	bool traced;	 /* ftrace's stub: a kernel function without one is notrace */
	bool breakpoint; /* what the kernel puts in place of a probed instruction */
};

struct listing;

struct decoder {
	const struct arch *arch;
	struct object *object;
	csh capstone;
	cs_insn *scratch;
};

/* The layout of an entry in the kernel's table of alternatives. */
struct alternative_layout {
	uint8_t size;
	uint8_t length_at, replacement_length_at;
};

struct arch {
	uint32_t machine;
	cs_arch capstone_arch; /* 0 if it has no use for Capstone */
	cs_mode capstone_mode;
	uint32_t relative_relocation; /* the type that adds the load address to an addend */
	/*
	 * Fills in `instruction`, whose address is set, from at most `size` bytes. It follows a
	 * module's relocations with decoder_relocate(). False if the bytes do not decode.
	 */
	bool (*decode)(struct decoder *decoder, const uint8_t *bytes, size_t size,
		       struct instruction *instruction);
	/* If set, it may refine a jump or call once `callee` is known, as for a thunk. */
	void (*refine)(const struct decoder *decoder, struct instruction *instruction);
	/* Finds the kinds and hazards that show only in an instruction's surroundings. */
	void (*review)(struct listing *listing);
	/*
	 * If set, it appends the addresses that the indirect jump at `index` can reach, for tables
	 * that are neither addresses nor distances from their own start. False if it cannot.
	 */
	bool (*jump_targets)(const struct listing *listing, uint32_t index, GArray *targets);
	struct alternative_layout alternatives[4]; /* those that kernels have used */
};

extern const struct arch arch_x86, arch_arm64, arch_s390x;

/* Fails for a machine that is not supported. */
bool decoder_open(struct decoder *decoder, struct object *object, GError **error);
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

/* The pointer at `address` as it will be once the object is loaded and relocated, or 0. */
uint64_t decoder_read_pointer(const struct decoder *decoder, uint64_t address);

/* Reads a number of `size` bytes in the object's byte order, with its sign extended. */
bool object_read_number(struct object *object, uint64_t address, size_t size, int64_t *number);
