/*
 * A module is an unlinked file. This lays out its sections and applies its DWARF's relocations.
 *
 * libdwfl's offline mode does both, but relocates the code too, and has no call that lists the
 * relocations. Decoding needs that list, to name the target of a call to an undefined symbol.
 */
#pragma once

#include "debuginfo/elf_file.h"

/*
 * The address that each section is given, or NULL for a linked file. A module and its separate
 * debug file get the same layout.
 */
GArray *module_layout(const struct elf_file *file);

/* What to add to the addresses in that section: 0 if `layout` is NULL. */
uint64_t module_section_base(const GArray *layout, size_t section);

/* Fills in the addresses and offsets in the debug sections. */
bool module_relocate_dwarf(struct elf_file *file, GError **error);

/* Appends a struct relocation for each one of an allocated section, and sorts them. */
void module_read_relocations(const struct elf_file *file, GArray *relocations);
