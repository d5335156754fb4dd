#include <signal.h>
#include <string.h>

#include "cli/command.h"
#include "cli/plan_options.h"
#include "cli/report_options.h"
#include "cli/scope_options.h"
#include "lib/util/error.h"
#include "preprocess/counter_placement.h"
#include "record/count/count.h"

struct cover {
	struct scope_options scope;
	struct counter_options counters;
	unsigned int max_sites;
};

static bool sites_install(struct counter *counter, const struct map *map,
			  const struct counter_options *options, GError **error)
{
	g_autofree bool *needed = g_new(bool, map->sites->len);

	while (counters_choose(map, options, counter_sites(counter), needed))
		if (!counter_install(counter, needed, error))
			return false;
	return true;
}

static void coverage_explain(struct coverage *coverage, const struct cover *cover,
			     const struct count_result *result)
{
	coverage->lost = result->missed;
	coverage->incomplete |= result->incomplete;
	if (cover->counters.once)
		coverage_note(coverage, "--once shows whether a line ran, not how often.");
	if (result->disturbed)
		coverage_note(
			coverage,
			"In %u function%s, a task may have started or stopped midway, or hits were skipped. Counts there may be lower bounds, and lines unsure.",
			result->disturbed, result->disturbed == 1 ? "" : "s");
	for (guint i = 0; i < result->notes->len; i++)
		coverage_note(coverage, "%s", (const char *)result->notes->pdata[i]);
}

/* If only the removal of the probes fails, it gives both the result and an error. */
static struct coverage *cover_count(const struct cover *cover, struct map *map, struct child *child,
				    bool *exited, GError **error)
{
	struct count_options options = { .scope = &cover->scope,
					 .child = child,
					 .max_sites = cover->max_sites,
					 .once = cover->counters.once,
					 .trust_kernel_calls = cover->counters.trust_kernel_calls };
	g_autofree char *scope = scope_describe(&cover->scope);
	g_autoptr(Session) session = session_begin(error);
	g_autoptr(Counter) counter = session ? counter_new(session, map, &options) : NULL;
	struct count_result result;

	if (!counter || !sites_install(counter, map, &cover->counters, error) ||
	    !counter_run(counter, &result, error))
		return NULL;

	g_autoptr(Flow) flow = result.flow;
	struct coverage *coverage = coverage_from_flow(map, flow);

	coverage->scope = coverage_intern(coverage, scope);
	coverage_explain(coverage, cover, &result);
	g_ptr_array_unref(result.notes);
	*exited = result.exited;
	g_clear_pointer(&counter, counter_free);
	session_end(session, error);
	return coverage;
}

static bool status_is_fault(int status)
{
	return status == 128 + SIGSEGV || status == 128 + SIGBUS || status == 128 + SIGFPE ||
	       status == 128 + SIGILL;
}

static int report_after_exit(struct coverage *coverage, const struct report_arguments *report,
			     struct child *child, GError **error)
{
	int status = child_finish(child, error);

	if (*error)
		return STATUS_FAILED;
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
			      struct child *child, GError **error)
{
	int verdict = report_deliver(report, coverage, error);

	return *error ? STATUS_FAILED : child_finish(child, error) ?: verdict;
}

static int cover_report(const struct cover *cover, struct map *map,
			const struct report_arguments *report, GError **error)
{
	struct child_options launch = { .stdout_to_stderr = report_owns_stdout(report) };
	g_autoptr(Child) child = NULL;
	bool exited;

	if (cover->scope.command && !(child = child_hold(cover->scope.command, &launch, error)))
		return STATUS_FAILED;

	g_autoptr(Coverage) coverage = cover_count(cover, map, child, &exited, error);

	if (!coverage)
		return STATUS_FAILED;

	g_autoptr(GError) untidy = g_steal_pointer(error);
	int status = exited ? report_after_exit(coverage, report, child, error)
			    : report_before_exit(coverage, report, child, error);

	if (untidy && !*error)
		g_propagate_error(error, g_steal_pointer(&untidy));
	return status;
}

static int cover_run(char **words, GError **error)
{
	g_auto(PlanArguments) plan = plan_arguments_new();
	g_auto(ReportArguments) report = { 0 };
	struct cover cover = { 0 };
	const struct option options[] = {
		PLAN_OPTIONS(&plan),
		SCOPE_OPTIONS(&cover.scope),
		REPORT_OPTIONS(&report),
		OPTION_FLAG("once", 0, &cover.counters.once),
		OPTION_FLAG("every-block", 0, &cover.counters.every_block),
		OPTION_WITH("max-sites", 0, option_set_count, &cover.max_sites),
		OPTIONS_END,
	};
	char **command = options_parse(&(struct option_syntax){ .options = options }, words, error);

	if (!command)
		return STATUS_USAGE;
	cover.scope.command = *command ? command : NULL;
	if (plan.options.stacks)
		return fail_usage(error,
				  "cover only counts, so it has no stacks\n"
				  "  use `linetrace record` or `linetrace stream` for --stacks");
	if (!plan_check(&plan, error) || !scope_check(&cover.scope, error) ||
	    !report_prepare(&report, error))
		return STATUS_FAILED;

	g_autoptr(Map) map = plan_get_map_to_install(&plan, error);

	if (!map)
		return STATUS_FAILED;
	cover.counters.every_user_block = scope_kind(&cover.scope) != SCOPE_COMMAND;
	cover.counters.trust_kernel_calls = !cover.counters.every_block && counters_are_costly(map);
	return cover_report(&cover, map, &report, error);
}

const struct command cover_command = {
	.name = "cover",
	.summary = "count which lines run, with no trace",
	.help = "  linetrace cover -L fs/pipe.c -- sh -c 'ls | wc'\n"
		"  linetrace cover --all -L 'fs/ext4/*.c' --format html -o ext4.html -- ./workload\n"
		"  linetrace cover -x ./server -L server.c --once --pid 4242 --duration 60\n\n"
		"usage: linetrace cover -L SPEC... [OPTION...] [-- COMMAND...]\n\n"
		"Counts for COMMAND and its children, or else for the whole system until Ctrl-C.\n\n" PLAN_HELP
		"  --filter EXPR       count only hits whose values, in the -L before it, match\n" SCOPE_HELP
			REPORT_HELP
		"  --once              ask only whether lines ran, and retire sites that have fired\n"
		"  --every-block       probe each block, rather than infer some from the others\n"
		"  --max-sites N       raise the limit on sites\n",
	.run = cover_run,
};
