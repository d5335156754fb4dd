/* The options that say what to trace, which every subcommand with -L shares. */
#pragma once

#include "cli/filter_options.h"
#include "cli/options.h"
#include "preprocess/plan.h"
#include "record/first_run.h"

/* Start it as `g_auto(PlanArguments) plan = plan_arguments_new()`. */
struct plan_arguments {
	struct plan_options options;
	const char *program; /* of the latest -x */
	bool program_unused;
	const char *map_path, *patch_path;
	struct rerun rerun;
	struct kernel_layout *running; /* what options.finder.running points to */
};

struct plan_arguments plan_arguments_new(void);
void plan_arguments_clear(struct plan_arguments *plan);

typedef struct plan_arguments PlanArguments;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(PlanArguments, plan_arguments_clear)

option_setter plan_add_spec, plan_set_program, plan_set_filter, plan_set_follow;

/* Where code and source are, for a subcommand that takes no -L. */
#define FINDER_OPTIONS(plan)                                                                \
	OPTION_STRING("vmlinux", 0, &(plan)->options.finder.vmlinux),                       \
		OPTION_WITH("kmod", 0, option_add_string, &(plan)->options.finder.kmods),   \
		OPTION_WITH("source", 0, option_add_string, &(plan)->options.source_roots), \
		OPTION_FLAG("no-source", 0, &(plan)->options.no_source),                    \
		OPTION_WITH(NULL, 'x', plan_set_program, plan)

#define PLAN_OPTIONS(plan)                                                                       \
	FINDER_OPTIONS(plan), FILTER_OPTIONS(plan), OPTION_WITH(NULL, 'L', plan_add_spec, plan), \
		OPTION_WITH("filter", 0, plan_set_filter, plan),                                 \
		OPTION_FLAG("stacks", 0, &(plan)->options.stacks),                               \
		OPTION_STRING("map", 0, &(plan)->map_path)

#define FOLLOW_OPTIONS(plan)                             \
	OPTION_WITH("follow", 0, plan_set_follow, plan), \
		OPTION_FLAG("rerun", 0, &(plan)->rerun.allowed)
#define FOLLOW_HELP                                                               \
	"  --follow N|all      also what the -L before it calls, N levels down\n" \
	"  --rerun             COMMAND may run twice: first to learn which functions it enters\n"

/* For a subcommand's help. */
#define PLAN_HELP                                                                                    \
	"  -L SPEC             FUNC, FUNC:10-20, FILE.c:966, DIR/, FUNC%return; values may follow\n" \
	"  -x PROGRAM          the -L options after it are in this program or library\n"             \
	"  --map MAP           a map saved by `linetrace probes -o`, in place of -L\n"               \
	"  --vmlinux FILE, --kmod NAME|FILE   debuginfo; --kmod with no -L names all of a module\n"  \
	"  --source DIR|TARBALL, --no-source  where the source is; leave its text out\n" FILTER_HELP

/* Reads --patch. If nothing else names code and its files are the kernel's, it names those. */
bool plan_load_patch(struct plan_arguments *plan, GError **error);

bool plan_follows(const struct plan_arguments *plan);

/* Whether there was a -L or a --map. */
bool plan_is_given(const struct plan_arguments *plan);

/* Whether --kmod alone names the code, and so all of those modules. */
bool plan_is_of_modules(const struct plan_arguments *plan);

/* Fails with ERROR_USAGE unless the options name something to trace, and agree. */
bool plan_check(const struct plan_arguments *plan, GError **error);

/* Fails with ERROR_USAGE if there is a --rerun and nothing to run. */
bool plan_check_rerun(const struct plan_arguments *plan, const struct scope_options *scope,
		      GError **error);

/* Checks the options, then plans the SPECs or loads the map. */
struct map *plan_get_map(const struct plan_arguments *plan, GError **error);

/*
 * The same for a map that is about to be installed. It must have sites, and those of a loaded map
 * are checked against the code, where that can be read.
 */
struct map *plan_get_map_to_install(const struct plan_arguments *plan, GError **error);

/* The same for a run. Under --follow and --rerun, it first runs COMMAND once. */
struct map *plan_get_map_for_run(struct plan_arguments *plan, const struct run_options *launch,
				 GError **error);
