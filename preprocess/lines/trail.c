#include "preprocess/lines/trail.h"

#include "preprocess/lines/clues.h"

/* How many blocks without a clue are looked through for one. */
#define MAX_SEARCH 32

static void flow_build(struct trail *trail)
{
	struct map_span blocks = trail->graph->blocks;
	g_autoptr(GArray) arcs = array_new(struct arc);

	for (uint32_t block = 0; block < blocks.count; block++) {
		if (trail_block(trail, block)->flags & BLOCK_OPEN_IN)
			array_add(struct arc, arcs, blocks.count, block);
		span_each (i, trail_block(trail, block)->edges)
			array_add(struct arc, arcs, block,
				  map_edge(trail->graph->map, i)->to - blocks.first);
	}
	digraph_init(&trail->flow, blocks.count + 1, arcs, blocks.count);
}

/* A loop is its header and all that reaches a jump back to the header without passing it. */
static void loop_fill(struct trail *trail, uint32_t header, uint32_t *visited_for, GArray *pending)
{
	const struct digraph *flow = &trail->flow;

	g_array_set_size(pending, 0);
	span_each (i, flow->previous[header])
		if (digraph_dominates(flow, header, flow->neighbours[i]))
			g_array_append_val(pending, flow->neighbours[i]);
	for (uint32_t done = 0; done < pending->len; done++) {
		uint32_t block = g_array_index(pending, uint32_t, done);
		struct loop_place *loop = &trail->loops[block];

		if (visited_for[block] == header + 1)
			continue;
		visited_for[block] = header + 1;
		if (loop->depth++ == 0 || flow->order[header] > flow->order[loop->header])
			loop->header = header;
		if (block != header)
			g_array_append_vals(pending, flow->neighbours + flow->previous[block].first,
					    flow->previous[block].count);
	}
}

static void loops_find(struct trail *trail)
{
	g_autofree uint32_t *visited_for = g_new0(uint32_t, trail->flow.count);
	g_autoptr(GArray) pending = array_new(uint32_t);

	trail->loops = g_new0(struct loop_place, trail->flow.count);
	for (uint32_t block = 0; block < trail->flow.count; block++)
		trail->loops[block] = (struct loop_place){ MAP_NONE, 0 };
	for (uint32_t block = 0; block < trail->graph->blocks.count; block++)
		loop_fill(trail, block, visited_for, pending);
}

void trail_init(struct trail *trail, const struct flowgraph *graph, struct outlines *outlines,
		const bool *wanted, bool by_markers)
{
	*trail = (struct trail){ .graph = graph,
				 .body = graph->body,
				 .outlines = outlines,
				 .wanted = wanted,
				 .by_markers = by_markers,
				 .cfg_of = g_new0(const struct source_cfg *,
						  graph->body->scopes->len),
				 .clues = array_new(struct clue),
				 .clues_of = g_new(struct map_span, graph->blocks.count),
				 .left_at = g_new0(GArray *, graph->blocks.count),
				 .marks = array_new(struct mark) };
	array_each (struct scope, scope, graph->body->scopes)
		if (wanted[scope->declared.scope] && !scope->wraps)
			trail->cfg_of[scope->declared.scope] =
				outlines_get(outlines, &scope->declared);
	flow_build(trail);
	loops_find(trail);
	clues_gather(trail);
}

void trail_clear(struct trail *trail)
{
	for (uint32_t block = 0; block < trail->graph->blocks.count; block++)
		g_clear_pointer(&trail->left_at[block], g_array_unref);
	g_free(trail->left_at);
	digraph_clear(&trail->flow);
	g_free((void *)trail->cfg_of);
	g_free(trail->loops);
	g_free(trail->clues_of);
	g_array_unref(trail->clues);
	g_array_unref(trail->marks);
}

struct clue trail_exit(const struct trail *trail, uint32_t block)
{
	uint64_t address =
		flowgraph_last(trail->graph, trail->graph->blocks.first + block)->address;

	return (struct clue){ body_place_at(trail->body, address), address, block, 0 };
}

uint32_t trail_node(const struct trail *trail, const struct place *place)
{
	const struct source_cfg *cfg = trail->cfg_of[place->scope];

	if (!cfg || place->file != body_scope(trail->body, place->scope)->declared.file)
		return MAP_NONE;
	return source_cfg_find(cfg, place->line, place->column);
}

uint32_t trail_node_in(const struct trail *trail, struct place place, uint32_t scope)
{
	return place.file && body_project(trail->body, &place, scope) ? trail_node(trail, &place)
								      : MAP_NONE;
}

bool trail_clue_has_code(const struct trail *trail, const struct clue *clue)
{
	const struct body *body = trail->body;
	const struct map_block *block = trail_block(trail, clue->block);
	uint32_t node = trail_node(trail, &clue->place);

	for (uint32_t i = address_search(body->rows, block->address);
	     i < body->rows->len && body_row(body, i)->address < block->address + block->size;
	     i++) {
		const struct row *row = body_row(body, i);
		struct place place = row->place;

		if (body_row_describes(body, row) &&
		    body_project(body, &place, clue->place.scope) &&
		    (node == MAP_NONE ? place_same_line(&place, &clue->place)
				      : trail_node(trail, &place) == node))
			return true;
	}
	return false;
}

static void clues_collect(const struct trail *trail, uint32_t block, bool forward,
			  GPtrArray *places, GArray *visited)
{
	array_each (uint32_t, seen, visited)
		if (*seen == block)
			return;
	if (visited->len == MAX_SEARCH || block == trail->graph->blocks.count)
		return;
	g_array_append_val(visited, block);

	struct map_span clues = trail->clues_of[block];
	struct map_span beyond = forward ? trail->flow.next[block] : trail->flow.previous[block];

	if (!forward && trail->left_at[block]) {
		array_each (struct place, place, trail->left_at[block])
			g_ptr_array_add(places, place->scope == MAP_NONE ? NULL : place);
		return;
	}
	if (clues.count) {
		g_ptr_array_add(
			places,
			&trail_clue(trail, clues.first + (forward ? 0 : clues.count - 1))->place);
		return;
	}
	if (forward ? !beyond.count : block == 0)
		g_ptr_array_add(places, NULL);
	span_each (i, beyond)
		clues_collect(trail, trail->flow.neighbours[i], forward, places, visited);
}

GPtrArray *trail_clues_until(const struct trail *trail, uint32_t block)
{
	GPtrArray *places = g_ptr_array_new();
	g_autoptr(GArray) visited = array_new(uint32_t);

	clues_collect(trail, block, false, places, visited);
	return places;
}

GPtrArray *trail_clues_after(const struct trail *trail, uint32_t block)
{
	GPtrArray *places = g_ptr_array_new();
	g_autoptr(GArray) visited = array_new(uint32_t);

	span_each (i, trail->flow.next[block])
		clues_collect(trail, trail->flow.neighbours[i], true, places, visited);
	if (!trail->flow.next[block].count)
		g_ptr_array_add(places, NULL);
	return places;
}

void trail_mark(struct trail *trail, const struct clue *clue, uint32_t edge, uint32_t flags)
{
	if (trail->wanted[clue->place.scope] &&
	    outlines_has_statement(trail->outlines, clue->place.file, clue->place.line))
		array_add(struct mark, trail->marks, clue->place, clue->address,
			  trail->graph->blocks.first + clue->block, edge, clue->flags | flags);
}

void trail_mark_node(struct trail *trail, const struct clue *clue, uint32_t scope, uint32_t node,
		     uint32_t edge, uint32_t flags)
{
	const struct source_node *text = source_cfg_node(trail->cfg_of[scope], node);
	bool partly = !(flags & STATEMENT_DOUBTFUL) && (text->short_circuits || text->hides_flow);
	struct clue stand_in = { { body_scope(trail->body, scope)->declared.file, text->line,
				   text->column, scope },
				 clue->address,
				 clue->block,
				 0 };

	if (!text->reported)
		return;
	for (; stand_in.place.line <= (partly ? text->line : text->last_line);
	     stand_in.place.line++)
		trail_mark(trail, &stand_in, edge, flags);
}
