/* Finds a type by the name that a cast gives it. */
#pragma once

#include "preprocess/values/type.h"

/* Unrelated files may each have a type of one name. To rule that out, all must be searched. */
enum type_choice {
	TYPE_FIRST,
	TYPE_UNAMBIGUOUS,
};

/*
 * `name` is like "struct sock", "sock", "u16" or "unsigned long". It searches `unit` first, if that
 * is not NULL, and then all of the object. `cache` is as for type_complete().
 */
bool type_lookup(struct object *object, Dwarf_Die *unit, const char *name, enum type_choice choice,
		 GHashTable *cache, struct type *type);
