#include "annotate/input/trace_stacks.h"
#include "cli/command.h"
#include "cli/plan_options.h"
#include "cli/scope_options.h"
#include "lib/util/error.h"
#include "lib/util/log.h"
#include "lib/util/output.h"
#include "record/host/preflight.h"
#include "record/host/tracefs.h"
#include "record/tracecmd.h"

#define RECORDER_CHECK_MS 1000

static const char help[] =
	"Records the lines that run in a trace.dat, which `trace-cmd report` and annotate read.\n\n"
	"  linetrace record -L map_write -p function_graph -g proc_uid_map_write unshare -r true\n"
	"  linetrace record -x ./server -L 'dispatch s->name' -B mine --pid 1234 --duration 5\n\n"
	"usage: linetrace record -L SPEC... [trace-cmd record options] [[--] COMMAND...]\n\n" PLAN_HELP
	"  --filter EXPR, --stacks  a filter on the values of the -L before it; call stacks\n"
	"  --pid PID, --tid TID     record all threads of a process, or one thread\n"
	"  --duration SECS     stop this long after the probes are armed\n"
	"  --max-sites N       raise the limit on sites installed at once\n\n"
	"Other options are trace-cmd's. The whole system is recorded unless one narrows it:\n"
	"  -F [-c]             COMMAND alone [and its children]\n"
	"  -B NAME             use a buffer of your own, and leave the top-level one alone\n"
	"  -o FILE             in place of trace.dat\n";

struct arguments {
	struct plan_arguments *plan;
	struct tracecmd_options *tracecmd;
	struct scope_options scope;
	unsigned int max_sites;
	bool kernel_stacks;
};

static int foreign_take(void *options, char **words, GError **error)
{
	return tracecmd_options_take(options, words, error);
}

static bool arguments_agree(const struct arguments *arguments, GError **error)
{
	const struct tracecmd_options *tracecmd = arguments->tracecmd;
	const struct scope_options *scope = &arguments->scope;

	if (!scope->command && (tracecmd->follow || tracecmd->user))
		return fail_usage(error, "%s acts on COMMAND, and there is none",
				  tracecmd->follow ? "-F" : "--user");
	if ((tracecmd->follow || tracecmd->pids->len) && (scope->pid || scope->tid || scope->all))
		return fail_usage(error, "-F and -P do not go with --pid, --tid or --all");
	if (tracecmd->remote && tracecmd->output)
		return fail_usage(error,
				  "-o does not go with -N or -V: the listener names the file");
	if (tracecmd->output && output_is_stdout(tracecmd->output))
		return fail_usage(error, "a trace cannot go to standard output\n  give -o a file");
	return true;
}

static bool arguments_parse(struct arguments *arguments, char **words, GError **error)
{
	const struct option options[] = {
		PLAN_OPTIONS(arguments->plan),
		SCOPE_OPTIONS(&arguments->scope),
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
	return plan_check(arguments->plan, error) && arguments_agree(arguments, error) &&
	       scope_check(&arguments->scope, error);
}

static bool machine_check(const struct arguments *arguments, GError **error)
{
	const struct tracecmd_options *tracecmd = arguments->tracecmd;

	if (!preflight_tracefs(error) || !tracecmd_check_installed(error) ||
	    !scope_check_namespace(&arguments->scope, error))
		return false;
	if (tracecmd->pids->len && scope_in_pid_namespace())
		return fail(error, "-P would match nothing from inside a PID namespace\n"
				   "  run linetrace outside it, or use -F with a command");
	return tracecmd->remote ||
	       output_check(tracecmd->output ? tracecmd->output : TRACECMD_DEFAULT_OUTPUT, error);
}

/* Turns -F, --pid and --tid into trace-cmd's -P. */
static bool scope_spell(const struct arguments *arguments, struct session *session,
			struct child *child, GError **error)
{
	const struct scope_options *scope = &arguments->scope;
	pid_t pid = scope->pid ? scope->pid : scope->tid;

	if (arguments->tracecmd->follow) {
		pid = scope_kernel_pid(session, child_pid(child), error);
		if (!pid)
			return false;
	}

	g_autofree char *number = g_strdup_printf("%d", pid);

	if (pid)
		tracecmd_options_confine(arguments->tracecmd, number, scope->pid);
	return true;
}

/*
 * A process's other threads are added last, when those that start later will follow by themselves.
 */
static bool threads_add(const struct arguments *arguments, struct session *session, GError **error)
{
	const struct tracecmd_options *options = arguments->tracecmd;

	for (unsigned int i = 0; arguments->scope.pid && i < options->sections->len; i++) {
		const struct tracecmd_section *section = options->sections->pdata[i];

		if (tracecmd_section_is_used(options, section) &&
		    (!scope_apply(&arguments->scope, NULL, session, section->instance, SCOPE_EVENTS,
				  error) ||
		     (section->has_tracer &&
		      !scope_apply(&arguments->scope, NULL, session, section->instance,
				   SCOPE_FUNCTIONS, error))))
			return false;
	}
	return true;
}

/* Gives WATCH_GOES_ON if trace-cmd died first. */
static enum watch_result watch_recording(struct watch *watch, const struct tracecmd *tracecmd)
{
	for (;;) {
		enum watch_result result = watch_wait(watch, NULL, 0, RECORDER_CHECK_MS);

		if (result != WATCH_GOES_ON || tracecmd_has_died(tracecmd))
			return result;
	}
}

static void run_await(const struct arguments *arguments, const struct tracecmd *tracecmd,
		      struct child *child)
{
	struct watch_options limits = scope_watch(&arguments->scope, child);

	if (!child && !limits.duration)
		log_notice("recording; press Ctrl-C to stop");

	struct watch watch = watch_begin(&limits);
	const GArray *pids = arguments->tracecmd->pids;
	enum watch_result result = WATCH_EXITED;

	if (child || !pids->len) {
		watch_recording(&watch, tracecmd);
		return;
	}
	/* As with trace-cmd, -P without a command lasts until all its processes have exited. */
	for (unsigned int i = 0; i < pids->len && result == WATCH_EXITED; i++) {
		watch.options.pid = g_array_index(pids, pid_t, i);
		result = watch_recording(&watch, tracecmd);
	}
}

static bool probes_record(const struct arguments *arguments, struct probes *probes,
			  struct child *child, GError **error)
{
	g_autoptr(Tracecmd) tracecmd = tracecmd_start(probes, arguments->tracecmd, error);

	if (!tracecmd || !threads_add(arguments, probes->session, error) ||
	    (arguments->kernel_stacks &&
	     !control_write(tracecmd_options_home(arguments->tracecmd)->instance,
			    "options/stacktrace", "1", error)) ||
	    !tracecmd_arm(probes, arguments->tracecmd, child, error))
		return false;
	run_await(arguments, tracecmd, child);
	tracecmd_disarm(probes, arguments->tracecmd);
	return tracecmd_finish(tracecmd, error);
}

static bool map_record(const struct arguments *arguments, struct map *map, struct child *child,
		       GError **error)
{
	const struct install_options install = { .max_sites = arguments->max_sites, .carry = true };
	g_autoptr(Session) session = session_begin(error);
	g_autoptr(Probes) probes = session ? probes_install(session, map, &install, error) : NULL;

	/* Setting the filters here finds a bad one before trace-cmd has reset anything. */
	if (!probes || !probes_set_filters(probes, NULL, error))
		return false;
	if (probes->refused)
		log_notice(
			"the kernel refused %u of %u probes; their lines will show as unprobeable",
			probes->refused, probes->refused + probes->installed);
	return tracecmd_prepare(session, arguments->tracecmd, error) &&
	       scope_spell(arguments, session, child, error) &&
	       probes_record(arguments, probes, child, error) && session_end(session, error);
}

static int run(char **words, GError **error)
{
	g_auto(PlanArguments) plan = plan_arguments_new();
	g_auto(TracecmdOptions) tracecmd = tracecmd_options_new();
	struct arguments arguments = { .plan = &plan, .tracecmd = &tracecmd };

	if (!arguments_parse(&arguments, words, error) || !machine_check(&arguments, error))
		return STATUS_FAILED;

	g_autoptr(Map) map = plan_get_map_to_install(&plan, error);
	g_autoptr(Child) child = NULL;

	if (map && arguments.scope.command)
		child = child_hold(arguments.scope.command,
				   &(struct child_options){ .user = tracecmd.user }, error);
	if (*error)
		return STATUS_FAILED;

	g_autoptr(StackResolver) resolver = stack_resolver_new(map, &plan.options.finder);

	arguments.kernel_stacks = stacks_are_wanted(map, false);
	if (!map_record(&arguments, map, child, error))
		return STATUS_FAILED;
	trace_add_stack_lines(resolver, tracecmd.remote ? NULL : tracecmd.output ?: TRACECMD_DEFAULT_OUTPUT);
	return child_finish(child, error);
}

const struct command record_command = {
	.name = "record",
	.summary = "record the lines that run, with trace-cmd",
	.help = help,
	.run = run,
};
