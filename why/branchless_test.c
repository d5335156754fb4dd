#include "why/branchless_test.h"

static bool operation_writes(const struct operation *operation, uint8_t number)
{
	return operation->clobbers >> number & 1 ||
	       (!operation->discards && operation->to.kind == OPERAND_REGISTER &&
		operation->to.base == number);
}

static bool operation_keeps_one_bit(const struct operation *operation)
{
	uint64_t number = operation->from.number;

	if (operation->from.kind != OPERAND_NUMBER)
		return false;
	if (operation->kind == OPERATION_RIGHT || operation->kind == OPERATION_RIGHT_SIGNED)
		return number == 8U * operation->to.size - 1;
	return operation->kind == OPERATION_AND && !(number & (number - 1));
}

/* The one register on which the result depends, or NO_REGISTER. */
static uint8_t operation_input(const struct operation *operation)
{
	const struct operand *from = &operation->from;

	switch (operation->kind) {
	case OPERATION_MOVE:
	case OPERATION_EXTEND:
		return from->kind == OPERAND_REGISTER ? from->base : NO_REGISTER;
	case OPERATION_ADDRESS:
		return from->index == NO_REGISTER ? from->base : NO_REGISTER;
	case OPERATION_ADD ... OPERATION_RIGHT_SIGNED:
		return from->kind == OPERAND_NUMBER ? operation->to.base : NO_REGISTER;
	case OPERATION_NEGATE:
		return operation->to.base;
	default:
		return NO_REGISTER;
	}
}

static bool call_returns_bool(const struct call_frame *frame, uint32_t step)
{
	uint64_t address = frame_callee_address(frame, step);

	return address && code_result_at(frame->function->code, address).kind == RESULT_BOOL;
}

uint32_t branchless_test_find(const struct call_frame *frame, uint32_t made)
{
	const struct kernel_function *function = frame->function;
	const struct operand *result =
		&function->operations[frame_step(frame, made)->instruction].to;
	uint8_t wanted = result->kind == OPERAND_REGISTER ? result->base : NO_REGISTER;

	for (uint32_t i = made + 1; wanted != NO_REGISTER && i-- > 0;) {
		const struct frame_step *step = frame_step(frame, i);
		const struct operation *operation = &function->operations[step->instruction];

		if (step->gap)
			break;
		/* A jump is lifted as if it were a tail call. */
		if (disassembly_at(function->disassembly, step->instruction)->kind ==
			    INSTRUCTION_JUMP ||
		    !operation_writes(operation, wanted))
			continue;
		if (function_calls_at(function, step->instruction))
			return call_returns_bool(frame, i) ? i : MAP_NONE;
		if (operation_keeps_one_bit(operation))
			return i;
		wanted = operation_input(operation);
	}
	return MAP_NONE;
}
