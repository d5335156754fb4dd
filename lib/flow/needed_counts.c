#include "lib/flow/needed_counts.h"

static bool place_is_in(const struct map *map, const struct map_place *place, const bool *functions)
{
	return place->scope != MAP_NONE && functions[map_scope(map, place->scope)->function];
}

/* For each function, whether it has a selected line. */
static bool *functions_find_selected(const struct map *map)
{
	bool *selected = g_new0(bool, map->functions->len);

	map_each (statement, map)
		if (statement->flags & STATEMENT_SELECTED && statement->place.scope != MAP_NONE)
			selected[map_scope(map, statement->place.scope)->function] = true;
	return selected;
}

static void demand_add(struct demand *demand, const struct in_edges *in_edges,
		       struct flow_point point)
{
	flow_point_mark(in_edges, point, demand->blocks, demand->edges);
	if (point.flags & STATEMENT_VIA && point.flags & STATEMENT_CERTAIN)
		array_append(demand->vias, &point);
}

static void demand_add_statements(struct demand *demand, const struct map *map,
				  const bool *selected)
{
	g_auto(InEdges) in_edges;

	in_edges_init(&in_edges, map);
	map_each (block, map)
		span_each (i, block->statements) {
			const struct map_statement *statement = map_statement(map, i);
			bool counts_calls = statement->flags & STATEMENT_ENTERS &&
					    place_is_in(map, &statement->place, selected);

			if (statement->flags & STATEMENT_SELECTED || counts_calls)
				demand_add(demand, &in_edges, FLOW_POINT_OF(statement));
		}
	map_each (condition, map)
		demand_add(demand, &in_edges, FLOW_POINT_OF(condition));
}

/* The compiler may give the test of `if (helper())` to the helper. Its ways then give it away. */
static bool block_chooses_a_line(const struct demand *demand, const struct map *map,
				 const struct map_block *block)
{
	span_each (edge, block->edges)
		if (!demand->edges[edge] && !demand->blocks[map_edge(map, edge)->to])
			return false;
	return true;
}

static void demand_add_branches(struct demand *demand, const struct map *map, const bool *selected)
{
	map_each (block, map) {
		if ((block->end != END_BRANCHES && block->end != END_SWITCHES) ||
		    block->edges.count < 2 || !(block->flags & BLOCK_WANTED) ||
		    !(place_is_in(map, &block->exit, selected) ||
		      block_chooses_a_line(demand, map, block)))
			continue;
		demand->branches[map_block_index(map, block)] = true;
		span_each (edge, block->edges)
			demand->edges[edge] = true;
	}
}

struct demand *demand_new(const struct map *map)
{
	g_autofree bool *selected = functions_find_selected(map);
	struct demand *demand = g_new(struct demand, 1);

	*demand = (struct demand){ .blocks = g_new0(bool, map->blocks->len),
				   .edges = g_new0(bool, map->edges->len),
				   .branches = g_new0(bool, map->blocks->len),
				   .vias = array_new(struct flow_point) };
	demand_add_statements(demand, map, selected);
	demand_add_branches(demand, map, selected);
	return demand;
}

void demand_free(struct demand *demand)
{
	if (!demand)
		return;
	g_free(demand->blocks);
	g_free(demand->edges);
	g_free(demand->branches);
	g_array_unref(demand->vias);
	g_free(demand);
}
