#include "preprocess/lines/hypotheses.h"

/* Groups are merged beyond these. The exit of a large switch has hundreds, each of one or two. */
#define FEW_HYPOTHESES 128
#define MAX_PER_GROUP 24
#define MAX_HYPOTHESES 2048

bool state_is_reported(const struct automaton *automaton, uint32_t index)
{
	const struct automaton_state *state = state_at(automaton, index);

	return state->role == STATE_TRUE || state->role == STATE_FALSE ||
	       (state->role == STATE_BEGUN &&
		node_at(automaton, state->node)->facts->traits & NODE_REPORTED);
}

static struct pending pending_at(const struct visit_writer *writer, uint32_t index)
{
	return g_array_index(writer->pending, struct pending, index);
}

void visit_add(struct visit_writer *writer, const struct hypothesis *of, struct pending what,
	       enum certainty certainty)
{
	struct state_visit visit = { .state = what.state,
				     .event = what.event,
				     .block = writer->block,
				     .edge = writer->edge,
				     .via = MAP_NONE,
				     .certainty = certainty };

	if (of && of->group != MAP_NONE && of->group & FROM_OUTSIDE) {
		if (of->is_straight && certainty == VISIT_SURE) {
			visit.block = of->group & ~FROM_OUTSIDE;
			visit.edge = MAP_NONE;
			visit.from_outside = true;
		} else if (certainty == VISIT_SURE) {
			visit.certainty = VISIT_POSSIBLE;
		}
	} else if (of && of->group != MAP_NONE && of->is_straight) {
		visit.block = edge_target(writer->code, of->group);
		visit.edge = of->group;
		visit.via = of->via - 1;
	} else if (of) {
		visit.via = of->group;
	}
	state_at(writer->automaton, what.state)->is_sure |= certainty == VISIT_SURE;
	array_append(writer->visits, &visit);
}

void pending_doubt(struct visit_writer *writer, const struct hypothesis *of,
		   enum certainty certainty)
{
	span_each (i, of->pending)
		visit_add(writer, of, pending_at(writer, i), certainty);
}

static uint32_t pending_find(const struct visit_writer *writer, struct map_span span,
			     uint32_t state)
{
	span_each (i, span)
		if (pending_at(writer, i).state == state)
			return i;
	return MAP_NONE;
}

/* Spans are shared, so this makes a new one unless an end can be cut off. */
static struct map_span pending_remove(struct visit_writer *writer, struct map_span span,
				      uint32_t index)
{
	struct map_span rest = { writer->pending->len, span.count - 1 };

	if (index == span.first)
		return (struct map_span){ span.first + 1, span.count - 1 };
	span_each (i, span) {
		struct pending kept = pending_at(writer, i);

		if (i != index)
			g_array_append_val(writer->pending, kept);
	}
	return rest;
}

/* Two accounts lead to one state. What only one of them passed can no longer become sure. */
static void hypothesis_merge(struct visit_writer *writer, struct hypothesis *into,
			     struct hypothesis other)
{
	struct map_span own = into->pending;

	into->picks |= other.picks;
	span_each (i, own) {
		struct pending item = pending_at(writer, i);
		uint32_t match = pending_find(writer, other.pending, item.state);

		if (match != MAP_NONE) {
			other.pending = pending_remove(writer, other.pending, match);
			continue;
		}
		if (!into->awaits_branch)
			visit_add(writer, into, item, VISIT_POSSIBLE);
		into->pending = pending_remove(writer, into->pending,
					       pending_find(writer, into->pending, item.state));
	}
	if (!into->awaits_branch)
		pending_doubt(writer, &other, VISIT_POSSIBLE);
}

static bool hypotheses_are_alike(const struct hypothesis *a, const struct hypothesis *b)
{
	return a->state == b->state && a->passed_until == b->passed_until && a->way == b->way &&
	       a->awaits_branch == b->awaits_branch && a->jumped == b->jumped;
}

void hypothesis_add(struct visit_writer *writer, GArray *set, struct hypothesis added)
{
	for (uint32_t i = set->len;
	     i-- > 0 && hypotheses_share_group(hypothesis_at(set, i), &added);) {
		struct hypothesis *other = hypothesis_at(set, i);

		if (hypotheses_are_alike(other, &added)) {
			hypothesis_merge(writer, other, added);
			return;
		}
	}
	array_append(set, &added);
}

uint32_t group_end(const GArray *set, uint32_t first)
{
	uint32_t end = first;

	while (end < set->len &&
	       hypotheses_share_group(hypothesis_at(set, end), hypothesis_at(set, first)))
		end++;
	return end;
}

/* Takes out what all hypotheses of a group have passed, and gives it as a span of `pending`. */
static struct map_span group_take_sure(struct visit_writer *writer, GArray *set, uint32_t first,
				       uint32_t end)
{
	struct map_span own = hypothesis_at(set, first)->pending;
	g_autoptr(GArray) sure = NULL;

	if (end == first + 1 || !own.count) {
		hypothesis_at(set, first)->pending.count = 0;
		return own;
	}
	sure = array_new(struct pending);
	span_each (i, own) {
		struct pending item = pending_at(writer, i);
		uint32_t sharing = first;

		while (sharing < end && pending_find(writer, hypothesis_at(set, sharing)->pending,
						     item.state) != MAP_NONE)
			sharing++;
		if (sharing < end)
			continue;
		g_array_append_val(sure, item);
		for (struct hypothesis *each = hypothesis_at(set, first);
		     each < hypothesis_at(set, end); each++)
			each->pending =
				pending_remove(writer, each->pending,
					       pending_find(writer, each->pending, item.state));
	}
	g_array_append_vals(writer->pending, sure->data, sure->len);
	return (struct map_span){ writer->pending->len - sure->len, sure->len };
}

static uint32_t common_suffix(const struct visit_writer *writer, struct map_span a,
			      struct map_span b, uint32_t most)
{
	uint32_t length = 0;

	while (length < MIN(most, b.count) &&
	       pending_at(writer, a.first + a.count - 1 - length).state ==
		       pending_at(writer, b.first + b.count - 1 - length).state)
		length++;
	return length;
}

static bool groups_agree(const GArray *set, uint32_t size)
{
	if (set->len % size)
		return false;
	for (uint32_t i = 0; i < set->len; i++) {
		const struct hypothesis *one = hypothesis_at(set, i),
					*first = hypothesis_at(set, i % size);

		if ((one->pending.count && size < set->len) || !hypotheses_are_alike(one, first) ||
		    one->picks != first->picks ||
		    !hypotheses_share_group(one, hypothesis_at(set, i - i % size)))
			return false;
	}
	return true;
}

void hypotheses_settle(struct visit_writer *writer, GArray *set)
{
	GArray *sure = writer->sure;
	uint32_t shared = UINT32_MAX, group = 0;

	if (!set->len)
		return;
	sure->len = 0;
	for (uint32_t first = 0, end; first < set->len; first = end) {
		struct map_span taken =
			group_take_sure(writer, set, first, end = group_end(set, first));

		g_array_append_val(sure, taken);
		shared = common_suffix(writer, g_array_index(sure, struct map_span, 0), taken,
				       shared);
	}
	for (uint32_t first = 0; first < set->len; first = group_end(set, first)) {
		struct map_span taken = g_array_index(sure, struct map_span, group++);

		for (uint32_t i = 0; i + shared < taken.count; i++)
			visit_add(writer, hypothesis_at(set, first),
				  pending_at(writer, taken.first + i), VISIT_SURE);
	}

	struct map_span taken = g_array_index(sure, struct map_span, 0);

	for (uint32_t i = taken.count - shared; i < taken.count; i++)
		visit_add(writer, NULL, pending_at(writer, taken.first + i), VISIT_SURE);
	if (!groups_agree(set, group_end(set, 0)))
		return;
	set->len = group_end(set, 0);
	array_each (struct hypothesis, each, set) {
		each->group = MAP_NONE;
		each->via = 0;
	}
}

/* Spans are shared, so this makes a new one unless the hypothesis has the last. */
void pending_add(struct visit_writer *writer, struct hypothesis *to, struct pending item)
{
	struct map_span before = to->pending;

	if (!state_is_reported(writer->automaton, item.state))
		return;
	if (before.first + before.count != writer->pending->len) {
		to->pending.first = writer->pending->len;
		span_each (i, before) {
			struct pending earlier = pending_at(writer, i);

			g_array_append_val(writer->pending, earlier);
		}
	}
	g_array_append_val(writer->pending, item);
	to->pending.count++;
}

void hypothesis_pass_ahead(struct visit_writer *writer, struct hypothesis *hypothesis)
{
	uint32_t state = hypothesis->passed_until ?: hypothesis->state;

	if (hypothesis->group == MAP_NONE || hypothesis->awaits_branch)
		return;
	while ((state = state_forced_successor(writer->automaton, state)) != MAP_NONE)
		if (state_is_reported(writer->automaton, state)) {
			pending_add(writer, hypothesis, (struct pending){ state, writer->event });
			hypothesis->passed_until = state;
		}
}

bool hypotheses_are_many(const GArray *set)
{
	uint32_t groups = 0;

	if (set->len <= FEW_HYPOTHESES)
		return false;
	for (uint32_t first = 0; first < set->len; first = group_end(set, first))
		groups++;
	return groups > 1 && set->len > MIN(groups * MAX_PER_GROUP, MAX_HYPOTHESES);
}

struct hypothesis hypothesis_after_select(struct visit_writer *writer, const struct select *select,
					  uint32_t outcome)
{
	const struct automaton *automaton = writer->automaton;
	const struct digraph *flow = &automaton->flow;
	struct hypothesis taken = { .group = MAP_NONE, .state = outcome, .picks = true };

	for (uint32_t state = outcome; digraph_dominates(flow, outcome, state);
	     state = flow->neighbours[flow->next[state].first]) {
		struct automaton_state *at = state_at(automaton, state);

		at->reached = true;
		if (state_is_reported(automaton, state)) {
			visit_add(writer, NULL, (struct pending){ state, writer->event },
				  VISIT_SURE);

			struct state_visit *visit = &g_array_index(
				writer->visits, struct state_visit, writer->visits->len - 1);

			visit->select = select;
			visit->value = state_at(automaton, outcome)->role == STATE_TRUE;
			taken.passed_until = state == outcome ? STATE_OUTSIDE : state;
		}
		if (flow->next[state].count != 1 ||
		    flow->order[flow->neighbours[flow->next[state].first]] <= flow->order[state] ||
		    (at->role == STATE_BEGUN &&
		     node_at(automaton, at->node)->evidence & (HAS_CALL | HAS_BRANCH)))
			break;
	}
	return taken;
}
