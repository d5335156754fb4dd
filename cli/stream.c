#include "record/stream.h"

#include "cli/call_options.h"
#include "cli/command.h"
#include "cli/plan_options.h"
#include "cli/scope_options.h"
#include "lib/trace/line_format.h"
#include "lib/util/error.h"
#include "lib/util/output.h"
#include "lib/util/text.h"
#include "record/stack_resolver.h"

static bool set_format(void *options, const char *argument, GError **error)
{
	bool json = g_str_equal(argument, "json");

	((struct stream_options *)options)->format =
		json ? &stream_format_json : &stream_format_text;
	return json || g_str_equal(argument, "text") ||
	       fail_usage(error, "'%s' is not text or json", argument);
}

static bool set_depth(void *depth, const char *argument, GError **error)
{
	return line_parse_depth(argument, depth, error);
}

static int stream_map(struct map *map, const struct plan_arguments *plan,
		      const struct run_options *launch, struct stream_options *options,
		      GError **error)
{
	g_autoptr(Run) run = run_new(launch, error);

	/* The session comes first, since the resolver may start a thread. */
	if (!run || !run_session(run, error))
		return STATUS_FAILED;

	g_autoptr(StackResolver) resolver = stack_resolver_new(map, &plan->options.finder);

	options->resolver = resolver;
	options->style.line.stacks = stack_resolver_stacks(resolver);
	options->style.line.colour = output_is_stdout(options->output) && text_wants_colour(stdout);
	return stream_run(run, map, options, error) ? rerun_finish(&plan->rerun, run, error)
						    : STATUS_FAILED;
}

static int stream_main(char **words, GError **error)
{
	g_auto(PlanArguments) plan = plan_arguments_new();
	g_auto(CallArguments) calls = { 0 };
	struct scope_options scope = { 0 };
	struct stream_options stream = { .format = &stream_format_text,
					 .style.depth = DEPTH_SAME_FILE };
	const struct option options[] = {
		PLAN_OPTIONS(&plan),
		FOLLOW_OPTIONS(&plan),
		SCOPE_OPTIONS(&scope),
		CALL_OPTIONS(&calls),
		OPTION_WITH("count", 0, option_set_count, &stream.count),
		OPTION_WITH("format", 0, set_format, &stream),
		OPTION_STRING("output", 'o', &stream.output),
		OPTION_FLAG("header", 0, &stream.header),
		OPTION_WITH("depth", 0, set_depth, &stream.style.depth),
		OPTION_WITH("buffer-size", 0, option_set_count, &stream.buffer_kb),
		OPTION_WITH("max-sites", 0, option_set_count, &stream.max_sites),
		OPTIONS_END,
	};
	char **command = options_parse(&(struct option_syntax){ .options = options }, words, error);

	if (!command)
		return STATUS_USAGE;
	scope.command = *command ? command : NULL;
	plan.options.finder.process = scope_task(&scope);
	if (!plan_check(&plan, error) || !plan_check_rerun(&plan, &scope, error) ||
	    !scope_check(&scope, error) || !output_check(stream.output, error))
		return STATUS_FAILED;

	stream.filter = calls.filter;
	stream.style.line.implicit = true;
	plan.options.when = calls.filter.when;
	if (call_filter_narrows(&calls.filter))
		plan.options.results = RESULTS_ALL;
	else if (plan_follows(&plan) && !plan.options.stacks)
		plan.options.results = RESULTS_OF_WHOLE_FUNCTIONS;

	const struct run_options launch = {
		.scope = &scope,
		.child.stdout_to_stderr =
			stream.format == &stream_format_json && output_is_stdout(stream.output),
	};
	g_autoptr(Map) map = plan_get_map_for_run(&plan, &launch, error);
	g_autoptr(GPtrArray) maps = g_ptr_array_new();

	g_ptr_array_add(maps, map);
	if (!map || !call_filter_check(&calls.filter, maps, error))
		return STATUS_FAILED;
	return stream_map(map, &plan, &launch, &stream, error);
}

const struct command stream_command = {
	.name = "stream",
	.summary = "print lines as they run",
	.help = "  linetrace stream -L do_pipe2 -- sh -c 'echo hello | cat'\n"
		"  linetrace stream -x bash -L 'readline%return +0($retval):string'\n"
		"  linetrace stream -L may_open --when '$retval < 0' --count 5\n\n"
		"usage: linetrace stream -L SPEC... [OPTION...] [-- COMMAND...]\n\n"
		"Watches COMMAND and its children, or else the whole system until Ctrl-C.\n\n" PLAN_HELP
			FOLLOW_HELP CALL_HELP "  --count N           stop after N calls\n"
		"  --filter EXPR, --stacks  only hits whose values, in the -L before it, match; call stacks\n" SCOPE_HELP
		"  --format F, -o OUT  text (default), or json: an object a line\n"
		"  --header            name the columns of text\n"
		"  --depth N|file|all  inlined helpers to show (default: those of the same file)\n"
		"  --buffer-size KB    of each CPU's buffer; --max-sites N raises the limit on sites\n",
	.run = stream_main,
};
