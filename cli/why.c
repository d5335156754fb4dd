#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/plan_options.h"
#include "cli/scope_options.h"
#include "lib/util/error.h"
#include "lib/util/output.h"
#include "lib/util/text.h"
#include "record/host/preflight.h"
#include "record/host/signals.h"
#include "why/analysis.h"
#include "why/capture/program_capture.h"
#include "why/capture/system_call_rerun.h"
#include "why/recording_file.h"
#include "why/report.h"
#include "why/syscall_names.h"

struct why_arguments {
	struct plan_arguments plan;
	struct capture_options capture;
	struct analysis_options options;
	const char *output, *save, *input;
	bool json;
};

static void why_arguments_clear(struct why_arguments *arguments)
{
	plan_arguments_clear(&arguments->plan);
	g_clear_pointer(&arguments->options.errors, g_array_unref);
	g_clear_pointer(&arguments->options.syscalls, g_ptr_array_unref);
}

typedef struct why_arguments WhyArguments;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(WhyArguments, why_arguments_clear)

static bool set_format(void *json, const char *argument, GError **error)
{
	*(bool *)json = g_str_equal(argument, "json");
	return *(bool *)json || g_str_equal(argument, "text") ||
	       fail_usage(error, "'%s' is not text or json", argument);
}

static bool add_errors(void *target, const char *argument, GError **error)
{
	GArray **errors = target;
	g_auto(GStrv) words = g_strsplit(argument, ",", 0);

	*errors = *errors ?: array_new(int);
	for (char **word = words; *word; word++) {
		if (!errno_parse(*word))
			return fail_usage(error, "'%s' is no errno, as EINVAL or 22 is", *word);
		array_add(int, *errors, errno_parse(*word));
	}
	return *words || fail_usage(error, "its argument is empty");
}

static bool add_syscalls(void *target, const char *argument, GError **error)
{
	GPtrArray **syscalls = target;
	g_auto(GStrv) words = g_strsplit(argument, ",", 0);

	*syscalls = *syscalls ?: g_ptr_array_new_with_free_func(g_free);
	for (char **word = words; *word; word++)
		g_ptr_array_add(*syscalls, g_strdup(*word));
	return *words || fail_usage(error, "its argument is empty");
}

static bool set_when(void *condition, const char *argument, GError **error)
{
	return return_condition_parse(condition, argument, error);
}

static bool ask_on_terminal(const GPtrArray *failures)
{
	g_autoptr(GString) question = g_string_new("linetrace: ");
	GPollFD input = { STDIN_FILENO, G_IO_IN, 0 };
	char reply[256] = "";

	failure_describe(question, failures->pdata[failures->len - 1]);
	fprintf(stderr,
		"%s\n  Finding the line takes another run or two, which repeat the command's effects.\n"
		"  Run it again? [y/N] ",
		question->str);
	while (!signals_count() && signals_poll(&input, 1, -1) <= 0)
		;
	if (signals_count() || read(STDIN_FILENO, reply, sizeof(reply) - 1) <= 0)
		fputc('\n', stderr);
	return g_regex_match_simple("^\\s*y(es)?\\s*$", reply, G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

static bool specs_check(const struct plan_arguments *plan, GError **error)
{
	const GPtrArray *specs = plan->options.specs;

	for (guint i = 0; specs && i < specs->len; i++) {
		const struct spec *spec = specs->pdata[i];

		if (*spec->values || spec->returns)
			return fail_usage(
				error,
				"-L %s: why follows paths, and takes no values or %%return\n"
				"  `linetrace stream` shows those",
				spec->text);
	}
	return !plan_is_given(plan) || plan_check(plan, error);
}

static bool replay_check(const struct why_arguments *arguments, GError **error)
{
	const struct scope_options *scope = &arguments->capture.scope;

	if (scope->command || scope->pid || scope->tid || scope->all || scope->duration ||
	    scope->user || arguments->save || arguments->capture.call ||
	    plan_is_given(&arguments->plan))
		return fail_usage(error,
				  "-i analyses a recording, so it takes no COMMAND, scope, -L, "
				  "--map, --call, --user or --save");
	return output_spares(arguments->output, arguments->input, error);
}

static bool program_check(const struct why_arguments *arguments, GError **error)
{
	const struct scope_options *scope = &arguments->capture.scope;

	if (!arguments->capture.call)
		return fail_usage(error,
				  "-x needs --call FUNC, the function whose failure to explain");
	if (!scope->command || scope_kind(scope) != SCOPE_COMMAND ||
	    plan_is_given(&arguments->plan) || arguments->options.errors)
		return fail_usage(error,
				  "-x takes a COMMAND, and no other scope, -L, --map or --errno");
	return true;
}

static bool arguments_parse(struct why_arguments *arguments, char **words, GError **error)
{
	struct plan_arguments *plan = &arguments->plan;
	struct capture_options *capture = &arguments->capture;
	const struct option table[] = {
		OPTION_WITH(NULL, 'L', plan_add_spec, plan),
		OPTION_STRING("map", 0, &plan->map_path),
		FINDER_OPTIONS(plan),
		SCOPE_OPTIONS(&capture->scope),
		OPTION_FLAG("rerun", 0, &arguments->options.rerun),
		OPTION_WITH("max-runs", 0, option_set_count, &arguments->options.max_runs),
		OPTION_FLAG("branches", 0, &arguments->options.branches),
		OPTION_WITH("errno", 0, add_errors, &arguments->options.errors),
		OPTION_WITH("syscall", 0, add_syscalls, &arguments->options.syscalls),
		OPTION_STRING("call", 0, &capture->call),
		OPTION_WITH("when", 0, set_when, &capture->when),
		OPTION_WITH("max-sites", 0, option_set_count, &capture->max_sites),
		OPTION_WITH("format", 0, set_format, &arguments->json),
		OPTION_STRING("output", 'o', &arguments->output),
		OPTION_STRING("save", 0, &arguments->save),
		OPTION_STRING("input", 'i', &arguments->input),
		OPTIONS_END,
	};
	char **command = options_parse(&(struct option_syntax){ .options = table }, words, error);

	if (!command)
		return false;
	capture->scope.command = *command ? command : NULL;
	capture->child.stdout_to_stderr = arguments->json && output_is_stdout(arguments->output);
	capture->input_offset = lseek(STDIN_FILENO, 0, SEEK_CUR);
	arguments->options.no_source = plan->options.no_source;
	if (isatty(STDIN_FILENO) && isatty(STDERR_FILENO))
		arguments->options.ask = ask_on_terminal;
	if (plan->program && !arguments->input && !program_check(arguments, error))
		return false;
	if (!capture->call && (capture->when.less || capture->when.equal || capture->when.greater))
		return fail_usage(error, "--when needs --call FUNC, whose result it tests");
	if (capture->call && (arguments->options.syscalls || capture->scope.comm))
		return fail_usage(error, "--call and --%s cannot be used together",
				  capture->scope.comm ? "comm" : "syscall");
	if (arguments->input)
		return replay_check(arguments, error);
	if (arguments->save && output_is_stdout(arguments->save))
		return fail_usage(error, "--save needs the name of a file");
	if (arguments->save && !g_strcmp0(arguments->save, arguments->output))
		return fail_usage(error, "--save and -o name the same file");
	if (!*command && !scope_names_tasks(&capture->scope) && !capture->scope.all &&
	    !capture->call && !plan_is_given(plan) && !arguments->options.errors &&
	    !arguments->options.syscalls)
		return fail_usage(error,
				  "nothing to watch\n  give a COMMAND, --pid PID or -L SPEC");
	return specs_check(plan, error) && scope_check(&capture->scope, error) &&
	       scope_check_namespace(&capture->scope, error);
}

/* A name that is mistyped would select nothing, without a word. */
static bool syscalls_check(struct kernel_code *code, const GPtrArray *names, GError **error)
{
	for (guint i = 0; names && i < names->len; i++)
		if (!syscall_exists(code->kernel, names->pdata[i]))
			return fail_usage(error,
					  "--syscall: this kernel has no system call named '%s'",
					  (char *)names->pdata[i]);
	return true;
}

static bool answer_deliver(const struct why_arguments *arguments, const struct answer *answer,
			   GError **error)
{
	g_autoptr(GString) out = g_string_new(NULL);
	struct report_style style = { output_is_stdout(arguments->output) &&
					      text_wants_colour(stdout),
				      arguments->options.no_source };

	(arguments->json ? answer_write_json : answer_write_text)(out, answer, &style);
	return output_write(arguments->output, out->str, out->len, error);
}

static int why_explain(const struct why_arguments *arguments, struct recording_source *source,
		       struct kernel_code *code, GError **error)
{
	if (!syscalls_check(code, arguments->options.syscalls, error))
		return STATUS_FAILED;

	g_autoptr(Answer) answer = analyse_recording(source, code, &arguments->options, error);
	G_GNUC_UNUSED g_autoptr(SystemCallRerun) rerun =
		answer ? system_call_rerun(answer, arguments->input ? NULL : &arguments->capture,
					   &arguments->plan.options, &arguments->options)
		       : NULL;

	if (!answer || !answer_deliver(arguments, answer, error))
		return STATUS_FAILED;
	return answer_has_origin(answer) ? 0 : 1;
}

static int why_capture(struct why_arguments *arguments, GError **error)
{
	const struct plan_arguments *plan = &arguments->plan;

	if (!preflight_tracefs(error) || (arguments->save && !output_check(arguments->save, error)))
		return STATUS_FAILED;

	g_autoptr(Map) named = plan_is_given(plan) ? plan_get_map_to_install(plan, error) : NULL;
	g_autoptr(KernelCode) code = *error ? NULL : code_open(&plan->options, error);

	arguments->capture.functions = named;

	g_autoptr(RecordingSource) source =
		code ? capture_source_new(code, &arguments->capture, error) : NULL;

	if (source && arguments->save)
		source = recording_file_tee(source, arguments->save);
	return source ? why_explain(arguments, source, code, error) : STATUS_FAILED;
}

static int why_step(struct why_arguments *arguments, GError **error)
{
	if (arguments->save && !output_check(arguments->save, error))
		return STATUS_FAILED;

	g_autoptr(KernelCode) code =
		code_open_program(&arguments->plan.options, arguments->plan.program, error);
	g_autoptr(RecordingSource) source =
		code ? program_capture_new(code, &arguments->capture, error) : NULL;

	if (source && arguments->save)
		source = recording_file_tee(source, arguments->save);
	return source ? why_explain(arguments, source, code, error) : STATUS_FAILED;
}

static int why_replay(struct why_arguments *arguments, GError **error)
{
	g_autoptr(RecordingSource) source = recording_file_open(arguments->input, error);
	struct plan_options options = arguments->plan.options;

	if (!source)
		return STATUS_FAILED;
	options.finder.running = source->header->layout;
	arguments->options.rerun = true; /* to read the runs that it holds */

	g_autoptr(KernelCode) code =
		source->header->program
			? code_open_program(&options, source->header->program, error)
			: code_open(&options, error);

	return code ? why_explain(arguments, source, code, error) : STATUS_FAILED;
}

static int why_run(char **words, GError **error)
{
	g_auto(WhyArguments) arguments = { .plan = plan_arguments_new() };

	if (!arguments_parse(&arguments, words, error) || !output_check(arguments.output, error))
		return STATUS_FAILED;
	if (arguments.input)
		return why_replay(&arguments, error);
	return arguments.plan.program ? why_step(&arguments, error)
				      : why_capture(&arguments, error);
}

const struct command why_command = {
	.name = "why",
	.summary = "find the kernel line that made a system call fail",
	.help = "  linetrace why --rerun -- mount -t tmpfs -o size=1x none /mnt\n"
		"  linetrace why -L map_write --branches -- ./program\n"
		"  linetrace why --pid 1234 --errno EACCES\n"
		"  linetrace why --rerun --call ext4_fill_super -- mount /dev/vdb /mnt\n\n"
		"usage: linetrace why [OPTION...] [[--] COMMAND...]\n\n"
		"Names the test in the kernel that made one of COMMAND's system calls fail. That may\n"
		"take a second run of COMMAND. Exits with 0 if it found an origin, else with 1.\n\n"
		"  --rerun             run COMMAND again if need be, without asking; --max-runs N\n"
		"  -L SPEC, --map MAP  probe these functions from the start, and never rerun\n"
		"  --errno E[,E...], --syscall NAME[,NAME...]\n"
		"                      explain these failures, not the last that seems to matter\n"
		"  --call FUNC         explain this kernel function's failure, not a system call's\n"
		"  -x PROGRAM          FUNC is in this program or library; it needs no root\n"
		"  --when '$retval OP N'   its failures, if not an errno, NULL or false\n"
		"  --branches          list the branches that the traced functions took\n" SCOPE_HELP
		"  --save FILE         keep the recording, reruns included\n"
		"  -i FILE             analyse a kept recording, on any machine, with no root\n"
		"  --format F, -o OUT  text (default) or json\n"
		"  --max-sites N       raise the limit on probe sites\n"
		"  --vmlinux FILE, --kmod NAME|FILE   debuginfo, if it is not found by itself\n"
		"  --source DIR|TARBALL, --no-source  where the source is; leave its text out\n",
	.run = why_run,
};
