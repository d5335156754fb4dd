/* A machine function's instructions as operations, and the constants that reach each. */
#pragma once

#include "arch/semantics.h"

struct lifted_code {
	const struct disassembly *disassembly;
	struct operation *operations; /* one for each instruction */
	GArray *jumps;		      /* the rest is private */
	GHashTable *constants;
};

/* NULL if the machine has no semantics. */
struct lifted_code *lifted_code_new(const struct disassembly *disassembly);
void lifted_code_free(struct lifted_code *code);

typedef struct lifted_code LiftedCode;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LiftedCode, lifted_code_free)

/* Takes in the links that the disassembly has gained. */
void lifted_code_relink(struct lifted_code *code);

bool lifted_code_is_jump_target(const struct lifted_code *code, uint32_t instruction);

/* Whether it sets all of a register to a number or an address. */
bool operation_loads_constant(const struct operation *operation, uint64_t *value);

/*
 * The numbers and addresses (of uint64_t) that a register may hold just before an instruction, by
 * its reaching definitions. NULL if it may hold anything else. They last until the next relinking.
 */
const GArray *lifted_code_constants(const struct lifted_code *code, uint32_t instruction,
				    uint8_t number);
