/* The values of the enumerators and constants that a unit describes. */
#pragma once

#include <elfutils/libdw.h>
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Keeps the units that it has read. They must outlive it. */
struct constant_table *constant_table_new(void);
void constant_table_free(struct constant_table *table);

/* `name` has no qualifiers. False if the unit has no such name, or has it with several values. */
bool constant_find(struct constant_table *table, Dwarf_Die *unit, const char *name, int64_t *value);
