/*
 * Runs a unit's line program. libdw runs it too, but then sorts and keeps every row, which is most
 * of the time to plan a helper that is inlined all over a kernel. It also mixes in the rows of code
 * that the linker dropped, whose addresses count up from 0 and so can land on real code.
 */
#pragma once

#include "debuginfo/byte_reader.h"
#include "debuginfo/object.h"
#include "lib/util/address_array.h"

struct line_row {
	uint64_t address;
	uint32_t file, line, column;
	bool begins; /* is_stmt */
};

struct line_program {
	struct reader code;
	const uint8_t *operand_counts; /* of the standard opcodes, from 1 */
	uint8_t instruction_size, line_range, opcode_base;
	int8_t line_base;
	bool begins_by_default;

	/* Set by line_program_index(). */
	GArray *landmarks;
	bool has_markers; /* some row that is no statement shares the address of the one before it
			   */
};

/* Takes the parameters from the header, up to its tables of files. The caller sets `code`. */
void line_program_init(struct line_program *program, struct reader *header, uint64_t version);
void line_program_clear(struct line_program *program);

/* Runs the program once, if that has not been done, to note places where a later run can start. */
void line_program_index(struct line_program *program, struct object *object);

/* Appends the struct line_row of each row in `range`, in order. */
void line_program_rows(const struct line_program *program, struct range range, GArray *rows);
