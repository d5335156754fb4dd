#include "lib/trace/unprobed_paths.h"

#include "lib/flow/statement_counts.h"

#include <string.h>

/* Marks of one search. */
enum mark {
	MARK_LEADS = 1 << 0, /* it has no site, and leads to the target without a hit */
	MARK_LIVE = 1 << 1,  /* and the source leads to it */
	MARK_STEPPED = 1 << 2,
};

struct unprobed_paths_private {
	struct in_edges in_edges;
	GHashTable *known; /* of struct route */
	uint8_t *marks;
	GArray *marked, *queue, *steps;
};

#define edges_in_each(edge, paths, block)                                                \
	for (const uint32_t *edge = (paths)->private->in_edges.edges +                   \
				    (paths)->private->in_edges.first[block],             \
			    *edge##_end = (paths)->private->in_edges.edges +             \
					  (paths)->private->in_edges.first[(block) + 1]; \
	     edge != edge##_end; edge++) /* NOLINT(bugprone-macro-parentheses) */

static bool is_probed(const struct unprobed_paths *paths, uint32_t block)
{
	return paths->traits[block] & TRAIT_PROBED;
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
static void spread(const struct unprobed_paths *paths, uint8_t *flags, uint8_t flag,
		   unsigned int how)
{
	const struct map *map = paths->map;
	GArray *queue = paths->private->queue;

	for (uint32_t block = 0; block < map->blocks->len; block++)
		if (flags[block] & flag)
			g_array_append_val(queue, block);
	while (queue->len) {
		uint32_t block = queue_pop(queue);

		if (how & SPREAD_FROM_UNPROBED && is_probed(paths, block))
			continue;
		if (how & SPREAD_BACKWARD) {
			edges_in_each (edge, paths, block)
				flag_and_queue(flags, flag, map_edge(map, *edge)->from, queue);
			continue;
		}
		span_each (edge, map_block(map, block)->edges)
			if (!(how & SPREAD_TO_UNPROBED &&
			      is_probed(paths, map_edge(map, edge)->to)))
				flag_and_queue(flags, flag, map_edge(map, edge)->to, queue);
	}
}

/* An exception or a computed jump can bring a frame to a probed block by no edge. */
static void machine_function_mark_side_doors(struct unprobed_paths *paths,
					     const struct map_machine_function *machine_function)
{
	bool has_side_door = false;

	span_each (i, machine_function->blocks)
		has_side_door |=
			i != machine_function->blocks.first && map_block_is_open(paths->map, i);
	span_each (i, machine_function->blocks)
		if (has_side_door && !block_returns(map_block(paths->map, i)))
			paths->traits[i] |= TRAIT_HEARD;
}

static void unprobed_paths_find_traits(struct unprobed_paths *paths)
{
	const struct map *map = paths->map;
	uint8_t *traits = paths->traits;

	map_each (block, map) {
		uint32_t i = map_block_index(map, block);

		traits[i] = (map_block_is_probed(map, block) ? TRAIT_PROBED : 0) |
			    (block_leaves(block) ? TRAIT_LEAVES : 0) |
			    (block_calls(block) ? TRAIT_CALLS : 0) |
			    (map_block_is_open(map, i) ? TRAIT_ENTERABLE : 0);
	}
	map_each (edge, map) {
		if (is_probed(paths, edge->to))
			traits[edge->from] |= TRAIT_HEARD;
		if (block_calls(map_block(map, edge->from)))
			traits[edge->to] |= TRAIT_RESUMES;
	}
	spread(paths, traits, TRAIT_LEAVES, SPREAD_BACKWARD | SPREAD_FROM_UNPROBED);
	spread(paths, traits, TRAIT_CALLS, SPREAD_BACKWARD | SPREAD_FROM_UNPROBED);
	spread(paths, traits, TRAIT_HEARD, SPREAD_BACKWARD | SPREAD_FROM_UNPROBED);
	spread(paths, traits, TRAIT_ENTERABLE, SPREAD_FROM_UNPROBED);
	spread(paths, traits, TRAIT_RESUMES, SPREAD_FROM_UNPROBED);
	map_each (machine_function, map)
		machine_function_mark_side_doors(paths, machine_function);
}

static guint path_hash(const void *key)
{
	const struct unprobed_path *path = key;

	return path->from * 2654435761U + path->to;
}

static gboolean path_equal(const void *first, const void *second)
{
	const struct unprobed_path *a = first, *b = second;

	return a->from == b->from && a->to == b->to;
}

struct unprobed_paths *unprobed_paths_new(const struct map *map)
{
	struct unprobed_paths *paths = g_new0(struct unprobed_paths, 1);

	paths->map = map;
	paths->traits = g_new0(uint8_t, map->blocks->len + 1);
	paths->private = g_new0(struct unprobed_paths_private, 1);
	paths->private->known = g_hash_table_new_full(path_hash, path_equal, g_free, NULL);
	paths->private->marks = g_new0(uint8_t, map->blocks->len + 1);
	paths->private->marked = array_new(uint32_t);
	paths->private->queue = array_new(uint32_t);
	paths->private->steps = array_new(struct step);
	in_edges_init(&paths->private->in_edges, paths->map);
	unprobed_paths_find_traits(paths);
	return paths;
}

void unprobed_paths_free(struct unprobed_paths *paths)
{
	in_edges_clear(&paths->private->in_edges);
	g_hash_table_unref(paths->private->known);
	g_free(paths->private->marks);
	g_array_unref(paths->private->marked);
	g_array_unref(paths->private->queue);
	g_array_unref(paths->private->steps);
	g_free(paths->private);
	g_free(paths->traits);
	g_free(paths);
}

static void mark_leading(struct unprobed_paths *paths, uint32_t block)
{
	edges_in_each (edge, paths, block) {
		uint32_t from = map_edge(paths->map, *edge)->from;

		if (!is_probed(paths, from))
			flag_and_queue(paths->private->marks, MARK_LEADS, from,
				       paths->private->marked);
	}
}

/* Tells whether the block has an edge to the target. */
static bool mark_live(struct unprobed_paths *paths, uint32_t block, uint32_t target)
{
	struct unprobed_paths_private *private = paths->private;
	bool arrives = false;

	span_each (edge, map_block(paths->map, block)->edges) {
		uint32_t to = map_edge(paths->map, edge)->to;

		arrives |= to == target;
		if (private->marks[to] & MARK_LEADS)
			flag_and_queue(private->marks, MARK_LIVE, to, private->queue);
	}
	return arrives;
}

/* Marks the blocks that lie on any way of the route, and tells whether there is a way. */
static bool path_mark(struct unprobed_paths *paths, const struct unprobed_path *path)
{
	struct unprobed_paths_private *private = paths->private;

	array_each (uint32_t, block, private->marked)
	private->marks[*block] = 0;
	g_array_set_size(private->marked, 0);
	mark_leading(paths, path->to);
	for (guint i = 0; i < private->marked->len; i++)
		mark_leading(paths, g_array_index(private->marked, uint32_t, i));

	bool arrives = path->from == MAP_NONE || mark_live(paths, path->from, path->to);

	while (private->queue->len)
		arrives |= mark_live(paths, queue_pop(private->queue), path->to);
	array_each (uint32_t, block, private->marked)
		if (path->from == MAP_NONE)
	private->marks[*block] |= MARK_LIVE;
	return arrives;
}

static bool edge_is_on_route(const struct unprobed_paths *paths, const struct unprobed_path *path,
			     uint32_t index)
{
	const struct map_edge *edge = map_edge(paths->map, index);
	const uint8_t *marks = paths->private->marks;

	return (path->from == MAP_NONE || edge->from == path->from ||
		marks[edge->from] & MARK_LIVE) &&
	       (edge->to == path->to || marks[edge->to] & MARK_LIVE);
}

static uint32_t only_edge_out(const struct unprobed_paths *paths, const struct unprobed_path *path,
			      uint32_t block)
{
	uint32_t found = MAP_NONE;

	span_each (edge, map_block(paths->map, block)->edges) {
		if (!edge_is_on_route(paths, path, edge))
			continue;
		if (found != MAP_NONE)
			return MAP_NONE;
		found = edge;
	}
	return found;
}

static uint32_t only_edge_in(const struct unprobed_paths *paths, const struct unprobed_path *path,
			     uint32_t block)
{
	uint32_t found = MAP_NONE;

	if (path->from == MAP_NONE && map_block_is_open(paths->map, block))
		return MAP_NONE;
	edges_in_each (edge, paths, block) {
		if (!edge_is_on_route(paths, path, *edge))
			continue;
		if (found != MAP_NONE)
			return MAP_NONE;
		found = *edge;
	}
	return found;
}

/* Adds the steps that every way begins with, and tells whether they reach the target. */
static bool steps_add_head(struct unprobed_paths *paths, const struct unprobed_path *path)
{
	uint32_t block = path->from, edge;

	if (path->from == MAP_NONE)
		return false;
	while ((edge = only_edge_out(paths, path, block)) != MAP_NONE) {
		block = map_edge(paths->map, edge)->to;
		array_add(struct step, paths->private->steps, edge, block);
		if (block == path->to)
			return true;
		paths->private->marks[block] |= MARK_STEPPED;
	}
	return false;
}

/* Adds the steps that every way ends with, as far back as they are not there already. */
static void steps_add_tail(struct unprobed_paths *paths, const struct unprobed_path *path)
{
	g_autoptr(GArray) backward = array_new(struct step);
	uint8_t *marks = paths->private->marks;
	/* Without a frame or a way in, what came before the hit came before the trace. */
	bool infers = path->from != MAP_NONE || paths->traits[path->to] & TRAIT_ENTERABLE;

	for (uint32_t block = path->to;;) {
		uint32_t edge = infers ? only_edge_in(paths, path, block) : MAP_NONE;

		array_add(struct step, backward, edge, block);
		if (edge == MAP_NONE)
			break;
		block = map_edge(paths->map, edge)->from;
		if (block == path->from || (marks[block] & (MARK_LIVE | MARK_STEPPED)) != MARK_LIVE)
			break;
		marks[block] |= MARK_STEPPED;
	}
	for (guint i = backward->len; i-- > 0;)
		g_array_append_val(paths->private->steps, g_array_index(backward, struct step, i));
}

/* Adds the blocks without a site that cannot but follow, and gives the last block. */
static uint32_t steps_add_sequel(struct unprobed_paths *paths, uint32_t last)
{
	/* The limit ends a loop that has no way out. */
	for (int limit = 64; limit > 0; limit--) {
		const struct map_block *block = map_block(paths->map, last);

		if (block->edges.count != 1 || block_calls(block) || block_leaves(block) ||
		    paths->traits[map_edge(paths->map, block->edges.first)->to] &
			    (TRAIT_PROBED | TRAIT_ENTERABLE))
			break;
		last = map_edge(paths->map, block->edges.first)->to;
		array_add(struct step, paths->private->steps, block->edges.first, last);
	}
	return last;
}

static bool path_calls(const struct unprobed_paths *paths, uint32_t from)
{
	array_each (uint32_t, block, paths->private->marked)
		if (paths->private->marks[*block] & MARK_LIVE &&
		    block_calls(map_block(paths->map, *block)))
			return true;
	return from != MAP_NONE && block_calls(map_block(paths->map, from));
}

struct unprobed_path *unprobed_paths_search(struct unprobed_paths *paths, uint32_t from,
					    uint32_t to)
{
	struct unprobed_path found = { .from = from, .to = to };
	struct unprobed_path *path = g_hash_table_lookup(paths->private->known, &found);
	GArray *steps = paths->private->steps;

	if (path)
		return path;
	g_array_set_size(steps, 0);
	if (path_mark(paths, &found)) {
		if (!steps_add_head(paths, &found))
			steps_add_tail(paths, &found);
		found.last = steps_add_sequel(paths, to);
		found.calls = path_calls(paths, from);
	}
	path = g_malloc(sizeof(*path) + steps->len * sizeof(struct step));
	*path = found;
	path->count = steps->len;
	if (steps->len)
		memcpy(path->steps, steps->data, steps->len * sizeof(struct step));
	g_hash_table_add(paths->private->known, path);
	return path;
}

static void count_add(struct count *count, uint64_t more)
{
	count->low += more;
	if (count->high != COUNT_UNBOUNDED)
		count->high += more;
}

static void path_open_edges_into(struct unprobed_paths *paths, const struct unprobed_path *path,
				 uint32_t block, struct flow *flow)
{
	edges_in_each (edge, paths, block) {
		uint32_t from = map_edge(paths->map, *edge)->from;

		if (edge_is_on_route(paths, path, *edge) &&
		    (from == path->from || !is_probed(paths, from)))
			flow->edges[*edge].high = COUNT_UNBOUNDED;
	}
}

static void path_count(struct unprobed_paths *paths, const struct unprobed_path *path,
		       struct flow *flow)
{
	for (const struct step *step = path->steps; step < path->steps + path->count; step++) {
		count_add(&flow->blocks[step->block], path->uses);
		if (step->edge != MAP_NONE)
			count_add(&flow->edges[step->edge], path->uses);
	}
	path_mark(paths, path);
	g_array_set_size(paths->private->steps, 0);
	if (!path->possible && steps_add_head(paths, path))
		return;
	path_open_edges_into(paths, path, path->to, flow);
	array_each (uint32_t, block, paths->private->marked) {
		if (!(paths->private->marks[*block] & MARK_LIVE))
			continue;
		flow->blocks[*block].high = COUNT_UNBOUNDED;
		path_open_edges_into(paths, path, *block, flow);
	}
}

/* A frame can pass through these blocks and end without a single hit. */
static bool runs_unseen(const struct unprobed_paths *paths, uint32_t block)
{
	return !is_probed(paths, block) && paths->traits[block] & TRAIT_ENTERABLE &&
	       paths->traits[block] & (TRAIT_LEAVES | TRAIT_CALLS);
}

/* What was hit keeps its count, which is that of the time of the trace. */
static void count_doubt_silence(struct count *count)
{
	if (count->low == 0)
		count->high = COUNT_UNBOUNDED;
}

static void unprobed_paths_count_doubts(struct unprobed_paths *paths, const uint8_t *given,
					struct flow *flow)
{
	const struct map *map = paths->map;
	g_autofree uint8_t *doubts = g_memdup2(given, map->blocks->len + 1);

	spread(paths, doubts, DOUBT_LEFT, SPREAD_TO_UNPROBED);
	spread(paths, doubts, DOUBT_BEFORE, SPREAD_BACKWARD);
	spread(paths, doubts, DOUBT_AFTER, SPREAD_FORWARD);
	for (uint32_t block = 0; block < map->blocks->len; block++) {
		if (runs_unseen(paths, block))
			flow->blocks[block].high = COUNT_UNBOUNDED;
		if (doubts[block] & ~DOUBT_LEFT)
			count_doubt_silence(&flow->blocks[block]);
	}
	map_each (edge, map) {
		struct count *count = &flow->edges[map_edge_index(map, edge)];

		if (!is_probed(paths, edge->to) && doubts[edge->from] & ~DOUBT_BEFORE)
			count->high = flow->blocks[edge->to].high = COUNT_UNBOUNDED;
		if (runs_unseen(paths, edge->from) && runs_unseen(paths, edge->to))
			count->high = COUNT_UNBOUNDED;
		if (doubts[edge->to] & DOUBT_BEFORE ||
		    doubts[edge->from] & (DOUBT_AFTER | DOUBT_ITSELF))
			count_doubt_silence(count);
	}
}

void unprobed_paths_count(struct unprobed_paths *paths, const uint8_t *doubts, struct flow *flow)
{
	GHashTableIter iterator;
	struct unprobed_path *path;

	for (uint32_t block = 0; block < paths->map->blocks->len; block++)
		flow->blocks[block] = (struct count){ 0 };
	for (uint32_t edge = 0; edge < paths->map->edges->len; edge++)
		flow->edges[edge] = (struct count){ 0 };
	g_hash_table_iter_init(&iterator, paths->private->known);
	while (g_hash_table_iter_next(&iterator, (void **)&path, NULL))
		if (path->uses || path->possible)
			path_count(paths, path, flow);
	unprobed_paths_count_doubts(paths, doubts, flow);
}
