#include "lib/trace/unprobed_paths.h"

#include <string.h>

/* Marks of one search. */
enum mark {
	MARK_LEADS = 1 << 0, /* it has no site, and leads to the target without a hit */
	MARK_LIVE = 1 << 1,  /* and the source leads to it */
	MARK_STEPPED = 1 << 2,
};

struct routes_private {
	uint32_t *first_in, *edges_in; /* the edges into each block */
	GHashTable *known;	       /* of struct route */
	uint8_t *marks;
	GArray *marked, *queue, *steps;
};

#define edges_in_each(edge, routes, block)                                                    \
	for (const uint32_t *                                                                 \
		     edge = (routes)->private->edges_in + (routes)->private->first_in[block], \
		    *edge##_end = (routes)->private->edges_in +                               \
				  (routes)->private->first_in[(block) + 1];                   \
	     edge != edge##_end; edge++) /* NOLINT(bugprone-macro-parentheses) */

static bool is_probed(const struct routes *routes, uint32_t block)
{
	return routes->traits[block] & TRAIT_PROBED;
}

static bool is_open_in(const struct map *map, uint32_t index)
{
	const struct map_block *block = map_block(map, index);

	return block->flags & BLOCK_OPEN_IN ||
	       map_routine(map, block->routine)->blocks.first == index;
}

static bool block_calls(const struct map_block *block)
{
	return block->end == END_CALLS || (block->end == END_TRAPS && block->edges.count == 0);
}

static bool block_returns(const struct map_block *block)
{
	return block->end == END_RETURNS || block->end == END_TAIL_CALLS;
}

static bool block_leaves(const struct map_block *block)
{
	return block->flags & BLOCK_OPEN_OUT || block_returns(block) ||
	       (block->edges.count == 0 && !block_calls(block));
}

static uint32_t queue_pop(GArray *queue)
{
	uint32_t block = g_array_index(queue, uint32_t, queue->len - 1);

	g_array_set_size(queue, queue->len - 1);
	return block;
}

static void flag_and_queue(uint8_t *flags, uint8_t flag, uint32_t block, GArray *queue)
{
	if (flags[block] & flag)
		return;
	flags[block] |= flag;
	g_array_append_val(queue, block);
}

enum spread {
	SPREAD_FORWARD = 0,
	SPREAD_BACKWARD = 1 << 0,
	SPREAD_FROM_UNPROBED = 1 << 1, /* a probed block takes the flag but does not pass it on */
	SPREAD_TO_UNPROBED = 1 << 2,   /* a probed block does not take it */
};

/* Passes `flag` along the edges, from every block that has it. */
static void spread(const struct routes *routes, uint8_t *flags, uint8_t flag, unsigned int how)
{
	const struct map *map = routes->map;
	GArray *queue = routes->private->queue;

	for (uint32_t block = 0; block < map->blocks->len; block++)
		if (flags[block] & flag)
			g_array_append_val(queue, block);
	while (queue->len) {
		uint32_t block = queue_pop(queue);

		if (how & SPREAD_FROM_UNPROBED && is_probed(routes, block))
			continue;
		if (how & SPREAD_BACKWARD) {
			edges_in_each (edge, routes, block)
				flag_and_queue(flags, flag, map_edge(map, *edge)->from, queue);
			continue;
		}
		span_each (edge, map_block(map, block)->edges)
			if (!(how & SPREAD_TO_UNPROBED &&
			      is_probed(routes, map_edge(map, edge)->to)))
				flag_and_queue(flags, flag, map_edge(map, edge)->to, queue);
	}
}

static void routes_index_edges(struct routes *routes)
{
	const struct map *map = routes->map;
	uint32_t *first = g_new0(uint32_t, map->blocks->len + 2);
	uint32_t *edges = g_new0(uint32_t, map->edges->len + 1);

	map_each (edge, map)
		first[edge->to + 2]++;
	for (uint32_t i = 2; i < map->blocks->len + 2; i++)
		first[i] += first[i - 1];
	map_each (edge, map)
		edges[first[edge->to + 1]++] = map_edge_index(map, edge);
	routes->private->first_in = first;
	routes->private->edges_in = edges;
}

/* An exception or a computed jump can bring a frame to a probed block by no edge. */
static void routine_mark_side_doors(struct routes *routes, const struct map_routine *routine)
{
	bool has_side_door = false;

	span_each (i, routine->blocks)
		has_side_door |= i != routine->blocks.first && is_open_in(routes->map, i);
	span_each (i, routine->blocks)
		if (has_side_door && !block_returns(map_block(routes->map, i)))
			routes->traits[i] |= TRAIT_HEARD;
}

static void routes_find_traits(struct routes *routes)
{
	const struct map *map = routes->map;
	uint8_t *traits = routes->traits;

	map_each (block, map) {
		uint32_t i = map_block_index(map, block);

		traits[i] = (map_block_is_probed(map, block) ? TRAIT_PROBED : 0) |
			    (block_leaves(block) ? TRAIT_LEAVES : 0) |
			    (block_calls(block) ? TRAIT_CALLS : 0) |
			    (is_open_in(map, i) ? TRAIT_ENTERABLE : 0);
	}
	map_each (edge, map) {
		if (is_probed(routes, edge->to))
			traits[edge->from] |= TRAIT_HEARD;
		if (block_calls(map_block(map, edge->from)))
			traits[edge->to] |= TRAIT_RESUMES;
	}
	spread(routes, traits, TRAIT_LEAVES, SPREAD_BACKWARD | SPREAD_FROM_UNPROBED);
	spread(routes, traits, TRAIT_CALLS, SPREAD_BACKWARD | SPREAD_FROM_UNPROBED);
	spread(routes, traits, TRAIT_HEARD, SPREAD_BACKWARD | SPREAD_FROM_UNPROBED);
	spread(routes, traits, TRAIT_ENTERABLE, SPREAD_FROM_UNPROBED);
	spread(routes, traits, TRAIT_RESUMES, SPREAD_FROM_UNPROBED);
	map_each (routine, map)
		routine_mark_side_doors(routes, routine);
}

static guint route_hash(const void *key)
{
	const struct route *route = key;

	return route->from * 2654435761U + route->to;
}

static gboolean route_equal(const void *first, const void *second)
{
	const struct route *a = first, *b = second;

	return a->from == b->from && a->to == b->to;
}

struct routes *routes_new(const struct map *map)
{
	struct routes *routes = g_new0(struct routes, 1);

	routes->map = map;
	routes->traits = g_new0(uint8_t, map->blocks->len + 1);
	routes->private = g_new0(struct routes_private, 1);
	routes->private->known = g_hash_table_new_full(route_hash, route_equal, g_free, NULL);
	routes->private->marks = g_new0(uint8_t, map->blocks->len + 1);
	routes->private->marked = array_new(uint32_t);
	routes->private->queue = array_new(uint32_t);
	routes->private->steps = array_new(struct step);
	routes_index_edges(routes);
	routes_find_traits(routes);
	return routes;
}

void routes_free(struct routes *routes)
{
	g_free(routes->private->first_in);
	g_free(routes->private->edges_in);
	g_hash_table_unref(routes->private->known);
	g_free(routes->private->marks);
	g_array_unref(routes->private->marked);
	g_array_unref(routes->private->queue);
	g_array_unref(routes->private->steps);
	g_free(routes->private);
	g_free(routes->traits);
	g_free(routes);
}

static void mark_leading(struct routes *routes, uint32_t block)
{
	edges_in_each (edge, routes, block) {
		uint32_t from = map_edge(routes->map, *edge)->from;

		if (!is_probed(routes, from))
			flag_and_queue(routes->private->marks, MARK_LEADS, from,
				       routes->private->marked);
	}
}

/* Tells whether the block has an edge to the target. */
static bool mark_live(struct routes *routes, uint32_t block, uint32_t target)
{
	struct routes_private *private = routes->private;
	bool arrives = false;

	span_each (edge, map_block(routes->map, block)->edges) {
		uint32_t to = map_edge(routes->map, edge)->to;

		arrives |= to == target;
		if (private->marks[to] & MARK_LEADS)
			flag_and_queue(private->marks, MARK_LIVE, to, private->queue);
	}
	return arrives;
}

/* Marks the blocks that lie on any way of the route, and tells whether there is a way. */
static bool route_mark(struct routes *routes, const struct route *route)
{
	struct routes_private *private = routes->private;

	array_each (uint32_t, block, private->marked)
	private->marks[*block] = 0;
	g_array_set_size(private->marked, 0);
	mark_leading(routes, route->to);
	for (guint i = 0; i < private->marked->len; i++)
		mark_leading(routes, g_array_index(private->marked, uint32_t, i));

	bool arrives = route->from == MAP_NONE || mark_live(routes, route->from, route->to);

	while (private->queue->len)
		arrives |= mark_live(routes, queue_pop(private->queue), route->to);
	array_each (uint32_t, block, private->marked)
		if (route->from == MAP_NONE)
	private->marks[*block] |= MARK_LIVE;
	return arrives;
}

static bool edge_is_on_route(const struct routes *routes, const struct route *route, uint32_t index)
{
	const struct map_edge *edge = map_edge(routes->map, index);
	const uint8_t *marks = routes->private->marks;

	return (route->from == MAP_NONE || edge->from == route->from ||
		marks[edge->from] & MARK_LIVE) &&
	       (edge->to == route->to || marks[edge->to] & MARK_LIVE);
}

static uint32_t only_edge_out(const struct routes *routes, const struct route *route,
			      uint32_t block)
{
	uint32_t found = MAP_NONE;

	span_each (edge, map_block(routes->map, block)->edges) {
		if (!edge_is_on_route(routes, route, edge))
			continue;
		if (found != MAP_NONE)
			return MAP_NONE;
		found = edge;
	}
	return found;
}

static uint32_t only_edge_in(const struct routes *routes, const struct route *route, uint32_t block)
{
	uint32_t found = MAP_NONE;

	if (route->from == MAP_NONE && is_open_in(routes->map, block))
		return MAP_NONE;
	edges_in_each (edge, routes, block) {
		if (!edge_is_on_route(routes, route, *edge))
			continue;
		if (found != MAP_NONE)
			return MAP_NONE;
		found = *edge;
	}
	return found;
}

/* Adds the steps that every way begins with, and tells whether they reach the target. */
static bool steps_add_head(struct routes *routes, const struct route *route)
{
	uint32_t block = route->from, edge;

	if (route->from == MAP_NONE)
		return false;
	while ((edge = only_edge_out(routes, route, block)) != MAP_NONE) {
		block = map_edge(routes->map, edge)->to;
		array_add(struct step, routes->private->steps, edge, block);
		if (block == route->to)
			return true;
		routes->private->marks[block] |= MARK_STEPPED;
	}
	return false;
}

/* Adds the steps that every way ends with, as far back as they are not there already. */
static void steps_add_tail(struct routes *routes, const struct route *route)
{
	g_autoptr(GArray) backward = array_new(struct step);
	uint8_t *marks = routes->private->marks;
	/* Without a frame or a way in, what came before the hit came before the trace. */
	bool infers = route->from != MAP_NONE || routes->traits[route->to] & TRAIT_ENTERABLE;

	for (uint32_t block = route->to;;) {
		uint32_t edge = infers ? only_edge_in(routes, route, block) : MAP_NONE;

		array_add(struct step, backward, edge, block);
		if (edge == MAP_NONE)
			break;
		block = map_edge(routes->map, edge)->from;
		if (block == route->from ||
		    (marks[block] & (MARK_LIVE | MARK_STEPPED)) != MARK_LIVE)
			break;
		marks[block] |= MARK_STEPPED;
	}
	for (guint i = backward->len; i-- > 0;)
		g_array_append_val(routes->private->steps, g_array_index(backward, struct step, i));
}

/* Adds the blocks without a site that cannot but follow, and gives the last block. */
static uint32_t steps_add_sequel(struct routes *routes, uint32_t last)
{
	/* The limit ends a loop that has no way out. */
	for (int limit = 64; limit > 0; limit--) {
		const struct map_block *block = map_block(routes->map, last);

		if (block->edges.count != 1 || block_calls(block) || block_leaves(block) ||
		    routes->traits[map_edge(routes->map, block->edges.first)->to] &
			    (TRAIT_PROBED | TRAIT_ENTERABLE))
			break;
		last = map_edge(routes->map, block->edges.first)->to;
		array_add(struct step, routes->private->steps, block->edges.first, last);
	}
	return last;
}

static bool route_calls(const struct routes *routes, uint32_t from)
{
	array_each (uint32_t, block, routes->private->marked)
		if (routes->private->marks[*block] & MARK_LIVE &&
		    block_calls(map_block(routes->map, *block)))
			return true;
	return from != MAP_NONE && block_calls(map_block(routes->map, from));
}

struct route *routes_search(struct routes *routes, uint32_t from, uint32_t to)
{
	struct route found = { .from = from, .to = to };
	struct route *route = g_hash_table_lookup(routes->private->known, &found);
	GArray *steps = routes->private->steps;

	if (route)
		return route;
	g_array_set_size(steps, 0);
	if (route_mark(routes, &found)) {
		if (!steps_add_head(routes, &found))
			steps_add_tail(routes, &found);
		found.last = steps_add_sequel(routes, to);
		found.calls = route_calls(routes, from);
	}
	route = g_malloc(sizeof(*route) + steps->len * sizeof(struct step));
	*route = found;
	route->count = steps->len;
	if (steps->len)
		memcpy(route->steps, steps->data, steps->len * sizeof(struct step));
	g_hash_table_add(routes->private->known, route);
	return route;
}

static void count_add(struct count *count, uint64_t more)
{
	count->low += more;
	if (count->high != COUNT_UNBOUNDED)
		count->high += more;
}

static void route_open_edges_into(struct routes *routes, const struct route *route, uint32_t block,
				  struct flow *flow)
{
	edges_in_each (edge, routes, block) {
		uint32_t from = map_edge(routes->map, *edge)->from;

		if (edge_is_on_route(routes, route, *edge) &&
		    (from == route->from || !is_probed(routes, from)))
			flow->edges[*edge].high = COUNT_UNBOUNDED;
	}
}

static void route_count(struct routes *routes, const struct route *route, struct flow *flow)
{
	for (const struct step *step = route->steps; step < route->steps + route->count; step++) {
		count_add(&flow->blocks[step->block], route->uses);
		if (step->edge != MAP_NONE)
			count_add(&flow->edges[step->edge], route->uses);
	}
	route_mark(routes, route);
	g_array_set_size(routes->private->steps, 0);
	if (!route->possible && steps_add_head(routes, route))
		return;
	route_open_edges_into(routes, route, route->to, flow);
	array_each (uint32_t, block, routes->private->marked) {
		if (!(routes->private->marks[*block] & MARK_LIVE))
			continue;
		flow->blocks[*block].high = COUNT_UNBOUNDED;
		route_open_edges_into(routes, route, *block, flow);
	}
}

/* A frame can pass through these blocks and end without a single hit. */
static bool runs_unseen(const struct routes *routes, uint32_t block)
{
	return !is_probed(routes, block) && routes->traits[block] & TRAIT_ENTERABLE &&
	       routes->traits[block] & (TRAIT_LEAVES | TRAIT_CALLS);
}

/* What was hit keeps its count, which is that of the time of the trace. */
static void count_doubt_silence(struct count *count)
{
	if (count->low == 0)
		count->high = COUNT_UNBOUNDED;
}

static void routes_count_doubts(struct routes *routes, const uint8_t *given, struct flow *flow)
{
	const struct map *map = routes->map;
	g_autofree uint8_t *doubts = g_memdup2(given, map->blocks->len + 1);

	spread(routes, doubts, DOUBT_LEFT, SPREAD_TO_UNPROBED);
	spread(routes, doubts, DOUBT_BEFORE, SPREAD_BACKWARD);
	spread(routes, doubts, DOUBT_AFTER, SPREAD_FORWARD);
	for (uint32_t block = 0; block < map->blocks->len; block++) {
		if (runs_unseen(routes, block))
			flow->blocks[block].high = COUNT_UNBOUNDED;
		if (doubts[block] & ~DOUBT_LEFT)
			count_doubt_silence(&flow->blocks[block]);
	}
	map_each (edge, map) {
		struct count *count = &flow->edges[map_edge_index(map, edge)];

		if (!is_probed(routes, edge->to) && doubts[edge->from] & ~DOUBT_BEFORE)
			count->high = flow->blocks[edge->to].high = COUNT_UNBOUNDED;
		if (runs_unseen(routes, edge->from) && runs_unseen(routes, edge->to))
			count->high = COUNT_UNBOUNDED;
		if (doubts[edge->to] & DOUBT_BEFORE ||
		    doubts[edge->from] & (DOUBT_AFTER | DOUBT_ITSELF))
			count_doubt_silence(count);
	}
}

void routes_count(struct routes *routes, const uint8_t *doubts, struct flow *flow)
{
	GHashTableIter iterator;
	struct route *route;

	for (uint32_t block = 0; block < routes->map->blocks->len; block++)
		flow->blocks[block] = (struct count){ 0 };
	for (uint32_t edge = 0; edge < routes->map->edges->len; edge++)
		flow->edges[edge] = (struct count){ 0 };
	g_hash_table_iter_init(&iterator, routes->private->known);
	while (g_hash_table_iter_next(&iterator, (void **)&route, NULL))
		if (route->uses || route->possible)
			route_count(routes, route, flow);
	routes_count_doubts(routes, doubts, flow);
}
