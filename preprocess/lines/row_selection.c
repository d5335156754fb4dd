#include "preprocess/lines/row_selection.h"

/* Without markers a call that was inlined has no row, so the way into its scope stands for it. */
static void calls_add(struct attribution_context *context, struct block_row at_row,
		      const struct place *previous)
{
	struct place inside = previous ? *previous : (struct place){ .scope = MAP_NONE };

	if (at_row.place.scope == 0 ||
	    function_info_project(context->debuginfo, &inside, at_row.place.scope))
		return;
	at_row.place = function_info_scope(context->debuginfo, at_row.place.scope)->call;
	calls_add(context, at_row, previous);
	if (at_row.place.file)
		g_array_append_val(context->rows, at_row);
}

/* A split-off tail that is inlined back has a marker of the heading, where the head left off. */
static bool row_reopens_scope(const struct function_info *debuginfo, const struct row *row)
{
	const struct scope *scope = function_info_scope(debuginfo, row->place.scope);

	return scope->rejoined && row->address != scope->entry &&
	       row->place.line == scope->declared.line &&
	       row->place.column == scope->declared.column;
}

/* Markers after the last instruction of another function can have the address of one of ours. */
static bool row_is_neighbours(const struct attribution_context *context, const struct row *row)
{
	const struct source_cfg *cfg = context->cfg_of[row->place.scope];

	return cfg && !function_info_row_describes(context->debuginfo, row) &&
	       row->place.file ==
		       function_info_scope(context->debuginfo, row->place.scope)->declared.file &&
	       (row->place.line > cfg->last_line || row->stray);
}

static bool row_is_evidence(const struct attribution_context *context, const struct row *row)
{
	const struct function_info *debuginfo = context->debuginfo;

	if (context->by_markers)
		return row->begins && !function_info_scope(debuginfo, row->place.scope)->unmarked &&
		       !row_reopens_scope(debuginfo, row) && !row_is_neighbours(context, row);
	return !debuginfo->has_markers || function_info_row_describes(debuginfo, row);
}

static bool block_is_fallen_into(const struct attribution_context *context, uint32_t block)
{
	const struct flowgraph *graph = context->graph;

	return graph->code[block].arrivals.count == 1 &&
	       map_edge(graph->map, graph->arrivals[graph->code[block].arrivals.first])->kind ==
		       EDGE_FALL;
}

static void rows_add(struct attribution_context *context, uint32_t block)
{
	const struct function_info *debuginfo = context->debuginfo;
	uint64_t start = context_block(context, block)->address,
		 end = start + context_block(context, block)->size;
	uint32_t index = address_search(debuginfo->rows, start);
	const struct place *previous = NULL;

	/*
	 * An instruction that is from the same place as the one before it has no row of its own.
	 * Nor has a prologue that was moved into a branch, so the row proves little after a jump.
	 */
	if (!context->by_markers && index > 0 &&
	    (index == debuginfo->rows->len ||
	     function_info_row(debuginfo, index)->address > start) &&
	    !disassembly_at(context->graph->disassembly,
			    context->graph->code[block].instructions.first)
		     ->padding)
		index--;
	for (; index < debuginfo->rows->len && function_info_row(debuginfo, index)->address < end;
	     index++) {
		const struct row *row = function_info_row(debuginfo, index);
		struct block_row at_row = { row->place, MAX(row->address, start), block,
					    row->address < start &&
							    !block_is_fallen_into(context, block)
						    ? STATEMENT_DOUBTFUL
						    : 0 };

		if (!row->place.file || !row_is_evidence(context, row) ||
		    flowgraph_block_at(context->graph, at_row.address) == MAP_NONE)
			continue;
		if (!context->by_markers)
			calls_add(context, at_row, previous);
		g_array_append_val(context->rows, at_row);
		previous = &row->place;
	}
}

static bool block_is_dead_end(const struct attribution_context *context, uint32_t block)
{
	enum block_end end = context_block(context, block)->end;

	return !context->flow.next[block].count && (end == END_TRAPS || end == END_CALLS);
}

/*
 * The markers after the trap of BUG(), or after a macro's call that never returns, cannot be
 * reached. GCC keeps them all the same, and they end up on some other path.
 */
static bool row_is_ghost(const struct attribution_context *context, const struct block_row *at_row,
			 GArray *dead_ends)
{
	struct map_span next = context->flow.next[at_row->block];
	uint32_t node = context_node(context, &at_row->place);
	bool ends = node != MAP_NONE &&
		    source_cfg_node(context->cfg_of[at_row->place.scope], node)->traps;

	array_each (struct place, end, dead_ends)
		ends |= place_same_line(end, &at_row->place);
	return ends && !context_row_has_code(context, at_row) &&
	       !block_is_dead_end(context, at_row->block) &&
	       !(next.count == 1 &&
		 block_is_dead_end(context, context->flow.neighbours[next.first]));
}

static void ghosts_drop(struct attribution_context *context)
{
	g_autoptr(GArray) dead_ends = array_new(struct place);
	uint32_t kept = 0;

	for (uint32_t block = 0; block < context->graph->blocks.count; block++) {
		struct block_row last = context_exit(context, block);

		if (block_is_dead_end(context, block))
			g_array_append_val(dead_ends, last.place);
	}
	for (uint32_t block = 0; block < context->graph->blocks.count; block++) {
		uint32_t first = kept;

		span_each (i, context->rows_of[block])
			if (!row_is_ghost(context, context_row(context, i), dead_ends))
				*context_row(context, kept++) = *context_row(context, i);
		context->rows_of[block] = (struct map_span){ first, kept - first };
	}
	g_array_set_size(context->rows, kept);
}

/* Whether the source goes straight on from every marker before the branch to the branch's test. */
static bool test_is_due(const struct attribution_context *context, const struct block_row *branch,
			uint32_t test)
{
	const struct source_cfg *cfg = context->cfg_of[branch->place.scope];
	g_autoptr(GPtrArray) origins = context_rows_until(context, branch->block);

	for (guint i = 0; i < origins->len; i++) {
		uint32_t node =
			origins->pdata[i]
				? context_node_in(context, *(struct place *)origins->pdata[i],
						  branch->place.scope)
				: MAP_NONE;

		if (node == MAP_NONE || node == test)
			return false;
		do
			node = cfg->backflow.dominator[node];
		while (node != MAP_NONE && (source_cfg_node(cfg, node)->kind == NODE_JOIN ||
					    source_cfg_node(cfg, node)->kind == NODE_KEYWORD));
		if (node != test)
			return false;
	}

	g_autoptr(GPtrArray) onward = context_rows_after(context, branch->block);

	/* Unless it is a loop's, the marker may merely have sunk below the branch. */
	for (guint i = 0; i < onward->len && !source_cfg_node(cfg, test)->loops; i++)
		if (onward->pdata[i] && place_same_line(onward->pdata[i], &branch->place))
			return false;
	return origins->len > 0;
}

/*
 * GCC often loses the marker of a test that it copies, as a loop's. The branch then stands for it.
 */
static void tests_restore(struct attribution_context *context)
{
	GArray *rows = array_new(struct block_row);
	struct map_span *rows_of = g_new(struct map_span, context->graph->blocks.count);

	for (uint32_t block = 0; block < context->graph->blocks.count; block++) {
		struct block_row branch = context_exit(context, block);
		uint32_t first = rows->len, test = context_node(context, &branch.place);

		span_each (i, context->rows_of[block])
			g_array_append_vals(rows, context_row(context, i), 1);
		if (context_block(context, block)->end == END_BRANCHES && test != MAP_NONE) {
			const struct source_node *node =
				source_cfg_node(context->cfg_of[branch.place.scope], test);

			branch.place.line = node->line;
			branch.place.column = node->column;
			if (node->kind == NODE_TEST && !node->hides_flow &&
			    test_is_due(context, &branch, test))
				g_array_append_val(rows, branch);
		}
		rows_of[block] = (struct map_span){ first, rows->len - first };
	}
	g_array_unref(context->rows);
	g_free(context->rows_of);
	context->rows = rows;
	context->rows_of = rows_of;
}

void rows_select(struct attribution_context *context)
{
	for (uint32_t block = 0; block < context->graph->blocks.count; block++) {
		uint32_t first = context->rows->len;

		rows_add(context, block);
		context->rows_of[block] = (struct map_span){ first, context->rows->len - first };
	}
	if (!context->by_markers)
		return;
	ghosts_drop(context);
	tests_restore(context);
}
