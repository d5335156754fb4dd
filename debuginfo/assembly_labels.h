/* Finds the functions of a unit of assembly from its labels, where it has no .type or .size. */
#pragma once

#include <elfutils/libdw.h>

#include "lib/util/array.h"

struct assembly_label {
	uint64_t address, end;
	uint32_t symbol; /* its row */
};

/*
 * The labels that start functions, by address, among `symbols` (struct index_symbol). Such a label
 * is global, or first in its section. It must have a line: the assembler gives none to data.
 */
GArray *assembly_labels(Dwarf_Die *unit, const GArray *symbols);
