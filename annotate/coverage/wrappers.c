#include "annotate/coverage/wrappers.h"

#include "lib/util/digraph.h"

static uint32_t function_of(const struct map *map, uint32_t scope)
{
	return scope == MAP_NONE ? MAP_NONE : map_scope(map, scope)->function;
}

static void call_add(GArray *calls, const struct map *map, uint32_t caller, uint32_t callee)
{
	if (caller == MAP_NONE || callee == MAP_NONE || caller == callee)
		return;

	const struct map_function *a = map_function(map, caller), *b = map_function(map, callee);

	if (a->file != MAP_NONE && a->file == b->file && a->first_line == b->first_line)
		array_add(struct arc, calls, .from = caller, .to = callee);
}

/* The calls, inlined or not, between functions that are declared on one line. */
static GArray *calls_within_lines(const struct map *map)
{
	g_autoptr(GHashTable) by_symbol = g_hash_table_new(g_str_hash, g_str_equal);
	GArray *calls = array_new(struct arc);

	map_each (machine_function, map)
		g_hash_table_insert(by_symbol, (char *)machine_function->symbol, machine_function);
	map_each (scope, map)
		call_add(calls, map, function_of(map, scope->call.scope), scope->function);
	map_each (block, map) {
		const struct map_machine_function *callee =
			*block->callee ? g_hash_table_lookup(by_symbol, block->callee) : NULL;

		if (callee)
			call_add(calls, map, function_of(map, block->exit.scope),
				 function_of(map, callee->scope));
	}
	return calls;
}

bool *wrappers_find(const struct map *map)
{
	g_autoptr(GArray) calls = calls_within_lines(map);
	g_autofree bool *has_body = g_new0(bool, map->functions->len + 1);
	bool *wrappers = g_new0(bool, map->functions->len + 1);

	map_each (statement, map) {
		uint32_t function = function_of(map, statement->place.scope);

		if (function != MAP_NONE &&
		    statement->place.line > map_function(map, function)->first_line)
			has_body[function] = true;
	}
	for (bool changed = true; changed;) {
		changed = false;
		array_each (struct arc, call, calls)
			if (!wrappers[call->from] && !has_body[call->from] &&
			    (has_body[call->to] || wrappers[call->to]))
				changed = wrappers[call->from] = true;
	}
	return wrappers;
}
