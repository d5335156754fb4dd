#include "why/explore.h"

/*
 * Paths that meet are merged unless they hold different errnos. That keeps apart just what the
 * callers ask about, and keeps the number of states small.
 */
#define MAX_STRANDS_AT_ONCE 24
#define MAX_VISITS 100000

struct strand {
	struct state state;
	uint32_t at;
	uint64_t errnos;
	bool marked, queued;
};

struct explorer {
	const struct exploration *options;
	GPtrArray **strands; /* for each instruction */
	GQueue queue;
};

uint32_t explore_ways(const struct routine *routine, const struct state *state, uint32_t index,
		      uint32_t ways[MAX_WAYS])
{
	const struct operation *operation = &routine->operations[index];
	enum truth truth = condition_holds(operation->condition, state->flags, state->flags_known);
	uint32_t count = 2;

	if (operation_chooses(operation)) {
		ways[0] = TRUTH_NO;
		ways[1] = TRUTH_YES;
	} else {
		count = routine_ways(routine, index, ways);
	}
	if (count != 2 || truth == TRUTH_UNKNOWN)
		return count;
	ways[0] = ways[truth];
	return 1;
}

static void call_step(const struct exploration *exploration, struct state *state,
		      struct source here)
{
	struct datum *result = &state->registers[state->isa->result];
	const struct summary *known = NULL;
	struct datum datum = { 0 };

	if (exploration->summaries)
		array_each (struct summary, summary, exploration->summaries)
			known = summary->instruction == here.instruction ? summary : known;
	if (known && known->argument != NO_REGISTER)
		datum = state->registers[known->argument];
	else if (known)
		datum = (struct datum){ known->number, DATUM_NUMBER, 8, here };
	state_skip_call(state, &exploration->routine->operations[here.instruction], here);
	if (datum.kind == DATUM_NUMBER) {
		*result = datum;
		result->bits = sign_extend(datum.bits, 4);
	}
}

void explore_step(const struct exploration *exploration, struct state *state, uint32_t index,
		  uint32_t way)
{
	const struct routine *routine = exploration->routine;
	uint8_t kind = listing_at(routine->listing, index)->kind;
	struct source here = exploration->here;

	here.instruction = index;
	here.kind = SOURCE_MADE;
	if (kind == INSTRUCTION_PLAIN)
		state_run(state, &routine->operations[index], way == TRUTH_YES, here);
	else if (kind == INSTRUCTION_CALL || (way == routine->count && kind != INSTRUCTION_RETURN))
		call_step(exploration, state, here);
}

static uint64_t errnos_digest(const struct state *state)
{
	uint64_t digest = 0;

	for (uint64_t i = 0; i < REGISTERS; i++)
		if (datum_is_errno(&state->registers[i]))
			digest += (uint16_t)state->registers[i].bits * (2 * i + 1) * 0x9e3779b1;
	for (uint32_t i = 0; i < state->slot_count; i++)
		if (datum_is_errno(&state->slots[i].datum))
			digest += (uint16_t)state->slots[i].datum.bits *
				  (uint64_t)(uint32_t)state->slots[i].offset;
	return digest;
}

static void strand_merge(struct explorer *explorer, const struct strand *new)
{
	GPtrArray **strands = &explorer->strands[new->at];
	uint64_t errnos = errnos_digest(&new->state);
	struct strand *strand = NULL;

	if (!*strands)
		*strands = g_ptr_array_new_with_free_func(g_free);
	for (guint i = 0; !strand && i < (*strands)->len; i++) {
		struct strand *old = (*strands)->pdata[i];

		if (old->marked == new->marked &&
		    (old->errnos == errnos || i >= MAX_STRANDS_AT_ONCE))
			strand = old;
	}
	if (!strand) {
		strand = g_memdup2(new, sizeof(*new));
		strand->errnos = errnos;
		strand->queued = false;
		g_ptr_array_add(*strands, strand);
	} else if (!state_join(&strand->state, &new->state, explorer->options->wanted,
			       explorer->options->here)) {
		return;
	}
	if (!strand->queued)
		g_queue_push_tail(&explorer->queue, strand);
	strand->queued = true;
}

static bool way_is_open(const struct exploration *options, uint32_t index, uint32_t way)
{
	bool forced = false;

	if (options->avoided && options->avoided->instruction == index)
		return way != options->avoided->way;
	if (options->forced)
		array_each (struct choice, choice, options->forced) {
			if (choice->instruction == index && choice->way == way)
				return true;
			forced |= choice->instruction == index;
		}
	return !forced;
}

/* Moves the strand on by one instruction. False if its path ends there. */
static bool strand_advance(const struct exploration *options, struct strand *strand, uint32_t way)
{
	const struct routine *routine = options->routine;
	uint32_t index = strand->at;

	explore_step(options, &strand->state, index, way);
	strand->marked |= options->marker && options->marker->instruction == index &&
			  options->marker->way == way;
	strand->at = operation_chooses(&routine->operations[index]) ? index + 1 : way;
	if (strand->at == options->end || strand->at == routine->count)
		options->arrive(options->context, &strand->state, strand->at, strand->marked);
	if (strand->at == routine->count ||
	    (options->avoided && options->avoided->instruction == strand->at))
		return false;
	return options->allowed ? options->allowed[strand->at] : strand->at != options->end;
}

static void strand_run(struct explorer *explorer, struct strand strand)
{
	const struct exploration *options = explorer->options;
	uint32_t ways[MAX_WAYS], count;

	while ((count = explore_ways(options->routine, &strand.state, strand.at, ways)) == 1) {
		if (!strand_advance(options, &strand, ways[0]))
			return;
		if (routine_starts_block(options->routine, strand.at)) {
			strand_merge(explorer, &strand);
			return;
		}
	}
	for (uint32_t i = 0; i < count; i++) {
		struct strand branch = strand;

		if (way_is_open(options, strand.at, ways[i]) &&
		    strand_advance(options, &branch, ways[i]))
			strand_merge(explorer, &branch);
	}
}

bool explore(const struct exploration *exploration, uint32_t start, const struct state *state)
{
	struct explorer explorer = { exploration, g_new0(GPtrArray *, exploration->routine->count),
				     G_QUEUE_INIT };

	strand_run(&explorer, (struct strand){ .state = *state, .at = start });
	for (int visits = 0; visits < MAX_VISITS && explorer.queue.length; visits++) {
		struct strand *strand = g_queue_pop_head(&explorer.queue);

		strand->queued = false;
		strand_run(&explorer, *strand);
	}

	bool complete = !explorer.queue.length;

	g_queue_clear(&explorer.queue);
	for (uint32_t i = 0; i < exploration->routine->count; i++)
		g_clear_pointer(&explorer.strands[i], g_ptr_array_unref);
	g_free(explorer.strands);
	return complete;
}
