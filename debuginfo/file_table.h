/*
 * The files that a unit's line table lists. libdw gives them only by running and keeping the whole
 * line program, which for a kernel costs half a second, and it drops their checksums.
 */
#pragma once

#include "debuginfo/line_program.h"

#define MD5_SIZE 16

struct file_entry {
	const char *directory, *name;
	const uint8_t *md5;	 /* or NULL */
	uint64_t modified, size; /* 0 if not known */
	uint32_t row;		 /* of the index's files, while that is being built */
};

struct file_table {
	struct object *object;
	Dwarf_Die unit;
	const char *directory; /* the compiler's, or "" */
	GArray *entries;       /* by the numbers that DWARF uses */
	struct line_program program;
	char *root; /* what full paths leave out; NULL until it is needed */
};

/* The table for the unit that holds `die`. It is the object's, and empty if it cannot be read. */
struct file_table *file_table_of(struct object *object, Dwarf_Die *die);
void file_table_free(struct file_table *table);

/* The entry with that number, or NULL. */
struct file_entry *file_table_entry(const struct file_table *table, uint64_t number);

/* The entry that an attribute of `die` or of its origin names, with its table, or NULL. */
struct file_entry *file_table_entry_of(struct object *object, Dwarf_Die *die,
				       unsigned int attribute, struct file_table **table);

/* The name that libdw gives the file. */
char *file_entry_name(const struct file_entry *entry);

/* Where the compiler saw the file `name`, without "." and "..". It may be relative. */
char *file_table_build_path(const struct file_table *table, const char *name);

/* What a SPEC is matched against: the same in UTF-8, and in a kernel from the top of its tree. */
char *file_table_full_path(struct file_table *table, const char *name);
