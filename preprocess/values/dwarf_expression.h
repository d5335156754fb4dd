/* Runs a DWARF expression on terms in place of numbers. */
#pragma once

#include "preprocess/values/location.h"
#include "preprocess/values/type.h"

struct evaluation {
	struct storage storage;
	bool in_own_frame, in_register, is_static; /* some part of it is */
};

/* `type` is that of the variable. No `ops` means that it is optimised out. */
struct evaluation evaluate_location(const struct program_point *program_point,
				    Dwarf_Attribute *attribute, const Dwarf_Op *ops, size_t count,
				    const struct type *type);

/* The same for DW_AT_const_value. */
struct storage evaluate_constant(const struct program_point *program_point,
				 Dwarf_Attribute *attribute, const struct type *type);
