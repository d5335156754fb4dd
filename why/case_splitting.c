#include "why/case_splitting.h"

#include "lib/util/digraph.h"
#include "lib/util/worklist.h"

static void step_clear(struct frame_step *step)
{
	g_free(step->gap);
}

static GArray *case_new(GPtrArray *cases)
{
	GArray *steps = array_new(struct frame_step);

	g_array_set_clear_func(steps, (GDestroyNotify)step_clear);
	g_ptr_array_add(cases, steps);
	return steps;
}

/* Adds a part of `gap`. It takes over `within`, which is NULL for a single instruction. */
static void steps_add(GArray *steps, const struct frame_step *gap, uint32_t instruction,
		      bool *within, uint32_t end)
{
	array_add(struct frame_step, steps, .instruction = instruction,
		  .hit = steps->len ? MAP_NONE : gap->hit, .call = MAP_NONE, .after = gap->after,
		  .before = gap->before, .gap = within, .gap_end = end);
}

/*
 * The graph of the gap's instructions. The node after the last instruction stands for the final
 * arrival at `end`, which a loop may also pass before.
 */
static void graph_of_gap(struct digraph *graph, const struct kernel_function *function,
			 const struct frame_step *gap, uint32_t end)
{
	g_autoptr(GArray) arcs = array_new(struct arc);
	uint32_t successors[MAX_SUCCESSORS];

	for (uint32_t at = 0; at < function->count; at++) {
		if (!gap->gap[at] && at != gap->instruction)
			continue;
		for (uint32_t i = function_successors(function, at, successors); i-- > 0;) {
			if (successors[i] == end)
				array_add(struct arc, arcs, at, function->count);
			if (successors[i] < function->count && gap->gap[successors[i]])
				array_add(struct arc, arcs, at, successors[i]);
		}
	}
	digraph_init(graph, function->count + 1, arcs, gap->instruction);
}

/* Finds the nodes that one or more arcs lead to from `start`. It does not go on from `stop`. */
static void graph_search(const struct digraph *graph, const struct map_span *arcs, uint32_t start,
			 uint32_t stop, const bool *barred, struct worklist *work)
{
	uint32_t node = start;

	do {
		if (node == stop && node != start)
			continue;
		span_each (i, arcs[node])
			if (!barred[graph->neighbours[i]])
				worklist_add(work, graph->neighbours[i]);
	} while (worklist_next(work, &node));
}

/* The instructions that lie between two nodes, or on a cycle if those are one. NULL for none. */
static bool *graph_between(const struct digraph *graph, uint32_t from, uint32_t to,
			   const bool *barred)
{
	g_auto(Worklist) forward = worklist_new(graph->count);
	g_auto(Worklist) backward = worklist_new(graph->count);
	bool *between = NULL;

	graph_search(graph, graph->next, from, to, barred, &forward);
	graph_search(graph, graph->previous, to, from, barred, &backward);
	for (uint32_t i = 0; i + 1 < graph->count; i++) {
		if (!worklist_has_seen(&forward, i) || !worklist_has_seen(&backward, i) ||
		    (i == to && from != to))
			continue;
		between = between ?: g_new0(bool, graph->count - 1);
		between[i] = true;
	}
	return between;
}

/*
 * Appends the steps from the start of a gap until `end` is about to run, cut at each instruction
 * that all such paths pass. False if there is no path.
 */
static bool steps_add_series(GArray *steps, const struct kernel_function *function,
			     const struct frame_step *gap, uint32_t end)
{
	g_autoptr(GArray) chain = array_new(uint32_t);
	g_autofree bool *passed = g_new0(bool, function->count + 1);
	struct digraph graph;

	graph_of_gap(&graph, function, gap, end);
	for (uint32_t node = end == gap->instruction ? end : function->count; node != MAP_NONE;
	     node = graph.dominator[node])
		g_array_prepend_val(chain, node);
	for (guint i = 0; i < chain->len && g_array_index(chain, uint32_t, i) < function->count;
	     i++) {
		uint32_t node = g_array_index(chain, uint32_t, i);
		bool *loop = graph_between(&graph, node, node, passed);

		if (loop)
			steps_add(steps, gap, node, loop, node);
		if (i + 1 == chain->len)
			break;

		uint32_t next = g_array_index(chain, uint32_t, i + 1);

		/* What follows the last visit of this node cannot return to it. */
		passed[node] = true;
		steps_add(steps, gap, node, graph_between(&graph, node, next, passed),
			  next == function->count ? end : next);
	}
	digraph_clear(&graph);
	return g_array_index(chain, uint32_t, 0) == gap->instruction;
}

static bool gap_may_end_with(const struct call_frame *frame, const struct frame_step *gap,
			     uint32_t last)
{
	const struct kernel_function *function = frame->function;
	uint32_t successors[MAX_SUCCESSORS];
	bool leads = false;

	if (!gap->gap[last] && last != gap->instruction)
		return false;
	for (uint32_t i = function_successors(function, last, successors); i-- > 0;)
		leads |= successors[i] == gap->gap_end;
	return leads && (gap->call == MAP_NONE || function_calls_at(function, last));
}

/* One case for each instruction that may have been the last. */
static void cases_by_last_instruction(GPtrArray *cases, const struct call_frame *frame,
				      const struct frame_step *gap)
{
	if (gap->gap_end == gap->instruction)
		case_new(cases); /* the loop was not entered */
	for (uint32_t last = 0; last < frame->function->count; last++) {
		if (!gap_may_end_with(frame, gap, last))
			continue;

		GArray *steps = case_new(cases);

		if (!steps_add_series(steps, frame->function, gap, last)) {
			g_ptr_array_remove_index(cases, cases->len - 1);
			continue;
		}
		steps_add(steps, gap, last, NULL, 0);
		g_array_index(steps, struct frame_step, steps->len - 1).call = gap->call;
	}
}

GPtrArray *step_cases(const struct call_frame *frame, uint32_t index)
{
	const struct frame_step *step = frame_step(frame, index);
	g_autoptr(GPtrArray) cases = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);

	if (!step->gap) {
		if (!operation_selects(&frame->function->operations[step->instruction]) ||
		    step->settled || step->hit != MAP_NONE)
			return NULL;
		for (int holds = 0; holds < 2; holds++) {
			struct frame_step settled = *step;

			settled.settled = true;
			settled.holds = holds;
			array_append(case_new(cases), &settled);
		}
		return g_steal_pointer(&cases);
	}
	/* Cutting a gap into a series assumes nothing, and most of its parts will not matter. */
	if (step->call == MAP_NONE && step->gap_end != step->instruction) {
		GArray *series = case_new(cases);

		if (steps_add_series(series, frame->function, step, step->gap_end) &&
		    series->len > 1)
			return g_steal_pointer(&cases);
		g_ptr_array_set_size(cases, 0);
	}
	cases_by_last_instruction(cases, frame, step);
	return g_steal_pointer(&cases);
}

void frame_assume(struct call_frame *frame, uint32_t index, GArray *steps)
{
	const struct frame_step *step = frame_step(frame, index);

	frame->assumed = frame->assumed ?: g_new0(bool, frame->function->count);
	frame->assumed[step->instruction] = true;
	for (uint32_t i = 0; step->gap && i < frame->function->count; i++)
		frame->assumed[i] |= step->gap[i];
	frame_replace_step(frame, index, steps);
	g_array_set_clear_func(steps, NULL);
}
