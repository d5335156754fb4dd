#include "why/case_analysis.h"

#include "why/case_splitting.h"

/* A loop can be unrolled for ever. */
#define MAX_DEPTH 40
/* With so many different tests left, probes are needed whatever the other cases give. */
#define MAX_CANDIDATES 12
/* A slice through nested loops can take a thousand times as long as most, and counts as many. */
#define VISITS_A_SLICE 500

struct case_search {
	const struct slice_goal *goal;
	int *budget;
	/* The observed path itself has conflicts, so the model of the code is wrong somewhere. */
	bool ignores_conflicts;
	GPtrArray *findings;
	unsigned int candidates; /* how many of them are at different places */
	bool unexplored;
};

static void search_keep(struct case_search *search, struct finding *finding)
{
	bool is_new = true;

	for (guint i = 0; is_new && i < search->findings->len; i++)
		is_new = !findings_coincide(finding, search->findings->pdata[i]);
	search->candidates += is_new;
	g_ptr_array_add(search->findings, finding);
}

/* Returns false if the step that `ambiguous` stopped at has no cases. */
static bool search_split(struct case_search *search, const struct finding *ambiguous, int depth)
{
	g_autoptr(GPtrArray) cases =
		ambiguous->kind == FINDING_AMBIGUOUS && depth < MAX_DEPTH
			? step_cases(ambiguous->stop.frame, ambiguous->stop.step)
			: NULL;

	for (guint i = 0; cases && i < cases->len; i++) {
		if (*search->budget <= 0 || search->candidates == MAX_CANDIDATES) {
			search->unexplored = true;
			break;
		}

		struct call_frame *frame = ambiguous->stop.frame;
		struct call_frame *root = frame_copy(ambiguous->root, &frame);
		uint64_t visits = root->function->code->visits;
		unsigned int conflicts;

		frame_assume(frame, ambiguous->stop.step, cases->pdata[i]);

		g_autoptr(Finding) finding = backward_slice(root, search->goal, &conflicts);

		*search->budget -=
			1 + (int)((root->function->code->visits - visits) / VISITS_A_SLICE);
		g_ptr_array_add(finding->frames, root);
		if (finding->kind == FINDING_IMPOSSIBLE || finding->kind == FINDING_SILENT_CALL ||
		    (conflicts && !search->ignores_conflicts))
			continue;
		if (!search_split(search, finding, depth + 1))
			search_keep(search, g_steal_pointer(&finding));
	}
	return cases;
}

static guint findings_likeliest(const GPtrArray *findings)
{
	for (guint i = 0; i < findings->len; i++)
		if (!((struct finding *)findings->pdata[i])->inexact_reason)
			return i;
	return 0;
}

struct finding *cases_analyse(struct call_frame *root, const struct slice_goal *goal, int *budget)
{
	g_autoptr(GPtrArray) findings =
		g_ptr_array_new_with_free_func((GDestroyNotify)finding_free);
	unsigned int conflicts;
	g_autoptr(Finding) first = backward_slice(root, goal, &conflicts);
	struct case_search search = {
		.goal = goal, .budget = budget, .ignores_conflicts = conflicts, .findings = findings
	};

	if (!search_split(&search, first, 0) || !findings->len)
		return g_steal_pointer(&first);

	struct finding *best = g_ptr_array_steal_index(findings, findings_likeliest(findings));

	g_ptr_array_extend_and_steal(best->alternatives, g_steal_pointer(&findings));
	best->unexplored = search.unexplored;
	if (search.unexplored)
		best->needs_probes = first->needs_probes;
	return best;
}
