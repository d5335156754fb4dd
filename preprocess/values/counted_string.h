/* The strings of Rust, Go and C++, which are a pointer and a length and need not end in a zero. */
#pragma once

#include "preprocess/values/lvalue.h"

/* Also true of a Rust reference to one. */
bool type_is_counted_string(const struct type *type);

/* False if its members are not as expected, as with a string that is only declared. */
bool counted_string_split(const struct lvalue *string, const struct surroundings *around,
			  struct lvalue *pointer, struct lvalue *length);
