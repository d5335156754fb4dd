#include "preprocess/lines/line_table_fallback.h"

#include "lib/util/worklist.h"
#include "preprocess/lines/placements.h"
#include "preprocess/values/location.h"

#define REASON_LABEL                                                                           \
	"the line table does not say on which side of a label it lies, and its source is not " \
	"known well enough to tell"

struct choice {
	const struct function_info *debuginfo;
	const enum scope_use *uses;
	const bool *aligned;
};

static bool place_is_chosen(const struct choice *chosen, const struct place *place)
{
	return chosen->uses[place->scope] != SCOPE_UNUSED &&
	       (!chosen->aligned[place->scope] ||
		place->file != function_info_scope(chosen->debuginfo, place->scope)->declared.file);
}

/* Whether the block has an instruction of the line, which ties the line's marker to it. */
static bool block_has_code_of(const struct observed_code *code, uint32_t block,
			      const struct place *line)
{
	span_each (i, code->observed[block]) {
		struct place place = observation_at(code, i)->place;

		if (observation_at(code, i)->kind != OBSERVED_MARKER && place.file &&
		    function_info_project(code->debuginfo, &place, line->scope) &&
		    place_same_line(&place, line))
			return true;
	}
	return false;
}

/* Markers are in order, so those after one that is tied to the block are too. */
static void marker_place(GArray *placements, const struct observed_code *code, uint32_t block,
			 struct placement placement, bool *is_past_label)
{
	struct map_span in_edges = code->graph->code[block].in_edges;
	uint32_t falling = MAP_NONE;

	span_each (i, in_edges) {
		const struct map_edge *edge = map_edge(code->graph->map, code->graph->in_edges[i]);

		if (edge->kind == EDGE_FALL && !flowgraph_last(code->graph, edge->from)->padding)
			falling = code->graph->in_edges[i];
	}
	*is_past_label = *is_past_label || falling == MAP_NONE || in_edges.count < 2 ||
			 placement.address > observed_block(code, block)->address ||
			 block_has_code_of(code, block, &placement.place);
	if (*is_past_label) {
		array_append(placements, &placement);
		return;
	}
	span_each (i, in_edges) {
		struct placement on_edge = placement;

		on_edge.edge = code->graph->in_edges[i];
		if (on_edge.edge != falling) {
			on_edge.flags |= STATEMENT_DOUBTFUL;
			on_edge.reason = REASON_LABEL;
		}
		array_append(placements, &on_edge);
	}
}

/* Without markers a call that was inlined has no row, so the way into its scope stands for it. */
static void code_place(GArray *placements, const struct observed_code *code,
		       const struct choice *chosen, struct placement placement,
		       struct place previous)
{
	const struct function_info *debuginfo = code->debuginfo;
	struct placement call = placement;
	struct place inside = previous;

	call.place = function_info_scope(debuginfo, placement.place.scope)->call;
	if (call.place.file &&
	    !(previous.file && function_info_project(debuginfo, &inside, placement.place.scope)))
		code_place(placements, code, chosen, call, previous);
	if (place_is_chosen(chosen, &placement.place) &&
	    !function_info_scope_has_markers(debuginfo, placement.place.scope) &&
	    !place_same_line(&previous, &placement.place))
		array_append(placements, &placement);
}

static void block_place(GArray *placements, const struct observed_code *code, uint32_t block,
			const struct choice *chosen)
{
	struct place previous = { 0 };
	bool is_past_label = false;

	span_each (i, code->observed[block]) {
		const struct observation *observation = observation_at(code, i);
		struct placement placement = { .place = observation->place,
					       .address = observation->address,
					       .view = LAST_VIEW,
					       .block = code->graph->blocks.first + block,
					       .edge = MAP_NONE,
					       .via = MAP_NONE,
					       .flags = STATEMENT_CONTINUES,
					       .reason = "",
					       .rank = observation_rank(i) };

		if (observation->kind == OBSERVED_MARKER &&
		    place_is_chosen(chosen, &placement.place)) {
			placement.view = observation->view;
			marker_place(placements, code, block, placement, &is_past_label);
		} else if (observation->kind == OBSERVED_CODE) {
			code_place(placements, code, chosen, placement, previous);
			previous = placement.place;
		}
	}
}

static int placement_compare_line(const void *left, const void *right, void *data)
{
	const struct observed_code *code = data;
	const struct placement *a = *(struct placement *const *)left;
	const struct placement *b = *(struct placement *const *)right;
	const uint32_t *order = code->flow.order - code->graph->blocks.first;

	return COMPARE(a->place.scope, b->place.scope)	  ?:
	       COMPARE(a->place.line, b->place.line) ?: COMPARE(order[a->block], order[b->block]);
}

/*
 * The first code of a line on each path counts it. What follows in the same round of a loop may be
 * more of that run or a new one, so a line that is not all in one place gets a lower bound.
 */
static void line_count(const struct observed_code *code, struct placement **line, uint32_t count)
{
	const struct digraph *flow = &code->flow;
	uint32_t first = code->graph->blocks.first,
		 latest = flow->order[line[count - 1]->block - first];
	g_auto(Worklist) after = worklist_new(count > 1 ? flow->count : 1);
	bool is_exact = true;

	for (uint32_t i = 0; i < count; i++) {
		uint32_t block = line[i]->block - first;

		if ((i > 0 && line[i - 1]->block == line[i]->block &&
		     line[i - 1]->edge == MAP_NONE) ||
		    (count > 1 && worklist_has_seen(&after, block) && line[i]->edge == MAP_NONE)) {
			is_exact &= line[i - 1]->block == line[i]->block ||
				    digraph_dominates(flow, line[0]->block - first, block);
			continue;
		}
		line[i]->flags &= ~STATEMENT_CONTINUES;
		if (count > 1)
			worklist_add(&after, block);
		for (uint32_t from; count > 1 && worklist_next(&after, &from);)
			span_each (j, flow->next[from])
				if (flow->order[flow->neighbours[j]] > flow->order[from] &&
				    flow->order[flow->neighbours[j]] <= latest)
					worklist_add(&after, flow->neighbours[j]);
	}
	for (uint32_t i = 1; i < count; i++)
		is_exact &= line[i]->place.column != line[0]->place.column ||
			    !(line[i]->flags & STATEMENT_CONTINUES);
	for (uint32_t i = 0; i < count && !is_exact; i++)
		line[i]->flags |= STATEMENT_AT_LEAST;
}

/* The first placement of a scope, which GCC puts at its heading, stands for a call of it. */
static void entries_mark(const struct observed_code *code, GPtrArray *sorted, const bool *aligned)
{
	const uint32_t *order = code->flow.order - code->graph->blocks.first;
	struct placement *entry = NULL;

	for (guint i = 0; i <= sorted->len; i++) {
		struct placement *placement = i < sorted->len ? sorted->pdata[i] : NULL;

		if (entry && (!placement || placement->place.scope != entry->place.scope)) {
			if (!aligned[entry->place.scope] &&
			    !function_info_scope_is_split_tail(code->debuginfo, entry->place.scope))
				entry->flags |= STATEMENT_ENTERS;
			entry = NULL;
		}
		if (placement && (!entry || (COMPARE(order[placement->block], order[entry->block])
						     ?: COMPARE(placement->rank, entry->rank)) < 0))
			entry = placement;
	}
}

void unparsed_place(GArray *placements, const struct observed_code *code,
		    const enum scope_use *uses, const bool *aligned)
{
	const struct choice *chosen = &(struct choice){ code->debuginfo, uses, aligned };
	g_autoptr(GPtrArray) sorted = g_ptr_array_new();
	uint32_t first = placements->len;

	for (uint32_t block = 0; block < code->block_count; block++)
		block_place(placements, code, block, chosen);
	for (uint32_t i = first; i < placements->len; i++)
		g_ptr_array_add(sorted, &g_array_index(placements, struct placement, i));
	g_ptr_array_sort_with_data(sorted, placement_compare_line, (void *)code);
	entries_mark(code, sorted, aligned);

	struct placement **all = (struct placement **)sorted->pdata;

	for (uint32_t start = 0, end = 0; start < sorted->len; start = end) {
		uint32_t scope = all[start]->place.scope;

		while (end < sorted->len && place_same_line(&all[end]->place, &all[start]->place))
			end++;
		/* A wrapper shares its one line with the function inside, which does the counting.
		 */
		if (uses[scope] == SCOPE_PARSED &&
		    !function_info_scope(code->debuginfo, scope)->wraps)
			line_count(code, all + start, end - start);
	}
}
