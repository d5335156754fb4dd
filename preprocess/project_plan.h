/* Plans a program or library that nobody has named: all its code whose source is under the root. */
#pragma once

#include "preprocess/plan.h"

struct project_plan {
	struct map *map;      /* NULL if it has no such code that the filter keeps */
	bool lacks_debuginfo; /* the file is under the root, so it may well have some */
};

/*
 * The options have no SPECs, and their filter has a root. Debuginfo in a separate file is looked
 * for only if the program is under the root: the system's programs are many, and theirs is large.
 */
bool project_plan_program(const struct plan_options *options, const char *path,
			  struct project_plan *planned, GError **error);
