#include "why/rerun_check.h"

#include "lib/util/worklist.h"

/* The last event at which the failure made a call from that place, or MAP_NONE. */
static uint32_t failure_find_call(const struct failure *failure, const struct trace_event *call)
{
	for (uint32_t i = failure->events->len; i-- > 0;) {
		const struct trace_event *event = event_at(failure->events, i);

		if (!event->function && event->callee == call->callee &&
		    event->return_address == call->return_address)
			return i;
	}
	return MAP_NONE;
}

/* A call that returns nothing cannot have led to the test, and may be one that seldom runs. */
static bool call_may_matter(struct kernel_code *code, const struct trace_event *call)
{
	return !call->function && code_result_at(code, call->callee).kind != RESULT_NOTHING;
}

/* Searches the instructions that can run after a step. */
static void successors_search(const struct call_frame *frame, uint32_t step, struct worklist *work)
{
	uint32_t successors[MAX_SUCCESSORS];

	worklist_add(work, frame_next(frame, step));
	for (uint32_t at; worklist_next(work, &at);)
		for (uint32_t i = function_successors(frame->function, at, successors); i-- > 0;)
			worklist_add(work, successors[i]);
}

static bool frame_made_call(const struct call_frame *frame, uint32_t site)
{
	array_each (struct frame_step, step, frame->steps)
		if (step->instruction == site && step->call != MAP_NONE)
			return true;
	return false;
}

/* Whether the first run got past the test, as a call shows that only its other way leads to. */
static bool failure_passed_test(const struct failure *first, uint32_t since,
				const struct finding *finding)
{
	const struct kernel_function *function = finding->frame->function;
	g_auto(Worklist) later = worklist_new(function->count);

	successors_search(finding->frame, finding->step, &later);
	for (uint32_t i = since; i < MIN(first->events->len, first->reply); i++) {
		const struct trace_event *event = event_at(first->events, i);
		uint32_t site =
			event->function
				? MAP_NONE
				: function_instruction_at(function, event->return_address - 1);

		if (site != MAP_NONE && !worklist_has_seen(&later, site) &&
		    !frame_made_call(finding->frame, site) &&
		    call_may_matter(function->code, event))
			return true;
	}
	return false;
}

/* The last call before the test that may have mattered to it, or else the frame's own entry. */
static const struct trace_event *call_before_test(const struct finding *finding)
{
	const struct call_frame *frame = finding->frame;

	for (uint32_t i = finding->step + 1; i-- > 0;) {
		uint32_t call = frame_step(frame, i)->call;

		if (call != MAP_NONE &&
		    call_may_matter(frame->function->code, event_at(frame->events, call)))
			return event_at(frame->events, call);
	}
	return frame->span.first ? event_at(frame->events, frame->span.first - 1) : NULL;
}

bool finding_fits_failure(const struct finding *finding, const struct failure *first)
{
	/* The first run did not see other tasks and interrupts. */
	if (finding->frame->sparse)
		return true;
	for (const struct call_frame *frame = finding->frame; frame->caller;
	     frame = frame->caller) {
		uint32_t call = frame_step(frame->caller, frame->caller_step)->call;

		if (call != MAP_NONE &&
		    failure_find_call(first, event_at(frame->events, call)) == MAP_NONE)
			return false;
	}
	if (finding->kind != FINDING_TEST || finding->step == MAP_NONE)
		return true;

	const struct trace_event *last = call_before_test(finding);

	if (!last || last->function)
		return true;

	uint32_t since = failure_find_call(first, last);

	/* The function of --call may have had another caller. */
	if (since == MAP_NONE && last == event_at(finding->frame->events, 0))
		since = 0;
	return since != MAP_NONE && !failure_passed_test(first, since, finding);
}
