/* Go's names, as its own tools print them: `net/http.(*Client).Do`. */
#pragma once

#include "debuginfo/object.h"

/* Whether Go's linker made the object. Dots in its symbols are then no suffixes of clones. */
bool go_object(struct object *object);

/* A symbol or DW_AT_name without its escapes and type arguments, so that instances share it. */
char *go_name_normalise(const char *symbol);

/* Whether the name is qualified with dots, not "::". */
bool go_name_is_dotted(const char *name);

/* The name with a receiver `(*T)` as `T`: the star is no wildcard, and a method has one receiver.
 */
char *go_name_without_pointer(const char *name);
