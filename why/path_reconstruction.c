#include "why/path_reconstruction.h"

#include "lib/util/worklist.h"

/* The nodes are the instructions, then the target, then the start. */
struct search_node {
	uint32_t first_out, out_count; /* in `edges` */
	uint32_t last_in;	       /* an edge's index plus 1, chained by `previous_in` */
	uint8_t leads;		       /* how many of the backward searches have got to it */
};

struct search_edge {
	uint32_t from, to, previous_in;
};

struct path_search {
	const struct kernel_function *function;
	struct search_node *nodes;
	struct worklist work; /* of the forward search */
	GArray *seen;	      /* the nodes that it reached */
	GArray *edges;
	uint32_t goal, start;
	struct path_position from;
	struct path_target target;
	bool lenient;
	bool may_report; /* the search met something that may produce an event */
};

struct path_search *path_search_new(const struct kernel_function *function)
{
	struct path_search *search = g_new(struct path_search, 1);

	*search = (struct path_search){ .function = function,
					.nodes = g_new0(struct search_node, function->count + 2),
					.seen = array_new(uint32_t),
					.edges = array_new(struct search_edge),
					.goal = function->count,
					.start = function->count + 1 };
	return search;
}

void path_search_free(struct path_search *search)
{
	g_free(search->nodes);
	worklist_clear(&search->work);
	g_array_unref(search->seen);
	g_array_unref(search->edges);
	g_free(search);
}

static const struct search_edge *edge_at(const struct path_search *search, uint32_t index)
{
	return &g_array_index(search->edges, struct search_edge, index);
}

static void edge_add(struct path_search *search, uint32_t from, uint32_t to)
{
	uint32_t index =
		array_add(struct search_edge, search->edges, from, to, search->nodes[to].last_in);

	search->nodes[to].last_in = index + 1;
	if (search->nodes[from].out_count++ == 0)
		search->nodes[from].first_out = index;
	worklist_add(&search->work, to);
}

/* A path cannot pass a probe without an event, so it ends there or is dropped. */
static void edge_offer(struct path_search *search, uint32_t from, uint32_t to)
{
	if (to == search->function->count) {
		if (search->target.kind == TARGET_EXIT)
			edge_add(search, from, search->goal);
	} else if (search->function->info[to].probe != PROBE_ARMED) {
		edge_add(search, from, to);
	} else {
		search->may_report = true;
		if (search->target.kind == TARGET_HIT && search->target.instruction == to)
			edge_add(search, from, search->goal);
	}
}

static void successors_offer(struct path_search *search, uint32_t from, uint32_t instruction)
{
	uint32_t successors[MAX_SUCCESSORS],
		count = function_successors(search->function, instruction, successors);
	bool is_known =
		instruction == search->from.instruction && search->from.successor != MAP_NONE;

	for (uint32_t i = 0; i < count; i++)
		if (!is_known || successors[i] == search->from.successor)
			edge_offer(search, from, successors[i]);
}

static bool call_is_target(const struct path_search *search, uint32_t index,
			   const struct instruction_info *call)
{
	if (disassembly_at(search->function->disassembly, index)->kind == INSTRUCTION_CALL)
		return search->target.kind == TARGET_CALL && search->target.instruction == index;
	return search->target.kind == TARGET_TAIL_CALL &&
	       (!call->traced || entry_matches(call->callee, search->target.callee));
}

static void node_expand(struct path_search *search, uint32_t index)
{
	if (function_calls_at(search->function, index)) {
		const struct instruction_info *call = function_call_info(search->function, index);

		search->may_report |= call->traced || !call->callee;
		if (call_is_target(search, index, call))
			edge_add(search, index, search->goal);
		if (call->traced && !search->lenient)
			return;
	}
	successors_offer(search, index, index);
}

static void search_forward(struct path_search *search, struct path_position from)
{
	array_each (uint32_t, index, search->seen)
		search->nodes[*index] = (struct search_node){ 0 };
	g_array_set_size(search->seen, 0);
	g_array_set_size(search->edges, 0);
	search->from = from;
	search->may_report = false;
	worklist_clear(&search->work);
	search->work = worklist_new(search->start + 1);
	worklist_add(&search->work, search->start);
	if (from.after == TARGET_ENTRY)
		edge_offer(search, search->start, search->function->first);
	else if (from.after == TARGET_HIT)
		edge_add(search, search->start, from.instruction);
	else if (from.after == TARGET_CALL)
		successors_offer(search, search->start, from.instruction);
	for (uint32_t node; worklist_next(&search->work, &node);) {
		g_array_append_val(search->seen, node);
		if (node < search->goal)
			node_expand(search, node);
	}
}

/* Sets `leads` to `mark` in each node from which one or more edges lead to `end`. */
static void search_backward(struct path_search *search, uint32_t end, uint8_t mark)
{
	g_auto(Worklist) work = worklist_new(search->start + 1);

	worklist_add(&work, end);
	for (uint32_t node; worklist_next(&work, &node);)
		for (uint32_t in = search->nodes[node].last_in; in;
		     in = edge_at(search, in - 1)->previous_in) {
			uint32_t from = edge_at(search, in - 1)->from;

			search->nodes[from].leads = mark;
			worklist_add(&work, from);
		}
}

/* These give MAP_NONE if there is more than one. */
static uint32_t only_successor(const struct path_search *search, uint32_t index)
{
	const struct search_node *node = &search->nodes[index];
	uint32_t only = MAP_NONE;

	for (uint32_t i = node->first_out; i < node->first_out + node->out_count; i++) {
		uint32_t to = edge_at(search, i)->to;

		if (to != search->goal && !search->nodes[to].leads)
			continue;
		if (only != MAP_NONE)
			return MAP_NONE;
		only = to;
	}
	return only;
}

static uint32_t only_predecessor(const struct path_search *search, uint32_t index)
{
	const struct search_edge *edge = edge_at(search, search->nodes[index].last_in - 1);

	return edge->previous_in ? MAP_NONE : edge->from;
}

static struct frame_step step_at(uint32_t instruction)
{
	return (struct frame_step){ .instruction = instruction, .hit = MAP_NONE, .call = MAP_NONE };
}

static void gap_add(struct path_search *search, uint32_t fork, GArray *steps)
{
	struct frame_step gap = step_at(fork);
	uint32_t position = steps->len, head = search->goal, earlier;

	while (head != fork && (earlier = only_predecessor(search, head)) != MAP_NONE) {
		head = earlier;
		g_array_insert_vals(steps, position, (struct frame_step[]){ step_at(head) }, 1);
	}
	search_backward(search, head, 2);
	gap.gap = g_new0(bool, search->function->count);
	array_each (uint32_t, index, search->seen)
		if (*index < search->goal)
			gap.gap[*index] = search->nodes[*index].leads == 2;
	gap.gap_end = head == search->goal && search->target.kind == TARGET_HIT
			      ? search->target.instruction
			      : head;
	g_array_insert_val(steps, position, gap);
}

bool path_reconstruct(struct path_search *search, struct path_position from, struct path_target to,
		      bool lenient, GArray *steps)
{
	search->target = to;
	search->lenient = lenient;
	search_forward(search, from);
	if (!worklist_has_seen(&search->work, search->goal))
		return false;
	search_backward(search, search->goal, 1);

	/*
	 * Only a call that can fault has several successors, and the trace does not tell which ran.
	 */
	uint32_t at = only_successor(search, search->start);

	if (at == MAP_NONE)
		return false;
	for (uint32_t next; at != search->goal; at = next) {
		next = only_successor(search, at);
		if (next == MAP_NONE) {
			gap_add(search, at, steps);
			break;
		}
		g_array_append_vals(steps, (struct frame_step[]){ step_at(at) }, 1);
	}
	return true;
}

bool path_has_no_more_events(struct path_search *search, struct path_position from)
{
	search->target = (struct path_target){ .kind = TARGET_EXIT };
	search->lenient = false;
	search_forward(search, from);
	return !search->may_report;
}
