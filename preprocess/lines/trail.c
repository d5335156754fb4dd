#include "preprocess/lines/trail.h"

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

/* Without markers a call that was inlined has no row, so the way into its scope stands for it. */
static void calls_add(struct trail *trail, struct clue clue, const struct place *previous)
{
	struct place inside = previous ? *previous : (struct place){ .scope = MAP_NONE };

	if (clue.place.scope == 0 || body_project(trail->body, &inside, clue.place.scope))
		return;
	clue.place = body_scope(trail->body, clue.place.scope)->call;
	calls_add(trail, clue, previous);
	if (clue.place.file)
		g_array_append_val(trail->clues, clue);
}

/* A split-off tail that is inlined back has a marker of the heading, where the head left off. */
static bool row_reopens_scope(const struct body *body, const struct row *row)
{
	const struct scope *scope = body_scope(body, row->place.scope);

	return scope->rejoined && row->address != scope->entry &&
	       row->place.line == scope->declared.line &&
	       row->place.column == scope->declared.column;
}

/* Markers after the last instruction of another function can have the address of one of ours. */
static bool row_is_neighbours(const struct trail *trail, const struct row *row)
{
	const struct outline *outline = trail->outline_of[row->place.scope];

	return outline && !body_row_describes(trail->body, row) &&
	       row->place.file == body_scope(trail->body, row->place.scope)->declared.file &&
	       (row->place.line > outline->last_line || row->stray);
}

static bool row_is_clue(const struct trail *trail, const struct row *row)
{
	const struct body *body = trail->body;

	if (trail->by_markers)
		return row->begins && !body_scope(body, row->place.scope)->unmarked &&
		       !row_reopens_scope(body, row) && !row_is_neighbours(trail, row);
	return !body->has_markers || body_row_describes(body, row);
}

static bool block_is_fallen_into(const struct trail *trail, uint32_t block)
{
	const struct flowgraph *graph = trail->graph;

	return graph->code[block].arrivals.count == 1 &&
	       map_edge(graph->map, graph->arrivals[graph->code[block].arrivals.first])->kind ==
		       EDGE_FALL;
}

static void clues_add(struct trail *trail, uint32_t block)
{
	const struct body *body = trail->body;
	uint64_t start = trail_block(trail, block)->address,
		 end = start + trail_block(trail, block)->size;
	uint32_t index = address_search(body->rows, start);
	const struct place *previous = NULL;

	/*
	 * An instruction that is from the same place as the one before it has no row of its own.
	 * Nor has a prologue that was moved into a branch, so the row proves little after a jump.
	 */
	if (!trail->by_markers && index > 0 &&
	    (index == body->rows->len || body_row(body, index)->address > start) &&
	    !listing_at(trail->graph->listing, trail->graph->code[block].instructions.first)
		     ->padding)
		index--;
	for (; index < body->rows->len && body_row(body, index)->address < end; index++) {
		const struct row *row = body_row(body, index);
		struct clue clue = { row->place, MAX(row->address, start), block,
				     row->address < start && !block_is_fallen_into(trail, block)
					     ? STATEMENT_DOUBTFUL
					     : 0 };

		if (!row->place.file || !row_is_clue(trail, row) ||
		    flowgraph_block_at(trail->graph, clue.address) == MAP_NONE)
			continue;
		if (!trail->by_markers)
			calls_add(trail, clue, previous);
		g_array_append_val(trail->clues, clue);
		previous = &row->place;
	}
}

static bool block_is_dead_end(const struct trail *trail, uint32_t block)
{
	enum block_end end = trail_block(trail, block)->end;

	return !trail->flow.next[block].count && (end == END_TRAPS || end == END_CALLS);
}

/*
 * The markers after the trap of BUG(), or after a macro's call that never returns, cannot be
 * reached. GCC keeps them all the same, and they end up on some other path.
 */
static bool clue_is_ghost(const struct trail *trail, const struct clue *clue, GArray *dead_ends)
{
	struct map_span next = trail->flow.next[clue->block];
	uint32_t step = trail_step(trail, &clue->place);
	bool ends =
		step != MAP_NONE && outline_step(trail->outline_of[clue->place.scope], step)->traps;

	array_each (struct place, end, dead_ends)
		ends |= place_same_line(end, &clue->place);
	return ends && !trail_clue_has_code(trail, clue) &&
	       !block_is_dead_end(trail, clue->block) &&
	       !(next.count == 1 && block_is_dead_end(trail, trail->flow.neighbours[next.first]));
}

static void ghosts_drop(struct trail *trail)
{
	g_autoptr(GArray) dead_ends = array_new(struct place);
	uint32_t kept = 0;

	for (uint32_t block = 0; block < trail->graph->blocks.count; block++) {
		struct clue last = trail_exit(trail, block);

		if (block_is_dead_end(trail, block))
			g_array_append_val(dead_ends, last.place);
	}
	for (uint32_t block = 0; block < trail->graph->blocks.count; block++) {
		uint32_t first = kept;

		span_each (i, trail->clues_of[block])
			if (!clue_is_ghost(trail, trail_clue(trail, i), dead_ends))
				*trail_clue(trail, kept++) = *trail_clue(trail, i);
		trail->clues_of[block] = (struct map_span){ first, kept - first };
	}
	g_array_set_size(trail->clues, kept);
}

/* Whether the source goes straight on from every marker before the branch to the branch's test. */
static bool test_is_due(const struct trail *trail, const struct clue *branch, uint32_t test)
{
	const struct outline *outline = trail->outline_of[branch->place.scope];
	g_autoptr(GPtrArray) origins = trail_clues_until(trail, branch->block);

	for (guint i = 0; i < origins->len; i++) {
		uint32_t step = origins->pdata[i]
					? trail_step_in(trail, *(struct place *)origins->pdata[i],
							branch->place.scope)
					: MAP_NONE;

		if (step == MAP_NONE || step == test)
			return false;
		do
			step = outline->backflow.dominator[step];
		while (step != MAP_NONE && (outline_step(outline, step)->kind == STEP_JOIN ||
					    outline_step(outline, step)->kind == STEP_KEYWORD));
		if (step != test)
			return false;
	}

	g_autoptr(GPtrArray) onward = trail_clues_after(trail, branch->block);

	/* Unless it is a loop's, the marker may merely have sunk below the branch. */
	for (guint i = 0; i < onward->len && !outline_step(outline, test)->loops; i++)
		if (onward->pdata[i] && place_same_line(onward->pdata[i], &branch->place))
			return false;
	return origins->len > 0;
}

/* GCC often loses the marker of a test that it copies, as a loop's. The branch then stands for it.
 */
static void tests_restore(struct trail *trail)
{
	GArray *clues = array_new(struct clue);
	struct map_span *clues_of = g_new(struct map_span, trail->graph->blocks.count);

	for (uint32_t block = 0; block < trail->graph->blocks.count; block++) {
		struct clue branch = trail_exit(trail, block);
		uint32_t first = clues->len, test = trail_step(trail, &branch.place);

		span_each (i, trail->clues_of[block])
			g_array_append_vals(clues, trail_clue(trail, i), 1);
		if (trail_block(trail, block)->end == END_BRANCHES && test != MAP_NONE) {
			const struct step *step =
				outline_step(trail->outline_of[branch.place.scope], test);

			branch.place.line = step->line;
			branch.place.column = step->column;
			if (step->kind == STEP_TEST && !step->hides_flow &&
			    test_is_due(trail, &branch, test))
				g_array_append_val(clues, branch);
		}
		clues_of[block] = (struct map_span){ first, clues->len - first };
	}
	g_array_unref(trail->clues);
	g_free(trail->clues_of);
	trail->clues = clues;
	trail->clues_of = clues_of;
}

void trail_init(struct trail *trail, const struct flowgraph *graph, struct outlines *outlines,
		const bool *wanted, bool by_markers)
{
	*trail = (struct trail){ .graph = graph,
				 .body = graph->body,
				 .outlines = outlines,
				 .wanted = wanted,
				 .by_markers = by_markers,
				 .outline_of =
					 g_new0(const struct outline *, graph->body->scopes->len),
				 .clues = array_new(struct clue),
				 .clues_of = g_new(struct map_span, graph->blocks.count),
				 .left_at = g_new0(GArray *, graph->blocks.count),
				 .marks = array_new(struct mark) };
	array_each (struct scope, scope, graph->body->scopes)
		if (wanted[scope->declared.scope] && !scope->wraps)
			trail->outline_of[scope->declared.scope] =
				outlines_get(outlines, &scope->declared);
	flow_build(trail);
	loops_find(trail);
	for (uint32_t block = 0; block < graph->blocks.count; block++) {
		uint32_t first = trail->clues->len;

		clues_add(trail, block);
		trail->clues_of[block] = (struct map_span){ first, trail->clues->len - first };
	}
	if (!by_markers)
		return;
	ghosts_drop(trail);
	tests_restore(trail);
}

void trail_clear(struct trail *trail)
{
	for (uint32_t block = 0; block < trail->graph->blocks.count; block++)
		g_clear_pointer(&trail->left_at[block], g_array_unref);
	g_free(trail->left_at);
	digraph_clear(&trail->flow);
	g_free((void *)trail->outline_of);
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

uint32_t trail_step(const struct trail *trail, const struct place *place)
{
	const struct outline *outline = trail->outline_of[place->scope];

	if (!outline || place->file != body_scope(trail->body, place->scope)->declared.file)
		return MAP_NONE;
	return outline_find(outline, place->line, place->column);
}

uint32_t trail_step_in(const struct trail *trail, struct place place, uint32_t scope)
{
	return place.file && body_project(trail->body, &place, scope) ? trail_step(trail, &place)
								      : MAP_NONE;
}

bool trail_clue_has_code(const struct trail *trail, const struct clue *clue)
{
	const struct body *body = trail->body;
	const struct map_block *block = trail_block(trail, clue->block);
	uint32_t step = trail_step(trail, &clue->place);

	for (uint32_t i = address_search(body->rows, block->address);
	     i < body->rows->len && body_row(body, i)->address < block->address + block->size;
	     i++) {
		const struct row *row = body_row(body, i);
		struct place place = row->place;

		if (body_row_describes(body, row) &&
		    body_project(body, &place, clue->place.scope) &&
		    (step == MAP_NONE ? place_same_line(&place, &clue->place)
				      : trail_step(trail, &place) == step))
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

void trail_mark_step(struct trail *trail, const struct clue *clue, uint32_t scope, uint32_t step,
		     uint32_t edge, uint32_t flags)
{
	const struct step *text = outline_step(trail->outline_of[scope], step);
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
