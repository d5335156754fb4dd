/* Finds globals at run time, which is not always where their own file put them. */
#pragma once

#include "debuginfo/object.h"
#include "preprocess/values/term.h"

/* The term for a link-time address of data, which is absent if each CPU has its own. */
const struct term *global_at(struct object *object, GPtrArray *pool, uint64_t address);

/* The address of a symbol, or NULL if the object neither has nor uses it. */
const struct term *global_named(struct object *object, GPtrArray *pool, const char *name);

/* The address of a global variable, or NULL if its DWARF location is the one to go by. */
const struct term *global_address(struct object *object, GPtrArray *pool, Dwarf_Die *variable,
				  bool has_location);
