/* Finds the functions that --follow adds: the callees of the named code, level by level. */
#pragma once

#include "preprocess/plan.h"
#include "preprocess/plan_target.h"

/* What the planner has so far. */
struct plan_progress {
	const struct plan_options *options;
	struct finder *finder;
	struct function_loader *loader;
	const GPtrArray *targets;
};

/*
 * An array of struct match, for the callees of the lines that `request` selects, down to `levels`.
 * It leaves out functions without lines, and those that --exclude names, with all that only they
 * call. Fails if there are too many. To the set `pointed_to` it adds the struct function_info of
 * those that are called through a pointer.
 */
GArray *follow_calls(const struct plan_progress *plan, uint32_t request, unsigned int levels,
		     GHashTable *pointed_to, GError **error);
