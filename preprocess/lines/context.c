#include "preprocess/lines/context.h"

#include "lib/util/worklist.h"

#include "preprocess/lines/row_selection.h"

/* How many blocks without a row are looked through for one. */
#define MAX_SEARCH 32

static void flow_build(struct attribution_context *context)
{
	struct map_span blocks = context->graph->blocks;
	g_autoptr(GArray) arcs = array_new(struct arc);

	for (uint32_t block = 0; block < blocks.count; block++) {
		if (context_block(context, block)->flags & BLOCK_OPEN_IN)
			array_add(struct arc, arcs, blocks.count, block);
		span_each (i, context_block(context, block)->edges)
			array_add(struct arc, arcs, block,
				  map_edge(context->graph->map, i)->to - blocks.first);
	}
	digraph_init(&context->flow, blocks.count + 1, arcs, blocks.count);
}

/* A loop is its header and all that reaches a jump back to the header without passing it. */
static void loop_fill(struct attribution_context *context, uint32_t header)
{
	const struct digraph *flow = &context->flow;
	g_auto(Worklist) work = worklist_new(flow->count);

	span_each (i, flow->previous[header])
		if (digraph_dominates(flow, header, flow->neighbours[i]))
			worklist_add(&work, flow->neighbours[i]);
	for (uint32_t block; worklist_next(&work, &block);) {
		struct loop_place *loop = &context->loops[block];

		if (loop->depth++ == 0 || flow->order[header] > flow->order[loop->header])
			loop->header = header;
		if (block != header)
			span_each (i, flow->previous[block])
				worklist_add(&work, flow->neighbours[i]);
	}
}

static void loops_find(struct attribution_context *context)
{
	context->loops = g_new0(struct loop_place, context->flow.count);
	for (uint32_t block = 0; block < context->flow.count; block++)
		context->loops[block] = (struct loop_place){ MAP_NONE, 0 };
	for (uint32_t block = 0; block < context->graph->blocks.count; block++)
		loop_fill(context, block);
}

void context_init(struct attribution_context *context, const struct flowgraph *graph,
		  struct cfg_cache *cfgs, const bool *wanted, bool by_markers)
{
	*context = (struct attribution_context){
		.graph = graph,
		.debuginfo = graph->debuginfo,
		.cfgs = cfgs,
		.wanted = wanted,
		.by_markers = by_markers,
		.cfg_of = g_new0(const struct source_cfg *, graph->debuginfo->scopes->len),
		.rows = array_new(struct block_row),
		.rows_of = g_new(struct map_span, graph->blocks.count),
		.left_at = g_new0(GArray *, graph->blocks.count),
		.placements = array_new(struct placement)
	};
	array_each (struct scope, scope, graph->debuginfo->scopes)
		if (wanted[scope->declared.scope] && !scope->wraps)
			context->cfg_of[scope->declared.scope] =
				cfg_cache_get(cfgs, &scope->declared);
	flow_build(context);
	loops_find(context);
	rows_select(context);
}

void context_clear(struct attribution_context *context)
{
	for (uint32_t block = 0; block < context->graph->blocks.count; block++)
		g_clear_pointer(&context->left_at[block], g_array_unref);
	g_free(context->left_at);
	digraph_clear(&context->flow);
	g_free((void *)context->cfg_of);
	g_free(context->loops);
	g_free(context->rows_of);
	g_array_unref(context->rows);
	g_array_unref(context->placements);
}

struct block_row context_exit(const struct attribution_context *context, uint32_t block)
{
	uint64_t address =
		flowgraph_last(context->graph, context->graph->blocks.first + block)->address;

	return (struct block_row){ function_info_place_at(context->debuginfo, address), address,
				   block, 0 };
}

uint32_t context_node(const struct attribution_context *context, const struct place *place)
{
	const struct source_cfg *cfg = context->cfg_of[place->scope];

	if (!cfg ||
	    place->file != function_info_scope(context->debuginfo, place->scope)->declared.file)
		return MAP_NONE;
	return source_cfg_find(cfg, place->line, place->column);
}

uint32_t context_node_in(const struct attribution_context *context, struct place place,
			 uint32_t scope)
{
	return place.file && function_info_project(context->debuginfo, &place, scope)
		       ? context_node(context, &place)
		       : MAP_NONE;
}

bool context_row_has_code(const struct attribution_context *context, const struct block_row *row)
{
	const struct function_info *debuginfo = context->debuginfo;
	const struct map_block *block = context_block(context, row->block);
	uint32_t node = context_node(context, &row->place);

	for (uint32_t i = address_search(debuginfo->rows, block->address);
	     i < debuginfo->rows->len &&
	     function_info_row(debuginfo, i)->address < block->address + block->size;
	     i++) {
		const struct row *own = function_info_row(debuginfo, i);
		struct place place = own->place;

		if (function_info_row_describes(debuginfo, own) &&
		    function_info_project(debuginfo, &place, row->place.scope) &&
		    (node == MAP_NONE ? place_same_line(&place, &row->place)
				      : context_node(context, &place) == node))
			return true;
	}
	return false;
}

static void rows_collect(const struct attribution_context *context, uint32_t block, bool forward,
			 GPtrArray *places, GArray *visited)
{
	array_each (uint32_t, seen, visited)
		if (*seen == block)
			return;
	if (visited->len == MAX_SEARCH || block == context->graph->blocks.count)
		return;
	g_array_append_val(visited, block);

	struct map_span rows = context->rows_of[block];
	struct map_span beyond =
		forward ? context->flow.next[block] : context->flow.previous[block];

	if (!forward && context->left_at[block]) {
		array_each (struct place, place, context->left_at[block])
			g_ptr_array_add(places, place->scope == MAP_NONE ? NULL : place);
		return;
	}
	if (rows.count) {
		g_ptr_array_add(
			places,
			&context_row(context, rows.first + (forward ? 0 : rows.count - 1))->place);
		return;
	}
	if (forward ? !beyond.count : block == 0)
		g_ptr_array_add(places, NULL);
	span_each (i, beyond)
		rows_collect(context, context->flow.neighbours[i], forward, places, visited);
}

GPtrArray *context_rows_until(const struct attribution_context *context, uint32_t block)
{
	GPtrArray *places = g_ptr_array_new();
	g_autoptr(GArray) visited = array_new(uint32_t);

	rows_collect(context, block, false, places, visited);
	return places;
}

GPtrArray *context_rows_after(const struct attribution_context *context, uint32_t block)
{
	GPtrArray *places = g_ptr_array_new();
	g_autoptr(GArray) visited = array_new(uint32_t);

	span_each (i, context->flow.next[block])
		rows_collect(context, context->flow.neighbours[i], true, places, visited);
	if (!context->flow.next[block].count)
		g_ptr_array_add(places, NULL);
	return places;
}

void context_place(struct attribution_context *context, const struct block_row *row, uint32_t edge,
		   uint32_t flags)
{
	if (context->wanted[row->place.scope] &&
	    cfg_cache_has_statement(context->cfgs, row->place.file, row->place.line))
		array_add(struct placement, context->placements, row->place, row->address,
			  context->graph->blocks.first + row->block, edge, row->flags | flags);
}

void context_place_node(struct attribution_context *context, const struct block_row *row,
			uint32_t scope, uint32_t node, uint32_t edge, uint32_t flags)
{
	const struct source_node *text = source_cfg_node(context->cfg_of[scope], node);
	bool partly = !(flags & STATEMENT_DOUBTFUL) && (text->short_circuits || text->hides_flow);
	struct block_row stand_in = {
		{ function_info_scope(context->debuginfo, scope)->declared.file, text->line,
		  text->column, scope },
		row->address,
		row->block,
		0
	};

	if (!text->reported)
		return;
	for (; stand_in.place.line <= (partly ? text->line : text->last_line);
	     stand_in.place.line++)
		context_place(context, &stand_in, edge, flags);
}
