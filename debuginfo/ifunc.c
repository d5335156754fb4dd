#include "debuginfo/ifunc.h"

#include "arch/arch.h"
#include "debuginfo/object_private.h"

/*
 * The scan matches bytes rather than decode. That is sound here: a stray match counts only if it
 * gives the exact start of a function, and each site in that function is decoded like any other.
 */
GPtrArray *indirect_choices(struct object *object, const struct symbol *symbol)
{
	const struct section *section = object_section_at(object, symbol->address);
	const struct arch *arch = arch_find(object->machine);
	g_autoptr(GArray) addresses = array_new(uint64_t);
	GPtrArray *choices = g_ptr_array_new();

	if (!arch || !section || !section->bytes)
		return choices;
	arch->scan_addresses(section->bytes + (symbol->address - section->address),
			     MIN(symbol->size, section->address + section->size - symbol->address),
			     symbol->address, addresses);
	array_each (uint64_t, address, addresses) {
		const struct symbol *choice = object_function_at(object, *address, symbol->name);

		if (choice && choice->address == *address && *address != symbol->address &&
		    !g_ptr_array_find(choices, choice, NULL))
			g_ptr_array_add(choices, (void *)choice);
	}
	return choices;
}
