/* Where a function is declared. Go leaves that out of its entries, so its line table has to tell.
 */
#pragma once

#include "debuginfo/file_table.h"

struct declaration {
	struct file_table *table;
	struct file_entry *file; /* or NULL */
	uint32_t line;		 /* or 0 */
};

/* Of the function that `copy`, a subprogram or an inlined subroutine, is code of. */
struct declaration declaration_of(struct object *object, Dwarf_Die *copy);

bool declaration_is_go(Dwarf_Die *die);
