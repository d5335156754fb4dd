#include "preprocess/lines/block_step.h"

#include "preprocess/lines/event_step.h"

static struct map_span *edge_saved(const struct aligner *aligner, uint32_t edge)
{
	return &aligner->on_edge[edge - observed_block(aligner->code, 0)->edges.first];
}

/* Whether every way into the block has the same groups in the same states, as after an `if`. */
static bool in_edges_agree(const struct aligner *aligner, struct map_span in_edges)
{
	const struct observed_code *code = aligner->code;
	struct map_span first = *edge_saved(aligner, code->graph->in_edges[in_edges.first]);

	span_each (i, in_edges) {
		uint32_t edge = code->graph->in_edges[i];
		struct map_span saved = *edge_saved(aligner, edge);

		if (!aligner->events->covers[edge_source(code, edge)] ||
		    edge_closes_loop(code, edge) || saved.count != first.count)
			return false;
		for (uint32_t j = 0; j < saved.count; j++) {
			const struct hypothesis *a = hypothesis_at(aligner->saved, first.first + j);
			const struct hypothesis *b = hypothesis_at(aligner->saved, saved.first + j);

			if (b->group == MAP_NONE || b->is_straight || b->pending.count ||
			    a->group != b->group || a->state != b->state ||
			    a->passed_until != b->passed_until || a->picks != b->picks)
				return false;
		}
	}
	return true;
}

/* Whether the code after the edge fits each path that takes it. */
static bool edge_paths_fit(const struct aligner *aligner, uint32_t edge)
{
	struct cost_to_go ahead = lookahead_on_edge(aligner->lookahead, edge);

	span_each (i, *edge_saved(aligner, edge))
		if (cost_to_go_of(&ahead, hypothesis_at(aligner->saved, i)->state) >= COST_DISAGREE)
			return false;
	return true;
}

static void edge_arrive(struct aligner *aligner, uint32_t edge, bool is_join)
{
	const struct observed_code *code = aligner->code;
	struct hypothesis fresh = { .group = is_join ? edge : MAP_NONE,
				    .state = STATE_OUTSIDE,
				    .jumped = edge_may_skip_markers(code, edge),
				    .is_straight = true };
	GArray *looping = g_hash_table_lookup(aligner->looping, GUINT_TO_POINTER(edge));

	if (!aligner->events->covers[edge_source(code, edge)]) {
		hypothesis_add(&aligner->writer, aligner->now, fresh);
	} else if (edge_closes_loop(code, edge)) {
		for (uint32_t i = 0; looping && i < looping->len; i++) {
			fresh.state = hypothesis_at(looping, i)->state;
			fresh.passed_until = hypothesis_at(looping, i)->passed_until;
			hypothesis_add(&aligner->writer, aligner->now, fresh);
		}
	} else {
		bool keeps_groups = is_join && edge_paths_fit(aligner, edge);

		span_each (i, *edge_saved(aligner, edge)) {
			struct hypothesis hypothesis = *hypothesis_at(aligner->saved, i);

			if (is_join && (hypothesis.group == MAP_NONE || !hypothesis.is_straight)) {
				hypothesis.via = hypothesis.group & FROM_OUTSIDE || !keeps_groups
							 ? 0
							 : hypothesis.group + 1;
				hypothesis.group = edge;
				hypothesis.is_straight = true;
			}
			hypothesis.jumped = fresh.jumped;
			hypothesis.way = 0;
			hypothesis_add(&aligner->writer, aligner->now, hypothesis);
		}
	}
}

static void block_arrive(struct aligner *aligner)
{
	const struct observed_code *code = aligner->code;
	uint32_t block = aligner->writer.block;
	struct map_span in_edges = code->graph->code[block].in_edges;
	bool is_open = block == 0 || observed_block(code, block)->flags & BLOCK_OPEN_IN;

	aligner->now->len = 0;
	if (is_open)
		array_add(struct hypothesis, aligner->now,
			  .group = in_edges.count ? FROM_OUTSIDE | block : MAP_NONE,
			  .state = block ? STATE_UNKNOWN : aligner->automaton->start,
			  .is_straight = true);
	if (!is_open && in_edges.count > 1 && in_edges_agree(aligner, in_edges))
		edge_arrive(aligner, code->graph->in_edges[in_edges.first], false);
	else
		span_each (i, in_edges)
			edge_arrive(aligner, code->graph->in_edges[i], block_is_join(code, block));
}

static void loop_note(struct aligner *aligner, uint32_t edge, const struct hypothesis *taking)
{
	GArray *states = g_hash_table_lookup(aligner->looping, GUINT_TO_POINTER(edge));

	if (!states) {
		states = array_new(struct hypothesis);
		g_hash_table_insert(aligner->looping, GUINT_TO_POINTER(edge), states);
	}
	array_each (struct hypothesis, known, states)
		if (known->state == taking->state && known->passed_until == taking->passed_until)
			return;
	array_append(states, taking);
	aligner->is_settled = false;
}

/* Whether every way to the block comes through the join where the path got its group. */
static bool group_dominates(const struct observed_code *code, const struct hypothesis *hypothesis,
			    uint32_t block)
{
	return !(hypothesis->group & FROM_OUTSIDE) &&
	       digraph_dominates(&code->flow, edge_target(code, hypothesis->group), block);
}

static void edge_depart(struct aligner *aligner, uint32_t edge, uint32_t way)
{
	const struct observed_code *code = aligner->code;
	uint32_t from = aligner->writer.block, to = edge_target(code, edge);
	bool ends = edge_closes_loop(code, edge) || !aligner->events->covers[to];
	GArray *taking = aligner->next;

	array_each (struct hypothesis, hypothesis, aligner->now)
		if (hypothesis->way == way &&
		    (!hypothesis->awaits_branch || block_continuation(code, from) == to))
			array_append(taking, hypothesis);
	aligner->writer.block = to;
	aligner->writer.edge = edge;
	if (ends || block_is_join(code, to)) {
		hypotheses_settle(&aligner->writer, taking);
		array_each (struct hypothesis, hypothesis, taking) {
			if (hypothesis->group == MAP_NONE || (!ends && hypothesis->is_straight))
				continue;
			/* A join within a shared tail may yet keep the groups: see
			 * in_edges_agree(). */
			if (ends || !group_dominates(code, hypothesis, to))
				hypothesis_advance(aligner, hypothesis, edge);
			hypothesis_pass_ahead(&aligner->writer, hypothesis);
		}
		hypotheses_settle(&aligner->writer, taking);
	}
	array_each (struct hypothesis, hypothesis, taking) {
		if (ends)
			pending_doubt(&aligner->writer, hypothesis, VISIT_POSSIBLE);
		if (edge_closes_loop(code, edge))
			loop_note(aligner, edge, hypothesis);
	}
	*edge_saved(aligner, edge) = (struct map_span){ aligner->saved->len, taking->len };
	g_array_append_vals(aligner->saved, taking->data, taking->len);
	taking->len = 0;
	aligner->writer.block = from;
	aligner->writer.edge = MAP_NONE;
}

/* Whether the path may end in the block at a point that no event has fixed. */
static bool block_ends_unseen(const struct aligner *aligner, const struct event *last)
{
	const struct map_block *block = observed_block(aligner->code, aligner->writer.block);

	if (aligner->code->unwinds[aligner->writer.block])
		return false;
	return (block->flags & BLOCK_OPEN_OUT &&
		!(last && last->is_outside && !block->edges.count)) ||
	       (!block->edges.count &&
		(!last || (!last->is_outside && last->ignore_cost != COST_IGNORE_CALL)));
}

/* Forgets by which edge each path came, where keeping them apart would take too long. */
static void hypotheses_limit(struct aligner *aligner)
{
	if (!hypotheses_are_many(aligner->now))
		return;
	array_each (struct hypothesis, each, aligner->now)
		hypothesis_pass_ahead(&aligner->writer, each);
	hypotheses_settle(&aligner->writer, aligner->now);
	array_each (struct hypothesis, each, aligner->now) {
		struct hypothesis merged = *each;

		pending_doubt(&aligner->writer, each, VISIT_POSSIBLE);
		merged.pending.count = 0;
		merged.group = MAP_NONE;
		merged.via = 0;
		hypothesis_add(&aligner->writer, aligner->next, merged);
	}
	sets_swap(aligner);
}

/* A visit can depend on two edges only if nothing but joins lies between the later one and it. */
static void straight_run_end(struct aligner *aligner)
{
	struct map_span edges = observed_block(aligner->code, aligner->writer.block)->edges;
	bool has_via = false;

	array_each (struct hypothesis, each, aligner->now)
		has_via |= each->via;
	if (has_via) {
		array_each (struct hypothesis, each, aligner->now) {
			if (!each->via)
				continue;
			if (edges.count)
				hypothesis_advance(aligner, each, edges.first + each->way);
			hypothesis_pass_ahead(&aligner->writer, each);
		}
		hypotheses_settle(&aligner->writer, aligner->now);
	}
	array_each (struct hypothesis, each, aligner->now) {
		each->is_straight = false;
		each->via = 0;
		if (has_via)
			hypothesis_add(&aligner->writer, aligner->next, *each);
	}
	if (has_via)
		sets_swap(aligner);
}

void block_step(struct aligner *aligner, uint32_t index)
{
	const struct map_block *block = observed_block(aligner->code, index);
	struct map_span span = aligner->events->of_block[index];
	const struct select *select = aligner->events->selects[index];
	const struct event *last = NULL;

	aligner->writer.block = index;
	aligner->writer.event = MAP_NONE;
	block_arrive(aligner);
	hypotheses_limit(aligner);
	for (uint32_t i = span.first;; i++) {
		for (; select && select->position <= i; select = select->next)
			select_step(aligner, select);
		if (i == span.first + span.count)
			break;
		array_each (struct hypothesis, hypothesis, aligner->now)
			hypothesis->picks |= event_at(aligner->events, i)->picks;
		if (event_at(aligner->events, i)->is_idle)
			continue;
		last = event_at(aligner->events, aligner->writer.event = i);
		event_step(aligner, i);
		if (aligner->now->len > 1)
			hypotheses_settle(&aligner->writer, aligner->now);
		if (last->kind != EVENT_BRANCH)
			hypotheses_limit(aligner);
	}
	hypotheses_settle(&aligner->writer, aligner->now);
	array_each (struct hypothesis, hypothesis, aligner->now) {
		if (block->end == END_CALLS || !block->edges.count)
			pending_doubt(&aligner->writer, hypothesis,
				      block->edges.count ? VISIT_EARLY : VISIT_POSSIBLE);
		if (block_ends_unseen(aligner, last) && hypothesis->state != STATE_OUTSIDE)
			states_doubt(aligner, hypothesis,
				     moves_find_unseen(&aligner->finder, hypothesis->state),
				     MAP_NONE, VISIT_POSSIBLE);
		if (block->end == END_BRANCHES && block->flags & BLOCK_OPEN_OUT)
			other_outcomes_doubt(aligner, hypothesis);
	}
	if (!block_runs_straight_on(block))
		straight_run_end(aligner);
	span_each (edge, block->edges)
		edge_depart(aligner, edge, edge - block->edges.first);
}
