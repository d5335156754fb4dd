#include "why/decision.h"

#include "why/playback.h"

/* A deciding test is never further than this from the end of a path, but for a clean-up loop. */
#define MAX_FORKS 2048
#define NETLINK_ERROR_ARGUMENT 2

struct fork {
	uint32_t step, way;
	struct state state;
};

struct decider {
	struct frame *frame;
	const struct quarry *quarry;
	const struct slot *slot; /* the caller's variable that takes the quarry, or NULL */
	struct datum result;	 /* with a slot: the constant that is returned beside it */
	GArray *summaries, *forced;
	GQueue forks; /* the latest first */
	bool forks_dropped;
};

struct outcome {
	const struct decider *decider;
	bool differs;
	bool marked_fails, marked_succeeds; /* of the paths that differ and took the marker */
};

uint8_t frame_outlet(const struct frame *frame)
{
	const struct isa *isa = frame->routine->code->isa;

	return frame->goes_on ? isa->arguments[NETLINK_ERROR_ARGUMENT] : isa->result;
}

static bool datum_is_quarry(const struct datum *datum, const struct quarry *quarry)
{
	return source_equal(&datum->source, &quarry->source);
}

uint8_t frame_inlet(const struct frame *frame, const struct quarry *quarry)
{
	const struct isa *isa = frame->entry->isa;

	for (int i = 0; i < ARGUMENTS; i++)
		if (datum_is_quarry(&frame->entry->registers[isa->arguments[i]], quarry))
			return isa->arguments[i];
	return NO_REGISTER;
}

static const struct slot *slot_find(const struct frame *frame, const struct quarry *quarry)
{
	const struct state *exit = frame->exit;

	if (datum_is_quarry(&exit->registers[frame_outlet(frame)], quarry))
		return NULL;
	for (uint32_t i = 0; i < exit->slot_count; i++)
		if (exit->slots[i].offset >= exit->frame_top &&
		    datum_is_quarry(&exit->slots[i].datum, quarry))
			return &exit->slots[i];
	return NULL;
}

static void summaries_find(struct decider *decider)
{
	array_each (struct step, step, decider->frame->steps) {
		const struct frame *callee = step->followed ? step->callee : NULL;

		if (callee && datum_is_quarry(&callee->exit->registers[frame_outlet(callee)],
					      decider->quarry))
			array_add(struct summary, decider->summaries, step->instruction,
				  frame_inlet(callee, decider->quarry), decider->quarry->number);
	}
}

/* A test of an argument is a choice here, even if the caller always passes the same. */
static void datum_make_local(struct datum *datum, const struct quarry *quarry)
{
	if (datum->kind != DATUM_STACK && !datum_is_quarry(datum, quarry))
		*datum = (struct datum){ 0 };
}

static void fork_note(void *context, uint32_t step, uint32_t way, const struct state *state)
{
	struct decider *decider = context;
	struct fork *fork = g_new(struct fork, 1);

	*fork = (struct fork){ step, way, *state };
	g_queue_push_head(&decider->forks, fork);
	if (decider->forks.length > MAX_FORKS) {
		g_free(g_queue_pop_tail(&decider->forks));
		decider->forks_dropped = true;
	}
}

static struct datum outlet_read(const struct decider *decider, const struct state *state)
{
	if (!decider->slot)
		return state->registers[frame_outlet(decider->frame)];

	const struct slot *slot = state_slot(state, decider->slot->offset);

	return slot ? slot->datum : (struct datum){ 0 };
}

/* Gives what is in the outlet at the end. */
static struct datum replay_alone(struct decider *decider)
{
	struct frame *frame = decider->frame;
	struct playback playback = { 0, true, decider->summaries, fork_note, decider };
	struct result_type type = scope_result(frame->routine->body, 0);
	struct state state = *frame->entry;

	for (int i = 0; i < REGISTERS; i++)
		datum_make_local(&state.registers[i], decider->quarry);
	for (uint32_t i = 0; i < state.slot_count; i++)
		datum_make_local(&state.slots[i].datum, decider->quarry);
	playback_run(&playback, frame, &state);
	if (decider->slot && type.kind != RESULT_NOTHING) {
		decider->result = state.registers[state.isa->result];
		decider->result.size = MIN(decider->result.size, type.size);
	}
	return outlet_read(decider, &state);
}

static bool outlet_holds_quarry(const struct decider *decider, const struct datum *outlet)
{
	const struct quarry *quarry = decider->quarry;

	/* A caller may supply the sign. */
	return datum_is(outlet, quarry->number, quarry->size) ||
	       datum_is(outlet, -quarry->number, quarry->size);
}

static void outcome_arrive(void *context, const struct state *state, uint32_t at, bool marked)
{
	struct outcome *outcome = context;
	const struct decider *decider = outcome->decider;
	const struct datum *result = &decider->result;
	struct datum outlet = outlet_read(decider, state);
	bool left_early = decider->frame->goes_on && at == decider->frame->routine->count;

	if (!left_early && outlet_holds_quarry(decider, &outlet) &&
	    (result->kind != DATUM_NUMBER ||
	     datum_is(&state->registers[state->isa->result], result->bits, result->size)))
		return;
	outcome->differs = true;
	if (marked && datum_is_errno(&outlet))
		outcome->marked_fails = true;
	else if (marked)
		outcome->marked_succeeds = true;
}

static struct choice fork_choice(const struct decider *decider, const struct fork *fork)
{
	return (struct choice){ frame_step(decider->frame, fork->step)->instruction, fork->way };
}

/* Without a marker: what could have come of the fork. With one: of its other ways alone. */
static struct outcome fork_explore(const struct decider *decider, const struct fork *fork,
				   const struct choice *marker)
{
	const struct frame *frame = decider->frame;
	struct choice choice = fork_choice(decider, fork);
	struct outcome outcome = { .decider = decider };
	struct exploration exploration = {
		.routine = frame->routine,
		.summaries = decider->summaries,
		.forced = marker ? NULL : decider->forced,
		.avoided = marker ? &choice : NULL,
		.marker = marker,
		.end = frame->goes_on ? frame_step(frame, frame->steps->len - 1)->instruction
				      : frame->routine->count,
		.arrive = outcome_arrive,
		.context = &outcome,
	};

	/* A loop in a gap may have run before the call that ends the frame. */
	if (choice.instruction != exploration.end &&
	    !explore(&exploration, choice.instruction, &fork->state))
		outcome.differs = true;
	return outcome;
}

/* The first of these forks, and so the latest, from which another outcome was possible. */
static const GList *forks_find_open(const struct decider *decider, const GList *forks)
{
	while (forks && !fork_explore(decider, forks->data, NULL).differs)
		forks = forks->next;
	return forks;
}

static bool fork_is_blurred(const struct decider *decider, const struct fork *fork)
{
	const struct step *step = frame_step(decider->frame, fork->step);

	return step->gap ||
	       (operation_chooses(&decider->frame->routine->operations[step->instruction]) &&
		fork->way == TRUTH_UNKNOWN);
}

/*
 * Code on the way out may be able to replace an error that is already made:
 *
 *	out:	if (copy_to_user(...))
 *			ret = -EFAULT;
 *
 * Such a test decided nothing, which shows in that a call that succeeds goes the same way there.
 * Nor did the end of a search loop that a match would have run into as well.
 */
static const struct fork *forks_skip_shared(struct decider *decider, const GList *latest,
					    uint32_t made_step, bool *tentative)
{
	const struct fork *best = latest->data;

	while (made_step < ((const struct fork *)latest->data)->step) {
		struct choice marker = fork_choice(decider, best);

		g_array_append_vals(decider->forced,
				    (struct choice[]){ fork_choice(decider, latest->data) }, 1);
		latest = forks_find_open(decider, latest->next);
		*tentative |= latest && fork_is_blurred(decider, latest->data);
		if (!latest || fork_is_blurred(decider, latest->data))
			break;

		struct outcome outcome = fork_explore(decider, latest->data, &marker);

		if (outcome.marked_succeeds)
			best = latest->data;
		else if (!outcome.marked_fails)
			break;
	}
	return best;
}

static struct decision decision_of(const struct decider *decider, const struct fork *fork)
{
	const struct routine *routine = decider->frame->routine;
	uint32_t instruction = frame_step(decider->frame, fork->step)->instruction;
	const struct operation *operation = &routine->operations[instruction];
	struct decision decision = { DECISION_TEST, fork->step, instruction, { 0 }, false };

	if (fork_is_blurred(decider, fork))
		decision.kind = DECISION_IN_GAP;
	if (operation->condition <= CONDITION_UNKNOWN + 1)
		return decision;
	decision.tested = fork->state.tested;
	decision.tentative = decision.tested.kind == SOURCE_MIXED;
	/* The compiler puts a conditional move down to the line that uses its result. */
	if (fork->state.comparison != MAP_NONE &&
	    (operation_chooses(operation) || !routine_place(routine, instruction).line))
		decision.instruction = fork->state.comparison;
	return decision;
}

static struct decision decider_run(struct decider *decider)
{
	struct datum outlet = replay_alone(decider);
	bool tentative = false;

	if (!outlet_holds_quarry(decider, &outlet))
		return (struct decision){ .kind = outlet.source.kind == SOURCE_MIXED
							  ? DECISION_IN_GAP
							  : DECISION_COMPUTED,
					  .step = outlet.source.step,
					  .instruction = outlet.source.instruction };

	const GList *latest = forks_find_open(decider, decider->forks.head);

	if (!latest && !decider->forks_dropped)
		return (struct decision){ .kind = DECISION_NONE };

	const struct fork *fork = (latest ?: decider->forks.tail)->data;

	if (latest && !fork_is_blurred(decider, fork))
		fork = forks_skip_shared(
			decider, latest,
			outlet.source.frame == decider->frame ? outlet.source.step : 0, &tentative);

	struct decision decision = decision_of(decider, fork);

	decision.kind = latest ? decision.kind : DECISION_IN_GAP;
	decision.tentative |= tentative;
	return decision;
}

struct decision decision_find(struct frame *frame, const struct quarry *quarry)
{
	g_autoptr(GArray) summaries = array_new(struct summary);
	g_autoptr(GArray) forced = array_new(struct choice);
	struct decider decider = { .frame = frame,
				   .quarry = quarry,
				   .slot = slot_find(frame, quarry),
				   .summaries = summaries,
				   .forced = forced };

	summaries_find(&decider);

	struct decision decision = decider_run(&decider);

	g_queue_clear_full(&decider.forks, g_free);
	return decision;
}
