#include "why/finding.h"

struct finding *finding_new(struct call_frame *frame, uint32_t instruction, int64_t number,
			    char *inexact_reason)
{
	struct finding *finding = g_new(struct finding, 1);

	*finding = (struct finding){
		.kind = inexact_reason ? FINDING_STOPPED : FINDING_TEST,
		.number = number,
		.frame = frame,
		.instruction = instruction,
		.step = MAP_NONE,
		.inexact_reason = inexact_reason,
		.made = MAP_NONE,
		.maker = MAP_NONE,
		.comparison = MAP_NONE,
		.alternatives = g_ptr_array_new_with_free_func((GDestroyNotify)finding_free),
		.wanted = array_new(struct code_point),
		.call = MAP_NONE,
		.hops = array_new(struct memory_hop),
		.frames = g_ptr_array_new_with_free_func((GDestroyNotify)frame_free),
	};
	return finding;
}

struct finding *finding_nearest(struct call_frame *frame, uint32_t instruction, int64_t number,
				char *inexact_reason)
{
	const struct kernel_function *function = frame->function;

	if (function->disassembly->unprobeable) {
		g_free(inexact_reason);
		inexact_reason = g_strdup_printf("it came out of %s, which cannot be probed: %s",
						 function_info_scope_name(function->debuginfo, 0),
						 function->disassembly->unprobeable);
	}
	for (; frame->function->disassembly->unprobeable && frame->caller; frame = frame->caller)
		instruction = frame_step(frame->caller, frame->caller_step)->instruction;
	return finding_new(frame, instruction, number, inexact_reason);
}

void finding_free(struct finding *finding)
{
	if (!finding)
		return;
	finding_free(finding->inner);
	g_ptr_array_unref(finding->alternatives);
	g_array_unref(finding->wanted);
	g_array_unref(finding->hops);
	g_clear_pointer(&finding->values, g_array_unref);
	g_clear_pointer(&finding->error_variables, g_array_unref);
	g_ptr_array_unref(finding->frames);
	g_free(finding->inexact_reason);
	g_free(finding);
}

void error_variable_clear(struct error_variable *variable)
{
	g_free(variable->name);
	g_free(variable->text);
	finding_free(variable->cause);
}

bool step_makes_system_call(const struct call_frame *frame, uint32_t step, struct system_call *call)
{
	const struct kernel_code *code = frame->function->code;
	const struct frame_step *at = frame_step(frame, step);
	uint64_t result;

	/* Any other call of a program has an event. */
	if (!code_is_program(code) || at->call != MAP_NONE || at->hit == MAP_NONE ||
	    !event_at(frame->events, at->hit)->sample || !frame_call_result(frame, step, &result))
		return false;

	const uint64_t *registers = event_at(frame->events, at->hit)->sample->registers;

	call->number = (int64_t)registers[code->semantics->syscall_registers[0]];
	for (int i = 0; i < SYSCALL_ARGUMENTS; i++)
		call->arguments[i] = registers[code->semantics->syscall_registers[1 + i]];
	call->error = -result <= MAX_ERRNO ? (int)-result : 0;
	return true;
}

void finding_want_probe(struct finding *finding, struct kernel_function *function,
			uint32_t instruction)
{
	if (!function->disassembly->unprobeable && instruction < function->count &&
	    function->info[instruction].probe < PROBE_ARMED &&
	    !disassembly_at(function->disassembly, instruction)->hazard)
		array_add(struct code_point, finding->wanted, function, instruction);
}

bool finding_tests_errno(const struct finding *finding)
{
	return finding->call != MAP_NONE && !code_is_program(finding->frame->function->code) &&
	       finding->result < 0 && finding->result >= -MAX_ERRNO &&
	       (finding->type.kind == RESULT_NUMBER || finding->type.kind == RESULT_POINTER);
}

bool finding_tests_capability(const struct finding *finding)
{
	return finding->call != MAP_NONE && finding->type.kind == RESULT_BOOL &&
	       g_regex_match_simple("capab(le|ility)(_noaudit|_setid)?$",
				    frame_step(finding->frame, finding->call)
					    ->callee->function->debuginfo->symbol,
				    G_REGEX_RAW, 0);
}

static uint32_t frame_call_site(const struct call_frame *frame)
{
	return frame->caller ? frame_step(frame->caller, frame->caller_step)->instruction
			     : MAP_NONE;
}

bool findings_coincide(const struct finding *a, const struct finding *b)
{
	const struct call_frame *first = a->frame, *second = b->frame;

	if (a->kind != b->kind || a->instruction != b->instruction ||
	    a->tested.kind != b->tested.kind ||
	    (a->tested.kind == FROM_CALL_RESULT && a->tested.instruction != b->tested.instruction))
		return false;
	for (; first && second; first = first->caller, second = second->caller)
		if (first->function != second->function ||
		    frame_call_site(first) != frame_call_site(second))
			return false;
	return first == second;
}

bool finding_alternatives_coincide(const struct finding *finding)
{
	for (guint i = 0; i < finding->alternatives->len; i++)
		if (!findings_coincide(finding, finding->alternatives->pdata[i]))
			return false;
	return !finding->unexplored;
}

bool finding_is_proved(const struct finding *finding)
{
	return finding && !finding->inexact_reason && finding_alternatives_coincide(finding);
}
