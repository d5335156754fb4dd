/*
 * The fallback for a machine without instruction semantics: follows return values down to the
 * innermost function that returned the error. Its findings are never exact.
 */
#include "why/abstract_state.h"
#include "why/backward_slice.h"

#define INEXACT_REASON \
	"this function was seen to return the error, but only on x86-64 is the test proved"

static bool call_returned(const struct call_frame *frame, uint32_t index, int64_t number)
{
	const struct path_step *step = frame_step(frame, index);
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
	g_autofree bool *seen = g_new0(bool, function->count + 1);
	g_autoptr(GArray) pending = array_new(uint32_t);
	uint32_t successors[MAX_SUCCESSORS];

	g_array_append_val(pending, function->first);
	for (guint i = 0; i < pending->len && !seen[function->count]; i++) {
		uint32_t at = g_array_index(pending, uint32_t, i);
		uint32_t count = at == avoided ? 0 : function_successors(function, at, successors);

		while (count-- > 0) {
			if (!seen[successors[count]])
				g_array_append_val(pending, successors[count]);
			seen[successors[count]] = true;
		}
	}
	return seen[function->count];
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
