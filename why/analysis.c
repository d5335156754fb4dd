#include "why/analysis.h"

#include "lib/util/error.h"
#include "why/failure_selection.h"
#include "why/origin.h"
#include "why/probe_selection.h"
#include "why/rerun_check.h"
#include "why/run_reader.h"
#include "why/syscall_names.h"

/* Each run can follow the error a few calls deeper, and repeats the command's effects. */
#define MAX_RUNS 6
#define MAX_SUGGESTIONS 4

/* Once the line is known, at most so many more runs are made for its values and causes. */
#define MAX_RUNS_FOR_REASON 2

/* The search for the origin of one failure, which goes on from run to run. */
struct origin_search {
	const struct failure *first, *latest;
	const struct failures *latest_run;
	struct finding *finding; /* NULL if there is none, and then `no_finding` says why */
	const char *no_finding;
	GPtrArray *to_probe; /* functions that want probes */
	GPtrArray *traced;   /* functions whose branches are to be listed */
	char *rerun_note;    /* how a rerun differed, which ended the search */
	unsigned int runs_for_reason;
};

struct analysis {
	struct kernel_code *code;
	const struct analysis_options *options;
	struct recording_source *source;
	struct answer *answer;
	GArray *searches;
	GPtrArray *named; /* the functions of -L */
};

static void search_clear(struct origin_search *search)
{
	finding_free(search->finding);
	g_ptr_array_unref(search->to_probe);
	g_ptr_array_unref(search->traced);
	g_free(search->rerun_note);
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

/* It takes over the finding. */
static void search_take_finding(const struct analysis *analysis, struct origin_search *search,
				struct finding *finding)
{
	search->runs_for_reason +=
		finding_is_proved(search->finding) && !finding_tests_errno(search->finding);
	finding_free(search->finding);
	search->finding = finding;
	g_ptr_array_set_size(search->to_probe, 0);
	if (!finding)
		return;
	probes_select(finding, search->to_probe);
	if (!analysis->options->branches || analysis->source->header->functions)
		return;
	/* Whichever of the to_probe it is, that saves a run. */
	for (guint i = 0; i < search->to_probe->len; i++)
		probes_select_all_blocks(search->to_probe->pdata[i]);
	search_trace_all(search);
}

/* Takes the answer from a later run, unless the first cannot have failed in that way. */
static void search_take_failure(const struct analysis *analysis, struct origin_search *search,
				const struct failure *again, const struct failures *run)
{
	g_autoptr(Finding) finding = origin_find(analysis->code, run, again, &search->no_finding);

	if (!finding || !finding_fits_failure(finding, search->first)) {
		search->rerun_note = g_strdup_printf(
			"%s: it failed in %s, so this is what the first showed",
			analysis->source->header->reruns ? "the rerun behaved differently"
							 : "the next failure took another path",
			finding ? function_info_scope_name(finding->frame->function->debuginfo, 0)
				: "another way");
		return;
	}
	search->latest = again;
	search->latest_run = run;
	search_take_finding(analysis, search, g_steal_pointer(&finding));
}

static void search_take_run(const struct analysis *analysis, struct origin_search *search,
			    const struct recorded_run *run)
{
	const struct failure *again =
		failures_match(search->latest_run, search->latest, run->failures);
	bool reruns = analysis->source->header->reruns;

	if (again && !again->lossy) {
		search_take_failure(analysis, search, again, run->failures);
	} else if (again || run->lossy) {
		search->rerun_note = g_strdup("events were lost when it was traced again");
	} else if (!reruns || run->final) {
		search->rerun_note = g_strdup("it was not seen to fail this way again");
	} else {
		search->rerun_note = g_strdup_printf(
			"the rerun behaved differently: %s did not fail in this way, and the command exited with %d",
			search->first->syscall, run->status);
	}
}

static bool search_needs_run(const struct origin_search *search)
{
	return search->to_probe->len && !search->rerun_note &&
	       search->runs_for_reason < MAX_RUNS_FOR_REASON;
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
		search_take_finding(analysis, &search,
				    origin_find(analysis->code, run->failures, search.first,
						&search.no_finding));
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

/* -L cannot ask for memory, for hits in other tasks, or for a module that failed to load. */
static bool function_can_be_named(const struct kernel_function *function)
{
	const struct object *object = function->debuginfo->object;

	return !function->reads && !function->runs_elsewhere &&
	       (object->kind != OBJECT_MODULE || function->entry >= KERNEL_HALF);
}

static void explanation_suggest(struct explanation *explanation, const struct origin_search *search)
{
	explanation->unfinished = search->to_probe->len;
	for (guint i = 0; i < search->to_probe->len && explanation->next->len < MAX_SUGGESTIONS;
	     i++) {
		const struct kernel_function *function = search->to_probe->pdata[i];

		if (function_can_be_named(function))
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
	if (search->runs_for_reason < MAX_RUNS_FOR_REASON)
		explanation_suggest(explanation, search);
	if (search->rerun_note)
		g_ptr_array_add(explanation->notes, g_strdup(search->rerun_note));
	return explanation;
}

static void analysis_conclude(struct analysis *analysis)
{
	g_autoptr(GPtrArray) files = g_ptr_array_new();

	array_each (struct origin_search, search, analysis->searches)
		refine_list_files(search->finding, files);
	sources_load(analysis->code->sources, files, analysis->options->no_source);
	array_each (struct origin_search, search, analysis->searches) {
		g_ptr_array_add(analysis->answer->explanations, search_conclude(analysis, search));
		g_ptr_array_add(analysis->answer->findings, g_steal_pointer(&search->finding));
	}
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
	while (!run.final && analysis->answer->runs < (analysis->options->max_runs ?: MAX_RUNS))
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
						  .like = options->like,
						  .prefer_probed = source->header->functions,
						  .command = source->header->command };
	answer->call = source->header->call;
	answer->explanations = g_ptr_array_new_with_free_func((GDestroyNotify)explanation_free);
	answer->findings = g_ptr_array_new_with_free_func((GDestroyNotify)finding_free);
	answer->run_failures = g_ptr_array_new_with_free_func((GDestroyNotify)failures_free);
	return analysis_run(&analysis, error) ? g_steal_pointer(&answer) : NULL;
}

void answer_free(struct answer *answer)
{
	if (!answer)
		return;
	g_ptr_array_unref(answer->explanations);
	g_ptr_array_unref(answer->findings);
	g_ptr_array_unref(answer->run_failures);
	g_free(answer);
}

bool answer_has_origin(const struct answer *answer)
{
	for (guint i = 0; i < answer->explanations->len; i++) {
		const struct explanation *explanation = answer->explanations->pdata[i];

		if (explanation->exact ||
		    (explanation->origin.function && !explanation->unfinished))
			return true;
	}
	return false;
}
