#include "annotate/input/trace_stacks.h"
#include "cli/command.h"
#include "cli/plan_options.h"
#include "cli/scope_options.h"
#include "lib/trace/call_filter.h"
#include "lib/util/error.h"
#include "lib/util/output.h"
#include "record/recording.h"
#include "record/stop_trigger.h"

static const char help[] =
	"Records the lines that run in a trace.dat, which `trace-cmd report` and annotate read.\n\n"
	"  linetrace record -L map_write -p function_graph -g proc_uid_map_write unshare -r true\n"
	"  linetrace record -x ./server -L 'dispatch s->name' -B mine --pid 1234 --duration 5\n\n"
	"usage: linetrace record -L SPEC... [trace-cmd record options] [[--] COMMAND...]\n\n" PLAN_HELP
		PATCH_HELP FOLLOW_HELP
	"  --lines-only        do not record results, nor the context switches that show sleep\n"
	"  --stop-at SPEC      keep only the latest buffer, and save it when this code runs\n"
	"  --filter EXPR, --stacks  a filter on the values of the -L before it; call stacks\n"
	"  --pid PID, --tid TID     record all threads of a process, or one thread\n"
	"  --comm NAME, --cgroup PATH  record the tasks of this name, or in this cgroup\n"
	"  --duration SECS     stop this long after the probes are armed\n"
	"  --max-sites N       raise the limit on sites installed at once\n\n"
	"Other options are trace-cmd's. The whole system is recorded unless one narrows it:\n"
	"  -F [-c]             COMMAND alone [and its children]\n"
	"  -B NAME             use a buffer of your own, and leave the top-level one alone\n"
	"  -o FILE             in place of trace.dat\n";

struct record_arguments {
	struct plan_arguments *plan;
	struct tracecmd_options *tracecmd;
	struct scope_options scope;
	unsigned int max_sites;
	bool lines_only, stops;
};

/* It is a -L too, so that the trace shows what stopped it and --filter can follow it. */
static bool add_stop(void *target, const char *argument, GError **error)
{
	struct record_arguments *arguments = target;
	GPtrArray **specs = &arguments->plan->options.specs;

	if (!plan_add_spec(arguments->plan, argument, error))
		return false;
	((struct spec *)(*specs)->pdata[(*specs)->len - 1])->stops = arguments->stops = true;
	return true;
}

static int foreign_take(void *options, char **words, GError **error)
{
	return tracecmd_options_take(options, words, error);
}

static bool arguments_agree(const struct record_arguments *arguments, GError **error)
{
	const struct tracecmd_options *tracecmd = arguments->tracecmd;
	const struct scope_options *scope = &arguments->scope;

	if (!scope->command && tracecmd->follow)
		return fail_usage(error, "-F acts on COMMAND, and there is none");
	if ((tracecmd->follow || tracecmd->pids->len) &&
	    (scope_task(scope) || scope->cgroup || scope->all))
		return fail_usage(error,
				  "-F and -P do not go with --pid, --tid, --cgroup or --all");
	if (arguments->stops && (tracecmd->remote || arguments->plan->map_path))
		return fail_usage(error, "--stop-at does not go with --map, -N or -V");
	if (tracecmd->remote && tracecmd->output)
		return fail_usage(error,
				  "-o does not go with -N or -V: the listener names the file");
	if (tracecmd->output && output_is_stdout(tracecmd->output))
		return fail_usage(error, "a trace cannot go to standard output\n  give -o a file");
	return true;
}

static bool arguments_parse(struct record_arguments *arguments, char **words, GError **error)
{
	const struct option options[] = {
		PLAN_OPTIONS(arguments->plan),
		PATCH_OPTION(arguments->plan),
		FOLLOW_OPTIONS(arguments->plan),
		OPTION_WITH("stop-at", 0, add_stop, arguments),
		OPTION_FLAG("lines-only", 0, &arguments->lines_only),
		SCOPE_OPTIONS_BUT_USER(&arguments->scope),
		OPTION_WITH("max-sites", 0, option_set_count, &arguments->max_sites),
		OPTIONS_END,
	};
	const struct option_syntax syntax = { .options = options,
					      .foreign = foreign_take,
					      .context = arguments->tracecmd };
	char **command = options_parse(&syntax, words, error);

	if (!command)
		return false;
	arguments->scope.command = *command ? command : NULL;
	arguments->scope.user = arguments->tracecmd->user;

	const struct scope_options traced =
		recording_traced_scope(arguments->tracecmd, &arguments->scope);

	arguments->plan->options.finder.process = scope_task(&traced);
	return plan_load_patch(arguments->plan, error) && arguments_agree(arguments, error) &&
	       plan_check(arguments->plan, error) &&
	       plan_check_rerun(arguments->plan, &arguments->scope, error) &&
	       scope_check(&arguments->scope, error);
}

static int record_map(const struct record_arguments *arguments, struct map *map, GError **error)
{
	const struct run_options launch = { .scope = &arguments->scope };
	g_autofree bool *stops = NULL;

	if (arguments->stops &&
	    !(stops = stop_statements_find(map, &arguments->plan->options, error)))
		return STATUS_FAILED;

	g_autoptr(Run) run = run_new(&launch, error);

	/* The session comes first, since the resolver may start a thread. */
	if (!run || !run_session(run, error))
		return STATUS_FAILED;

	g_autoptr(StackResolver) resolver =
		stack_resolver_new(map, &arguments->plan->options.finder);
	const struct recording_options options = { .tracecmd = arguments->tracecmd,
						   .max_sites = arguments->max_sites,
						   .switches = !arguments->lines_only &&
							       map_shows_durations(map),
						   .stops = stops,
						   .amend = trace_add_stack_lines,
						   .resolver = resolver };

	return recording_run(run, map, &options, error)
		       ? rerun_finish(&arguments->plan->rerun, run, error)
		       : STATUS_FAILED;
}

static int record_main(char **words, GError **error)
{
	g_auto(PlanArguments) plan = plan_arguments_new();
	g_auto(TracecmdOptions) tracecmd = tracecmd_options_new();
	struct record_arguments arguments = { .plan = &plan, .tracecmd = &tracecmd };

	if (!arguments_parse(&arguments, words, error) ||
	    !recording_check(&tracecmd, &arguments.scope, error))
		return STATUS_FAILED;

	/* A kernel's return probe would hide the caller from a stack. */
	if (!arguments.lines_only && !plan.options.stacks)
		plan.options.results = RESULTS_OF_WHOLE_FUNCTIONS;

	g_autoptr(Map) map = plan_get_map_for_run(
		&plan, &(struct run_options){ .scope = &arguments.scope }, error);

	return map ? record_map(&arguments, map, error) : STATUS_FAILED;
}

const struct command record_command = {
	.name = "record",
	.summary = "record the lines that run, with trace-cmd",
	.help = help,
	.run = record_main,
};
