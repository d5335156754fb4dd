#include "preprocess/lines/attribution.h"

#include "preprocess/lines/line_table_fallback.h"
#include "preprocess/lines/placements.h"

/* An automaton, and the blocks that have code of its root. */
struct root {
	struct automaton automaton;
	GArray *seeds;
};

static void root_free(struct root *root)
{
	automaton_clear(&root->automaton);
	g_array_unref(root->seeds);
	g_free(root);
}

/*
 * A function that is inlined at a call which its caller's text shows joins the caller's automaton.
 * Any other has its own. Sets `root_of` for each scope that has a statement graph.
 */
static GPtrArray *roots_make(const struct observed_code *code, struct parsed_functions *functions,
			     const enum scope_use *uses, struct root **root_of)
{
	const struct function_info *debuginfo = code->debuginfo;
	GPtrArray *roots = g_ptr_array_new_with_free_func((GDestroyNotify)root_free);

	for (uint32_t i = 0; i < debuginfo->scopes->len && debuginfo->described; i++) {
		const struct scope *scope = function_info_scope(debuginfo, i);
		const struct parsed_function *function =
			uses[i] == SCOPE_PARSED && !scope->wraps
				? parsed_functions_get(functions, debuginfo, i)
				: NULL;

		if (!function || !function->graph)
			continue;
		root_of[i] = i ? root_of[scope->call.scope] : NULL;
		if (root_of[i] && automaton_splice(&root_of[i]->automaton, i, function))
			continue;
		root_of[i] = g_new(struct root, 1);
		root_of[i]->seeds = array_new(uint32_t);
		automaton_init(&root_of[i]->automaton, code, i, function);
		g_ptr_array_add(roots, root_of[i]);
	}
	return roots;
}

static void seeds_find(const struct observed_code *code, struct root **root_of)
{
	for (uint32_t block = 0; block < code->block_count; block++) {
		uint32_t latest = 0;

		span_each (i, code->observed[block]) {
			const struct place *place = &observation_at(code, i)->place;

			if (place->scope == latest || !place->file)
				continue;
			latest = place->scope;
			for (uint32_t scope = latest; scope;
			     scope = function_info_scope(code->debuginfo, scope)->call.scope) {
				GArray *seeds = root_of[scope] ? root_of[scope]->seeds : NULL;

				if (seeds &&
				    (!seeds->len ||
				     g_array_index(seeds, uint32_t, seeds->len - 1) != block))
					g_array_append_val(seeds, block);
			}
		}
	}
}

static void root_place(GArray *placements, struct root *root)
{
	struct events events;

	if (instance_at(&root->automaton, 0)->scope && !root->seeds->len)
		return;
	events_init(&events, &root->automaton, root->seeds);

	g_autoptr(GArray) passages = alignment_run(&events);

	if (passages)
		placements_add(placements, &events, passages);
	else
		placements_add_unaligned(placements, &events);
	events_clear(&events);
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
				 bool keep_edges)
{
	if (placement->edge == MAP_NONE)
		return;

	uint32_t from = edge_source(code, placement->edge), to = edge_target(code, placement->edge);

	if (!block_is_join(code, to)) {
		placement->edge = MAP_NONE;
	} else if (!keep_edges && from != to &&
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

	return ((doubt->block * 31 + doubt->edge) * 31 + doubt->place.line) * 31 +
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
			const enum scope_use *uses, bool keep_edges)
{
	uint32_t count = graph->debuginfo->scopes->len;
	g_autoptr(GArray) placements = array_new(struct placement);
	g_autofree struct root **root_of = g_new0(struct root *, count);
	g_autofree bool *aligned = g_new(bool, count);
	struct observed_code code;

	observed_code_init(&code, graph);

	g_autoptr(GPtrArray) roots = roots_make(&code, functions, uses, root_of);

	seeds_find(&code, root_of);
	for (guint i = 0; i < roots->len; i++)
		root_place(placements, roots->pdata[i]);
	for (uint32_t i = 0; i < count; i++)
		aligned[i] = root_of[i];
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
	g_array_sort(placements, placement_compare);
	array_each (struct placement, placement, placements)
		placement_leave_edge(placement, &code, keep_edges);
	g_array_sort(placements, placement_compare);
	observed_code_clear(&code);
	return doubts_thin(placements);
}
