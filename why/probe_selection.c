#include "why/probe_selection.h"

#include "why/indirect_reads.h"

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
static bool info_mark(struct kernel_function *function, uint32_t index)
{
	if (function->info[index].probe == PROBE_NONE)
		function->info[index].probe = PROBE_WANTED;
	return function->info[index].probe == PROBE_WANTED;
}

static bool function_selects_at(const struct kernel_function *function, uint32_t index)
{
	return operation_selects(&function->operations[index]);
}

static bool block_is_unprobeable(const struct kernel_function *function, uint32_t first)
{
	for (uint32_t i = first;
	     i == first || (i < function->count && !function_starts_block(function, i)); i++)
		if (!disassembly_at(function->disassembly, i)->hazard)
			return false;
	return true;
}

/* Whether it may go to a block that can have no probe, such as a lone jump label. */
static bool branch_needs_probe(const struct kernel_function *function, uint32_t index)
{
	uint32_t successors[MAX_SUCCESSORS];

	if (!function_branches_on_flags(function, index))
		return false;
	for (uint32_t i = function_successors(function, index, successors); i-- > 0;)
		if (successors[i] < function->count &&
		    block_is_unprobeable(function, successors[i]))
			return true;
	return false;
}

/* `within` is NULL for all of the machine function. */
static unsigned int function_mark(struct kernel_function *function, const bool *within)
{
	unsigned int count = 0;

	for (uint32_t i = 0; i < function->count; i++)
		if ((!within || within[i]) &&
		    (function_starts_block(function, i) || function_selects_at(function, i) ||
		     branch_needs_probe(function, i)))
			count += info_mark(function, i);
	return count;
}

bool probes_select_all_blocks(struct kernel_function *function)
{
	return !function->disassembly->unprobeable && function_mark(function, NULL);
}

static unsigned int frame_mark(const struct call_frame *frame)
{
	struct kernel_function *function = frame->function;
	unsigned int count = 0, calls = 0;

	if (function->disassembly->unprobeable)
		return 0;
	if (frame->broken || frame->recursive)
		return function_mark(function, NULL);
	if (frame->assumed)
		count += function_mark(function, frame->assumed);
	for (uint32_t i = frame->steps->len; i-- > 0;) {
		const struct frame_step *step = frame_step(frame, i);

		if (step->gap)
			count += function_mark(function, step->gap);
		else if (function_selects_at(function, step->instruction))
			count += info_mark(function, step->instruction);
		else if (function_calls_at(function, step->instruction) &&
			 frame_next(frame, i) < function->count && calls++ < LAST_CALLS)
			count += info_mark(function, frame_next(frame, i));
	}
	return count;
}

static bool call_may_matter(const struct call_frame *frame, uint32_t index, uint64_t address)
{
	const struct frame_step *step = frame_step(frame, index);

	/* A function that the tracer does not see is of use only as a way to those that it does. */
	if (!address || (step->call == MAP_NONE && step->before == step->after + 1))
		return false;
	return code_result_at(frame->function->code, address).kind != RESULT_NOTHING;
}

struct candidate_call {
	struct call_frame *caller;
	uint32_t step;
};

static void callees_rank(struct call_frame *frame, int cost, GArray **ranks)
{
	uint64_t previous = 0;

	for (uint32_t i = frame->steps->len - frame->unfinished; cost <= MAX_COST && i-- > 0;) {
		uint64_t address = frame_callee_address(frame, i);

		if (address == previous || !call_may_matter(frame, i, address))
			continue;
		array_add(struct candidate_call, ranks[cost], frame, i);
		cost += frame_step(frame, i)->call != MAP_NONE;
		previous = address;
	}
}

void functions_add(GPtrArray *functions, struct kernel_function *function)
{
	if (!g_ptr_array_find(functions, function, NULL))
		g_ptr_array_add(functions, function);
}

static unsigned int frame_select(struct call_frame *frame, int cost, GArray **ranks,
				 GPtrArray *functions)
{
	unsigned int count = frame_mark(frame);

	if (count)
		functions_add(functions, frame->function);
	if (!frame->broken)
		callees_rank(frame, cost, ranks);
	return count;
}

/* Completes the path of this frame, and of the callees from which an error most likely came. */
static void probes_select_below(struct call_frame *frame, GPtrArray *functions)
{
	GArray *ranks[MAX_COST + 1];
	unsigned int frames = 1, sites;

	for (int cost = 0; cost <= MAX_COST; cost++)
		ranks[cost] = array_new(struct candidate_call);
	sites = frame_select(frame, 0, ranks, functions);
	for (int cost = 0; cost <= MAX_COST; cost++) {
		for (guint i = 0;
		     i < ranks[cost]->len && frames < MAX_FRAMES && sites < ENOUGH_SITES;
		     i++, frames++) {
			struct candidate_call candidate =
				g_array_index(ranks[cost], struct candidate_call, i);
			struct call_frame *callee = frame_descend(candidate.caller, candidate.step);

			if (callee && !function_is_hot(callee->function))
				sites += frame_select(callee, cost, ranks, functions);
		}
		g_array_unref(ranks[cost]);
	}
}

/* Marks what would show whether the code went the way that one case assumed. */
static void assumptions_mark(const struct call_frame *frame, GPtrArray *functions)
{
	struct kernel_function *reader =
		frame->function->disassembly->unprobeable ? indirect_reads_request(frame) : NULL;

	if (reader)
		functions_add(functions, reader);
	if (frame->assumed && frame_mark(frame))
		functions_add(functions, frame->function);
	array_each (struct frame_step, step, frame->steps)
		if (step->followed)
			assumptions_mark(step->callee, functions);
}

/* A capability is a reason in itself, and allocators and locks are too busy to probe for one. */
static bool cause_is_worth_a_run(const struct finding *finding)
{
	return !finding_tests_capability(finding) &&
	       !function_is_hot(frame_step(finding->frame, finding->call)->callee->function);
}

static void finding_select(const struct finding *finding, bool in_doubt, GPtrArray *functions)
{
	if (in_doubt && finding->root)
		assumptions_mark(finding->root, functions);
	if (finding->needs_probes)
		probes_select_below(finding->needs_probes, functions);
	array_each (struct code_point, point, finding->wanted)
		if (info_mark(point->function, point->instruction))
			functions_add(functions, point->function);
	if (finding->inner && cause_is_worth_a_run(finding))
		probes_select(finding->inner, functions);
}

void probes_select(const struct finding *finding, GPtrArray *functions)
{
	bool in_doubt = !finding_alternatives_coincide(finding);

	finding_select(finding, in_doubt, functions);
	for (guint i = 0; in_doubt && i < finding->alternatives->len; i++)
		finding_select(finding->alternatives->pdata[i], true, functions);
}
