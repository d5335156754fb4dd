/*
 * Rust's names, in one form for both of its manglings: `shop::Shelf::put`, or for a trait's method
 * `<shop::Shelf as core::fmt::Display>::fmt`. The instances of a generic function share its name.
 */
#pragma once

#include <stdbool.h>

/* Whether `symbol` is in Rust's legacy mangling or in v0. */
bool rust_is_mangled(const char *symbol);

/*
 * NULL if it cannot be demangled. `entry_name` is the function's DW_AT_name, or NULL: only that
 * numbers closures in the legacy mangling, and tells them from the bodies of async functions.
 */
char *rust_name_of_symbol(const char *symbol, const char *entry_name);

/* Puts a demangled path, or one that a user wrote, in that form. */
char *rust_name_normalise(const char *path);

/* Gives `Type::method` and `Trait::method` for a trait's method, and is false for other names. */
bool rust_name_split(const char *name, char **by_type, char **by_trait);

/* The name of the async function whose body `name` is, or NULL. */
char *rust_name_of_async_function(const char *name);
