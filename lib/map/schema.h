/*
 * Describes the map's tables, so that one piece of code can store, load and check them all.
 * Names are part of the file format. A file may lack a table or column, which then reads as empty.
 */
#pragma once

#include "lib/map/map.h"

enum column_type {
	COLUMN_NUMBER,	 /* uint32_t, below `limit` if that is not 0 */
	COLUMN_WIDE,	 /* uint64_t */
	COLUMN_INDEX,	 /* of a row of the table at `limit` in struct map */
	COLUMN_OPTIONAL, /* the same, or MAP_NONE */
	COLUMN_COUNT,	 /* of a span in that table, whose first row is in the column before */
	COLUMN_STRING,	 /* any bytes */
	COLUMN_TEXT,	 /* one line of UTF-8 */
	COLUMN_WORD, /* printable ASCII without spaces: it may become part of a probe definition */
};

struct column {
	const char *name;
	size_t offset;
	enum column_type type;
	size_t limit;
};

struct table {
	const char *name;
	size_t member, row_size;
	const struct column *columns; /* ends with a NULL name */
};

/* Ends with a NULL name. */
extern const struct table map_tables[];

static inline GArray *table_rows(const struct table *table, const struct map *map)
{
	return G_STRUCT_MEMBER(GArray *, map, table->member);
}

static inline void *table_cell(const struct table *table, const struct map *map, uint32_t row,
			       const struct column *column)
{
	return table_rows(table, map)->data + row * table->row_size + column->offset;
}

static inline bool column_is_string(const struct column *column)
{
	return column->type >= COLUMN_STRING;
}

/* Fails, naming the table and row, unless the map keeps every promise that map.h makes. */
bool map_check(const struct map *map, GError **error);
