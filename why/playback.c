#include "why/playback.h"

#define MAX_SETTLED_STEPS 100000

struct crossing {
	const struct exploration *exploration;
	struct state state;
	bool arrived;
};

static void crossing_arrive(void *context, const struct state *state, uint32_t at,
			    bool marked G_GNUC_UNUSED)
{
	struct crossing *crossing = context;

	if (at != crossing->exploration->end)
		return;
	if (crossing->arrived)
		state_join(&crossing->state, state, crossing->exploration->wanted,
			   crossing->exploration->here);
	else
		crossing->state = *state;
	crossing->arrived = true;
}

static void state_lose(struct state *state, struct source here)
{
	here.kind = SOURCE_MIXED;
	for (int i = 0; i < REGISTERS; i++)
		state->registers[i] = (struct datum){ .source = here };
	for (uint32_t i = 0; i < state->slot_count; i++)
		state->slots[i].datum = (struct datum){ .source = here };
	state->flags_known = 0;
	state->tested = here;
}

static void gap_cross(struct exploration exploration, const struct step *step, struct state *state)
{
	struct crossing crossing = { &exploration, *state, step->gap_end == step->instruction };

	exploration.allowed = step->gap;
	exploration.end = step->gap_end;
	exploration.arrive = crossing_arrive;
	exploration.context = &crossing;
	if (explore(&exploration, step->instruction, state) && crossing.arrived)
		*state = crossing.state;
	else
		state_lose(state, exploration.here);
}

static void sample_take(struct state *state, uint64_t sample, struct source here)
{
	struct datum *result = &state->registers[state->isa->result];

	if (result->kind == DATUM_STACK)
		return;
	/* Code that was replaced as the kernel ran, as by BPF, does not do what its file says. */
	if (result->kind == DATUM_NUMBER && !datum_is(result, sample, MIN(result->size, 4)))
		result->source = here;
	*result = (struct datum){ sample, DATUM_NUMBER, 8, result->source };
}

static uint32_t way_taken(const struct frame *frame, uint32_t index, const struct state *state)
{
	const struct step *step = frame_step(frame, index);
	const struct operation *operation = &frame->routine->operations[step->instruction];

	if (!operation_chooses(operation))
		return frame_next(frame, index);
	if (step->settled)
		return step->holds;
	if (step->hit == MAP_NONE)
		return condition_holds(operation->condition, state->flags, state->flags_known);
	return condition_holds(operation->condition, event_at(frame->events, step->hit)->flags,
			       FLAGS_ALL);
}

static void choice_blur(const struct exploration *exploration, struct state *state, uint32_t index)
{
	struct state other = *state;

	explore_step(exploration, state, index, TRUTH_NO);
	explore_step(exploration, &other, index, TRUTH_YES);
	state_join(state, &other, exploration->wanted, exploration->here);
}

static void call_follow(const struct playback *playback, const struct frame *frame,
			const struct step *step, struct state *state)
{
	const struct routine *routine = frame->routine;
	struct operation tail_call = { .spoils = 1U << state->isa->result };
	bool tail = step->gap ||
		    listing_at(routine->listing, step->instruction)->kind != INSTRUCTION_CALL;
	struct state before = *state;

	state_enter(state, tail);
	playback_run(playback, step->callee, state);
	state_leave(state, &before, tail ? &tail_call : &routine->operations[step->instruction]);
}

static void step_run(const struct playback *playback, struct frame *frame, uint32_t index,
		     struct state *state)
{
	const struct step *step = frame_step(frame, index);
	struct exploration exploration = { .routine = frame->routine,
					   .here = { frame, index, step->instruction, SOURCE_NONE },
					   .wanted = playback->wanted,
					   .summaries = playback->summaries };
	uint32_t ways[MAX_WAYS], way = way_taken(frame, index, state);
	bool followed = step->followed && !playback->alone;

	if (step->hit != MAP_NONE && !playback->alone)
		sample_take(state, event_at(frame->events, step->hit)->result, exploration.here);
	if (playback->at_fork &&
	    (step->gap || explore_ways(frame->routine, state, step->instruction, ways) > 1))
		playback->at_fork(playback->context, index, way, state);
	if (step->gap)
		gap_cross(exploration, step, state);
	else if (way == TRUTH_UNKNOWN &&
		 operation_chooses(&frame->routine->operations[step->instruction]))
		choice_blur(&exploration, state, step->instruction);
	else if (!followed)
		explore_step(&exploration, state, step->instruction, way);
	if (followed) {
		call_follow(playback, frame, step, state);
	} else if (step->gap && step->call != MAP_NONE) {
		/* Whichever of several jumps led there, the callee is known. */
		exploration.here.kind = SOURCE_RETURNED;
		state->registers[state->isa->result] = (struct datum){ .source = exploration.here };
	}
}

/* The one way on from the start of a gap that `state` leaves open, or MAP_NONE. */
static uint32_t gap_only_way(const struct routine *routine, const struct step *step,
			     const struct state *state)
{
	uint32_t ways[MAX_WAYS], only = MAP_NONE;

	if (operation_chooses(&routine->operations[step->instruction]))
		return step->instruction + 1;
	for (uint32_t i = explore_ways(routine, state, step->instruction, ways); i-- > 0;) {
		if (ways[i] != step->gap_end && (ways[i] == routine->count || !step->gap[ways[i]]))
			continue;
		if (only != MAP_NONE)
			return MAP_NONE;
		only = ways[i];
	}
	return only;
}

/* Where no probe can show the path, values may: those of the system call's arguments, above all. */
static void step_settle(struct frame *frame, uint32_t index, const struct state *state)
{
	struct step *step = frame_step(frame, index);
	const struct operation *operation = &frame->routine->operations[step->instruction];
	enum truth truth = condition_holds(operation->condition, state->flags, state->flags_known);

	if (step->gap) {
		uint32_t next = gap_only_way(frame->routine, step, state);

		if (next == MAP_NONE || step->call != MAP_NONE ||
		    step->instruction == step->gap_end || frame->steps->len > MAX_SETTLED_STEPS)
			return;
		frame_narrow_gap(frame, index, next);
	}
	if (operation_chooses(operation) && truth != TRUTH_UNKNOWN) {
		frame_step(frame, index)->settled = true;
		frame_step(frame, index)->holds = truth == TRUTH_YES;
	}
}

static void state_keep(struct state **kept, const struct state *state)
{
	g_free(*kept);
	*kept = g_memdup2(state, sizeof(*state));
}

void playback_run(const struct playback *playback, struct frame *frame, struct state *state)
{
	if (!playback->alone)
		state_keep(&frame->entry, state);
	for (uint32_t i = 0; i + frame->goes_on < frame->steps->len; i++) {
		if (!playback->alone && frame->routine->listing->unprobeable)
			step_settle(frame, i, state);
		step_run(playback, frame, i, state);
	}
	if (!playback->alone)
		state_keep(&frame->exit, state);
}
