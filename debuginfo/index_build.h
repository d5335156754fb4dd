/* The tables of an index while they are being filled. */
#pragma once

#include "debuginfo/index.h"

struct index_builder {
	struct object *object;
	struct index_header header;
	GArray *tables[INDEX_TABLES];
};

/* Appends `length` bytes as a string, and gives its offset. */
uint32_t index_add_string(struct index_builder *builder, const char *string, size_t length);
const char *index_built_string(const struct index_builder *builder, uint32_t offset);

/* These fill in the tables of symbols, and all the others. */
void index_add_symbols(struct index_builder *builder);
void index_add_functions(struct index_builder *builder);

struct found_copy {
	uint32_t function;
	struct index_copy copy;
};

/* Puts what the pass over the DWARF found in the order that queries need. */
void index_arrange(struct index_builder *builder, const GArray *copies);
