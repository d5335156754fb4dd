#include "why/analysis.h"

#include "lib/util/error.h"
#include "why/failure_selection.h"
#include "why/probe_selection.h"
#include "why/run_reader.h"
#include "why/syscall_names.h"

/* Each run can follow the error a few calls deeper, and repeats the command's effects. */
#define MAX_RUNS 6
#define MAX_SUGGESTIONS 4

/* The search for the origin of one failure, which goes on from run to run. */
struct origin_search {
	const struct failure *first, *latest;
	const struct failures *latest_run;
	struct call_frame *root;
	struct finding *finding; /* NULL if there is none, and then `no_finding` says why */
	const char *no_finding;
	GPtrArray *to_probe; /* functions that want probes */
	GPtrArray *traced;   /* functions whose branches are to be listed */
	char *rerun_note;    /* how a rerun differed, which ended the search */
};

struct analysis {
	struct kernel_code *code;
	const struct analysis_options *options;
	struct recording_source *source;
	struct answer *answer;
	GArray *searches;
	GPtrArray *named; /* the functions of -L */
};

static void search_reset(struct origin_search *search)
{
	g_clear_pointer(&search->finding, finding_free);
	g_clear_pointer(&search->root, frame_free);
	g_ptr_array_set_size(search->to_probe, 0);
}

static void search_clear(struct origin_search *search)
{
	search_reset(search);
	g_ptr_array_unref(search->to_probe);
	g_ptr_array_unref(search->traced);
	g_free(search->rerun_note);
}

static void functions_add(GPtrArray *functions, struct kernel_function *function)
{
	if (!g_ptr_array_find(functions, function, NULL))
		g_ptr_array_add(functions, function);
}

static struct call_frame *failure_open_root(struct kernel_code *code, const struct failure *failure,
					    const char **no_finding)
{
	uint32_t entry = failure->handler;

	*no_finding = "events of this call were lost: the trace buffer overflowed";
	if (failure->lossy)
		return NULL;
	*no_finding = failure->entered
			      ? "the kernel has no such system call, or ran no code for it"
			      : "it was rejected before it began, for example by a seccomp filter";
	if (entry == MAP_NONE)
		return NULL;
	*no_finding = "no debuginfo describes the function that gave the error";
	if (failure->reply == MAP_NONE)
		return frame_open(code, failure->events, entry, failure->events->len,
				  FRAME_RETURNS);
	entry = events_find_caller(code, failure->events, failure->reply);
	return entry == MAP_NONE ? NULL
				 : frame_open(code, failure->events, entry, failure->reply + 1,
					      FRAME_UNFINISHED);
}

/* With --branches, every function from the system call down to the origin is traced in full. */
static void search_trace_all(struct origin_search *search)
{
	const struct finding *finding = search->finding;

	while (finding->inner && finding_tests_errno(finding))
		finding = finding->inner;
	g_ptr_array_set_size(search->traced, 0);
	for (const struct call_frame *frame = finding->frame; frame; frame = frame->caller)
		if (!frame->function->disassembly->unprobeable)
			functions_add(search->traced, frame->function);
	for (guint i = 0; i < search->traced->len; i++)
		if (probes_select_all_blocks(search->traced->pdata[i]))
			functions_add(search->to_probe, search->traced->pdata[i]);
}

static void search_slice(const struct analysis *analysis, struct origin_search *search)
{
	search_reset(search);
	search->root = failure_open_root(analysis->code, search->latest, &search->no_finding);
	if (!search->root)
		return;
	search->finding = backward_slice(
		search->root, -search->latest->error,
		search->latest->reply == MAP_NONE ? search->latest->arguments : NULL);
	if (search->finding->needs_probes)
		probes_select(search->finding->needs_probes, search->to_probe);
	if (!analysis->options->branches || analysis->source->header->functions)
		return;
	/* Whichever of the to_probe it is, that saves a run. */
	for (guint i = 0; i < search->to_probe->len; i++)
		probes_select_all_blocks(search->to_probe->pdata[i]);
	search_trace_all(search);
}

static bool failure_made_call(const struct failure *failure, const struct trace_event *call)
{
	array_each (struct trace_event, event, failure->events)
		if (!event->function && event->callee == call->callee &&
		    event->return_address == call->return_address)
			return true;
	return false;
}

/* Whether the first run made each call that leads to the finding. */
static bool search_matches_first_run(const struct origin_search *search)
{
	for (const struct call_frame *frame = search->finding->frame; frame->caller;
	     frame = frame->caller) {
		uint32_t call = frame_step(frame->caller, frame->caller_step)->call;

		if (call != MAP_NONE &&
		    !failure_made_call(search->first, event_at(frame->events, call)))
			return false;
	}
	return true;
}

/* The place of the last call that the function made, other than to clean up, or 0. */
static uint64_t failure_last_call(const struct failure *failure,
				  const struct kernel_function *function)
{
	for (uint32_t i = failure->reply == MAP_NONE ? failure->events->len : failure->reply;
	     i-- > 0;) {
		const struct trace_event *event = event_at(failure->events, i);

		if (!event->function &&
		    function_instruction_at(function, event->return_address - 1) != MAP_NONE &&
		    code_result_at(function->code, event->callee).kind != RESULT_NOTHING)
			return event->return_address;
	}
	return 0;
}

static bool search_path_differs(const struct origin_search *search)
{
	const struct kernel_function *function = search->finding->frame->function;

	return search->first != search->latest &&
	       (!search_matches_first_run(search) ||
		failure_last_call(search->first, function) !=
			failure_last_call(search->latest, function));
}

static void search_take_run(const struct analysis *analysis, struct origin_search *search,
			    const struct recorded_run *run)
{
	const struct failure *again =
		failures_match(search->latest_run, search->latest, run->failures);
	bool reruns = analysis->source->header->reruns;

	if (again && !again->lossy) {
		search->latest = again;
		search->latest_run = run->failures;
		search_slice(analysis, search);
	} else if (again || run->lossy) {
		search->rerun_note = g_strdup("events were lost when it was traced again");
	} else if (!reruns || run->final) {
		search->rerun_note = g_strdup("it was not seen to fail this way again");
	} else {
		search->rerun_note = g_strdup_printf(
			"the rerun behaved differently: %s did not fail with %s, and the command exited with %d",
			search->first->syscall, errno_name(search->first->error).text, run->status);
	}
}

static bool search_needs_run(const struct origin_search *search)
{
	return search->to_probe->len && !search->rerun_note;
}

static bool analysis_read_run(struct analysis *analysis, GPtrArray *functions,
			      const struct failure *awaited, struct recorded_run *run,
			      GError **error)
{
	if (!run_read(analysis->source, analysis->code, &analysis->answer->filter, functions,
		      awaited, run, error))
		return false;
	g_ptr_array_add(analysis->answer->run_failures, run->failures);
	analysis->answer->runs++;
	return true;
}

static bool analysis_first_run(struct analysis *analysis, struct recorded_run *run, GError **error)
{
	struct answer *answer = analysis->answer;

	if (!analysis_read_run(analysis, analysis->named, NULL, run, error))
		return false;

	g_autoptr(GPtrArray) chosen = failures_select(run->failures, run->status);

	answer->others = run->failures;
	answer->status = run->status;
	answer->lossy = run->lossy;
	for (guint i = 0; i < chosen->len; i++) {
		struct origin_search search = { .first = chosen->pdata[i],
						.latest = chosen->pdata[i],
						.latest_run = run->failures,
						.to_probe = g_ptr_array_new(),
						.traced = g_ptr_array_copy(analysis->named, NULL,
									   NULL) };

		failures_discount(run->failures, search.first);
		search_slice(analysis, &search);
		g_array_append_val(analysis->searches, search);
	}
	return true;
}

static bool analysis_may_rerun(struct analysis *analysis, const GPtrArray *open)
{
	const struct analysis_options *options = analysis->options;

	if (!analysis->source->header->reruns)
		return true;
	if (analysis->source->header->functions)
		return false;
	if (analysis->answer->runs > 1)
		return true;
	if (!options->rerun && options->ask) {
		if (analysis->source->pause)
			analysis->source->pause(analysis->source);
		return options->ask(open);
	}
	analysis->answer->wanted_rerun = !options->rerun;
	return options->rerun;
}

/* Makes one more run, if that is needed and allowed. `run` is final if it was not. */
static bool analysis_rerun(struct analysis *analysis, struct recorded_run *run, GError **error)
{
	g_autoptr(GPtrArray) open = g_ptr_array_new();
	g_autoptr(GPtrArray) functions = g_ptr_array_new();

	array_each (struct origin_search, search, analysis->searches) {
		if (!search_needs_run(search))
			continue;
		g_ptr_array_add(open, (void *)search->latest);
		for (guint i = 0; i < search->to_probe->len; i++)
			functions_add(functions, search->to_probe->pdata[i]);
	}
	run->final = !open->len || !analysis_may_rerun(analysis, open);
	if (run->final)
		return true;
	if (!analysis_read_run(analysis, functions, open->pdata[open->len - 1], run, error)) {
		if (!g_error_matches(*error, LINETRACE_ERROR, ERROR_INTERRUPTED))
			return false;
		g_clear_error(error);
		run->final = true;
		return true;
	}
	array_each (struct origin_search, search, analysis->searches)
		if (search_needs_run(search))
			search_take_run(analysis, search, run);
	return true;
}

static void explanation_suggest(struct explanation *explanation, const struct origin_search *search)
{
	for (guint i = 0; i < MIN(search->to_probe->len, MAX_SUGGESTIONS); i++) {
		const struct kernel_function *function = search->to_probe->pdata[i];

		g_ptr_array_add(explanation->next,
				g_strdup(function_info_scope_name(function->debuginfo, 0)));
	}
}

static struct explanation *search_conclude(const struct analysis *analysis,
					   const struct origin_search *search)
{
	struct explanation *explanation = explanation_new(search->first);
	const struct finding *finding = search->finding;

	explanation->failure = search->latest;
	if (finding)
		explanation_take_finding(explanation, finding);
	else
		explanation->reason = g_strdup(search->no_finding);
	if (analysis->options->branches)
		explanation_add_branches(explanation, search->traced);
	explanation->failure = search->first;
	if (finding && finding->needs_probes)
		explanation_suggest(explanation, search);
	if (search->rerun_note)
		g_ptr_array_add(explanation->notes, g_strdup(search->rerun_note));
	if (finding && explanation->exact && search_path_differs(search)) {
		explanation->exact = false;
		explanation->reason = g_strdup(
			analysis->source->header->reruns
				? "the rerun behaved differently: this is its origin, but the first run took another path"
				: "this is the origin of a later failure, and the first one took another path");
	}
	return explanation;
}

static void analysis_conclude(struct analysis *analysis)
{
	g_autoptr(GPtrArray) files = g_ptr_array_new();

	array_each (struct origin_search, search, analysis->searches)
		refine_list_files(search->finding, files);
	sources_load(analysis->code->sources, files, analysis->options->no_source);
	array_each (struct origin_search, search, analysis->searches)
		g_ptr_array_add(analysis->answer->explanations, search_conclude(analysis, search));
}

static bool analysis_mark_named_functions(struct analysis *analysis, GError **error)
{
	GArray *named = analysis->source->header->functions;

	if (!named)
		return true;
	array_each (struct recorded_function, recorded, named) {
		struct kernel_function *function =
			recorded->address
				? code_function_in_file(analysis->code, recorded->module,
							recorded->build_id, recorded->address)
				: NULL;

		if (!function)
			return fail(error, "%s is not in the running kernel or a loaded module",
				    recorded->symbol);
		if (probes_select_all_blocks(function))
			functions_add(analysis->named, function);
	}
	return true;
}

static bool analysis_run(struct analysis *analysis, GError **error)
{
	struct recording_source *source = analysis->source;
	struct recorded_run run;

	if (!code_set_layout(analysis->code, source->header->layout, error) ||
	    !analysis_mark_named_functions(analysis, error) ||
	    !analysis_first_run(analysis, &run, error))
		return false;
	while (!run.final && analysis->answer->runs < MAX_RUNS)
		if (!analysis_rerun(analysis, &run, error))
			return false;
	if (source->finish && !source->finish(source, error))
		return false;
	analysis_conclude(analysis);
	return true;
}

struct answer *analyse_recording(struct recording_source *source, struct kernel_code *code,
				 const struct analysis_options *options, GError **error)
{
	g_autoptr(Answer) answer = g_new0(struct answer, 1);
	g_autoptr(GArray) searches = array_new(struct origin_search);
	g_autoptr(GPtrArray) named = g_ptr_array_new();
	struct analysis analysis = { .code = code,
				     .options = options,
				     .source = source,
				     .answer = answer,
				     .searches = searches,
				     .named = named };

	g_array_set_clear_func(searches, (GDestroyNotify)search_clear);
	answer->filter = (struct failure_filter){ .errors = options->errors,
						  .syscalls = options->syscalls,
						  .prefer_probed = source->header->functions,
						  .command = source->header->command };
	answer->explanations = g_ptr_array_new_with_free_func((GDestroyNotify)explanation_free);
	answer->run_failures = g_ptr_array_new_with_free_func((GDestroyNotify)failures_free);
	return analysis_run(&analysis, error) ? g_steal_pointer(&answer) : NULL;
}

void answer_free(struct answer *answer)
{
	if (!answer)
		return;
	g_ptr_array_unref(answer->explanations);
	g_ptr_array_unref(answer->run_failures);
	g_free(answer);
}

bool answer_has_origin(const struct answer *answer)
{
	for (guint i = 0; i < answer->explanations->len; i++) {
		const struct explanation *explanation = answer->explanations->pdata[i];

		if (explanation->exact || (explanation->origin.function && !explanation->next->len))
			return true;
	}
	return false;
}
