#include "why/backward_slice.h"

#include "why/branchless_test.h"
#include "why/deciding_test.h"
#include "why/path_interpreter.h"

#define MAX_PASSES 256
#define MAX_CAUSES 8
/* How many of a frame's last probed callees are interpreted to resolve a gap in its path. */
#define MAX_PROBED_CALLEES 4

#define UNKNOWN_PATH "the trace does not show which way it went from here"

struct slice {
	struct call_frame *root;
	struct tracked_value tracked;
	int causes; /* how many findings enclose this one */
	const uint64_t *arguments;
};

static struct finding *slice_run(struct slice slice);

struct finding *finding_new(struct call_frame *frame, uint32_t instruction, int64_t number,
			    char *inexact_reason)
{
	struct finding *finding = g_new(struct finding, 1);

	*finding = (struct finding){ .number = number,
				     .frame = frame,
				     .instruction = instruction,
				     .step = MAP_NONE,
				     .inexact_reason = inexact_reason,
				     .made = MAP_NONE,
				     .call = MAP_NONE };
	return finding;
}

struct finding *finding_nearest(struct call_frame *frame, uint32_t instruction, int64_t number,
				char *inexact_reason)
{
	const struct kernel_function *function = frame->function;

	if (function->disassembly->unprobeable) {
		g_free(inexact_reason);
		inexact_reason = g_strdup_printf("it came out of %s, which cannot be probed: %s",
						 function_info_scope_name(function->debuginfo, 0),
						 function->disassembly->unprobeable);
	}
	for (; frame->function->disassembly->unprobeable && frame->caller; frame = frame->caller)
		instruction = frame_step(frame->caller, frame->caller_step)->instruction;
	return finding_new(frame, instruction, number, inexact_reason);
}

void finding_free(struct finding *finding)
{
	if (!finding)
		return;
	finding_free(finding->inner);
	g_free(finding->inexact_reason);
	g_free(finding);
}

bool finding_tests_errno(const struct finding *finding)
{
	return finding->call != MAP_NONE && finding->result < 0 && finding->result >= -MAX_ERRNO &&
	       (finding->type.kind == RESULT_NUMBER || finding->type.kind == RESULT_POINTER);
}

static struct finding *slice_stop(const struct slice *slice, struct call_frame *frame,
				  uint32_t instruction, const char *inexact_reason)
{
	return finding_nearest(frame, instruction, slice->tracked.number, g_strdup(inexact_reason));
}

static struct finding *slice_need_probes(const struct slice *slice, struct call_frame *frame,
					 uint32_t instruction, const char *inexact_reason)
{
	struct finding *finding = slice_stop(slice, frame, instruction, inexact_reason);

	finding->needs_probes = frame;
	return finding;
}

/* Why the frame's path cannot be trusted, or NULL. */
static const char *frame_defect(const struct call_frame *frame)
{
	if (frame->broken)
		return "the trace does not fit this function's code, which may have been patched";
	if (frame->recursive && !frame->function->fully_probed)
		return "the function called itself, and the trace does not tell the calls apart";
	return NULL;
}

static bool frame_can_be_probed(const struct call_frame *frame)
{
	return !frame->function->fully_probed && !frame->function->disassembly->unprobeable;
}

/*
 * Whether the events of a call are surely its own. The trace has no return events, so an untraced
 * callee may appear to make the calls that the callee before it made.
 */
static bool call_is_delimited(const struct call_frame *frame, const struct frame_step *step)
{
	if (step->call != MAP_NONE || step->after < frame->span.first ||
	    event_at(frame->events, step->after)->function)
		return true;
	for (uint32_t i = step->after + 1; i < step->before; i++)
		if (!event_at(frame->events, i)->function &&
		    function_instruction_at(step->callee->function,
					    event_at(frame->events, i)->return_address - 1) !=
			    MAP_NONE)
			return !frame_can_be_probed(frame);
	return true;
}

/*
 * Makes the next pass interpret the call that the tracked value came from. Returns NULL on success,
 * and otherwise the finding at which the slice ends.
 */
static struct finding *slice_descend(const struct slice *slice)
{
	const struct provenance *provenance = &slice->tracked.provenance;
	struct call_frame *frame = provenance->frame;
	struct frame_step *step = frame_step(frame, provenance->step);
	uint64_t address = frame_callee_address(frame, provenance->step);

	if (step->gap && (step->call == MAP_NONE || provenance->instruction != step->instruction))
		return slice_need_probes(slice, frame, provenance->instruction,
					 "it came out of a call here that cannot be traced");
	if (!address)
		return slice_stop(slice, frame, provenance->instruction,
				  "it came out of a function called here that cannot be traced");
	if (!frame_descend(frame, provenance->step))
		return finding_nearest(
			frame, provenance->instruction, slice->tracked.number,
			code_explain_missing_function(frame->function->code, address));
	if (!call_is_delimited(frame, step))
		return slice_need_probes(slice, frame, provenance->instruction, UNKNOWN_PATH);
	if (frame_defect(step->callee))
		return slice_need_probes(slice, step->callee, step->callee->function->first,
					 frame_defect(step->callee));
	step->followed = true;
	return NULL;
}

static bool call_ran_probed_code(const struct call_frame *frame, uint32_t index)
{
	const struct frame_step *step = frame_step(frame, index);
	uint32_t end = frame->span.first + frame->span.count;

	if (index + 1 < frame->steps->len)
		end = MIN(step[1].hit, step[1].before);
	for (uint32_t i = step->call; i < end; i++)
		if (event_at(frame->events, i)->function)
			return true;
	return false;
}

/*
 * The result of a probed callee can show which branch its caller took, so this makes the next pass
 * interpret such callees. Returns whether it added any.
 */
static bool frame_follow_probed_callees(struct call_frame *frame)
{
	bool any = false;
	int count = 0;

	for (uint32_t i = frame->steps->len - frame->unfinished;
	     count < MAX_PROBED_CALLEES && i-- > 0;) {
		struct frame_step *step = frame_step(frame, i);

		if (!call_ran_probed_code(frame, i) || !frame_descend(frame, i) ||
		    frame_defect(step->callee))
			continue;
		count++;
		any |= frame_follow_probed_callees(step->callee) || !step->followed;
		step->followed = true;
	}
	return any;
}

/* With no proof, a probed callee that returned the same error is the best approximation. */
static struct finding *slice_approximate(const struct slice *slice)
{
	const struct provenance *provenance = &slice->tracked.provenance;
	struct call_frame *frame = provenance->frame;

	for (uint32_t i = MIN(provenance->step + 1, frame->steps->len); i-- > 0;) {
		struct call_frame *callee = frame_step(frame, i)->callee;

		if (!frame_step(frame, i)->followed ||
		    !value_is(&callee->exit->registers[frame_result_register(callee)],
			      slice->tracked.number, slice->tracked.size))
			continue;

		struct finding *finding =
			slice_run((struct slice){ callee, slice->tracked, slice->causes, NULL });

		finding->needs_probes = frame;
		if (!finding->inexact_reason)
			finding->inexact_reason = g_strdup_printf(
				"this made the same error, but %s may have made its own afterwards",
				function_info_scope_name(frame->function->debuginfo, 0));
		return finding;
	}
	return slice_need_probes(slice, frame, provenance->instruction, UNKNOWN_PATH);
}

static void finding_add_cause(struct finding *finding, const struct slice *slice, uint32_t step)
{
	struct call_frame *frame = finding->frame;
	uint64_t address = frame_step(frame, step)->gap ? 0 : frame_callee_address(frame, step);
	struct call_frame *callee = address ? frame_descend(frame, step) : NULL;
	uint64_t result;

	if (!callee)
		return;
	finding->type = scope_result(callee->function->debuginfo, 0);
	if (!frame_call_result(frame, step, &result)) {
		/* If it was an errno, the origin is further down. */
		if ((finding->type.kind == RESULT_NUMBER || finding->type.kind == RESULT_POINTER) &&
		    !callee->function->disassembly->unprobeable)
			finding->needs_probes = frame;
		return;
	}
	if (finding->type.kind == RESULT_NOTHING)
		return;
	finding->call = step;
	finding->result = sign_extend(result, finding->type.size);
	if (slice->causes == MAX_CAUSES ||
	    (finding->result && finding->type.kind != RESULT_BOOL && !finding_tests_errno(finding)))
		return;

	struct tracked_value tracked = { finding->result,
					 finding->result ? MIN(finding->type.size, 4)
							 : finding->type.size,
					 { 0 } };

	finding->inner = slice_run((struct slice){ callee, tracked, slice->causes + 1, NULL });
	if (finding_tests_errno(finding))
		finding->needs_probes = finding->needs_probes ?: finding->inner->needs_probes;
}

static struct finding *finding_of_test(const struct slice *slice, struct call_frame *frame,
				       const struct decision *decision)
{
	const struct provenance *made = &slice->tracked.provenance;
	struct finding *finding =
		finding_new(frame, decision->instruction, slice->tracked.number, NULL);

	finding->step = decision->step;
	finding->made = made->frame == frame ? made->instruction : MAP_NONE;
	if (decision->tentative && !frame->function->fully_probed) {
		finding_free(finding);
		return slice_need_probes(
			slice, frame, decision->instruction,
			"this test may only have passed on what an earlier one decided");
	}
	if (decision->tested.kind == FROM_CALL_RESULT && decision->tested.frame == frame)
		finding_add_cause(finding, slice, decision->tested.step);
	return finding;
}

/* A callee that receives the error as an argument and may or may not return it; or NULL. */
static struct call_frame *frame_find_error_filter(const struct call_frame *frame,
						  const struct tracked_value *tracked)
{
	array_each (struct frame_step, step, frame->steps) {
		struct call_frame *callee = step->followed ? step->callee : NULL;

		if (callee && frame_argument_register(callee, tracked) != NO_REGISTER &&
		    provenance_equal(
			    &callee->exit->registers[frame_result_register(callee)].provenance,
			    &tracked->provenance) &&
		    decision_find(callee, tracked).kind != DECISION_NONE)
			return callee;
	}
	return NULL;
}

/*
 * A function that always fails is the origin if it was called through a pointer. Called by name, it
 * is only the caller's way to report an error.
 */
static bool frame_was_called_by_name(const struct slice *slice, const struct call_frame *frame)
{
	if (frame == slice->root)
		return false;

	const struct frame_step *call = frame_step(frame->caller, frame->caller_step);

	return !call->gap && function_call_info(frame->caller->function, call->instruction)->callee;
}

static struct finding *slice_find_branchless_test(const struct slice *slice)
{
	const struct provenance *made = &slice->tracked.provenance;
	uint32_t step = branchless_test_find(made->frame, made->step);

	if (step == MAP_NONE)
		return slice_need_probes(slice, made->frame, made->instruction,
					 "the error is computed here, with no test of its own");

	struct decision decision = { DECISION_TEST,
				     step,
				     frame_step(made->frame, step)->instruction,
				     { made->frame, step, 0, FROM_INSTRUCTION },
				     false };

	if (function_calls_at(made->frame->function, decision.instruction))
		decision.tested.kind = FROM_CALL_RESULT;
	return finding_of_test(slice, made->frame, &decision);
}

static struct finding *slice_decide(const struct slice *slice)
{
	const struct provenance *made = &slice->tracked.provenance;
	struct call_frame *frame = made->frame,
			  *filter = frame_find_error_filter(frame, &slice->tracked);
	struct decision decision = decision_find(frame, &slice->tracked);

	while (decision.kind == DECISION_NONE && frame_was_called_by_name(slice, frame)) {
		frame = frame->caller;
		decision = decision_find(frame, &slice->tracked);
	}
	if (decision.kind == DECISION_IN_GAP)
		return slice_need_probes(slice, frame, decision.instruction, UNKNOWN_PATH);
	if (decision.kind == DECISION_COMPUTED)
		return slice_find_branchless_test(slice);

	struct finding *finding;

	if (decision.kind == DECISION_TEST) {
		finding = finding_of_test(slice, frame, &decision);
	} else {
		finding = finding_new(made->frame, made->instruction, slice->tracked.number, NULL);
		finding->made = made->instruction;
		finding->unconditional = true;
	}
	if (filter && !finding->inexact_reason)
		finding->inexact_reason =
			g_strdup_printf("the error was handed to %s, which could have dropped it",
					function_info_scope_name(filter->function->debuginfo, 0));
	return finding;
}

/* One pass of the interpreter. Returns NULL if it has added callees for another pass. */
static struct finding *slice_step(struct slice *slice)
{
	struct call_frame *root = slice->root;
	struct interpreter interpreter = { .wanted = slice->tracked.size >= 4
							     ? slice->tracked.number
							     : 0 };
	const struct provenance *provenance = &slice->tracked.provenance;
	struct abstract_state state;

	state_init(&state, root->function->code->semantics);
	if (slice->arguments)
		state_begin_syscall(&state, slice->arguments);
	interpreter_run(&interpreter, root, &state);

	const struct abstract_value *output = &state.registers[frame_result_register(root)];
	bool contradicts = output->kind == ABSTRACT_NUMBER &&
			   !value_is(output, slice->tracked.number, slice->tracked.size);

	slice->tracked.provenance = output->provenance;
	if (contradicts || provenance->kind == FROM_NOWHERE)
		return slice_need_probes(slice, provenance->frame ?: root,
					 provenance->frame ? provenance->instruction
							   : root->function->first,
					 "the code up to here does not account for the error");
	switch (provenance->kind) {
	case FROM_CALL_RESULT:
	case FROM_CALL_STORE:
		return slice_descend(slice);
	case FROM_INSTRUCTION:
		if (provenance->frame->function->disassembly->unprobeable &&
		    frame_follow_probed_callees(provenance->frame))
			return NULL;
		return slice_decide(slice);
	case FROM_MEMORY:
		return slice_stop(
			slice, provenance->frame, provenance->instruction,
			"the error is read from memory here; what stored it is not traced");
	default:
		return frame_follow_probed_callees(provenance->frame) ? NULL
								      : slice_approximate(slice);
	}
}

static struct finding *slice_run(struct slice slice)
{
	struct call_frame *root = slice.root;
	struct finding *finding = NULL;

	if (frame_defect(root))
		return slice_need_probes(&slice, root, root->function->first, frame_defect(root));
	for (int i = 0; i < MAX_PASSES && !finding; i++)
		finding = slice_step(&slice);
	return finding
		       ?: slice_stop(&slice, root, root->function->first,
				     "too many calls lead to it");
}

struct finding *backward_slice(struct call_frame *root, int64_t number, const uint64_t *arguments)
{
	if (!root->function->operations)
		return return_chain_follow(root, number);
	if (!g_str_has_prefix(root->function->debuginfo->symbol,
			      root->function->code->semantics->handler_prefix))
		arguments = NULL;
	return slice_run((struct slice){ root, { number, 4, { 0 } }, 0, arguments });
}
