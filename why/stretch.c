#include "why/stretch.h"

/* The nodes are the instructions, then the target, then the start. */
struct node {
	uint32_t first_out, out_count; /* in `arcs` */
	uint32_t last_in;	       /* an arc's index plus 1, chained by `previous_in` */
	bool seen;
	uint8_t leads; /* how many of the backward searches have got to it */
};

struct arc {
	uint32_t from, to, previous_in;
};

struct stretch {
	const struct routine *routine;
	struct node *nodes;
	GArray *seen, *arcs;
	uint32_t goal, start;
	struct position from;
	struct target target;
	bool lenient;
	bool may_report; /* the search met something that is, or may be, reported */
};

struct stretch *stretch_new(const struct routine *routine)
{
	struct stretch *stretch = g_new(struct stretch, 1);

	*stretch = (struct stretch){ .routine = routine,
				     .nodes = g_new0(struct node, routine->count + 2),
				     .seen = array_new(uint32_t),
				     .arcs = array_new(struct arc),
				     .goal = routine->count,
				     .start = routine->count + 1 };
	return stretch;
}

void stretch_free(struct stretch *stretch)
{
	g_free(stretch->nodes);
	g_array_unref(stretch->seen);
	g_array_unref(stretch->arcs);
	g_free(stretch);
}

static const struct arc *arc_at(const struct stretch *stretch, uint32_t index)
{
	return &g_array_index(stretch->arcs, struct arc, index);
}

static void node_see(struct stretch *stretch, uint32_t index)
{
	if (!stretch->nodes[index].seen)
		g_array_append_val(stretch->seen, index);
	stretch->nodes[index].seen = true;
}

static void arc_add(struct stretch *stretch, uint32_t from, uint32_t to)
{
	uint32_t index = array_add(struct arc, stretch->arcs, from, to, stretch->nodes[to].last_in);

	stretch->nodes[to].last_in = index + 1;
	if (stretch->nodes[from].out_count++ == 0)
		stretch->nodes[from].first_out = index;
	node_see(stretch, to);
}

/* A probe stops every path but one that is to end at it. */
static void arc_offer(struct stretch *stretch, uint32_t from, uint32_t to)
{
	if (to == stretch->routine->count) {
		if (stretch->target.kind == TARGET_EXIT)
			arc_add(stretch, from, stretch->goal);
	} else if (stretch->routine->spots[to].probe != PROBE_ARMED) {
		arc_add(stretch, from, to);
	} else {
		stretch->may_report = true;
		if (stretch->target.kind == TARGET_HIT && stretch->target.instruction == to)
			arc_add(stretch, from, stretch->goal);
	}
}

static void ways_offer(struct stretch *stretch, uint32_t from, uint32_t instruction)
{
	uint32_t ways[MAX_WAYS], count = routine_ways(stretch->routine, instruction, ways);
	bool is_known = instruction == stretch->from.instruction && stretch->from.way != MAP_NONE;

	for (uint32_t i = 0; i < count; i++)
		if (!is_known || ways[i] == stretch->from.way)
			arc_offer(stretch, from, ways[i]);
}

static bool call_is_target(const struct stretch *stretch, uint32_t index, const struct spot *call)
{
	if (listing_at(stretch->routine->listing, index)->kind == INSTRUCTION_CALL)
		return stretch->target.kind == TARGET_CALL && stretch->target.instruction == index;
	return stretch->target.kind == TARGET_TAIL_CALL &&
	       (!call->announced || entry_matches(call->callee, stretch->target.callee));
}

static void node_expand(struct stretch *stretch, uint32_t index)
{
	if (routine_calls_at(stretch->routine, index)) {
		const struct spot *call = routine_call(stretch->routine, index);

		stretch->may_report |= call->announced || !call->callee;
		if (call_is_target(stretch, index, call))
			arc_add(stretch, index, stretch->goal);
		if (call->announced && !stretch->lenient)
			return;
	}
	ways_offer(stretch, index, index);
}

static void search_forward(struct stretch *stretch, struct position from)
{
	array_each (uint32_t, index, stretch->seen)
		stretch->nodes[*index] = (struct node){ 0 };
	g_array_set_size(stretch->seen, 0);
	g_array_set_size(stretch->arcs, 0);
	stretch->from = from;
	stretch->may_report = false;
	node_see(stretch, stretch->start);
	if (from.after == TARGET_ENTRY)
		arc_offer(stretch, stretch->start, stretch->routine->first);
	else if (from.after == TARGET_HIT)
		arc_add(stretch, stretch->start, from.instruction);
	else if (from.after == TARGET_CALL)
		ways_offer(stretch, stretch->start, from.instruction);
	for (guint i = 0; i < stretch->seen->len; i++)
		if (g_array_index(stretch->seen, uint32_t, i) < stretch->goal)
			node_expand(stretch, g_array_index(stretch->seen, uint32_t, i));
}

/* Sets `leads` to `mark` in each node from which an arc or more lead to `end`. */
static void search_backward(struct stretch *stretch, uint32_t end, uint8_t mark)
{
	g_autoptr(GArray) pending = array_new(uint32_t);

	g_array_append_val(pending, end);
	for (guint i = 0; i < pending->len; i++)
		for (uint32_t in = stretch->nodes[g_array_index(pending, uint32_t, i)].last_in; in;
		     in = arc_at(stretch, in - 1)->previous_in) {
			uint32_t from = arc_at(stretch, in - 1)->from;

			if (stretch->nodes[from].leads != mark)
				g_array_append_val(pending, from);
			stretch->nodes[from].leads = mark;
		}
}

/* These give MAP_NONE if there is more than one. */
static uint32_t only_successor(const struct stretch *stretch, uint32_t index)
{
	const struct node *node = &stretch->nodes[index];
	uint32_t only = MAP_NONE;

	for (uint32_t i = node->first_out; i < node->first_out + node->out_count; i++) {
		uint32_t to = arc_at(stretch, i)->to;

		if (to != stretch->goal && !stretch->nodes[to].leads)
			continue;
		if (only != MAP_NONE)
			return MAP_NONE;
		only = to;
	}
	return only;
}

static uint32_t only_predecessor(const struct stretch *stretch, uint32_t index)
{
	const struct arc *arc = arc_at(stretch, stretch->nodes[index].last_in - 1);

	return arc->previous_in ? MAP_NONE : arc->from;
}

static struct step step_at(uint32_t instruction)
{
	return (struct step){ .instruction = instruction, .hit = MAP_NONE, .call = MAP_NONE };
}

static void gap_add(struct stretch *stretch, uint32_t fork, GArray *steps)
{
	struct step gap = step_at(fork);
	uint32_t position = steps->len, head = stretch->goal, earlier;

	while (head != fork && (earlier = only_predecessor(stretch, head)) != MAP_NONE) {
		head = earlier;
		g_array_insert_vals(steps, position, (struct step[]){ step_at(head) }, 1);
	}
	search_backward(stretch, head, 2);
	gap.gap = g_new0(bool, stretch->routine->count);
	array_each (uint32_t, index, stretch->seen)
		if (*index < stretch->goal)
			gap.gap[*index] = stretch->nodes[*index].leads == 2;
	gap.gap_end = head == stretch->goal && stretch->target.kind == TARGET_HIT
			      ? stretch->target.instruction
			      : head;
	g_array_insert_val(steps, position, gap);
}

bool stretch_find(struct stretch *stretch, struct position from, struct target to, bool lenient,
		  GArray *steps)
{
	stretch->target = to;
	stretch->lenient = lenient;
	search_forward(stretch, from);
	if (!stretch->nodes[stretch->goal].seen)
		return false;
	search_backward(stretch, stretch->goal, 1);

	/* Only a call that can fault has several ways on, and they are not told apart. */
	uint32_t at = only_successor(stretch, stretch->start);

	if (at == MAP_NONE)
		return false;
	for (uint32_t next; at != stretch->goal; at = next) {
		next = only_successor(stretch, at);
		if (next == MAP_NONE) {
			gap_add(stretch, at, steps);
			break;
		}
		g_array_append_vals(steps, (struct step[]){ step_at(at) }, 1);
	}
	return true;
}

bool stretch_is_over(struct stretch *stretch, struct position from)
{
	stretch->target = (struct target){ .kind = TARGET_EXIT };
	stretch->lenient = false;
	search_forward(stretch, from);
	return !stretch->may_report;
}
