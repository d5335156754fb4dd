#include "why/path_exploration.h"

#include "lib/util/worklist.h"

/*
 * States that meet at an instruction are joined unless they hold different errnos. That preserves
 * the one distinction that callers need, and keeps the number of states small.
 */
#define MAX_STATES_PER_INSTRUCTION 24
/* Past that limit, there is one more state for marked paths and one for the others. */
#define NODES_PER_INSTRUCTION (MAX_STATES_PER_INSTRUCTION + 2)
#define MAX_VISITS 100000

struct path_state {
	struct abstract_state state;
	uint32_t at;
	uint64_t errnos;
	bool marked;
};

struct explorer {
	const struct exploration *options;
	GPtrArray **paths;    /* for each instruction */
	struct worklist work; /* a node is an instruction and an index into its `paths` */
};

uint32_t explore_successors(const struct kernel_function *function,
			    const struct abstract_state *state, uint32_t index,
			    uint32_t successors[MAX_SUCCESSORS])
{
	const struct operation *operation = &function->operations[index];
	enum truth truth = state_condition(state, operation);
	uint32_t count = 2;

	if (operation_selects(operation)) {
		successors[0] = TRUTH_NO;
		successors[1] = TRUTH_YES;
	} else {
		count = function_successors(function, index, successors);
	}
	if (count != 2 || truth == TRUTH_UNKNOWN)
		return count;
	successors[0] = successors[truth];
	return 1;
}

static void call_step(const struct exploration *exploration, struct abstract_state *state,
		      struct provenance here)
{
	struct abstract_value *result = &state->registers[state->semantics->result];
	const struct call_summary *known = NULL;
	struct abstract_value value = { 0 };

	if (exploration->summaries)
		array_each (struct call_summary, summary, exploration->summaries)
			/* On the path itself, it holds for only one of a loop's calls. */
			if (summary->instruction == here.instruction &&
			    (!here.frame || here.step == summary->step))
				known = summary;
	if (known && known->argument != NO_REGISTER)
		value = state->registers[known->argument];
	else if (known && !known->slot)
		value = (struct abstract_value){ .bits = known->number,
						 .kind = ABSTRACT_NUMBER,
						 .size = 8,
						 .provenance = here };
	else if (known && state_slot(state, known->slot->offset))
		value = state_slot(state, known->slot->offset)->value;
	state_skip_call(state, &exploration->function->operations[here.instruction], here);
	if (value.kind == ABSTRACT_NUMBER) {
		*result = value;
		result->bits = sign_extend(value.bits, 4);
	}
}

void explore_step(const struct exploration *exploration, struct abstract_state *state,
		  uint32_t index, uint32_t successor)
{
	const struct kernel_function *function = exploration->function;
	uint8_t kind = disassembly_at(function->disassembly, index)->kind;
	struct provenance here = exploration->here;

	here.instruction = index;
	here.kind = FROM_INSTRUCTION;
	if (kind == INSTRUCTION_BRANCH)
		state_assume(state, &function->operations[index], successor != index + 1);
	if (kind == INSTRUCTION_PLAIN)
		state_run(state, &function->operations[index], successor == TRUTH_YES, here);
	else if (kind == INSTRUCTION_CALL ||
		 (successor == function->count && kind != INSTRUCTION_RETURN))
		call_step(exploration, state, here);
}

static uint64_t errnos_digest(const struct abstract_state *state)
{
	uint64_t digest = 0;

	for (uint64_t i = 0; i < state->semantics->register_count; i++)
		if (value_is_errno(&state->registers[i]))
			digest += (uint16_t)state->registers[i].bits * (2 * i + 1) * 0x9e3779b1;
	for (uint32_t i = 0; i < state->slot_count; i++)
		if (value_is_errno(&state->slots[i].value))
			digest += (uint16_t)state->slots[i].value.bits *
				  (uint64_t)(uint32_t)state->slots[i].offset;
	return digest;
}

static void path_merge(struct explorer *explorer, const struct path_state *new)
{
	GPtrArray **paths = &explorer->paths[new->at];
	uint64_t errnos = errnos_digest(&new->state);
	struct path_state *path = NULL;
	guint index;

	if (!*paths)
		*paths = g_ptr_array_new_with_free_func(g_free);
	for (index = 0; index < (*paths)->len; index++) {
		path = (*paths)->pdata[index];
		if (path->marked == new->marked &&
		    (path->errnos == errnos || index >= MAX_STATES_PER_INSTRUCTION))
			break;
	}
	if (index == (*paths)->len) {
		path = g_memdup2(new, sizeof(*new));
		path->errnos = errnos;
		g_ptr_array_add(*paths, path);
	} else if (!state_join(&path->state, &new->state, explorer->options->wanted,
			       explorer->options->here)) {
		return;
	}
	worklist_revisit(&explorer->work, new->at *NODES_PER_INSTRUCTION + index);
}

static bool successor_is_open(const struct exploration *options, uint32_t index, uint32_t successor)
{
	bool forced = false;

	if (options->avoided && options->avoided->instruction == index)
		return successor != options->avoided->successor;
	if (options->forced)
		array_each (struct branch_edge, choice, options->forced) {
			if (choice->instruction == index && choice->successor == successor)
				return true;
			forced |= choice->instruction == index;
		}
	return !forced;
}

/* Advances the state by one instruction. False if its path ends there. */
static bool path_advance(const struct exploration *options, struct path_state *path,
			 uint32_t successor)
{
	const struct kernel_function *function = options->function;
	uint32_t index = path->at;

	explore_step(options, &path->state, index, successor);
	path->marked |= options->marker && options->marker->instruction == index &&
			options->marker->successor == successor;
	path->at = operation_selects(&function->operations[index]) ? index + 1 : successor;
	if (path->at == options->end || path->at == function->count)
		options->arrive(options->context, &path->state, path->at, path->marked);
	if (path->at == function->count ||
	    (options->avoided && options->avoided->instruction == path->at))
		return false;
	return options->allowed ? options->allowed[path->at] : path->at != options->end;
}

static void path_run(struct explorer *explorer, struct path_state path)
{
	const struct exploration *options = explorer->options;
	uint32_t successors[MAX_SUCCESSORS], count;

	while ((count = explore_successors(options->function, &path.state, path.at, successors)) ==
	       1) {
		if (!path_advance(options, &path, successors[0]))
			return;
		if (function_starts_block(options->function, path.at)) {
			path_merge(explorer, &path);
			return;
		}
	}
	for (uint32_t i = 0; i < count; i++) {
		struct path_state branch = path;

		if (successor_is_open(options, path.at, successors[i]) &&
		    path_advance(options, &branch, successors[i]))
			path_merge(explorer, &branch);
	}
}

bool explore(const struct exploration *exploration, uint32_t start,
	     const struct abstract_state *state)
{
	uint32_t count = exploration->function->count, node;
	struct explorer explorer = { .options = exploration,
				     .paths = g_new0(GPtrArray *, count),
				     .work = worklist_new(count * NODES_PER_INSTRUCTION) };

	path_run(&explorer, (struct path_state){ .state = *state, .at = start });
	for (int visits = 0; visits < MAX_VISITS && worklist_next(&explorer.work, &node);
	     visits++) {
		const GPtrArray *paths = explorer.paths[node / NODES_PER_INSTRUCTION];

		exploration->function->code->visits++;
		path_run(&explorer,
			 *(struct path_state *)paths->pdata[node % NODES_PER_INSTRUCTION]);
	}

	bool complete = !explorer.work.length;

	worklist_clear(&explorer.work);
	for (uint32_t i = 0; i < exploration->function->count; i++)
		g_clear_pointer(&explorer.paths[i], g_ptr_array_unref);
	g_free(explorer.paths);
	return complete;
}

/* The context is the call's instruction, until a path comes back to it. */
static void repetition_arrive(void *context, const struct abstract_state *state G_GNUC_UNUSED,
			      uint32_t at, bool marked G_GNUC_UNUSED)
{
	uint32_t *call = context;

	if (at == *call)
		*call = MAP_NONE;
}

bool call_is_repeated_after(const struct kernel_function *function, uint32_t call, int64_t result)
{
	struct exploration exploration = {
		.function = function, .end = call, .arrive = repetition_arrive, .context = &call
	};
	struct abstract_state state;

	if (call + 1 >= function->count)
		return false;
	state_init(&state, function->code->semantics);
	state.registers[state.semantics->result] =
		(struct abstract_value){ .bits = result, .kind = ABSTRACT_NUMBER, .size = 8 };
	explore(&exploration, call + 1, &state);
	return call == MAP_NONE;
}
