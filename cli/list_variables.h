/* For `list --vars`: which variables a probe can fetch at each line. */
#pragma once

#include "cli/plan_options.h"

struct listed_variable {
	const char *name, *type;
};

/* Makes the plan fetch all that it can, for each SPEC that names no values itself. */
bool variables_request(struct plan_arguments *plan, GError **error);

/* Indexes a map, which must outlive the result. */
GHashTable *variables_index(const struct map *map);

/* The struct listed_variable that some copy of the line has, in order of declaration; or NULL. */
const GArray *variables_at(GHashTable *index, const char *path, uint32_t line);

/* Appends those that `all` lacks. */
void variables_merge(GArray *all, const GArray *more);
