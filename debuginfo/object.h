/*
 * A kernel, module, program or library: its code, symbols and DWARF, in one address space.
 * Addresses are link-time ones. A module's sections are laid out as its DWARF is relocated.
 */
#pragma once

#include <elfutils/libdw.h>

#include "debuginfo/file_access.h"
#include "lib/map/map.h"

struct symbol {
	const char *name;
	uint64_t address, size;
};

/* An allocated section, or an executable segment of a file that has no section headers. */
struct section {
	const char *name;
	uint64_t address, size;
	const uint8_t *bytes; /* NULL if the file does not hold them */
	bool executable;
};

/* What a module's relocation points at. */
struct relocation {
	uint64_t address;      /* of the field that it fills in */
	uint64_t target;       /* symbol plus addend; meaningless if `undefined` */
	const char *undefined; /* the symbol's name if the module does not define it, else NULL */
};

struct object {
	enum object_kind kind;
	uint32_t machine;
	bool big_endian;
	bool loaded;		      /* it is a module that the running kernel has */
	char *name, *path, *build_id; /* as in struct map_object */
	Dwarf *dwarf;		      /* or NULL */
	char *no_dwarf;	  /* why, and what to install; for a program, see finder_why_no_dwarf() */
	char *directory;  /* where its file is, or was before it was deleted */
	char *release;	  /* of a kernel or module, or NULL */
	int64_t modified; /* the time of the file that has the DWARF */
	struct file_access *access; /* opens the files that it names */
	struct index *index;
	struct object_private *private;
};

void object_free(struct object *object);

typedef struct object Object;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Object, object_free)

/* These give NULL if there is none. */
const struct section *object_section_at(struct object *object, uint64_t address);
const struct section *object_section_named(struct object *object, const char *name);

/* The function symbol that covers `address`, or NULL. */
const struct symbol *object_symbol_at(struct object *object, uint64_t address);

/* A symbol of any type, such as __start___ex_table, or NULL. */
const struct symbol *object_symbol_named(struct object *object, const char *name);

/* A module's first relocation of a field in [start, end), or NULL. Other objects have none. */
const struct relocation *object_relocation_in(struct object *object, uint64_t start, uint64_t end);

/* How the kernel is told of `address`: the anchor and offset of struct map_site. */
bool object_probe_place(struct object *object, uint64_t address, const char **anchor,
			uint64_t *offset);

/* The subprogram whose code covers `address`. */
bool object_subprogram_at(struct object *object, uint64_t address, Dwarf_Die *subprogram);

/*
 * The DIE of `unit`, or of its split unit. If the .dwo file is missing, it gives the skeleton's and
 * is false. Use it rather than let libdw open that file with our rights.
 */
bool object_full_unit(struct object *object, Dwarf_CU *unit, Dwarf_Die *die);

/* The unit that has the line table for `die`: its own, or the skeleton of a split one. */
bool object_line_unit(struct object *object, Dwarf_Die *die, Dwarf_Die *unit);

/*
 * The file that has the DWARF and full symbols, and the one that has the code. Either may be NULL.
 */
Elf *object_debug_elf(struct object *object);
Elf *object_code_elf(struct object *object);
