/* Works out from DWARF where a variable is at one program point of a machine function. */
#pragma once

#include "preprocess/values/frame.h"
#include "preprocess/values/storage.h"
#include "preprocess/values/variable.h"

/* After every row at the address. */
#define LAST_VIEW (UINT32_MAX - 1)

/* Several statements can start at one address. Their views count them, from 0. */
struct program_point {
	const struct frame_facts *frame;
	GPtrArray *pool;
	struct place place;
	uint64_t address;
	uint32_t view;
};

/* What may not be the variable's value there is absent. */
struct storage location_of_variable(const struct program_point *program_point,
				    const struct variable *variable);

/* What a PIECE_POINTER points into. */
struct storage location_of_target(const struct program_point *program_point,
				  const struct piece *pointer);
