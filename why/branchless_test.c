#include "why/branchless_test.h"

static bool operation_keeps_one_bit(const struct operation *operation)
{
	uint64_t number = operation->from.number;

	if (operation->from.kind != OPERAND_NUMBER)
		return false;
	if (operation->kind == OPERATION_RIGHT || operation->kind == OPERATION_RIGHT_SIGNED)
		return number == 8U * operation->to.size - 1;
	return operation->kind == OPERATION_AND && !(number & (number - 1));
}

/* The one register on which its result in the register `written` depends, or NO_REGISTER. */
static uint8_t operation_input(const struct operation *operation, uint8_t written)
{
	const struct operand *from = operation_source(operation, written);
	uint8_t left =
		operation->left.kind == OPERAND_REGISTER ? operation->left.base : NO_REGISTER;

	switch (operation->kind) {
	case OPERATION_MOVE:
	case OPERATION_EXTEND:
		return from->kind == OPERAND_REGISTER ? from->base : NO_REGISTER;
	case OPERATION_ADDRESS:
		return from->index == NO_REGISTER ? from->base : NO_REGISTER;
	case OPERATION_ADD ... OPERATION_RIGHT_SIGNED:
		return from->kind == OPERAND_NUMBER ? left : NO_REGISTER;
	case OPERATION_NEGATE:
		return left;
	default:
		return NO_REGISTER;
	}
}

static bool call_returns_bool(const struct call_frame *frame, uint32_t step)
{
	uint64_t address = frame_callee_address(frame, step);

	return address && code_result_at(frame->function->code, address).kind == RESULT_BOOL;
}

/* Follows a value back to the call that it came from or, if `to_bit`, to where it became one bit.
 */
static uint32_t arithmetic_source(const struct call_frame *frame, uint32_t made, bool to_bit)
{
	const struct kernel_function *function = frame->function;
	const struct operand *result =
		&function->operations[frame_step(frame, made)->instruction].to;
	uint8_t wanted = result->kind == OPERAND_REGISTER ? result->base : NO_REGISTER;

	for (uint32_t i = made + 1; wanted != NO_REGISTER && i-- > 0;) {
		const struct frame_step *step = frame_step(frame, i);
		const struct operation *operation = &function->operations[step->instruction];

		if (step->gap && step_writes(frame, i, wanted))
			break;
		if (!step_writes(frame, i, wanted))
			continue;
		if (function_calls_at(function, step->instruction))
			return wanted == function->code->semantics->result &&
					       (!to_bit || call_returns_bool(frame, i))
				       ? i
				       : MAP_NONE;
		if (to_bit && operation_keeps_one_bit(operation))
			return i;
		wanted = operation_input(operation, wanted);
	}
	return MAP_NONE;
}

uint32_t branchless_test_find(const struct call_frame *frame, uint32_t made)
{
	return arithmetic_source(frame, made, true);
}

uint32_t call_behind_step(const struct call_frame *frame, uint32_t made)
{
	return arithmetic_source(frame, made, false);
}
