#include "why/path_interpreter.h"

#include "why/indirect_reads.h"

#define MAX_SETTLED_STEPS 100000

struct gap_join {
	const struct exploration *exploration;
	struct abstract_state state;
	bool arrived;
};

static void join_arrive(void *context, const struct abstract_state *state, uint32_t at,
			bool marked G_GNUC_UNUSED)
{
	struct gap_join *join = context;

	if (at != join->exploration->end)
		return;
	if (join->arrived)
		state_join(&join->state, state, join->exploration->wanted, join->exploration->here);
	else
		join->state = *state;
	join->arrived = true;
}

static void state_forget_all(struct abstract_state *state, struct provenance here)
{
	here.kind = FROM_SEVERAL;
	for (int i = 0; i < state->semantics->register_count; i++)
		state->registers[i] = (struct abstract_value){ .provenance = here };
	for (uint32_t i = 0; i < state->slot_count; i++)
		state->slots[i].value = (struct abstract_value){ .provenance = here };
	state->flags_known = 0;
	state->tested = here;
	state->subject = (struct comparison_subject){ 0 };
}

/* Returns false if no path through the gap is feasible. */
static bool gap_cross(struct exploration exploration, const struct frame_step *step,
		      struct abstract_state *state)
{
	struct gap_join join = { &exploration, *state, step->gap_end == step->instruction };

	exploration.allowed = step->gap;
	exploration.end = step->gap_end;
	exploration.arrive = join_arrive;
	exploration.context = &join;

	bool complete = explore(&exploration, step->instruction, state);

	if (complete && join.arrived)
		*state = join.state;
	else
		state_forget_all(state, exploration.here);
	return join.arrived || !complete;
}

static void register_sample(struct abstract_value *value, uint64_t bits, struct provenance here)
{
	if (value->kind == ABSTRACT_STACK)
		return;
	/* Code that was patched at run time, as by BPF, may contradict the file. The probe wins. */
	if (value->kind == ABSTRACT_NUMBER && !value_is(value, bits, MIN(value->size, 4)))
		value->provenance = here;
	*value = (struct abstract_value){
		.bits = bits, .kind = ABSTRACT_NUMBER, .size = 8, .provenance = value->provenance
	};
}

static void sample_take(struct abstract_state *state, const struct trace_event *hit,
			struct provenance here)
{
	register_sample(&state->registers[state->semantics->result], hit->result, here);
	for (int i = 0; hit->sample && i < hit->sample->register_count; i++)
		register_sample(&state->registers[i], hit->sample->registers[i], here);
}

static uint32_t successor_taken(const struct call_frame *frame, uint32_t index,
				const struct abstract_state *state)
{
	const struct frame_step *step = frame_step(frame, index);
	const struct operation *operation = &frame->function->operations[step->instruction];

	if (!operation_selects(operation))
		return frame_next(frame, index);
	if (step_outcome(frame, index) != TRUTH_UNKNOWN)
		return step_outcome(frame, index);
	return state_condition(state, operation);
}

static bool successor_is_feasible(const struct operation *operation, uint32_t instruction,
				  uint32_t successor, const struct abstract_state *state)
{
	enum truth truth = state_condition(state, operation);

	if (operation_selects(operation))
		return truth == TRUTH_UNKNOWN || successor == TRUTH_UNKNOWN || truth == successor;
	return truth == TRUTH_UNKNOWN || (truth == TRUTH_YES) == (successor != instruction + 1);
}

static void select_join_both(const struct exploration *exploration, struct abstract_state *state,
			     uint32_t index)
{
	struct abstract_state other = *state;

	explore_step(exploration, state, index, TRUTH_NO);
	explore_step(exploration, &other, index, TRUTH_YES);
	state_join(state, &other, exploration->wanted, exploration->here);
}

static void call_follow(const struct interpreter *interpreter, const struct call_frame *frame,
			const struct frame_step *step, struct abstract_state *state)
{
	const struct kernel_function *function = frame->function;
	struct operation tail_call = { .clobbers = 1U << state->semantics->result };
	bool tail = step->gap || disassembly_at(function->disassembly, step->instruction)->kind !=
					 INSTRUCTION_CALL;
	struct abstract_state before = *state;

	state_enter(state, tail);
	interpreter_run(interpreter, step->callee, state);
	state_leave(state, &before, tail ? &tail_call : &function->operations[step->instruction]);
}

static void step_run(const struct interpreter *interpreter, struct call_frame *frame,
		     uint32_t index, struct abstract_state *state)
{
	const struct frame_step *step = frame_step(frame, index);
	struct exploration exploration = { .function = frame->function,
					   .here = { frame, index, step->instruction,
						     FROM_NOWHERE },
					   .wanted = interpreter->wanted,
					   .summaries = interpreter->summaries };
	uint32_t successors[MAX_SUCCESSORS], successor = successor_taken(frame, index, state);
	bool followed = step->followed && !interpreter->local_only, feasible = true;

	if (step->hit != MAP_NONE && !interpreter->local_only)
		sample_take(state, event_at(frame->events, step->hit), exploration.here);
	if (interpreter->at_step)
		interpreter->at_step(interpreter->context, frame, index, state);
	if (interpreter->conflicts && !step->gap)
		feasible = successor_is_feasible(&frame->function->operations[step->instruction],
						 step->instruction, successor, state);
	if (interpreter->at_fork &&
	    (step->gap ||
	     explore_successors(frame->function, state, step->instruction, successors) > 1))
		interpreter->at_fork(interpreter->context, index, successor, state);
	if (step->gap)
		feasible = gap_cross(exploration, step, state);
	else if (successor == TRUTH_UNKNOWN &&
		 operation_selects(&frame->function->operations[step->instruction]))
		select_join_both(&exploration, state, step->instruction);
	else if (!followed)
		explore_step(&exploration, state, step->instruction, successor);
	if (interpreter->conflicts && !feasible)
		++*interpreter->conflicts;
	if (followed) {
		call_follow(interpreter, frame, step, state);
	} else if (step->gap && step->call != MAP_NONE) {
		/* Whichever of several jumps led there, the callee is known. */
		exploration.here.kind = FROM_CALL_RESULT;
		state->registers[state->semantics->result] =
			(struct abstract_value){ .provenance = exploration.here };
	}
}

/* The only successor of a gap's first instruction that is feasible in `state`, or MAP_NONE. */
static uint32_t gap_only_successor(const struct kernel_function *function,
				   const struct frame_step *step,
				   const struct abstract_state *state)
{
	uint32_t successors[MAX_SUCCESSORS], only = MAP_NONE;

	if (operation_selects(&function->operations[step->instruction]))
		return step->instruction + 1;
	for (uint32_t i = explore_successors(function, state, step->instruction, successors);
	     i-- > 0;) {
		if (successors[i] != step->gap_end &&
		    (successors[i] == function->count || !step->gap[successors[i]]))
			continue;
		if (only != MAP_NONE)
			return MAP_NONE;
		only = successors[i];
	}
	return only;
}

/* Where probes are not allowed, known values such as the call's arguments may resolve a gap. */
static void step_settle(struct call_frame *frame, uint32_t index,
			const struct abstract_state *state)
{
	struct frame_step *step = frame_step(frame, index);
	const struct operation *operation = &frame->function->operations[step->instruction];
	enum truth truth = state_condition(state, operation);

	if (step->gap) {
		uint32_t next = gap_only_successor(frame->function, step, state);

		if (next == MAP_NONE || step->call != MAP_NONE ||
		    step->instruction == step->gap_end || frame->steps->len > MAX_SETTLED_STEPS)
			return;
		frame_narrow_gap(frame, index, next);
	}
	if (operation_selects(operation) && truth != TRUTH_UNKNOWN) {
		frame_step(frame, index)->settled = true;
		frame_step(frame, index)->holds = truth == TRUTH_YES;
	}
}

static void state_keep(struct abstract_state **kept, const struct abstract_state *state)
{
	g_free(*kept);
	*kept = g_memdup2(state, sizeof(*state));
}

void interpreter_run(const struct interpreter *interpreter, struct call_frame *frame,
		     struct abstract_state *state)
{
	if (!interpreter->local_only)
		state_keep(&frame->entry, state);
	for (uint32_t i = 0; i + frame->unfinished < frame->steps->len; i++) {
		if (!interpreter->local_only && frame->function->disassembly->unprobeable) {
			indirect_reads_apply(frame, i, state);
			step_settle(frame, i, state);
		}
		step_run(interpreter, frame, i, state);
	}
	state->memory = NULL;
	if (!interpreter->local_only)
		state_keep(&frame->exit, state);
}
