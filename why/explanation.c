#include "why/explanation.h"

#include <errno.h>
#include <inttypes.h>

#include "why/syscall_names.h"

struct explanation *explanation_new(const struct failure *failure)
{
	struct explanation *explanation = g_new(struct explanation, 1);

	*explanation = (struct explanation){ .failure = failure,
					     .calls = array_new(struct source_location),
					     .replacements = array_new(struct errno_replacement),
					     .causes = array_new(struct failure_cause),
					     .next = g_ptr_array_new_with_free_func(g_free),
					     .notes = g_ptr_array_new_with_free_func(g_free) };
	if (failure->compat)
		g_ptr_array_add(explanation->notes,
				g_strdup_printf("this is a 32-bit system call, number %" PRId64,
						failure->number));
	return explanation;
}

void explanation_free(struct explanation *explanation)
{
	g_free(explanation->reason);
	g_array_unref(explanation->calls);
	g_array_unref(explanation->replacements);
	g_array_unref(explanation->causes);
	g_clear_pointer(&explanation->branches, g_array_unref);
	g_ptr_array_unref(explanation->next);
	g_ptr_array_unref(explanation->notes);
	g_free(explanation);
}

/* The head and the split-off tail of a function are one call to the reader. */
static void calls_add(struct explanation *explanation, const struct kernel_function *function,
		      struct place place, bool is_head)
{
	for (; place.scope != MAP_NONE;
	     place = function_info_scope(function->debuginfo, place.scope)->call) {
		if (!is_head)
			array_append(explanation->calls,
				     (struct source_location[]){ location_of(function, place) });
		is_head = function_info_scope_is_split_tail(function->debuginfo, place.scope);
	}
}

static void calls_add_callers(struct explanation *explanation, const struct call_frame *frame)
{
	const GArray *events = frame->events;
	struct kernel_code *code = frame->function->code;

	for (; frame->caller; frame = frame->caller) {
		const struct kernel_function *caller = frame->caller->function;
		uint32_t call = frame_step(frame->caller, frame->caller_step)->instruction;

		calls_add(explanation, caller, function_place(caller, call),
			  function_info_scope_is_split_tail(frame->function->debuginfo, 0));
	}
	/* A netlink reply is made far below the system call. */
	for (uint32_t call = frame->span.first - 1;
	     call != MAP_NONE && call > explanation->failure->handler;
	     call = events_find_caller(code, events, call)) {
		uint64_t address = event_at(events, call)->return_address - 1;
		const struct kernel_function *caller = code_function_at(code, address);

		if (event_at(events, call)->return_address ==
		    event_at(events, explanation->failure->handler)->return_address)
			break;
		if (caller)
			calls_add(explanation, caller,
				  function_place(caller, function_instruction_at(caller, address)),
				  false);
	}
}

/* Whether the error is one that the tested function made, under another number or the same. */
static bool finding_replaces(const struct finding *finding, struct place place)
{
	const struct kernel_function *function = finding->frame->function;
	const struct finding *inner = finding->inner;

	if (!finding_tests_errno(finding) || !inner || inner->inexact_reason ||
	    place_is_reduced_to_bool(
		    function,
		    function_place(function,
				   frame_step(finding->frame, finding->call)->instruction),
		    place.scope))
		return false;
	/* -1 is more often "not found" than EPERM. */
	return inner->number != -EPERM ||
	       place_names_errno(inner->frame->function, refine_place(inner), EPERM);
}

static void result_describe(const struct finding *finding, struct failure_cause *cause)
{
	const char *word = NULL;

	if (finding->type.kind == RESULT_BOOL)
		word = finding->result ? "true" : "false";
	else if (finding->type.kind == RESULT_POINTER && !finding_tests_errno(finding))
		word = finding->result ? "a pointer" : "NULL";
	if (word)
		g_strlcpy(cause->result, word, sizeof(cause->result));
	else if (finding_tests_errno(finding) &&
		 (finding->result != -EPERM ||
		  (finding->inner && place_names_errno(finding->inner->frame->function,
						       refine_place(finding->inner), EPERM))))
		g_snprintf(cause->result, sizeof(cause->result), "-%s",
			   errno_name((int)-finding->result).text);
	else
		g_snprintf(cause->result, sizeof(cause->result), "%" PRId64, finding->result);
}

static void causes_add(struct explanation *explanation, const struct finding *finding)
{
	for (; finding && !finding->inexact_reason && finding->call != MAP_NONE;
	     finding = finding->inner) {
		const struct call_frame *callee = frame_step(finding->frame, finding->call)->callee;
		struct failure_cause cause = { .function = function_info_scope_name(
						       callee->function->debuginfo, 0) };

		result_describe(finding, &cause);
		if (finding->inner && !finding->inner->inexact_reason)
			cause.location = location_of(finding->inner->frame->function,
						     refine_place(finding->inner));
		g_array_append_val(explanation->causes, cause);
	}
}

void explanation_take_finding(struct explanation *explanation, const struct finding *finding)
{
	struct place place = refine_place(finding);

	for (; !finding->inexact_reason && finding_replaces(finding, place);
	     place = refine_place(finding)) {
		struct errno_replacement replacement = {
			location_of(finding->frame->function, place), (int)-finding->result,
			(int)-finding->number
		};

		if (replacement.from != replacement.to)
			g_array_prepend_val(explanation->replacements, replacement);
		finding = finding->inner;
	}

	const struct kernel_function *function = finding->frame->function;

	explanation->origin = location_of(function, place);
	explanation->unconditional = finding->unconditional;
	explanation->reason = refine_inexact_reason(finding);
	explanation->exact = !explanation->reason;
	if (explanation->exact && !location_text(&explanation->origin, 0))
		g_ptr_array_add(
			explanation->notes,
			g_strdup("the line is the debuginfo's: with the source it can be checked"));
	calls_add(explanation, function, place, true);
	calls_add_callers(explanation, finding->frame);
	causes_add(explanation, finding);
}

struct timed_branch {
	uint64_t order; /* twice the event that it ran before, less one; or that it ran after */
	struct traced_branch branch;
};

/* As in a trace listing, code inlined from a header is shown at the line that calls it. */
static struct source_location branch_end(const struct kernel_function *function,
					 uint32_t instruction)
{
	return location_of(function,
			   place_outside_headers(function, function_place(function, instruction)));
}

static bool frame_list_branches(const struct call_frame *frame, GArray *timed)
{
	const struct kernel_function *function = frame->function;
	bool complete = !frame->broken;

	for (uint32_t i = 0; i < frame->steps->len; i++) {
		const struct frame_step *step = frame_step(frame, i);
		uint32_t next = frame_next(frame, i);
		bool is_last = step->before == frame->span.first + frame->span.count;

		complete &= !step->gap;
		if (step->gap || disassembly_at(function->disassembly, step->instruction)->kind !=
					 INSTRUCTION_BRANCH)
			continue;
		array_add(struct timed_branch, timed,
			  is_last ? 2ULL * step->after : 2ULL * step->before - 1,
			  { branch_end(function, step->instruction),
			    branch_end(function, next < function->count ? next : step->instruction),
			    next != step->instruction + 1 });
	}
	return complete;
}

void explanation_add_branches(struct explanation *explanation, const GPtrArray *functions)
{
	const GArray *events = explanation->failure->events;
	g_autoptr(GArray) timed = array_new(struct timed_branch);

	explanation->branches = array_new(struct traced_branch);
	explanation->branches_complete = !explanation->failure->lossy;
	for (uint32_t i = 0; i < events->len && !explanation->failure->lossy; i++)
		for (guint j = 0; j < functions->len && !event_at(events, i)->function; j++) {
			const struct kernel_function *function = functions->pdata[j];

			if (!entry_matches(function->entry, event_at(events, i)->callee))
				continue;

			g_autoptr(CallFrame) frame = frame_open(function->code, events, i,
								events->len, FRAME_ENDS_EARLY);

			explanation->branches_complete &= frame_list_branches(frame, timed);
		}
	g_array_sort(timed, address_compare);
	array_each (struct timed_branch, one, timed)
		g_array_append_val(explanation->branches, one->branch);
}
