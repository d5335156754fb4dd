/* The trail where values cannot be followed through instructions. Its findings are never exact. */
#include "why/state.h"
#include "why/trail.h"

#define DOUBT "this function was seen to return the error, but only on x86-64 is the test proved"

static bool call_returned(const struct frame *frame, uint32_t index, int64_t number)
{
	const struct step *step = frame_step(frame, index);
	uint64_t address = frame_callee_address(frame, index), result;

	if (!address)
		return false;
	if (index + 1 == frame->steps->len)
		return !frame->goes_on && (step->call != MAP_NONE || !step->gap);
	if (!frame_call_result(frame, index, &result))
		return false;

	struct result_type type = code_result_at(frame->routine->code, address);

	return (type.kind == RESULT_NUMBER || type.kind == RESULT_POINTER) &&
	       sign_extend(result, type.size) == number;
}

static bool routine_can_avoid(const struct routine *routine, uint32_t avoided)
{
	g_autofree bool *seen = g_new0(bool, routine->count + 1);
	g_autoptr(GArray) pending = array_new(uint32_t);
	uint32_t ways[MAX_WAYS];

	g_array_append_val(pending, routine->first);
	for (guint i = 0; i < pending->len && !seen[routine->count]; i++) {
		uint32_t at = g_array_index(pending, uint32_t, i);
		uint32_t count = at == avoided ? 0 : routine_ways(routine, at, ways);

		while (count-- > 0) {
			if (!seen[ways[count]])
				g_array_append_val(pending, ways[count]);
			seen[ways[count]] = true;
		}
	}
	return seen[routine->count];
}

static uint32_t frame_last_test(const struct frame *frame)
{
	const struct routine *routine = frame->routine;
	uint32_t earliest = routine->first, ways[MAX_WAYS];

	for (uint32_t i = frame->steps->len; i-- > 0;) {
		uint32_t instruction = frame_step(frame, i)->instruction;

		if (routine_ways(routine, instruction, ways) < 2)
			continue;
		if (routine_can_avoid(routine, instruction))
			return instruction;
		earliest = instruction;
	}
	return earliest;
}

struct finding *trail_follow_returns(struct frame *root, int64_t number)
{
	for (uint32_t i = root->broken ? 0 : root->steps->len; i-- > 0;)
		if (call_returned(root, i, number) && frame_descend(root, i))
			return trail_follow_returns(frame_step(root, i)->callee, number);

	struct finding *finding =
		finding_nearest(root, root->broken ? root->routine->first : frame_last_test(root),
				number, g_strdup(DOUBT));

	if (finding->frame == root && !root->broken)
		finding->step = root->steps->len - 1;
	finding->wants = root;
	return finding;
}
