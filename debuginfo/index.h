/*
 * An object's functions by name, with every copy of each, and its symbols. It is a set of flat
 * tables that is made in one pass over the DWARF and, for a large object, mapped from the cache.
 * Strings are offsets for index_string(). What is handed out lives as long as the index.
 */
#pragma once

#include "debuginfo/object.h"

enum index_table {
	INDEX_STRINGS,
	INDEX_FILES,	    /* by path */
	INDEX_FUNCTIONS,    /* by key */
	INDEX_COPIES,	    /* by function */
	INDEX_SUBPROGRAMS,  /* in the order of the DWARF */
	INDEX_RANGES,	    /* by address */
	INDEX_SYMBOLS,	    /* functions by address, the best name last; then the rest */
	INDEX_SYMBOL_NAMES, /* rows of the symbols, by name */
	INDEX_TABLES
};

struct index_header {
	struct {
		uint64_t offset, count;
	} tables[INDEX_TABLES];
	uint32_t function_symbols;
	uint32_t root;	  /* the directory that shown paths are relative to */
	uint32_t problem; /* why part of the DWARF was not read, or "" */
	uint32_t reserved;
};

struct index_file {
	uint32_t path;	    /* the full one */
	uint32_t landmarks; /* "LINE NAME\n" for each function that it defines */
};

/* A function as the source has it. */
struct index_function {
	uint32_t key;	  /* the bare name: no qualifier, no template arguments */
	uint32_t name;	  /* as shown */
	uint32_t linkage; /* or "" */
	uint32_t file, line;
	struct map_span copies;
};

struct index_copy {
	uint32_t subprogram;
	uint32_t distance; /* from the subprogram's entry to the inlined one's; 0 if not inlined */
};

struct index_subprogram {
	uint64_t unit, die; /* of a split unit: the skeleton, and the entry in the .dwo file */
	uint32_t function;
	uint32_t label; /* 1 + the row of its symbol if `die` is a whole unit of assembly, else 0 */
};

struct index_range {
	uint64_t address;
	uint32_t size, subprogram;
};

enum index_symbol_flag {
	SYMBOL_FUNCTION = 1 << 0,
	SYMBOL_INDIRECT = 1 << 1, /* an IFUNC: its code only chooses the real function */
	SYMBOL_GLOBAL = 1 << 2,
};

struct index_symbol {
	uint64_t address, size;
	uint32_t name, flags;
};

struct index *index_open(struct object *object);
void index_free(struct index *index);

/* Until a query needs them, only the symbols are read: a pass over the DWARF takes far longer. */
bool index_is_whole(const struct index *index);

const struct index_header *index_header(struct index *index);
uint32_t index_count(struct index *index, enum index_table table);

const char *index_string(struct index *index, uint32_t offset);
const char *index_file(struct index *index, uint32_t row);
const struct index_function *index_function(struct index *index, uint32_t row);
const struct index_copy *index_copy(struct index *index, uint32_t row);
const struct index_subprogram *index_subprogram(struct index *index, uint32_t row);
const struct index_function *index_subprogram_function(struct index *index, uint32_t subprogram);
const struct index_symbol *index_symbol(struct index *index, uint32_t row);

struct map_span index_functions_keyed(struct index *index, const char *key);

/*
 * Except on x86, GCC leaves the nops of -fpatchable-function-entry out of a function's DWARF. For
 * an address that may be among those, this gives one that is not, in the same function.
 */
#define INDEX_MAX_HEAD 32
uint64_t index_past_head(struct index *index, uint64_t address);

/* The row of the subprogram that covers `address`, or MAP_NONE. */
uint32_t index_subprogram_at(struct index *index, uint64_t address);

/* Where the range of a subprogram that covers `address` ends, or 0. */
uint64_t index_range_end(struct index *index, uint64_t address);

/* How many function symbols start at or before `address`. */
uint32_t index_symbols_up_to(struct index *index, uint64_t address);

/* The symbols whose names are, or start with, `name`: places for index_symbol_by_name(). */
struct map_span index_symbols_named(struct index *index, const char *name, bool prefix);
uint32_t index_symbol_by_name(struct index *index, uint32_t place);

/* The landmarks of the file with that full path, or "". */
const char *index_landmarks(struct index *index, const char *full_path);

/* A full path as it is shown. */
const char *index_short_path(struct index *index, const char *full_path);
