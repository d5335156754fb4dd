#include "lib/map/map.h"

#include <stdlib.h>

#include "lib/map/schema.h"

struct map *map_new(void)
{
	struct map *map = g_new0(struct map, 1);

	/* An empty table has an address too, for an empty span to start at. */
	for (const struct table *table = map_tables; table->name; table++)
		G_STRUCT_MEMBER(GArray *, map, table->member) =
			g_array_sized_new(FALSE, TRUE, table->row_size, 1);
	map->strings = g_string_chunk_new(1 << 16);
	return map;
}

void map_free(struct map *map)
{
	if (!map)
		return;
	for (const struct table *table = map_tables; table->name; table++)
		g_array_unref(table_rows(table, map));
	g_string_chunk_free(map->strings);
	g_free(map);
}

const char *map_intern(struct map *map, const char *string)
{
	return string && *string ? g_string_chunk_insert_const(map->strings, string) : "";
}

const char *map_intern_text(struct map *map, const char *string)
{
	/* A byte that is not UTF-8 becomes three. */
	g_autofree char *text = g_utf8_make_valid(
		string ? string : "", string ? (gssize)strnlen(string, MAP_MAX_TEXT / 3) : 0);

	return map_intern(map, g_strdelimit(text, "\n", ' '));
}

static int text_compare(const void *line, const void *text)
{
	return COMPARE(*(const uint32_t *)line, ((const struct map_text *)text)->line);
}

const char *map_line_text(const struct map *map, uint32_t file, uint32_t line)
{
	if (file == MAP_NONE || map_file(map, file)->texts.count == 0)
		return NULL;

	struct map_span texts = map_file(map, file)->texts;
	const struct map_text *text = bsearch(&line, map_text(map, texts.first), texts.count,
					      sizeof(*text), text_compare);

	return text ? text->text : NULL;
}

const struct map_function *map_scope_function(const struct map *map, uint32_t scope)
{
	return map_function(map, map_scope(map, scope)->function);
}

const struct map_object *map_site_object(const struct map *map, const struct map_site *site)
{
	return map_object(
		map,
		map_machine_function(map, map_block(map, site->block)->machine_function)->object);
}

bool map_block_is_probed(const struct map *map, const struct map_block *block)
{
	return block->site != MAP_NONE && !*map_site(map, block->site)->refusal;
}

bool map_site_is_return_probe(const struct map_site *site)
{
	return site->kind == SITE_RETURN && !(site->flags & SITE_AT_INSTRUCTION);
}

bool map_site_is_tail_call(const struct map_site *site)
{
	return site->flags & SITE_TAIL_CALL && !(site->flags & SITE_BEFORE_RETURN);
}

bool map_site_can_end_call(const struct map_site *site)
{
	return map_site_is_return_probe(site) ||
	       (site->flags & (SITE_EXITS | SITE_AFTER_CALL) && !(site->flags & SITE_CONDITIONAL));
}

bool map_site_counts_calls(const struct map_site *site)
{
	return map_site_is_return_probe(site) ||
	       (site->flags & (SITE_EXITS | SITE_TAIL_CALL) &&
		!(site->flags & (SITE_CONDITIONAL | SITE_IN_CALLEE)));
}

const struct map_condition *map_edge_condition(const struct map *map, uint32_t edge)
{
	const struct map_edge *taken = map_edge(map, edge);
	const struct map_place *exit = &map_block(map, taken->from)->exit;
	const struct map_condition *found = NULL;

	/* One branch may settle several conditions. The one that the branch is from is the best. */
	map_each (condition, map) {
		if (condition->block != taken->to ||
		    condition->flags & (STATEMENT_DOUBTFUL | STATEMENT_IMPLIED) ||
		    (condition->edge != edge && condition->edge != MAP_NONE))
			continue;
		if (!found ||
		    (found->place.line != exit->line && condition->place.line == exit->line))
			found = condition;
	}
	return found;
}
