/* Disassembles the functions of one object, and applies the object's patch tables to them. */
#pragma once

#include "arch/disassembly.h"
#include "debuginfo/module_text_end.h"
#include "preprocess/code/kernel_patch_tables.h"

struct disassembler {
	struct object *object;
	struct decoder decoder;
	struct patches patches;
	struct module_text_ends text_ends;
	GHashTable *returning; /* from a function's struct symbol to whether it can return */
};

/* NULL, with an error, for a machine that is not supported. */
struct disassembler *disassembler_new(struct object *object, GError **error);
void disassembler_free(struct disassembler *disassembler);

/*
 * Decodes `ranges`, an array of struct range. `rows` are sorted structs that start with an address
 * where the line table says that an instruction begins: decoding resumes there after bytes that it
 * does not know. They may be NULL.
 */
struct disassembly *disassembly_new(struct disassembler *disassembler, GArray *ranges,
				    uint64_t entry, GArray *rows);

/* False if the function at `address` is seen to have no way back to its caller. */
bool disassembler_can_return(struct disassembler *disassembler, uint64_t address);
