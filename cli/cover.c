#include <signal.h>
#include <string.h>

#include "cli/command.h"
#include "cli/plan_options.h"
#include "cli/report_options.h"
#include "cli/scope_options.h"
#include "lib/util/error.h"
#include "record/count/backend.h"

/* A changed line may continue a statement that starts this far above it. Few are longer. */
#define STATEMENT_LINES 24

/* NULL if the results of the maps cannot be merged. */
static struct coverage *coverage_from_result(const struct count_result *result, const char *scope,
					     GError **error)
{
	g_autoptr(Coverage) coverage = NULL;

	array_each (struct counted_map, counted, result->maps) {
		g_autoptr(Coverage) part = coverage_from_flow(counted->map, counted->flow);

		if (!coverage)
			coverage = g_steal_pointer(&part);
		else if (!coverage_merge(coverage, part, error))
			return NULL;
	}
	if (!coverage)
		coverage = coverage_new();
	coverage->scope = coverage_intern(coverage, scope);
	coverage->lost = result->lost;
	coverage->incomplete |= result->incomplete;
	for (guint i = 0; i < result->notes->len; i++)
		coverage_note(coverage, "%s", (const char *)result->notes->pdata[i]);
	return g_steal_pointer(&coverage);
}

static bool status_is_fault(int status)
{
	return status == 128 + SIGSEGV || status == 128 + SIGBUS || status == 128 + SIGFPE ||
	       status == 128 + SIGILL;
}

static int report_after_exit(struct coverage *coverage, const struct report_arguments *report,
			     struct count_result *result, const struct rerun *rerun, GError **error)
{
	int status = count_finish(result, error);

	if (*error)
		return STATUS_FAILED;
	rerun_compare_status(rerun, status);
	if (status_is_fault(status))
		coverage_note(
			coverage,
			"The command crashed (%s). Lines after the fault, up to the next call or return, may count as run.",
			strsignal(status - 128));

	int verdict = report_deliver(report, coverage, error);

	return status ? status : verdict;
}

/* The command may take its time to exit, and the result must not wait for that. */
static int report_before_exit(struct coverage *coverage, const struct report_arguments *report,
			      struct count_result *result, GError **error)
{
	int verdict = report_deliver(report, coverage, error);

	return *error ? STATUS_FAILED : count_finish(result, error) ?: verdict;
}

static int cover_report(const struct count_backend *backend, const struct count_request *request,
			const struct report_arguments *report, GError **error)
{
	/* It names the task, which may be gone afterwards. */
	g_autofree char *scope = scope_describe(request->scope);
	g_auto(CountResult) result = { 0 };

	if (!count_run(backend, request, &result, error))
		return STATUS_FAILED;

	g_autoptr(Coverage) coverage = coverage_from_result(&result, scope, error);

	if (!coverage)
		return STATUS_FAILED;

	int status = result.exited
			     ? report_after_exit(coverage, report, &result, request->rerun, error)
			     : report_before_exit(coverage, report, &result, error);

	if (result.removal_error && !*error)
		g_propagate_error(error, g_steal_pointer(&result.removal_error));
	return status;
}

static bool option_set_backend(void *target, const char *argument, GError **error)
{
	return count_backend_find(argument, target, error);
}

/* With no -L, the code is whatever COMMAND runs from the project. */
static bool project_prepare(struct plan_arguments *plan, const struct count_backend *backend,
			    GError **error)
{
	struct source_filter *filter = &plan->options.filter;

	if (plan->program)
		return fail_usage(error,
				  "-x %s applies to the -L options after it, and there is none\n"
				  "  leave it out to measure every program of the project",
				  plan->program);
	if (backend == &probe_backend)
		return fail_usage(error, "probes must be told which code to count\n"
					 "  give -L SPEC or --map MAP, or use --backend ptrace");
	filter->root = filter->root ?: source_default_root();
	return true;
}

static int cover_run(char **words, GError **error)
{
	g_auto(PlanArguments) plan = plan_arguments_new();
	g_auto(ReportArguments) report = { .filter = &plan.options.filter };
	struct scope_options scope = { 0 };
	struct count_request request = { .scope = &scope };
	const struct count_backend *backend = NULL;
	const struct option options[] = {
		PLAN_OPTIONS(&plan),
		PATCH_OPTION(&plan),
		FOLLOW_OPTIONS(&plan),
		SCOPE_OPTIONS(&scope),
		REPORT_OPTIONS(&report),
		OPTION_WITH("backend", 0, option_set_backend, &backend),
		OPTION_FLAG("once", 0, &request.placement.once),
		OPTION_FLAG("every-block", 0, &request.placement.every_block),
		OPTION_WITH("max-sites", 0, option_set_count, &request.max_sites),
		OPTIONS_END,
	};
	char **command = options_parse(&(struct option_syntax){ .options = options }, words, error);

	if (!command)
		return STATUS_USAGE;
	scope.command = *command ? command : NULL;
	plan.options.finder.process = scope_task(&scope);
	if (plan.options.stacks)
		return fail_usage(error,
				  "cover only counts, so it has no stacks\n"
				  "  use `linetrace record` or `linetrace stream` for --stacks");
	plan.options.patch_margin = STATEMENT_LINES;
	if (!plan_load_patch(&plan, error))
		return STATUS_FAILED;

	bool whole_project = !plan_is_given(&plan) && !plan_is_of_modules(&plan) &&
			     scope_kind(&scope) == SCOPE_COMMAND;

	if (!(whole_project ? project_prepare(&plan, backend, error) : plan_check(&plan, error)) ||
	    !plan_check_rerun(&plan, &scope, error) || !scope_check(&scope, error) ||
	    !report_prepare(&report, error))
		return STATUS_FAILED;

	request.launch.stdout_to_stderr = report_owns_stdout(&report);

	const struct run_options launch = { .scope = &scope, .child = request.launch };
	g_autoptr(Map) map = whole_project ? NULL : plan_get_map_for_run(&plan, &launch, error);

	if (*error)
		return STATUS_FAILED;
	request.map = map;
	request.project = &plan.options;
	request.rerun = &plan.rerun;
	return cover_report(backend ?: count_backend_choose(&request), &request, &report, error);
}

const struct command cover_command = {
	.name = "cover",
	.summary = "count which lines run, with no trace",
	/* clang-format off */
	.help = "  linetrace cover --exclude 'tests/*' --format lcov -o coverage.info -- make check\n"
		"  linetrace cover -L fs/pipe.c -- sh -c 'ls | wc'\n"
		"  linetrace cover --all -L 'fs/ext4/*.c' --format html -o ext4.html -- ./workload\n"
		"  linetrace cover -x ./server -L server.c --once --pid 4242 --duration 60\n\n"
		"usage: linetrace cover [-L SPEC...] [OPTION...] [-- COMMAND...]\n\n"
		"Counts for COMMAND and its children, or else for the whole system until Ctrl-C.\n"
		"With no -L, it measures every program of this project that COMMAND runs, without root.\n\n"
		PLAN_HELP PATCH_HELP FOLLOW_HELP
		"  --filter EXPR       count only hits whose values, in the -L before it, match\n"
		SCOPE_HELP REPORT_HELP
		"  --backend NAME      auto (default), probes (exact counts; root) or ptrace (at least once)\n"
		"  --once              ask only whether lines ran, and retire sites that have fired\n"
		"  --every-block       probe each block, rather than infer some from the others\n"
		"  --max-sites N       raise the limit on sites\n",
	/* clang-format on */
	.run = cover_run,
};
