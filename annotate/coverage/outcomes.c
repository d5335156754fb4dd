#include "annotate/coverage/outcomes.h"

static void outcome_add(GArray *outcomes, unsigned int group, bool falls_through,
			struct hit_count hits)
{
	if (hit_count_is_judged(&hits))
		array_add(struct outcome_count, outcomes, .group = group,
			  .falls_through = falls_through, .hits = hits);
}

static void conditions_add(GArray *outcomes, const GArray *conditions, uint32_t line)
{
	guint first = coverage_seek(conditions, line);

	for (guint i = first; i < coverage_seek(conditions, line + 1); i++) {
		const struct coverage_condition *condition =
			&g_array_index(conditions, struct coverage_condition, i);

		outcome_add(outcomes, i - first, false, condition->when_true);
		outcome_add(outcomes, i - first, false, condition->when_false);
	}
}

static void branches_add(GArray *outcomes, const GArray *branches, uint32_t line)
{
	const struct coverage_branch *previous = NULL;
	unsigned int group = 0;

	for (guint i = coverage_seek(branches, line); i < coverage_seek(branches, line + 1); i++) {
		const struct coverage_branch *branch =
			&g_array_index(branches, struct coverage_branch, i);

		group += previous && (previous->address != branch->address ||
				      previous->object != branch->object);
		outcome_add(outcomes, group, !branch->taken, branch->hits);
		previous = branch;
	}
}

GArray *line_outcomes(const struct coverage_file *file, uint32_t line)
{
	GArray *outcomes = array_new(struct outcome_count);

	if (file->conditions->len)
		conditions_add(outcomes, file->conditions, line);
	else
		branches_add(outcomes, file->branches, line);
	return outcomes;
}
