#include "why/backward_slice.h"

#include "why/branchless_test.h"
#include "why/deciding_test.h"
#include "why/path_interpreter.h"

#define MAX_PASSES 256
/* How many of a frame's last probed callees are interpreted to resolve a gap in its path. */
#define MAX_PROBED_CALLEES 4

#define UNKNOWN_PATH "the trace does not show which way it went from here"

struct slice {
	struct call_frame *root;
	struct tracked_value tracked;
	const uint64_t *arguments;
	unsigned int conflicts;
};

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

static struct finding *finding_as(enum finding_kind kind, struct provenance stop,
				  struct finding *finding)
{
	finding->kind = kind;
	finding->stop = stop;
	return finding;
}

static struct finding *slice_ambiguous(const struct slice *slice, struct call_frame *frame,
				       uint32_t step)
{
	return finding_as(FINDING_AMBIGUOUS, (struct provenance){ .frame = frame, .step = step },
			  slice_need_probes(slice, frame, frame_step(frame, step)->instruction,
					    UNKNOWN_PATH));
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
	struct system_call made;

	if (step->gap && (step->call == MAP_NONE || provenance->instruction != step->instruction))
		return slice_ambiguous(slice, frame, provenance->step);
	if (step_makes_system_call(frame, provenance->step, &made)) {
		struct finding *finding =
			finding_new(frame, provenance->instruction, slice->tracked.number, NULL);

		finding->system_call = made;
		return finding_as(FINDING_SYSTEM_CALL, *provenance, finding);
	}
	if (!address)
		return finding_as(
			FINDING_SILENT_CALL, *provenance,
			slice_stop(slice, frame, provenance->instruction,
				   "it came out of a function called here that cannot be traced"));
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

static struct finding *finding_of_test(const struct slice *slice, struct call_frame *frame,
				       const struct decision *decision)
{
	const struct provenance *made = &slice->tracked.provenance;

	if (decision->doubt != MAP_NONE && !frame->function->fully_probed) {
		struct finding *doubtful = slice_ambiguous(slice, frame, decision->doubt);

		doubtful->instruction =
			doubtful->frame == frame ? decision->instruction : doubtful->instruction;
		return doubtful;
	}

	struct finding *finding =
		finding_new(frame, decision->instruction, slice->tracked.number, NULL);

	finding->step = decision->step;
	finding->made = made->frame == frame ? made->instruction : MAP_NONE;
	for (const struct call_frame *maker = made->frame; maker && maker != frame;
	     maker = maker->caller)
		if (maker->caller == frame)
			finding->maker = frame_step(frame, maker->caller_step)->instruction;
	finding->tested = decision->tested;
	finding->comparison = step_comparison(frame, decision->step);
	return finding;
}

/* A callee that receives the error as an argument and may or may not return it; or NULL. */
static struct call_frame *frame_find_error_filter(const struct call_frame *frame,
						  const struct tracked_value *tracked)
{
	array_each (struct frame_step, step, frame->steps) {
		struct call_frame *callee = step->followed ? step->callee : NULL;

		if (callee && frame_argument_register(callee, tracked) != NO_REGISTER &&
		    frame_gives_tracked(callee, tracked) &&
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

static struct finding *slice_of_computed(const struct slice *slice)
{
	const struct provenance *made = &slice->tracked.provenance;
	struct call_frame *frame = made->frame;

	if (frame_step(frame, made->step)->gap)
		return slice_ambiguous(slice, frame, made->step);

	uint32_t test = branchless_test_find(frame, made->step);
	uint32_t step = test == MAP_NONE ? call_behind_step(frame, made->step) : test;

	if (step == MAP_NONE)
		return slice_need_probes(slice, frame, made->instruction,
					 "the error is computed here, with no test of its own");

	uint32_t instruction = frame_step(frame, step)->instruction;
	struct finding *finding =
		finding_new(frame, test == MAP_NONE ? made->instruction : instruction,
			    slice->tracked.number, NULL);

	finding->kind = test == MAP_NONE ? FINDING_CONVERSION : FINDING_TEST;
	finding->step = test == MAP_NONE ? made->step : step;
	finding->made = made->instruction;
	finding->tested = (struct provenance){ frame, step, instruction,
					       function_calls_at(frame->function, instruction)
						       ? FROM_CALL_RESULT
						       : FROM_INSTRUCTION };
	return finding;
}

static struct finding *slice_of_load(const struct slice *slice)
{
	const struct provenance *load = &slice->tracked.provenance;
	struct kernel_function *function = load->frame->function;

	if (frame_step(load->frame, load->step)->gap)
		return slice_ambiguous(slice, load->frame, load->step);
	if (function_reads_table_at(function, load->instruction)) {
		struct finding *finding =
			finding_new(load->frame, load->instruction, slice->tracked.number, NULL);

		finding->kind = FINDING_TABLE;
		finding->step = load->step;
		return finding;
	}
	return finding_as(
		FINDING_LOADED, *load,
		slice_stop(slice, load->frame, load->instruction,
			   "the error is read from memory here, and what stored it was not seen"));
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
		return slice_ambiguous(slice, frame, decision.step);
	if (decision.kind == DECISION_COMPUTED)
		return slice_of_computed(slice);

	struct finding *finding;

	if (decision.kind == DECISION_TEST) {
		finding = finding_of_test(slice, frame, &decision);
	} else {
		finding = finding_new(made->frame, made->instruction, slice->tracked.number, NULL);
		finding->made = made->instruction;
		finding->kind = FINDING_UNCONDITIONAL;
	}
	if (filter && !finding->inexact_reason)
		finding->inexact_reason =
			g_strdup_printf("the error was handed to %s, which could have dropped it",
					function_info_scope_name(filter->function->debuginfo, 0));
	return finding;
}

static struct finding *slice_impossible(const struct slice *slice)
{
	const struct provenance *provenance = &slice->tracked.provenance;
	bool has_place = provenance->frame && provenance->kind != FROM_ARGUMENT;

	return slice_need_probes(slice, has_place ? provenance->frame : slice->root,
				 has_place ? provenance->instruction : slice->root->function->first,
				 "the code up to here does not account for the error");
}

/* One pass of the interpreter. Returns NULL if it has added callees for another pass. */
static struct finding *slice_step(struct slice *slice)
{
	struct call_frame *root = slice->root;
	struct interpreter interpreter = {
		.wanted = slice->tracked.size >= 4 ? slice->tracked.number : 0,
		.conflicts = &slice->conflicts,
	};
	const struct provenance *provenance = &slice->tracked.provenance;
	struct abstract_state state;

	state_init(&state, root->function->code->semantics);
	state.sees_stores = code_is_program(root->function->code);
	state.sought = slice->tracked.number;
	state.sought_size = slice->tracked.size;
	if (slice->arguments)
		state_begin_syscall(&state, slice->arguments);
	else
		state_begin_call(&state, root);
	slice->conflicts = 0;
	interpreter_run(&interpreter, root, &state);

	struct abstract_value output = frame_output(root, &state);

	slice->tracked.provenance = output.provenance;
	if (value_is_excluded(&state, &output))
		return finding_as(FINDING_IMPOSSIBLE, *provenance, slice_impossible(slice));
	switch (provenance->kind) {
	case FROM_NOWHERE:
		return slice_impossible(slice);
	case FROM_ARGUMENT:
		return finding_as(FINDING_ARGUMENT, *provenance,
				  slice_stop(slice, root, root->function->first,
					     "the error was passed to this function"));
	case FROM_CALL_RESULT:
	case FROM_CALL_STORE:
		return slice_descend(slice);
	case FROM_INSTRUCTION:
		if (provenance->frame->function->disassembly->unprobeable &&
		    frame_follow_probed_callees(provenance->frame))
			return NULL;
		return slice_decide(slice);
	case FROM_MEMORY:
		return slice_of_load(slice);
	default:
		return frame_follow_probed_callees(provenance->frame)
			       ? NULL
			       : slice_ambiguous(slice, provenance->frame, provenance->step);
	}
}

struct finding *backward_slice(struct call_frame *root, const struct slice_goal *goal,
			       unsigned int *conflicts)
{
	struct slice slice = { .root = root,
			       .tracked = { .number = goal->number, .size = goal->size },
			       .arguments = goal->arguments };
	struct finding *finding = NULL;

	if (frame_defect(root))
		finding =
			slice_need_probes(&slice, root, root->function->first, frame_defect(root));
	for (int i = 0; i < MAX_PASSES && !finding; i++)
		finding = slice_step(&slice);
	if (!finding)
		finding = slice_stop(&slice, root, root->function->first,
				     "too many calls lead to it");
	finding->root = root;
	*conflicts = slice.conflicts;
	return finding;
}
