/* The names of functions: as DWARF and the linker have them, and as users write them. */
#pragma once

#include "debuginfo/object.h"
#include "lib/util/near_names.h"

/* The qualified name of a function's entry, without parameters, in UTF-8. */
char *name_of_function(struct object *object, Dwarf_Die *function);

/* The same for a symbol, less any suffix of a clone such as ".isra.0". */
char *name_of_symbol(struct object *object, const char *symbol);

/* Whether it is a symbol of C++ or Rust. */
bool name_is_mangled(const char *symbol);

/* The name that the linker knows, if the entry gives one. */
const char *name_linkage(Dwarf_Die *function);

bool name_unit_is_c(Dwarf_Die *unit);

/* What all spellings of a name share: its last component, without template arguments. */
char *name_key(const char *name);

/*
 * Whether `pattern` names the function. It may be a glob or the mangled name, may leave out
 * leading qualifiers and template arguments, and may add the parameters of one overload.
 */
bool name_matches(const char *pattern, const char *name, const char *linkage);

/* The same for a symbol, which may be mangled or a clone's. A cold part never matches. */
bool name_matches_symbol(struct object *object, const char *pattern, const char *symbol);
