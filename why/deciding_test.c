#include "why/deciding_test.h"

#include "why/path_interpreter.h"

/* Bounds memory. Only a clean-up loop puts more branches than this after the deciding test. */
#define MAX_FORKS 2048

struct branch_point {
	uint32_t step, successor;
	struct abstract_state state;
};

struct test_search {
	struct call_frame *frame;
	const struct tracked_value *tracked;
	const struct stack_slot *slot; /* the caller's variable that receives the value, or NULL */
	struct abstract_value result;  /* with a slot: the constant that is returned beside it */
	GArray *summaries, *forced;
	GQueue forks; /* the latest first */
	bool forks_dropped;
};

struct explored_outcome {
	const struct test_search *search;
	bool differs;
	bool marked_fails, marked_succeeds; /* of the paths that differ and took the marker */
};

static bool value_is_tracked(const struct abstract_value *value,
			     const struct tracked_value *tracked)
{
	return provenance_equal(&value->provenance, &tracked->provenance);
}

uint8_t frame_argument_register(const struct call_frame *frame, const struct tracked_value *tracked)
{
	const struct semantics *semantics = frame->entry->semantics;

	for (int i = 0; i < semantics->argument_count; i++)
		if (value_is_tracked(&frame->entry->registers[semantics->arguments[i]], tracked))
			return semantics->arguments[i];
	return NO_REGISTER;
}

bool frame_gives_tracked(const struct call_frame *frame, const struct tracked_value *tracked)
{
	struct abstract_value output = frame_output(frame, frame->exit);

	return value_is_tracked(&output, tracked);
}

/* The variable of a caller's that holds the tracked value in this state, or NULL. */
static const struct stack_slot *slot_find(const struct abstract_state *state,
					  const struct tracked_value *tracked)
{
	for (uint32_t i = 0; i < state->slot_count; i++)
		if (state->slots[i].offset >= state->frame_top &&
		    value_is_tracked(&state->slots[i].value, tracked))
			return &state->slots[i];
	return NULL;
}

static void summaries_find(struct test_search *search)
{
	for (uint32_t i = 0; i < search->frame->steps->len; i++) {
		const struct frame_step *step = frame_step(search->frame, i);

		if (step->followed && frame_gives_tracked(step->callee, search->tracked))
			array_add(struct call_summary, search->summaries, .step = i,
				  .instruction = step->instruction,
				  .argument =
					  frame_argument_register(step->callee, search->tracked),
				  .slot = slot_find(step->callee->entry, search->tracked),
				  .number = search->tracked->number);
	}
}

/* Forgets the caller's constants: a test of an argument counts even if the argument is fixed. */
static void value_make_local(struct abstract_value *value, const struct tracked_value *tracked)
{
	if (value->kind != ABSTRACT_STACK && !value_is_tracked(value, tracked))
		*value = (struct abstract_value){ 0 };
	value->excluded = false;
}

static void fork_note(void *context, uint32_t step, uint32_t successor,
		      const struct abstract_state *state)
{
	struct test_search *search = context;
	struct branch_point *fork = g_new(struct branch_point, 1);

	*fork = (struct branch_point){ step, successor, *state };
	g_queue_push_head(&search->forks, fork);
	if (search->forks.length > MAX_FORKS) {
		g_free(g_queue_pop_tail(&search->forks));
		search->forks_dropped = true;
	}
}

static struct abstract_value output_read(const struct test_search *search,
					 const struct abstract_state *state)
{
	if (!search->slot)
		return frame_output(search->frame, state);

	const struct stack_slot *slot = state_slot(state, search->slot->offset);

	return slot ? slot->value : (struct abstract_value){ 0 };
}

/* Interprets the frame by itself, collects its branch points, and returns its output. */
static struct abstract_value interpret_locally(struct test_search *search)
{
	struct call_frame *frame = search->frame;
	struct interpreter interpreter = { .local_only = true,
					   .summaries = search->summaries,
					   .at_fork = fork_note,
					   .context = search };
	struct result_type type = scope_result(frame->function->debuginfo, 0);
	struct abstract_state state = *frame->entry;

	state.sought_size = 0;
	for (int i = 0; i < state.semantics->register_count; i++)
		value_make_local(&state.registers[i], search->tracked);
	for (uint32_t i = 0; i < state.slot_count; i++)
		value_make_local(&state.slots[i].value, search->tracked);
	interpreter_run(&interpreter, frame, &state);
	if (search->slot && type.kind != RESULT_NOTHING) {
		search->result = state.registers[state.semantics->result];
		search->result.size = MIN(search->result.size, type.size);
	}
	return output_read(search, &state);
}

static bool output_holds_tracked(const struct test_search *search,
				 const struct abstract_value *output)
{
	const struct tracked_value *tracked = search->tracked;

	/* A caller may supply the sign. */
	return value_is(output, tracked->number, tracked->size) ||
	       value_is(output, -tracked->number, tracked->size);
}

static void outcome_arrive(void *context, const struct abstract_state *state, uint32_t at,
			   bool marked)
{
	struct explored_outcome *outcome = context;
	const struct test_search *search = outcome->search;
	const struct abstract_value *result = &search->result;
	struct abstract_value output = output_read(search, state);
	bool left_early = search->frame->unfinished && at == search->frame->function->count;

	if (!left_early && output_holds_tracked(search, &output) &&
	    (result->kind != ABSTRACT_NUMBER ||
	     value_is(&state->registers[state->semantics->result], result->bits, result->size)))
		return;
	outcome->differs = true;
	if (marked && value_is_errno(&output))
		outcome->marked_fails = true;
	else if (marked)
		outcome->marked_succeeds = true;
}

static struct branch_edge fork_choice(const struct test_search *search,
				      const struct branch_point *fork)
{
	return (struct branch_edge){ frame_step(search->frame, fork->step)->instruction,
				     fork->successor };
}

/*
 * Explores the results that are reachable from a branch point. With a marker, it explores only the
 * directions that were not taken.
 */
static struct explored_outcome fork_explore(const struct test_search *search,
					    const struct branch_point *fork,
					    const struct branch_edge *marker)
{
	const struct call_frame *frame = search->frame;
	struct branch_edge choice = fork_choice(search, fork);
	struct explored_outcome outcome = { .search = search };
	struct exploration exploration = {
		.function = frame->function,
		.summaries = search->summaries,
		.forced = marker ? NULL : search->forced,
		.avoided = marker ? &choice : NULL,
		.marker = marker,
		.end = frame->unfinished ? frame_step(frame, frame->steps->len - 1)->instruction
					 : frame->function->count,
		.arrive = outcome_arrive,
		.context = &outcome,
	};

	/* A loop in a gap may have run before the call that ends the frame. */
	if (choice.instruction != exploration.end &&
	    !explore(&exploration, choice.instruction, &fork->state))
		outcome.differs = true;
	return outcome;
}

/* The latest of these branch points from which another result was reachable. */
static const GList *forks_find_open(const struct test_search *search, const GList *forks)
{
	while (forks && !fork_explore(search, forks->data, NULL).differs)
		forks = forks->next;
	return forks;
}

static bool fork_is_unresolved(const struct test_search *search, const struct branch_point *fork)
{
	const struct frame_step *step = frame_step(search->frame, fork->step);

	return step->gap ||
	       (operation_selects(&search->frame->function->operations[step->instruction]) &&
		fork->successor == TRUTH_UNKNOWN);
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
static const struct branch_point *forks_skip_shared(struct test_search *search, const GList *latest,
						    uint32_t made_step, uint32_t *doubt)
{
	const struct branch_point *best = latest->data;

	while (made_step < ((const struct branch_point *)latest->data)->step) {
		struct branch_edge marker = fork_choice(search, best);

		g_array_append_vals(search->forced,
				    (struct branch_edge[]){ fork_choice(search, latest->data) }, 1);
		latest = forks_find_open(search, latest->next);
		if (latest && fork_is_unresolved(search, latest->data))
			*doubt = ((const struct branch_point *)latest->data)->step;
		if (!latest || fork_is_unresolved(search, latest->data))
			break;

		struct explored_outcome outcome = fork_explore(search, latest->data, &marker);

		if (outcome.marked_succeeds)
			best = latest->data;
		else if (!outcome.marked_fails)
			break;
	}
	return best;
}

static struct decision decision_of(const struct test_search *search,
				   const struct branch_point *fork)
{
	const struct kernel_function *function = search->frame->function;
	uint32_t instruction = frame_step(search->frame, fork->step)->instruction;
	const struct operation *operation = &function->operations[instruction];
	struct decision decision = { .kind = DECISION_TEST,
				     .step = fork->step,
				     .instruction = instruction,
				     .doubt = MAP_NONE };

	if (fork_is_unresolved(search, fork))
		decision.kind = DECISION_IN_GAP;
	if (operation->condition <= CONDITION_UNKNOWN + 1)
		return decision;
	decision.tested =
		operation->has_own_test
			? state_read(&fork->state, &operation->left, fork->state.tested).provenance
			: fork->state.tested;
	if (decision.tested.kind == FROM_SEVERAL)
		decision.doubt = decision.tested.step;
	/* The compiler puts a conditional move down to the line that uses its result. */
	if (fork->state.comparison != MAP_NONE && !operation->has_own_test &&
	    (operation_selects(operation) || !function_place(function, instruction).line))
		decision.instruction = fork->state.comparison;
	return decision;
}

static struct decision search_run(struct test_search *search)
{
	struct abstract_value output = interpret_locally(search);
	uint32_t doubt = MAP_NONE;

	if (!output_holds_tracked(search, &output))
		return (struct decision){ .kind = output.provenance.kind == FROM_SEVERAL
							  ? DECISION_IN_GAP
							  : DECISION_COMPUTED,
					  .step = output.provenance.step,
					  .instruction = output.provenance.instruction };

	const GList *latest = forks_find_open(search, search->forks.head);

	if (!latest && !search->forks_dropped)
		return (struct decision){ .kind = DECISION_NONE };

	const struct branch_point *fork = (latest ?: search->forks.tail)->data;

	if (latest && !fork_is_unresolved(search, fork))
		fork = forks_skip_shared(
			search, latest,
			output.provenance.frame == search->frame ? output.provenance.step : 0,
			&doubt);

	struct decision decision = decision_of(search, fork);

	decision.kind = latest ? decision.kind : DECISION_IN_GAP;
	decision.doubt = doubt == MAP_NONE ? decision.doubt : doubt;
	return decision;
}

struct decision decision_find(struct call_frame *frame, const struct tracked_value *tracked)
{
	g_autoptr(GArray) summaries = array_new(struct call_summary);
	g_autoptr(GArray) forced = array_new(struct branch_edge);
	struct test_search search = { .frame = frame,
				      .tracked = tracked,
				      .slot = frame_gives_tracked(frame, tracked)
						      ? NULL
						      : slot_find(frame->exit, tracked),
				      .summaries = summaries,
				      .forced = forced };

	summaries_find(&search);

	struct decision decision = search_run(&search);

	g_queue_clear_full(&search.forks, g_free);
	return decision;
}
