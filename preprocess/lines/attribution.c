#include "preprocess/lines/attribution.h"

#include "preprocess/lines/automaton_states.h"
#include "preprocess/lines/branch_polarity.h"
#include "preprocess/lines/chain_branches.h"
#include "preprocess/lines/code_motion.h"
#include "preprocess/lines/conditional_selects.h"
#include "preprocess/lines/constant_variables.h"
#include "preprocess/lines/error_codes.h"
#include "preprocess/lines/line_table_fallback.h"
#include "preprocess/lines/loop_bodies.h"
#include "preprocess/lines/merged_conditions.h"
#include "preprocess/lines/node_evidence.h"
#include "preprocess/lines/optimised_out_calls.h"
#include "preprocess/lines/placements.h"
#include "preprocess/lines/switch_cases.h"

/* An automaton, and the blocks that have code of its root. */
struct root {
	struct automaton automaton;
	GArray *seeds;
	uint32_t index;
};

struct roots {
	const struct observed_code *code;
	struct parsed_functions *functions;
	bool *has_select; /* by block: its site has been taken for one; NULL if none can be */
	GPtrArray *list;
	struct root **of_scope; /* NULL for one that has no statement graph */
};

static void root_free(struct root *root)
{
	automaton_clear(&root->automaton);
	g_array_unref(root->seeds);
	g_free(root);
}

/*
 * A function that is inlined at a call which its caller's text shows joins the caller's automaton,
 * if `may_splice`. Any other has its own.
 */
static void scope_add(struct roots *roots, uint32_t index, bool may_splice)
{
	const struct function_info *debuginfo = roots->code->debuginfo;
	const struct parsed_function *function =
		parsed_functions_get(roots->functions, debuginfo, index);
	struct root *root =
		may_splice ? roots->of_scope[function_info_scope(debuginfo, index)->call.scope]
			   : NULL;

	if (!function->graph)
		return;
	if (!root || !automaton_splice(&root->automaton, index, function)) {
		root = g_new(struct root, 1);
		root->seeds = array_new(uint32_t);
		root->index = roots->list->len;
		automaton_init(&root->automaton, roots->code, index, function);
		g_ptr_array_add(roots->list, root);
	}
	roots->of_scope[index] = root;
}

/* For the roots from `first` on. */
static void seeds_find(const struct roots *roots, uint32_t first)
{
	const struct observed_code *code = roots->code;

	for (uint32_t block = 0; block < code->block_count; block++) {
		uint32_t latest = 0;

		span_each (i, code->observed[block]) {
			const struct place *place = &observation_at(code, i)->place;

			if (place->scope == latest || !place->file)
				continue;
			latest = place->scope;
			for (uint32_t scope = latest; scope;
			     scope = function_info_scope(code->debuginfo, scope)->call.scope) {
				struct root *root = roots->of_scope[scope];
				GArray *seeds = root && root->index >= first ? root->seeds : NULL;

				if (seeds &&
				    (!seeds->len ||
				     g_array_index(seeds, uint32_t, seeds->len - 1) != block))
					g_array_append_val(seeds, block);
			}
		}
	}
}

/* Replaces a root by one for its function alone, and one for each function that it calls. */
static void root_split(struct roots *roots, const struct root *root)
{
	const struct function_info *debuginfo = roots->code->debuginfo;
	uint32_t top = instance_at(&root->automaton, 0)->scope, first = roots->list->len;

	for (uint32_t i = top; i <= top + function_info_scope(debuginfo, top)->descendants; i++)
		if (roots->of_scope[i] == root)
			scope_add(roots, i,
				  i != top && function_info_scope(debuginfo, i)->call.scope != top);
	for (uint32_t i = first; i < roots->list->len; i++)
		((struct root *)roots->list->pdata[i])->automaton.is_part = true;
	seeds_find(roots, first);
}

static void root_place(struct roots *roots, struct root *root, GArray *placements)
{
	struct events events;

	if (instance_at(&root->automaton, 0)->scope && !root->seeds->len)
		return;
	events_init(&events, &root->automaton, root->seeds);
	error_codes_note(&events);
	node_evidence_note(&events);
	automaton_connect(&root->automaton);

	constant_variables_note(&root->automaton);
	merged_conditions_note(&events);
	switch_cases_note(&events);

	branch_polarity_note(&events);
	code_motion_discount(&events);

	chain_branches_note(&events);
	if (roots->has_select)
		conditional_selects_note(&events, roots->has_select);

	g_autoptr(GArray) visits = alignment_run(&events);

	if (visits) {
		loop_bodies_pass(&events, visits);
		placements_add(placements, &events, visits);
		optimised_out_calls_place(placements, &root->automaton, visits, roots->functions);
	} else if (root->automaton.instances->len > 1) {
		root_split(roots, root);
	} else {
		placements_add_unaligned(placements, &events);
	}
	events_clear(&events);
}

/* Sets `aligned` for each scope that has a statement graph. */
static void parsed_place(GArray *placements, const struct observed_code *code,
			 struct parsed_functions *functions, const enum scope_use *uses,
			 bool has_values, bool *aligned)
{
	const struct function_info *debuginfo = code->debuginfo;
	g_autoptr(GPtrArray) list = g_ptr_array_new_with_free_func((GDestroyNotify)root_free);
	g_autofree struct root **of_scope = g_new0(struct root *, debuginfo->scopes->len);
	g_autofree bool *has_select = has_values ? NULL : g_new0(bool, code->block_count);
	struct roots roots = { .has_select = has_select,
			       .code = code,
			       .functions = functions,
			       .list = list,
			       .of_scope = of_scope };

	for (uint32_t i = 0; i < debuginfo->scopes->len; i++) {
		if (debuginfo->described && uses[i] == SCOPE_PARSED &&
		    !function_info_scope(debuginfo, i)->wraps)
			scope_add(&roots, i, i > 0);
		aligned[i] = of_scope[i];
	}
	seeds_find(&roots, 0);
	for (guint i = 0; i < list->len; i++)
		root_place(&roots, list->pdata[i], placements);
}

/*
 * A loop without a call or a branch inside may do many of the source's rounds in each of its own.
 * GCC repeats the markers of a loop that it unrolls, but not of one that it turns into vector code.
 */
static void tight_loops_bound(GArray *placements, const struct observed_code *code)
{
	g_autofree uint8_t *tight = g_new0(uint8_t, code->block_count);

	for (uint32_t head = 0; head < code->block_count; head++) {
		uint32_t last = head;
		bool loops = false, has_vectors = false;

		if (!block_is_join(code, head))
			continue;
		while (block_continuation(code, last) != MAP_NONE)
			last = block_continuation(code, last);
		span_each (edge, observed_block(code, last)->edges)
			loops |= edge_target(code, edge) == head;
		for (uint32_t block = head; loops && block != MAP_NONE;
		     block = block_continuation(code, block))
			span_each (i, code->graph->code[block].instructions)
				has_vectors |= disassembly_at(code->graph->disassembly, i)->vector;
		for (uint32_t block = head; loops && block != MAP_NONE;
		     block = block_continuation(code, block))
			tight[block] = 1 + has_vectors;
	}
	array_each (struct placement, placement, placements)
		if (tight[placement->block - code->graph->blocks.first] >
		    function_info_scope_has_markers(code->debuginfo, placement->place.scope))
			placement->flags |= STATEMENT_AT_LEAST;
}

/* An edge that is the only way into its block, or out of it, has that block's count. */
static void placement_leave_edge(struct placement *placement, const struct observed_code *code,
				 bool has_values)
{
	if (placement->edge == MAP_NONE)
		return;

	uint32_t from = edge_source(code, placement->edge), to = edge_target(code, placement->edge);

	if (!block_is_join(code, to)) {
		placement->edge = MAP_NONE;
	} else if (!has_values && from != to &&
		   block_runs_straight_on(observed_block(code, from))) {
		placement->block = code->graph->blocks.first + from;
		placement->address = flowgraph_last(code->graph, placement->block)->address;
		placement->edge = MAP_NONE;
		placement->view = NO_VIEW;
		placement->rank = UINT32_MAX;
	}
}

static int placement_compare(const void *left, const void *right)
{
	const struct placement *a = left, *b = right;

	return COMPARE(a->block, b->block) ?: COMPARE(a->rank, b->rank);
}

static guint doubt_hash(const void *key)
{
	const struct placement *doubt = key;

	guint point = (doubt->block * 31 + doubt->edge) * 31 + doubt->via;

	return ((point * 8191 + doubt->place.scope) * 8191 + doubt->place.line) * 31 +
	       doubt->place.column;
}

static gboolean doubts_equal(const void *left, const void *right)
{
	const struct placement *a = left, *b = right;

	return a->block == b->block && a->edge == b->edge && a->via == b->via &&
	       a->kind == b->kind && a->flags == b->flags &&
	       place_same_line(&a->place, &b->place) && a->place.column == b->place.column;
}

/* A doubt says only that a line may have run, so once is enough. */
static GArray *doubts_thin(const GArray *placements)
{
	GArray *kept = g_array_sized_new(FALSE, FALSE, sizeof(struct placement), placements->len);
	g_autoptr(GHashTable) doubts = g_hash_table_new(doubt_hash, doubts_equal);

	array_each (struct placement, placement, placements)
		if (!placement_is_doubtful(placement) || g_hash_table_add(doubts, placement))
			array_append(kept, placement);
	return kept;
}

GArray *attribution_run(const struct flowgraph *graph, struct parsed_functions *functions,
			const enum scope_use *uses, bool has_values)
{
	uint32_t count = graph->debuginfo->scopes->len;
	g_autoptr(GArray) placements = array_new(struct placement);
	g_autofree bool *aligned = g_new(bool, count);
	struct observed_code code;

	observed_code_init(&code, graph);
	parsed_place(placements, &code, functions, uses, has_values, aligned);
	unparsed_place(placements, &code, uses, aligned);
	array_each (struct placement, placement, placements) {
		uint32_t scope = placement->place.scope;

		if (placement->flags & STATEMENT_ENTERS && !placement_is_doubtful(placement) &&
		    !aligned[scope] && uses[scope] == SCOPE_PARSED)
			placement->reason = map_intern(
				graph->map,
				parsed_functions_get(functions, graph->debuginfo, scope)->problem);
	}
	tight_loops_bound(placements, &code);
	removed_functions_place(placements, graph, functions);
	g_array_sort(placements, placement_compare);
	array_each (struct placement, placement, placements)
		placement_leave_edge(placement, &code, has_values);
	g_array_sort(placements, placement_compare);
	observed_code_clear(&code);
	return doubts_thin(placements);
}
