/* The inside of an object, for the files that open and index objects. */
#pragma once

#include "debuginfo/elf_file.h"
#include "debuginfo/object.h"

/* Where x86-64 links its kernel. Moving kallsyms there keeps the KASLR offset out of maps. */
#define KALLSYMS_BASE 0xffffffff81000000

struct object_private {
	/* They may be one file. A kernel known only from kallsyms has neither. */
	struct elf_file *code, *debug;
	struct elf_file *shared; /* what dwz moved out of `debug` */
	Dwarf *shared_dwarf;
	char *rejected; /* why a debug file of a program would not do, or NULL */
	char *kallsyms; /* the text, if there is no file */
	GSList *copies; /* of the running kernel's memory, which its sections point into */
	GArray *sections;
	GArray *relocations;	  /* by address */
	Dwarf_Die reached;	  /* the last unit that libdw has been led to */
	GHashTable *symbols;	  /* row of the index to struct symbol */
	GHashTable *made_symbols; /* by address */
	GHashTable *file_tables;  /* Dwarf_CU to struct file_table */
	GHashTable *skeletons;	  /* a split unit, or its Dwarf, to the Dwarf_CU that names it */
	GHashTable *split_units;  /* the skeleton Dwarf_CUs whose .dwo libdw has looked for */
	GHashTable *names;	  /* address of a function's entry to its name */
	GHashTable *qualifiers; /* address of a declaration to "ns::type::"; of a unit, once read */
	GStringChunk *strings;
};

/* An object with nothing in it. */
struct object *object_new(enum object_kind kind, const char *name, const char *path);

/*
 * Gives the object its files, of which one may be NULL, and reads its sections, DWARF and index.
 * `no_dwarf` is set only if there is DWARF that cannot be used: the caller knows what to install.
 */
bool object_load(struct object *object, struct elf_file *code, struct elf_file *debug,
		 GError **error);

/* The file whose symbols are the most complete. */
const struct elf_file *object_symbol_file(const struct object *object);

/* A row of the index's symbols. */
const struct symbol *object_symbol(struct object *object, uint32_t row);

/* object_symbol_at(), or else one made from the unwind table, called `name` or its address. */
const struct symbol *object_function_at(struct object *object, uint64_t address, const char *name);

/* The entry `distance` bytes after that of a row of the index's subprograms. */
bool object_subprogram_die(struct object *object, uint32_t subprogram, uint32_t distance,
			   Dwarf_Die *die);
