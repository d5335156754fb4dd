#include "why/suspects.h"

/*
 * What follows a call that fails is mostly clean-up, which returns nothing. So the error is most
 * likely from the last call that returns something, and each call back from there costs one more.
 */
#define MAX_COST 2
#define MAX_FRAMES 32
#define ENOUGH_SITES 300
/* The results of so many of a frame's last calls are fetched. */
#define LAST_CALLS 12

/* Tells whether the instruction is still to get its probe. */
static bool spot_mark(struct routine *routine, uint32_t index)
{
	if (routine->spots[index].probe == PROBE_NONE)
		routine->spots[index].probe = PROBE_WANTED;
	return routine->spots[index].probe == PROBE_WANTED;
}

static bool routine_chooses_at(const struct routine *routine, uint32_t index)
{
	return routine->operations && operation_chooses(&routine->operations[index]);
}

static bool block_is_mute(const struct routine *routine, uint32_t first)
{
	for (uint32_t i = first;
	     i == first || (i < routine->count && !routine_starts_block(routine, i)); i++)
		if (!listing_at(routine->listing, i)->hazard)
			return false;
	return true;
}

/* Whether it may go to a block that can have no probe, such as a lone jump label. */
static bool branch_needs_probe(const struct routine *routine, uint32_t index)
{
	uint32_t ways[MAX_WAYS];

	if (!routine_branches_on_flags(routine, index))
		return false;
	for (uint32_t i = routine_ways(routine, index, ways); i-- > 0;)
		if (ways[i] < routine->count && block_is_mute(routine, ways[i]))
			return true;
	return false;
}

/* `within` is NULL for all of the routine. */
static unsigned int routine_mark(struct routine *routine, const bool *within)
{
	unsigned int count = 0;

	for (uint32_t i = 0; i < routine->count; i++)
		if ((!within || within[i]) &&
		    (routine_starts_block(routine, i) || routine_chooses_at(routine, i) ||
		     branch_needs_probe(routine, i)))
			count += spot_mark(routine, i);
	return count;
}

bool suspects_mark_whole(struct routine *routine)
{
	return !routine->listing->unprobeable && routine_mark(routine, NULL);
}

static unsigned int frame_mark(const struct frame *frame)
{
	struct routine *routine = frame->routine;
	unsigned int count = 0, calls = 0;

	if (routine->listing->unprobeable)
		return 0;
	if (frame->broken || frame->recursive)
		return routine_mark(routine, NULL);
	for (uint32_t i = frame->steps->len; i-- > 0;) {
		const struct step *step = frame_step(frame, i);

		if (step->gap)
			count += routine_mark(routine, step->gap);
		else if (routine_chooses_at(routine, step->instruction))
			count += spot_mark(routine, step->instruction);
		else if (routine_calls_at(routine, step->instruction) &&
			 frame_next(frame, i) < routine->count && calls++ < LAST_CALLS)
			count += spot_mark(routine, frame_next(frame, i));
	}
	return count;
}

static bool call_may_matter(const struct frame *frame, uint32_t index, uint64_t address)
{
	const struct step *step = frame_step(frame, index);

	/* A function that the tracer does not see is of use only as a way to those that it does. */
	if (!address || (step->call == MAP_NONE && step->before == step->after + 1))
		return false;
	return code_result_at(frame->routine->code, address).kind != RESULT_NOTHING;
}

struct suspect {
	struct frame *caller;
	uint32_t step;
};

static void callees_rank(struct frame *frame, int cost, GArray **ranks)
{
	uint64_t previous = 0;

	for (uint32_t i = frame->steps->len - frame->goes_on; cost <= MAX_COST && i-- > 0;) {
		uint64_t address = frame_callee_address(frame, i);

		if (address == previous || !call_may_matter(frame, i, address))
			continue;
		array_add(struct suspect, ranks[cost], frame, i);
		cost += frame_step(frame, i)->call != MAP_NONE;
		previous = address;
	}
}

/* Every task runs these all the time, and they seldom make an error: they wait for a trail. */
static bool routine_is_plumbing(const struct routine *routine)
{
	static const char *const paths[] = { "mm/slub.c",	   "mm/slab*",
					     "mm/page_alloc.c",	   "mm/memcontrol.c",
					     "kernel/locking/*",   "kernel/rcu/*",
					     "kernel/sched/core.c" };
	const struct source_file *file = body_scope(routine->body, 0)->declared.file;

	for (size_t i = 0; file && i < G_N_ELEMENTS(paths); i++)
		if (g_pattern_match_simple(paths[i], file->path))
			return true;
	return false;
}

static unsigned int frame_suspect(struct frame *frame, int cost, GArray **ranks,
				  GPtrArray *routines)
{
	unsigned int count = frame_mark(frame);

	if (count && !g_ptr_array_find(routines, frame->routine, NULL))
		g_ptr_array_add(routines, frame->routine);
	if (!frame->broken)
		callees_rank(frame, cost, ranks);
	return count;
}

void suspects_mark(struct frame *frame, GPtrArray *routines)
{
	GArray *ranks[MAX_COST + 1];
	unsigned int frames = 1, sites;

	for (int cost = 0; cost <= MAX_COST; cost++)
		ranks[cost] = array_new(struct suspect);
	sites = frame_suspect(frame, 0, ranks, routines);
	for (int cost = 0; cost <= MAX_COST; cost++) {
		for (guint i = 0;
		     i < ranks[cost]->len && frames < MAX_FRAMES && sites < ENOUGH_SITES;
		     i++, frames++) {
			struct suspect suspect = g_array_index(ranks[cost], struct suspect, i);
			struct frame *callee = frame_descend(suspect.caller, suspect.step);

			if (callee && !routine_is_plumbing(callee->routine))
				sites += frame_suspect(callee, cost, ranks, routines);
		}
		g_array_unref(ranks[cost]);
	}
}
