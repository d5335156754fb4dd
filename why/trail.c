#include "why/trail.h"

#include "why/decision.h"
#include "why/derivation.h"
#include "why/playback.h"

#define MAX_REPLAYS 256
#define MAX_CAUSES 8
/* Of a frame's latest calls that ran probed code, this many are replayed to settle its path. */
#define WITNESSES 4

#define UNKNOWN_PATH "the trace does not show which way it went from here"

struct search {
	struct frame *root;
	struct quarry quarry;
	int causes; /* how many findings enclose this one */
	const uint64_t *arguments;
};

static struct finding *search_run(struct search search);

struct finding *finding_new(struct frame *frame, uint32_t instruction, int64_t number, char *doubt)
{
	struct finding *finding = g_new(struct finding, 1);

	*finding = (struct finding){ .number = number,
				     .frame = frame,
				     .instruction = instruction,
				     .step = MAP_NONE,
				     .doubt = doubt,
				     .made = MAP_NONE,
				     .call = MAP_NONE };
	return finding;
}

struct finding *finding_nearest(struct frame *frame, uint32_t instruction, int64_t number,
				char *doubt)
{
	const struct routine *routine = frame->routine;

	if (routine->listing->unprobeable) {
		g_free(doubt);
		doubt = g_strdup_printf("it came out of %s, which cannot be probed: %s",
					body_scope_name(routine->body, 0),
					routine->listing->unprobeable);
	}
	for (; frame->routine->listing->unprobeable && frame->caller; frame = frame->caller)
		instruction = frame_step(frame->caller, frame->caller_step)->instruction;
	return finding_new(frame, instruction, number, doubt);
}

void finding_free(struct finding *finding)
{
	if (!finding)
		return;
	finding_free(finding->inner);
	g_free(finding->doubt);
	g_free(finding);
}

bool finding_tests_errno(const struct finding *finding)
{
	return finding->call != MAP_NONE && finding->result < 0 && finding->result >= -MAX_ERRNO &&
	       (finding->type.kind == RESULT_NUMBER || finding->type.kind == RESULT_POINTER);
}

static struct finding *search_stop(const struct search *search, struct frame *frame,
				   uint32_t instruction, const char *doubt)
{
	return finding_nearest(frame, instruction, search->quarry.number, g_strdup(doubt));
}

static struct finding *search_ask(const struct search *search, struct frame *frame,
				  uint32_t instruction, const char *doubt)
{
	struct finding *finding = search_stop(search, frame, instruction, doubt);

	finding->wants = frame;
	return finding;
}

/* Why the frame's path cannot be trusted, or NULL. */
static const char *frame_flaw(const struct frame *frame)
{
	if (frame->broken)
		return "the trace does not fit this function's code, which may have been patched";
	if (frame->recursive && !frame->routine->whole)
		return "the function called itself, and the trace does not tell the calls apart";
	return NULL;
}

static bool frame_can_be_probed(const struct frame *frame)
{
	return !frame->routine->whole && !frame->routine->listing->unprobeable;
}

/* Nothing marks where a call ends, so a silent one may seem to make the calls of the one before. */
static bool call_is_delimited(const struct frame *frame, const struct step *step)
{
	if (step->call != MAP_NONE || step->after < frame->span.first ||
	    event_at(frame->events, step->after)->routine)
		return true;
	for (uint32_t i = step->after + 1; i < step->before; i++)
		if (!event_at(frame->events, i)->routine &&
		    routine_find(step->callee->routine,
				 event_at(frame->events, i)->return_address - 1) != MAP_NONE)
			return !frame_can_be_probed(frame);
	return true;
}

/* Has the next replay go through the call that the quarry came from. NULL if it will. */
static struct finding *search_descend(const struct search *search)
{
	const struct source *source = &search->quarry.source;
	struct frame *frame = source->frame;
	struct step *step = frame_step(frame, source->step);
	uint64_t address = frame_callee_address(frame, source->step);

	if (step->gap && (step->call == MAP_NONE || source->instruction != step->instruction))
		return search_ask(search, frame, source->instruction,
				  "it came out of a call here that cannot be traced");
	if (!address)
		return search_stop(search, frame, source->instruction,
				   "it came out of a function called here that cannot be traced");
	if (!frame_descend(frame, source->step))
		return finding_nearest(frame, source->instruction, search->quarry.number,
				       code_explain_absence(frame->routine->code, address));
	if (!call_is_delimited(frame, step))
		return search_ask(search, frame, source->instruction, UNKNOWN_PATH);
	if (frame_flaw(step->callee))
		return search_ask(search, step->callee, step->callee->routine->first,
				  frame_flaw(step->callee));
	step->followed = true;
	return NULL;
}

static bool call_ran_probed_code(const struct frame *frame, uint32_t index)
{
	const struct step *step = frame_step(frame, index);
	uint32_t end = frame->span.first + frame->span.count;

	if (index + 1 < frame->steps->len)
		end = MIN(step[1].hit, step[1].before);
	for (uint32_t i = step->call; i < end; i++)
		if (event_at(frame->events, i)->routine)
			return true;
	return false;
}

/*
 * What a probed callee returned can show which way its caller went. Tells whether there were such
 * callees that are not followed yet.
 */
static bool frame_follow_witnesses(struct frame *frame)
{
	bool any = false;
	int count = 0;

	for (uint32_t i = frame->steps->len - frame->goes_on; count < WITNESSES && i-- > 0;) {
		struct step *step = frame_step(frame, i);

		if (!call_ran_probed_code(frame, i) || !frame_descend(frame, i) ||
		    frame_flaw(step->callee))
			continue;
		count++;
		any |= frame_follow_witnesses(step->callee) || !step->followed;
		step->followed = true;
	}
	return any;
}

/* Failing proof, a probed callee that made the same error is nearer than the frame itself. */
static struct finding *search_give_up(const struct search *search)
{
	const struct source *source = &search->quarry.source;
	struct frame *frame = source->frame;

	for (uint32_t i = MIN(source->step + 1, frame->steps->len); i-- > 0;) {
		struct frame *callee = frame_step(frame, i)->callee;

		if (!frame_step(frame, i)->followed ||
		    !datum_is(&callee->exit->registers[frame_outlet(callee)], search->quarry.number,
			      search->quarry.size))
			continue;

		struct finding *finding =
			search_run((struct search){ callee, search->quarry, search->causes, NULL });

		finding->wants = frame;
		if (!finding->doubt)
			finding->doubt = g_strdup_printf(
				"this made the same error, but %s may have made its own afterwards",
				body_scope_name(frame->routine->body, 0));
		return finding;
	}
	return search_ask(search, frame, source->instruction, UNKNOWN_PATH);
}

static void finding_add_cause(struct finding *finding, const struct search *search, uint32_t step)
{
	struct frame *frame = finding->frame;
	uint64_t address = frame_step(frame, step)->gap ? 0 : frame_callee_address(frame, step);
	struct frame *callee = address ? frame_descend(frame, step) : NULL;
	uint64_t result;

	if (!callee)
		return;
	finding->type = scope_result(callee->routine->body, 0);
	if (!frame_call_result(frame, step, &result)) {
		/* If it was an errno, the origin is further down. */
		if ((finding->type.kind == RESULT_NUMBER || finding->type.kind == RESULT_POINTER) &&
		    !callee->routine->listing->unprobeable)
			finding->wants = frame;
		return;
	}
	if (finding->type.kind == RESULT_NOTHING)
		return;
	finding->call = step;
	finding->result = sign_extend(result, finding->type.size);
	if (search->causes == MAX_CAUSES ||
	    (finding->result && finding->type.kind != RESULT_TRUTH &&
	     !finding_tests_errno(finding)))
		return;

	struct quarry quarry = { finding->result,
				 finding->result ? MIN(finding->type.size, 4) : finding->type.size,
				 { 0 } };

	finding->inner = search_run((struct search){ callee, quarry, search->causes + 1, NULL });
	if (finding_tests_errno(finding))
		finding->wants = finding->wants ?: finding->inner->wants;
}

static struct finding *finding_of_test(const struct search *search, struct frame *frame,
				       const struct decision *decision)
{
	const struct source *made = &search->quarry.source;
	struct finding *finding =
		finding_new(frame, decision->instruction, search->quarry.number, NULL);

	finding->step = decision->step;
	finding->made = made->frame == frame ? made->instruction : MAP_NONE;
	if (decision->tentative && !frame->routine->whole) {
		finding_free(finding);
		return search_ask(search, frame, decision->instruction,
				  "this test may only have passed on what an earlier one decided");
	}
	if (decision->tested.kind == SOURCE_RETURNED && decision->tested.frame == frame)
		finding_add_cause(finding, search, decision->tested.step);
	return finding;
}

/* A callee that is handed the error, and may or may not hand it back; or NULL. */
static struct frame *frame_find_judge(const struct frame *frame, const struct quarry *quarry)
{
	array_each (struct step, step, frame->steps) {
		struct frame *callee = step->followed ? step->callee : NULL;

		if (callee && frame_inlet(callee, quarry) != NO_REGISTER &&
		    source_equal(&callee->exit->registers[frame_outlet(callee)].source,
				 &quarry->source) &&
		    decision_find(callee, quarry).kind != DECISION_NONE)
			return callee;
	}
	return NULL;
}

/* A function that always fails is the origin if a pointer led to it, else a way to say "fail". */
static bool frame_was_called_by_name(const struct search *search, const struct frame *frame)
{
	if (frame == search->root)
		return false;

	const struct step *call = frame_step(frame->caller, frame->caller_step);

	return !call->gap && routine_call(frame->caller->routine, call->instruction)->callee;
}

static struct finding *search_derive(const struct search *search)
{
	const struct source *made = &search->quarry.source;
	uint32_t step = derivation_find_test(made->frame, made->step);

	if (step == MAP_NONE)
		return search_ask(search, made->frame, made->instruction,
				  "the error is computed here, with no test of its own");

	struct decision decision = { DECISION_TEST,
				     step,
				     frame_step(made->frame, step)->instruction,
				     { made->frame, step, 0, SOURCE_MADE },
				     false };

	if (routine_calls_at(made->frame->routine, decision.instruction))
		decision.tested.kind = SOURCE_RETURNED;
	return finding_of_test(search, made->frame, &decision);
}

static struct finding *search_decide(const struct search *search)
{
	const struct source *made = &search->quarry.source;
	struct frame *frame = made->frame, *judge = frame_find_judge(frame, &search->quarry);
	struct decision decision = decision_find(frame, &search->quarry);

	while (decision.kind == DECISION_NONE && frame_was_called_by_name(search, frame)) {
		frame = frame->caller;
		decision = decision_find(frame, &search->quarry);
	}
	if (decision.kind == DECISION_IN_GAP)
		return search_ask(search, frame, decision.instruction, UNKNOWN_PATH);
	if (decision.kind == DECISION_COMPUTED)
		return search_derive(search);

	struct finding *finding;

	if (decision.kind == DECISION_TEST) {
		finding = finding_of_test(search, frame, &decision);
	} else {
		finding = finding_new(made->frame, made->instruction, search->quarry.number, NULL);
		finding->made = made->instruction;
		finding->unconditional = true;
	}
	if (judge && !finding->doubt)
		finding->doubt =
			g_strdup_printf("the error was handed to %s, which could have dropped it",
					body_scope_name(judge->routine->body, 0));
	return finding;
}

/* One replay. NULL if it has shown where the next is to go. */
static struct finding *search_step(struct search *search)
{
	struct frame *root = search->root;
	struct playback playback = { .wanted =
					     search->quarry.size >= 4 ? search->quarry.number : 0 };
	const struct source *source = &search->quarry.source;
	struct state state;

	state_init(&state, root->routine->code->isa);
	if (search->arguments)
		state_begin_syscall(&state, search->arguments);
	playback_run(&playback, root, &state);

	const struct datum *outlet = &state.registers[frame_outlet(root)];
	bool contradicts = outlet->kind == DATUM_NUMBER &&
			   !datum_is(outlet, search->quarry.number, search->quarry.size);

	search->quarry.source = outlet->source;
	if (contradicts || source->kind == SOURCE_NONE)
		return search_ask(search, source->frame ?: root,
				  source->frame ? source->instruction : root->routine->first,
				  "the code up to here does not account for the error");
	switch (source->kind) {
	case SOURCE_RETURNED:
	case SOURCE_WRITTEN:
		return search_descend(search);
	case SOURCE_MADE:
		if (source->frame->routine->listing->unprobeable &&
		    frame_follow_witnesses(source->frame))
			return NULL;
		return search_decide(search);
	case SOURCE_LOADED:
		return search_stop(
			search, source->frame, source->instruction,
			"the error is read from memory here; what stored it is not traced");
	default:
		return frame_follow_witnesses(source->frame) ? NULL : search_give_up(search);
	}
}

static struct finding *search_run(struct search search)
{
	struct frame *root = search.root;
	struct finding *finding = NULL;

	if (frame_flaw(root))
		return search_ask(&search, root, root->routine->first, frame_flaw(root));
	for (int i = 0; i < MAX_REPLAYS && !finding; i++)
		finding = search_step(&search);
	return finding
		       ?: search_stop(&search, root, root->routine->first,
				      "too many calls lead to it");
}

struct finding *trail_follow(struct frame *root, int64_t number, const uint64_t *arguments)
{
	if (!root->routine->operations)
		return trail_follow_returns(root, number);
	if (!g_str_has_prefix(root->routine->body->symbol,
			      root->routine->code->isa->handler_prefix))
		arguments = NULL;
	return search_run((struct search){ root, { number, 4, { 0 } }, 0, arguments });
}
