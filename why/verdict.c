#include "why/verdict.h"

#include <errno.h>
#include <inttypes.h>

#include "why/names.h"

struct verdict *verdict_new(const struct failure *failure)
{
	struct verdict *verdict = g_new(struct verdict, 1);

	*verdict = (struct verdict){ .failure = failure,
				     .calls = array_new(struct location),
				     .replacements = array_new(struct replacement),
				     .causes = array_new(struct cause),
				     .next = g_ptr_array_new_with_free_func(g_free),
				     .notes = g_ptr_array_new_with_free_func(g_free) };
	return verdict;
}

void verdict_free(struct verdict *verdict)
{
	g_free(verdict->reason);
	g_array_unref(verdict->calls);
	g_array_unref(verdict->replacements);
	g_array_unref(verdict->causes);
	g_clear_pointer(&verdict->branches, g_array_unref);
	g_ptr_array_unref(verdict->next);
	g_ptr_array_unref(verdict->notes);
	g_free(verdict);
}

/* The head and the split-off tail of a function are one call to the reader. */
static void calls_add(struct verdict *verdict, const struct routine *routine, struct place place,
		      bool is_head)
{
	for (; place.scope != MAP_NONE; place = body_scope(routine->body, place.scope)->call) {
		if (!is_head)
			array_append(verdict->calls,
				     (struct location[]){ location_of(routine, place) });
		is_head = body_scope_is_split_tail(routine->body, place.scope);
	}
}

static void calls_add_callers(struct verdict *verdict, const struct frame *frame)
{
	const GArray *events = frame->events;
	struct code *code = frame->routine->code;

	for (; frame->caller; frame = frame->caller) {
		const struct routine *caller = frame->caller->routine;
		uint32_t call = frame_step(frame->caller, frame->caller_step)->instruction;

		calls_add(verdict, caller, routine_place(caller, call),
			  body_scope_is_split_tail(frame->routine->body, 0));
	}
	/* A netlink reply is made far below the system call. */
	for (uint32_t call = frame->span.first - 1;
	     call != MAP_NONE && call > verdict->failure->handler;
	     call = events_find_caller(code, events, call)) {
		uint64_t address = event_at(events, call)->return_address - 1;
		const struct routine *caller = code_routine_at(code, address);

		if (event_at(events, call)->return_address ==
		    event_at(events, verdict->failure->handler)->return_address)
			break;
		if (caller)
			calls_add(verdict, caller,
				  routine_place(caller, routine_find(caller, address)), false);
	}
}

/* Whether the error is one that the tested function made, under another number or the same. */
static bool finding_replaces(const struct finding *finding, struct place place)
{
	const struct routine *routine = finding->frame->routine;
	const struct finding *inner = finding->inner;

	if (!finding_tests_errno(finding) || !inner || inner->doubt ||
	    place_is_reduced_to_truth(
		    routine,
		    routine_place(routine, frame_step(finding->frame, finding->call)->instruction),
		    place.scope))
		return false;
	/* -1 is more often "not found" than EPERM. */
	return inner->number != -EPERM ||
	       wording_names(inner->frame->routine, wording_place(inner), EPERM);
}

static void result_describe(const struct finding *finding, struct cause *cause)
{
	const char *word = NULL;

	if (finding->type.kind == RESULT_TRUTH)
		word = finding->result ? "true" : "false";
	else if (finding->type.kind == RESULT_POINTER && !finding_tests_errno(finding))
		word = finding->result ? "a pointer" : "NULL";
	if (word)
		g_strlcpy(cause->result, word, sizeof(cause->result));
	else if (finding_tests_errno(finding) &&
		 (finding->result != -EPERM ||
		  (finding->inner && wording_names(finding->inner->frame->routine,
						   wording_place(finding->inner), EPERM))))
		g_snprintf(cause->result, sizeof(cause->result), "-%s",
			   errno_name((int)-finding->result).text);
	else
		g_snprintf(cause->result, sizeof(cause->result), "%" PRId64, finding->result);
}

static void causes_add(struct verdict *verdict, const struct finding *finding)
{
	for (; finding && !finding->doubt && finding->call != MAP_NONE; finding = finding->inner) {
		const struct frame *callee = frame_step(finding->frame, finding->call)->callee;
		struct cause cause = { .function = body_scope_name(callee->routine->body, 0) };

		result_describe(finding, &cause);
		if (finding->inner && !finding->inner->doubt)
			cause.location = location_of(finding->inner->frame->routine,
						     wording_place(finding->inner));
		g_array_append_val(verdict->causes, cause);
	}
}

void verdict_take_finding(struct verdict *verdict, const struct finding *finding)
{
	struct place place = wording_place(finding);

	for (; !finding->doubt && finding_replaces(finding, place);
	     place = wording_place(finding)) {
		struct replacement replacement = { location_of(finding->frame->routine, place),
						   (int)-finding->result, (int)-finding->number };

		if (replacement.from != replacement.to)
			g_array_prepend_val(verdict->replacements, replacement);
		finding = finding->inner;
	}

	const struct routine *routine = finding->frame->routine;

	verdict->origin = location_of(routine, place);
	verdict->unconditional = finding->unconditional;
	verdict->reason = wording_doubt(finding);
	verdict->exact = !verdict->reason;
	if (verdict->exact && !location_text(&verdict->origin, 0))
		g_ptr_array_add(
			verdict->notes,
			g_strdup("the line is the debuginfo's: with the source it can be checked"));
	calls_add(verdict, routine, place, true);
	calls_add_callers(verdict, finding->frame);
	causes_add(verdict, finding);
}

struct timed_branch {
	uint64_t order; /* twice the event that it ran before, less one; or that it ran after */
	struct branch branch;
};

/* Like the lines of a trace, it shows helpers only if they are in their caller's file. */
static struct location branch_end(const struct routine *routine, uint32_t instruction)
{
	return location_of(routine,
			   place_outside_headers(routine, routine_place(routine, instruction)));
}

static bool frame_list_branches(const struct frame *frame, GArray *timed)
{
	const struct routine *routine = frame->routine;
	bool whole = !frame->broken;

	for (uint32_t i = 0; i < frame->steps->len; i++) {
		const struct step *step = frame_step(frame, i);
		uint32_t next = frame_next(frame, i);
		bool is_last = step->before == frame->span.first + frame->span.count;

		whole &= !step->gap;
		if (step->gap ||
		    listing_at(routine->listing, step->instruction)->kind != INSTRUCTION_BRANCH)
			continue;
		array_add(struct timed_branch, timed,
			  is_last ? 2ULL * step->after : 2ULL * step->before - 1,
			  { branch_end(routine, step->instruction),
			    branch_end(routine, next < routine->count ? next : step->instruction),
			    next != step->instruction + 1 });
	}
	return whole;
}

void verdict_add_branches(struct verdict *verdict, const GPtrArray *routines)
{
	const GArray *events = verdict->failure->events;
	g_autoptr(GArray) timed = array_new(struct timed_branch);

	verdict->branches = array_new(struct branch);
	verdict->branches_whole = !verdict->failure->lossy;
	for (uint32_t i = 0; i < events->len && !verdict->failure->lossy; i++)
		for (guint j = 0; j < routines->len && !event_at(events, i)->routine; j++) {
			const struct routine *routine = routines->pdata[j];

			if (!entry_matches(routine->entry, event_at(events, i)->callee))
				continue;

			g_autoptr(Frame) frame =
				frame_open(routine->code, events, i, events->len, FRAME_ENDS_EARLY);

			verdict->branches_whole &= frame_list_branches(frame, timed);
		}
	g_array_sort(timed, address_compare);
	array_each (struct timed_branch, one, timed)
		g_array_append_val(verdict->branches, one->branch);
}
