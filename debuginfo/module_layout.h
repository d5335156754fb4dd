/*
 * A module is an unlinked file. This lays out its sections and applies its DWARF's relocations.
 *
 * libdwfl's offline mode does both, but relocates the code too, and has no call that lists the
 * relocations. Decoding needs that list, to name the target of a call to an undefined symbol.
 */
#pragma once

#include "debuginfo/elf_file.h"
#include "debuginfo/object.h"

/*
 * The address that each section is given, or NULL for a linked file. A module and its separate
 * debug file get the same layout.
 */
GArray *module_layout(const struct elf_file *file);

/* What to add to the addresses in that section: 0 if `layout` is NULL. */
uint64_t module_section_base(const GArray *layout, size_t section);

/* A code section, where the kernel's loader puts it. */
struct text_section {
	size_t index;
	const char *name;
	uint64_t offset; /* from the start of the module's text, or of its init text */
	uint64_t size;
	bool is_init;
};

/* Gives a struct text_section for each code section, in the order of their headers. */
GArray *module_text_sections(const struct object *module);

/* Fills in the addresses and offsets in the debug sections. */
bool module_relocate_dwarf(struct elf_file *file, GError **error);

/* Appends a struct relocation for each one of an allocated section, and sorts them. */
void module_read_relocations(const struct elf_file *file, GArray *relocations);
