/* Runs lifted instructions on the few values that are known. All else stays unknown. */
#pragma once

#include "arch/arithmetic.h"

/* Enough for a variable in memory, and the copies that an unoptimised build spills. */
#define MAX_KNOWN_PLACES 4

/* Memory is known by how an instruction addresses it, for as long as its registers stay. */
struct known_place {
	struct operand operand; /* OPERAND_UNKNOWN if it is free */
	uint64_t value;
};

struct emulator {
	const struct code_image *image; /* whose tables are read */
	uint64_t registers[MAX_REGISTERS];
	uint8_t known_sizes[MAX_REGISTERS];
	struct known_place places[MAX_KNOWN_PLACES];
	uint8_t flags, known_flags;
};

/* Gives a value to all of a register, or to a place in memory. */
void emulator_assume(struct emulator *emulator, const struct operand *operand, uint64_t value);

/* False if the value is not known. */
bool emulator_read(const struct emulator *emulator, const struct operand *operand, uint64_t *value);

/* For an instruction that does not transfer control. */
void emulator_run(struct emulator *emulator, const struct operation *operation);

/* Of a branch or a conditional select. */
enum truth emulator_condition(const struct emulator *emulator, const struct operation *choice);
