/*
 * The fallback for a machine without instruction semantics: follows return values down to the
 * innermost function that returned the error. Its findings are never exact.
 */
#include "lib/util/worklist.h"
#include "why/abstract_state.h"
#include "why/backward_slice.h"

#define INEXACT_REASON \
	"this function was seen to return the error, but only on x86-64 is the test proved"

static bool call_returned(const struct call_frame *frame, uint32_t index, int64_t number)
{
	const struct frame_step *step = frame_step(frame, index);
	uint64_t address = frame_callee_address(frame, index), result;

	if (!address)
		return false;
	if (index + 1 == frame->steps->len)
		return !frame->unfinished && (step->call != MAP_NONE || !step->gap);
	if (!frame_call_result(frame, index, &result))
		return false;

	struct result_type type = code_result_at(frame->function->code, address);

	return (type.kind == RESULT_NUMBER || type.kind == RESULT_POINTER) &&
	       sign_extend(result, type.size) == number;
}

static bool function_can_avoid(const struct kernel_function *function, uint32_t avoided)
{
	g_auto(Worklist) work = worklist_new(function->count + 1);
	uint32_t successors[MAX_SUCCESSORS];

	worklist_add(&work, function->first);
	for (uint32_t at; worklist_next(&work, &at);) {
		if (at == function->count)
			return true;
		for (uint32_t i = at == avoided ? 0 : function_successors(function, at, successors);
		     i-- > 0;)
			worklist_add(&work, successors[i]);
	}
	return false;
}

static uint32_t frame_last_test(const struct call_frame *frame)
{
	const struct kernel_function *function = frame->function;
	uint32_t earliest = function->first, successors[MAX_SUCCESSORS];

	for (uint32_t i = frame->steps->len; i-- > 0;) {
		uint32_t instruction = frame_step(frame, i)->instruction;

		if (function_successors(function, instruction, successors) < 2)
			continue;
		if (function_can_avoid(function, instruction))
			return instruction;
		earliest = instruction;
	}
	return earliest;
}

struct finding *return_chain_follow(struct call_frame *root, int64_t number)
{
	for (uint32_t i = root->broken ? 0 : root->steps->len; i-- > 0;)
		if (call_returned(root, i, number) && frame_descend(root, i))
			return return_chain_follow(frame_step(root, i)->callee, number);

	struct finding *finding =
		finding_nearest(root, root->broken ? root->function->first : frame_last_test(root),
				number, g_strdup(INEXACT_REASON));

	if (finding->frame == root && !root->broken)
		finding->step = root->steps->len - 1;
	finding->needs_probes = root;
	return finding;
}
