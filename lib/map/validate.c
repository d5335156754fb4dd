#include "lib/map/schema.h"

#include <string.h>

#include "lib/map/select_site.h"
#include "lib/util/error.h"

/* Without these, a small map could take a time that grows with the square of its size. */
#define MAX_SHARING 64 /* how many spans hold a row, on average */
#define MAX_INLINING 1024

static bool is_word(const char *string)
{
	while (g_ascii_isgraph(*string))
		string++;
	return !*string;
}

static bool string_is_valid(const char *string, enum column_type type)
{
	if (!string || (type != COLUMN_STRING && strnlen(string, MAP_MAX_TEXT + 1) > MAP_MAX_TEXT))
		return false;
	if (type == COLUMN_TEXT)
		return g_utf8_validate(string, -1, NULL) && !strchr(string, '\n');
	return type == COLUMN_STRING || is_word(string);
}

static bool cell_is_valid(const struct map *map, const struct column *column, const void *cell)
{
	if (column_is_string(column))
		return string_is_valid(*(const char *const *)cell, column->type);
	if (column->type == COLUMN_WIDE)
		return true;

	const uint32_t *number = cell;

	if (column->type == COLUMN_NUMBER)
		return !column->limit || *number < column->limit;

	uint32_t rows = G_STRUCT_MEMBER(GArray *, map, column->limit)->len;

	if (column->type == COLUMN_COUNT)
		return (uint64_t)number[-1] + *number <= rows;
	return *number < rows || (column->type == COLUMN_OPTIONAL && *number == MAP_NONE);
}

/* The first row that is not valid in this column, or MAP_NONE. */
static uint32_t column_fault(const struct map *map, const struct table *table,
			     const struct column *column)
{
	uint64_t spanned = 0;

	for (uint32_t row = 0; row < table_rows(table, map)->len; row++) {
		const void *cell = table_cell(table, map, row, column);

		if (!cell_is_valid(map, column, cell))
			return row;
		if (column->type == COLUMN_COUNT &&
		    (spanned += *(const uint32_t *)cell) >
			    (uint64_t)MAX_SHARING *
				    G_STRUCT_MEMBER(GArray *, map, column->limit)->len)
			return row;
	}
	return MAP_NONE;
}

static bool span_holds(struct map_span span, uint32_t index)
{
	return index >= span.first && index - span.first < span.count;
}

static bool file_is_sound(const struct map *map, uint32_t index)
{
	struct map_span texts = map_file(map, index)->texts;

	/* Files that shared their rows would let a small map take quadratic time. */
	if (index > 0 && texts.first != map_file(map, index - 1)->texts.first +
						map_file(map, index - 1)->texts.count)
		return false;
	span_each (i, texts)
		if (i > texts.first && map_text(map, i)->line <= map_text(map, i - 1)->line)
			return false;
	return true;
}

static bool function_is_sound(const struct map *map, uint32_t index)
{
	return map_function(map, index)->first_line <= map_function(map, index)->last_line;
}

static bool scope_is_sound(const struct map *map, uint32_t index)
{
	for (int depth = 0; depth < MAX_INLINING; depth++) {
		uint32_t parent = map_scope(map, index)->call.scope;

		if (parent >= index)
			return parent == MAP_NONE;
		index = parent;
	}
	return false;
}

static bool machine_function_is_sound(const struct map *map, uint32_t index)
{
	struct map_span blocks = map_machine_function(map, index)->blocks;

	span_each (i, blocks)
		if (map_block(map, i)->machine_function != index)
			return false;
	return blocks.count > 0;
}

static bool block_is_sound(const struct map *map, uint32_t index)
{
	const struct map_block *block = map_block(map, index);

	span_each (i, block->edges)
		if (map_edge(map, i)->from != index)
			return false;
	span_each (i, block->statements)
		if (map_statement(map, i)->block != index)
			return false;
	if (block->site != MAP_NONE && (map_site(map, block->site)->block != index ||
					map_site(map, block->site)->kind != SITE_BLOCK))
		return false;
	return span_holds(map_machine_function(map, block->machine_function)->blocks, index);
}

static bool edge_is_sound(const struct map *map, uint32_t index)
{
	const struct map_block *from = map_block(map, map_edge(map, index)->from);

	return span_holds(from->edges, index) &&
	       from->machine_function == map_block(map, map_edge(map, index)->to)->machine_function;
}

static bool via_is_sound(const struct map *map, uint32_t via, uint32_t flags)
{
	return !(flags & STATEMENT_VIA) || via < map->edges->len;
}

static bool condition_is_sound(const struct map *map, uint32_t index)
{
	return via_is_sound(map, map_condition(map, index)->via, map_condition(map, index)->flags);
}

static bool statement_is_sound(const struct map *map, uint32_t index)
{
	const struct map_statement *statement = map_statement(map, index);

	return statement->values.count <= MAP_MAX_VALUES &&
	       via_is_sound(map, statement->via, statement->flags) &&
	       (statement->edge == MAP_NONE ||
		map_edge(map, statement->edge)->to == statement->block);
}

static bool fields_are_sound(const struct map *map, struct map_span fields)
{
	if (fields.count > MAP_MAX_FIELDS)
		return false;
	span_each (i, fields) {
		const struct map_field *field = map_field(map, i);

		if ((field->pointer != MAP_NONE && field->pointer >= i - fields.first) ||
		    (field->fault_check != MAP_NONE && field->fault_check >= fields.count))
			return false;
	}
	return true;
}

static bool site_is_sound(const struct map *map, uint32_t index)
{
	const struct map_site *site = map_site(map, index);
	const struct map_block *block = map_block(map, site->block);

	if (site->kind == SITE_BLOCK ? block->site != index : site->statements.count == 0)
		return false;
	if (site->flags & SITE_SELECT &&
	    (site->kind != SITE_BLOCK || site->fields.count != 1 || site->moves ||
	     __builtin_popcount(site->test.mask) > FLAGS_TEST_MAX_BITS))
		return false;
	if (site->flags & SITE_AT_INSTRUCTION && site->kind != SITE_RETURN)
		return false;
	return (site->flags & SITE_AT_INSTRUCTION ||
		site->address - block->address < block->size) &&
	       fields_are_sound(map, site->fields) &&
	       (map_site_object(map, site)->kind == OBJECT_USER) == !*site->anchor;
}

static bool object_is_sound(const struct map *map, uint32_t index)
{
	const struct map_object *object = map_object(map, index);

	return object->kind == OBJECT_USER || is_word(object->name);
}

static bool damaged(const char *table, uint32_t row, const char *what, GError **error)
{
	return fail(error, "the map is damaged: row %u of its %s has a bad %s", row, table, what);
}

bool map_check(const struct map *map, GError **error)
{
	const struct {
		const char *table;
		const GArray *rows;
		bool (*is_sound)(const struct map *map, uint32_t index);
	} rules[] = {
		{ "objects", map->objects, object_is_sound },
		{ "files", map->files, file_is_sound },
		{ "functions", map->functions, function_is_sound },
		{ "scopes", map->scopes, scope_is_sound },
		{ "routines", map->machine_functions, machine_function_is_sound },
		{ "blocks", map->blocks, block_is_sound },
		{ "edges", map->edges, edge_is_sound },
		{ "statements", map->statements, statement_is_sound },
		{ "conditions", map->conditions, condition_is_sound },
		{ "sites", map->sites, site_is_sound },
	};

	for (const struct table *table = map_tables; table->name; table++)
		for (const struct column *column = table->columns; column->name; column++) {
			uint32_t row = column_fault(map, table, column);

			if (row != MAP_NONE)
				return damaged(table->name, row, column->name, error);
		}
	for (size_t i = 0; i < G_N_ELEMENTS(rules); i++)
		for (uint32_t row = 0; row < rules[i].rows->len; row++)
			if (!rules[i].is_sound(map, row))
				return damaged(rules[i].table, row, "relation to other rows",
					       error);
	return true;
}
