#include "why/analysis.h"

#include "lib/util/error.h"
#include "record/host/signals.h"
#include "why/failure_selection.h"
#include "why/probe_selection.h"
#include "why/syscall_names.h"

#define MAX_RUNS 6
#define MAX_SUGGESTIONS 4

/* One failure, as it is followed from run to run. */
struct inquiry {
	const struct failure *first, *latest;
	const struct failures *latest_run;
	struct call_frame *root;
	struct finding *finding; /* NULL if there is no trail, and then `obstacle` says why */
	const char *obstacle;
	GPtrArray *to_probe; /* routines that want probes */
	GPtrArray *traced;   /* routines whose branches are to be listed */
	char *surprise;	     /* how a rerun differed, which ended the inquiry */
};

struct investigation {
	struct kernel_code *code;
	const struct why_options *options;
	struct observer *observer;
	struct answer *answer;
	GArray *inquiries;
	GPtrArray *named; /* the routines of -L */
};

static void inquiry_forget_trail(struct inquiry *inquiry)
{
	g_clear_pointer(&inquiry->finding, finding_free);
	g_clear_pointer(&inquiry->root, frame_free);
	g_ptr_array_set_size(inquiry->to_probe, 0);
}

static void inquiry_clear(struct inquiry *inquiry)
{
	inquiry_forget_trail(inquiry);
	g_ptr_array_unref(inquiry->to_probe);
	g_ptr_array_unref(inquiry->traced);
	g_free(inquiry->surprise);
}

static void functions_add(GPtrArray *functions, struct kernel_function *function)
{
	if (!g_ptr_array_find(functions, function, NULL))
		g_ptr_array_add(functions, function);
}

static struct call_frame *failure_open_root(struct kernel_code *code, const struct failure *failure,
					    const char **obstacle)
{
	uint32_t entry = failure->handler;

	*obstacle = "events of this call were lost: the trace buffer overflowed";
	if (failure->lossy)
		return NULL;
	*obstacle = failure->entered
			    ? "the kernel has no such system call, or ran no code for it"
			    : "it was rejected before it began, for example by a seccomp filter";
	if (entry == MAP_NONE)
		return NULL;
	*obstacle = "no debuginfo describes the function that gave the error";
	if (failure->reply == MAP_NONE)
		return frame_open(code, failure->events, entry, failure->events->len,
				  FRAME_RETURNS);
	entry = events_find_caller(code, failure->events, failure->reply);
	return entry == MAP_NONE ? NULL
				 : frame_open(code, failure->events, entry, failure->reply + 1,
					      FRAME_UNFINISHED);
}

/* With --branches, every function from the system call down to the origin is traced in full. */
static void inquiry_trace_all(struct inquiry *inquiry)
{
	const struct finding *finding = inquiry->finding;

	while (finding->inner && finding_tests_errno(finding))
		finding = finding->inner;
	g_ptr_array_set_size(inquiry->traced, 0);
	for (const struct call_frame *frame = finding->frame; frame; frame = frame->caller)
		if (!frame->function->disassembly->unprobeable)
			functions_add(inquiry->traced, frame->function);
	for (guint i = 0; i < inquiry->traced->len; i++)
		if (probes_select_all_blocks(inquiry->traced->pdata[i]))
			functions_add(inquiry->to_probe, inquiry->traced->pdata[i]);
}

static void inquiry_follow(const struct investigation *investigation, struct inquiry *inquiry)
{
	inquiry_forget_trail(inquiry);
	inquiry->root = failure_open_root(investigation->code, inquiry->latest, &inquiry->obstacle);
	if (!inquiry->root)
		return;
	inquiry->finding = backward_slice(
		inquiry->root, -inquiry->latest->error,
		inquiry->latest->reply == MAP_NONE ? inquiry->latest->arguments : NULL);
	if (inquiry->finding->needs_probes)
		probes_select(inquiry->finding->needs_probes, inquiry->to_probe);
	if (!investigation->options->branches || investigation->options->traced)
		return;
	/* Whichever of the to_probe it is, that saves a run. */
	for (guint i = 0; i < inquiry->to_probe->len; i++)
		probes_select_all_blocks(inquiry->to_probe->pdata[i]);
	inquiry_trace_all(inquiry);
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
static bool inquiry_is_on_first_trail(const struct inquiry *inquiry)
{
	for (const struct call_frame *frame = inquiry->finding->frame; frame->caller;
	     frame = frame->caller) {
		uint32_t call = frame_step(frame->caller, frame->caller_step)->call;

		if (call != MAP_NONE &&
		    !failure_made_call(inquiry->first, event_at(frame->events, call)))
			return false;
	}
	return true;
}

/* The place of the last call that the routine made, other than to clean up, or 0. */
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

static bool inquiry_strayed(const struct inquiry *inquiry)
{
	const struct kernel_function *function = inquiry->finding->frame->function;

	return inquiry->first != inquiry->latest &&
	       (!inquiry_is_on_first_trail(inquiry) ||
		failure_last_call(inquiry->first, function) !=
			failure_last_call(inquiry->latest, function));
}

static void inquiry_take_run(const struct investigation *investigation, struct inquiry *inquiry,
			     const struct observation *run)
{
	const struct failure *again =
		failures_match(inquiry->latest_run, inquiry->latest, run->failures);
	bool reruns = observer_reruns(&investigation->options->observer);

	if (again && !again->lossy) {
		inquiry->latest = again;
		inquiry->latest_run = run->failures;
		inquiry_follow(investigation, inquiry);
	} else if (again || run->lossy) {
		inquiry->surprise = g_strdup("events were lost when it was traced again");
	} else if (!reruns || run->final) {
		inquiry->surprise = g_strdup("it was not seen to fail this way again");
	} else {
		inquiry->surprise = g_strdup_printf(
			"the rerun behaved differently: %s did not fail with %s, and the command exited with %d",
			inquiry->first->syscall, errno_name(inquiry->first->error).text,
			run->status);
	}
}

static bool inquiry_is_open(const struct inquiry *inquiry)
{
	return inquiry->to_probe->len && !inquiry->surprise;
}

static bool investigation_look(struct investigation *investigation, GPtrArray *functions,
			       const struct failure *awaited, struct observation *run,
			       GError **error)
{
	if (!observer_look(investigation->observer, functions, awaited, run, error))
		return false;
	g_ptr_array_add(investigation->answer->observed, run->failures);
	investigation->answer->runs++;
	return true;
}

static bool investigation_begin(struct investigation *investigation, struct observation *run,
				GError **error)
{
	struct answer *answer = investigation->answer;

	if (!investigation_look(investigation, investigation->named, NULL, run, error))
		return false;

	g_autoptr(GPtrArray) chosen = failures_select(run->failures, run->status);

	answer->others = run->failures;
	answer->status = run->status;
	answer->lossy = run->lossy;
	for (guint i = 0; i < chosen->len; i++) {
		struct inquiry inquiry = { .first = chosen->pdata[i],
					   .latest = chosen->pdata[i],
					   .latest_run = run->failures,
					   .to_probe = g_ptr_array_new(),
					   .traced = g_ptr_array_copy(investigation->named, NULL,
								      NULL) };

		failures_discount(run->failures, inquiry.first);
		inquiry_follow(investigation, &inquiry);
		g_array_append_val(investigation->inquiries, inquiry);
	}
	return true;
}

static bool investigation_may_go_on(struct investigation *investigation, const GPtrArray *open)
{
	const struct why_options *options = investigation->options;

	if (!observer_reruns(&options->observer))
		return true;
	if (options->traced)
		return false;
	if (investigation->answer->runs > 1)
		return true;
	if (!options->rerun && options->ask) {
		observer_rest(investigation->observer);
		return options->ask(open);
	}
	investigation->answer->wanted_rerun = !options->rerun;
	return options->rerun;
}

/* Makes one more run, if that is needed and allowed. `run` is final if it was not. */
static bool investigation_deepen(struct investigation *investigation, struct observation *run,
				 GError **error)
{
	g_autoptr(GPtrArray) open = g_ptr_array_new();
	g_autoptr(GPtrArray) functions = g_ptr_array_new();

	array_each (struct inquiry, inquiry, investigation->inquiries) {
		if (!inquiry_is_open(inquiry))
			continue;
		g_ptr_array_add(open, (void *)inquiry->latest);
		for (guint i = 0; i < inquiry->to_probe->len; i++)
			functions_add(functions, inquiry->to_probe->pdata[i]);
	}
	run->final = !open->len || !investigation_may_go_on(investigation, open);
	if (run->final)
		return true;
	if (!investigation_look(investigation, functions, open->pdata[open->len - 1], run, error)) {
		if (!g_error_matches(*error, LINETRACE_ERROR, ERROR_INTERRUPTED))
			return false;
		g_clear_error(error);
		run->final = true;
		return true;
	}
	array_each (struct inquiry, inquiry, investigation->inquiries)
		if (inquiry_is_open(inquiry))
			inquiry_take_run(investigation, inquiry, run);
	return true;
}

static void explanation_suggest(struct explanation *explanation, const struct inquiry *inquiry)
{
	for (guint i = 0; i < MIN(inquiry->to_probe->len, MAX_SUGGESTIONS); i++) {
		const struct kernel_function *function = inquiry->to_probe->pdata[i];

		g_ptr_array_add(explanation->next,
				g_strdup(function_info_scope_name(function->debuginfo, 0)));
	}
}

static struct explanation *inquiry_conclude(const struct investigation *investigation,
					    const struct inquiry *inquiry)
{
	struct explanation *explanation = explanation_new(inquiry->first);
	const struct finding *finding = inquiry->finding;

	explanation->failure = inquiry->latest;
	if (finding)
		explanation_take_finding(explanation, finding);
	else
		explanation->reason = g_strdup(inquiry->obstacle);
	if (investigation->options->branches)
		explanation_add_branches(explanation, inquiry->traced);
	explanation->failure = inquiry->first;
	if (finding && finding->needs_probes)
		explanation_suggest(explanation, inquiry);
	if (inquiry->surprise)
		g_ptr_array_add(explanation->notes, g_strdup(inquiry->surprise));
	if (finding && explanation->exact && inquiry_strayed(inquiry)) {
		explanation->exact = false;
		explanation->reason = g_strdup(
			observer_reruns(&investigation->options->observer)
				? "the rerun behaved differently: this is its origin, but the first run took another path"
				: "this is the origin of a later failure, and the first one took another path");
	}
	return explanation;
}

static void investigation_conclude(struct investigation *investigation)
{
	g_autoptr(GPtrArray) files = g_ptr_array_new();

	array_each (struct inquiry, inquiry, investigation->inquiries)
		refine_list_files(inquiry->finding, files);
	sources_load(investigation->code->sources, files, investigation->options->no_source);
	array_each (struct inquiry, inquiry, investigation->inquiries)
		g_ptr_array_add(investigation->answer->explanations,
				inquiry_conclude(investigation, inquiry));
}

static bool investigation_name_functions(struct investigation *investigation, GError **error)
{
	const struct map *map = investigation->options->traced;

	if (!map)
		return true;
	array_each (struct map_routine, planned, map->routines) {
		struct kernel_function *function =
			code_function_of(investigation->code, map, planned);

		if (!function)
			return fail(error, "%s is not in the running kernel or a loaded module",
				    planned->symbol);
		if (probes_select_all_blocks(function))
			functions_add(investigation->named, function);
	}
	return true;
}

static bool investigation_run(struct investigation *investigation, GError **error)
{
	struct observation run;

	if (!investigation_name_functions(investigation, error))
		return false;

	g_autoptr(Observer) observer =
		observer_new(investigation->code, &investigation->options->observer, error);

	investigation->observer = observer;
	if (!observer || !investigation_begin(investigation, &run, error))
		return false;
	while (!run.final && investigation->answer->runs < MAX_RUNS)
		if (!investigation_deepen(investigation, &run, error))
			return false;
	if (!observer_end(observer, error))
		return false;
	investigation_conclude(investigation);
	return true;
}

struct answer *why_ask(struct kernel_code *code, const struct why_options *options, GError **error)
{
	g_autoptr(Answer) answer = g_new0(struct answer, 1);
	g_autoptr(GArray) inquiries = array_new(struct inquiry);
	g_autoptr(GPtrArray) named = g_ptr_array_new();
	struct investigation investigation = { code, options, NULL, answer, inquiries, named };

	g_array_set_clear_func(inquiries, (GDestroyNotify)inquiry_clear);
	answer->explanations = g_ptr_array_new_with_free_func((GDestroyNotify)explanation_free);
	answer->observed = g_ptr_array_new_with_free_func((GDestroyNotify)failures_free);
	return investigation_run(&investigation, error) ? g_steal_pointer(&answer) : NULL;
}

void answer_free(struct answer *answer)
{
	if (!answer)
		return;
	g_ptr_array_unref(answer->explanations);
	g_ptr_array_unref(answer->observed);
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
