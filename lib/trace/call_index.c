#include "lib/trace/call_index.h"

#include "lib/trace/line_format.h"

const struct map_statement *site_entry_statement(const struct map *map, const struct map_site *site)
{
	const struct map_statement *statement =
		site->statements.count == 1 ? map_statement(map, site->statements.first) : NULL;

	return site->kind == SITE_POINT && statement && statement->flags & STATEMENT_ENTERS
		       ? statement
		       : NULL;
}

static void index_add_statement(struct call_index *index, const struct map_statement *statement,
				int depth)
{
	const struct map *map = index->map;
	const struct map_machine_function *machine_function =
		map_machine_function(map, map_block(map, statement->block)->machine_function);
	struct scope_traits *scope = &index->scopes[statement->place.scope];

	scope->shown |= statement_is_within(map, statement, depth);
	scope->named |=
		statement->depth == 0 && !(machine_function->flags & MACHINE_FUNCTION_FOLLOWED);
}

static void index_add_site(struct call_index *index, const struct map_site *site)
{
	const struct map *map = index->map;
	const struct map_statement *entry = site_entry_statement(map, site);
	struct machine_function_traits *machine_function =
		&index->machine_functions[map_block(map, site->block)->machine_function];
	bool always_fires = site->request == MAP_NONE || !*map_request(map, site->request)->filter;

	if (*site->refusal)
		return;
	if (entry && !index->scopes[entry->place.scope].has_arguments) {
		index->scopes[entry->place.scope].entry_request = site->request;
		index->scopes[entry->place.scope].has_arguments = always_fires;
	}
	if (site->kind == SITE_RETURN && !machine_function->has_return) {
		machine_function->return_request = site->request;
		machine_function->has_return = always_fires;
	}
}

struct call_index *call_index_new(const struct map *map, int depth)
{
	struct call_index *index = g_new(struct call_index, 1);

	*index = (struct call_index){ .map = map,
				      .scopes = g_new0(struct scope_traits, map->scopes->len),
				      .machine_functions = g_new0(struct machine_function_traits,
								  map->machine_functions->len),
				      .symbols = g_hash_table_new(g_str_hash, g_str_equal) };
	map_each (machine_function, map) {
		index->machine_functions[map_machine_function_index(map, machine_function)]
			.return_request = MAP_NONE;
		if (machine_function->blocks.count &&
		    map_block_is_probed(map, map_block(map, machine_function->blocks.first)))
			g_hash_table_add(index->symbols, (char *)machine_function->symbol);
	}
	map_each (statement, map)
		index_add_statement(index, statement, depth);
	map_each (block, map)
		span_each (i, block->statements)
			index->scopes[map_statement(map, i)->place.scope].has_lines = true;
	map_each (site, map)
		index_add_site(index, site);
	return index;
}

void call_index_free(struct call_index *index)
{
	for (guint i = 0; i < index->map->scopes->len; i++)
		g_free(index->scopes[i].live);
	g_free(index->scopes);
	g_free(index->machine_functions);
	g_hash_table_unref(index->symbols);
	g_free(index);
}

bool scope_is_within(const struct map *map, uint32_t inner, uint32_t outer)
{
	while (inner != MAP_NONE && inner != outer)
		inner = map_scope(map, inner)->call.scope;
	return inner == outer;
}

struct map_place call_index_lift(const struct call_index *index, struct map_place place)
{
	while (place.scope != MAP_NONE && !index->scopes[place.scope].shown)
		place = map_scope(index->map, place.scope)->call;
	return place;
}

enum block_role {
	ROLE_NONE,
	ROLE_ENTERS,
	ROLE_CONTINUES,
};

/* What the block does first for the scope. */
static enum block_role block_role(const struct map *map, const struct map_block *block,
				  uint32_t scope)
{
	span_each (i, block->statements) {
		const struct map_statement *statement = map_statement(map, i);

		if (statement->flags & (STATEMENT_DOUBTFUL | STATEMENT_IMPLIED) ||
		    !scope_is_within(map, statement->place.scope, scope))
			continue;
		return statement->flags & STATEMENT_ENTERS && statement->place.scope == scope
			       ? ROLE_ENTERS
			       : ROLE_CONTINUES;
	}
	return scope_is_within(map, block->exit.scope, scope) ? ROLE_CONTINUES : ROLE_NONE;
}

static bool *scope_find_live_blocks(const struct map *map, uint32_t scope, struct map_span blocks)
{
	g_autofree enum block_role *roles = g_new(enum block_role, blocks.count);
	bool *live = g_new(bool, blocks.count);

	for (uint32_t i = 0; i < blocks.count; i++) {
		roles[i] = block_role(map, map_block(map, blocks.first + i), scope);
		live[i] = roles[i] == ROLE_CONTINUES;
	}
	for (bool changed = true; changed;) {
		changed = false;
		for (uint32_t i = blocks.count; i-- > 0;) {
			if (live[i] || roles[i] == ROLE_ENTERS)
				continue;
			span_each (edge, map_block(map, blocks.first + i)->edges)
				live[i] |= live[map_edge(map, edge)->to - blocks.first];
			changed |= live[i];
		}
	}
	return live;
}

bool call_index_is_live(struct call_index *index, uint32_t scope, uint32_t block)
{
	const struct map *map = index->map;
	const struct map_machine_function *machine_function =
		map_machine_function(map, map_block(map, block)->machine_function);
	struct scope_traits *traits = &index->scopes[scope];

	if (!traits->live) {
		traits->live = scope_find_live_blocks(map, scope, machine_function->blocks);
		traits->blocks = machine_function->blocks;
	}
	return block - traits->blocks.first < traits->blocks.count &&
	       traits->live[block - traits->blocks.first];
}
