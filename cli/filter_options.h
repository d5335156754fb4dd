/* The options that say which source counts: --root, --exclude and --patch. */
#pragma once

#include "cli/options.h"
#include "preprocess/plan.h"

option_setter filter_set_root; /* struct source_filter */

/* These take a struct plan_arguments. PLAN_OPTIONS has the first. */
#define FILTER_OPTIONS(plan)                                              \
	OPTION_WITH("root", 0, filter_set_root, &(plan)->options.filter), \
		OPTION_WITH("exclude", 0, option_add_string, &(plan)->options.filter.excludes)
#define PATCH_OPTION(plan) OPTION_STRING("patch", 0, &(plan)->patch_path)

#define FILTER_HELP \
	"  --root DIR, --exclude GLOB         the top of the project; files or functions to leave out\n"
#define PATCH_HELP "  --patch FILE|-      only the lines that this unified diff adds or changes\n"

/* Reads the diff at `path`, unless that is NULL. */
bool filter_load_patch(struct source_filter *filter, const char *path, GError **error);
