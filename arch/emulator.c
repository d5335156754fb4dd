#include "arch/emulator.h"

static bool same_address(const struct operand *a, const struct operand *b)
{
	return a->kind == b->kind && a->base == b->base && a->index == b->index &&
	       a->scale == b->scale && a->number == b->number && a->is_global == b->is_global;
}

static void register_forget(struct emulator *emulator, uint8_t number)
{
	emulator->known_sizes[number] = 0;
	for (struct known_place *at = emulator->places; at < emulator->places + MAX_KNOWN_PLACES;
	     at++)
		if (at->operand.base == number || at->operand.index == number)
			at->operand.kind = OPERAND_UNKNOWN;
}

static void place_forget(struct emulator *emulator, const struct operand *operand)
{
	for (struct known_place *at = emulator->places; at < emulator->places + MAX_KNOWN_PLACES;
	     at++)
		if (same_address(&at->operand, operand))
			at->operand.kind = OPERAND_UNKNOWN;
}

void emulator_assume(struct emulator *emulator, const struct operand *operand, uint64_t value)
{
	if (operand->kind == OPERAND_REGISTER) {
		emulator->registers[operand->base] = value;
		emulator->known_sizes[operand->base] = sizeof(value);
	}
	for (int i = 0; operand->kind == OPERAND_MEMORY && i < MAX_KNOWN_PLACES; i++)
		if (emulator->places[i].operand.kind == OPERAND_UNKNOWN) {
			emulator->places[i] = (struct known_place){ *operand, value };
			return;
		}
}

static bool register_read(const struct emulator *emulator, uint8_t number, uint8_t size,
			  uint64_t *value)
{
	*value = number == NO_REGISTER ? 0 : emulator->registers[number] & size_mask(size);
	return number == NO_REGISTER || emulator->known_sizes[number] >= size;
}

/* `size` is how many of its low bytes are wanted. */
static bool address_read(const struct emulator *emulator, const struct operand *operand,
			 uint8_t size, uint64_t *address)
{
	uint64_t base, index;

	if ((operand->base == NO_REGISTER && operand->index == NO_REGISTER &&
	     !operand->is_global) ||
	    !register_read(emulator, operand->base, size, &base) ||
	    !register_read(emulator, operand->index, size, &index))
		return false;
	*address = base + operand_index_offset(operand, index) + operand->number;
	return true;
}

static bool memory_read(const struct emulator *emulator, const struct operand *operand,
			uint64_t *value)
{
	const struct code_image *image = emulator->image;
	uint64_t address;

	for (int i = 0; i < MAX_KNOWN_PLACES; i++)
		if (same_address(&emulator->places[i].operand, operand)) {
			*value = emulator->places[i].value;
			return emulator->places[i].operand.size >= operand->size;
		}
	/* What is indexed is taken for a table, and any other global for a variable. */
	return operand->index != NO_REGISTER && !image->relocatable &&
	       operand->size <= sizeof(*value) &&
	       address_read(emulator, operand, sizeof(address), &address) &&
	       image->read_number(image->file, address, operand->size, (int64_t *)value);
}

bool emulator_read(const struct emulator *emulator, const struct operand *operand, uint64_t *value)
{
	*value = operand->number;
	if (operand->kind == OPERAND_MEMORY) {
		bool known = memory_read(emulator, operand, value);

		*value &= size_mask(operand->size);
		return known;
	}
	return operand->kind == OPERAND_NUMBER ||
	       (operand_is_plain_register(operand) &&
		register_read(emulator, operand->base, operand->size, value));
}

enum truth emulator_condition(const struct emulator *emulator, const struct operation *choice)
{
	uint64_t left, right;

	if (!choice->has_own_test)
		return condition_holds(choice->condition, emulator->flags, emulator->known_flags);
	return emulator_read(emulator, &choice->left, &left) &&
			       emulator_read(emulator, &choice->from, &right)
		       ? condition_holds(choice->condition, comparison_flags(choice, left, right),
					 FLAGS_ALL)
		       : TRUTH_UNKNOWN;
}

/* Gives the result, and the flags if the operation sets any. */
static bool operation_evaluate(const struct emulator *emulator, const struct operation *operation,
			       uint64_t *result, uint8_t *flags)
{
	uint64_t left = 0, right = 0;
	enum truth holds = operation_selects(operation) ? emulator_condition(emulator, operation)
							: TRUTH_UNKNOWN;

	switch (operation->kind) {
	case OPERATION_MOVE:
		return emulator_read(emulator, &operation->from, result);
	case OPERATION_EXTEND:
		if (!emulator_read(emulator, &operation->from, &right))
			return false;
		*result = sign_extend(right, operation->from.size);
		return true;
	case OPERATION_ADDRESS:
		return address_read(emulator, &operation->from, operation->to.size, result);
	case OPERATION_SET_IF:
		*result = holds == TRUTH_YES;
		return holds != TRUTH_UNKNOWN;
	case OPERATION_MOVE_IF:
		return holds != TRUTH_UNKNOWN &&
		       emulator_read(emulator,
				     holds == TRUTH_YES ? &operation->from : &operation->left,
				     result);
	case OPERATION_NEGATE:
		if (!emulator_read(emulator, &operation->left, &right))
			return false;
		*result = -right;
		*flags = comparison_flags(operation, 0, right);
		return true;
	case OPERATION_ADD_CARRY:
	case OPERATION_SUBTRACT_CARRY:
		if (holds == TRUTH_UNKNOWN ||
		    (!(operation->kind == OPERATION_SUBTRACT_CARRY &&
		       operation_has_same_inputs(operation)) &&
		     !(emulator_read(emulator, &operation->left, &left) &&
		       emulator_read(emulator, &operation->from, &right))))
			return false;
		right += holds == TRUTH_YES;
		*result = arithmetic_result(operation_arithmetic(operation), left, right,
					    operation->to.size, flags);
		*flags = comparison_flags(operation, left, right);
		return true;
	case OPERATION_ADD ... OPERATION_RIGHT_SIGNED:
		if (!(operation->kind == OPERATION_XOR && operation_has_same_inputs(operation)) &&
		    !(emulator_read(emulator, &operation->left, &left) &&
		      emulator_read(emulator, &operation->from, &right)))
			return false;
		*result =
			arithmetic_result(operation->kind, left, right, operation->to.size, flags);
		*flags = comparison_flags(operation, left, right);
		return true;
	case OPERATION_OTHER:
		if (!operation->tests_bit || !emulator_read(emulator, &operation->left, &left) ||
		    !emulator_read(emulator, &operation->from, &right))
			return false;
		*flags = left >> right % (8 * operation->left.size) & 1 ? FLAG_CARRY : 0;
		return true;
	default:
		return false;
	}
}

void emulator_run(struct emulator *emulator, const struct operation *operation)
{
	const struct operand *to = &operation->to;
	uint64_t result = 0, old = 0;
	uint8_t flags = 0, old_size = 0;
	bool known = operation_evaluate(emulator, operation, &result, &flags);

	if (operation->flags_set || operation->clobbers_flags) {
		emulator->flags = flags;
		emulator->known_flags = !known		       ? 0
					: operation->tests_bit ? FLAG_CARRY
							       : operation->flags_set;
	}
	if (to->kind == OPERAND_REGISTER) {
		old = emulator->registers[to->base];
		old_size = emulator->known_sizes[to->base];
	}
	for (uint8_t number = 0; number < MAX_REGISTERS; number++)
		if (operation_writes(operation, number))
			register_forget(emulator, number);
	if (operation->discards)
		return;
	place_forget(emulator, to);
	if (!known)
		return;
	emulator_assume(emulator, to, result & size_mask(to->size));
	if (to->kind == OPERAND_REGISTER && to->size < 4) {
		emulator->registers[to->base] |= old & ~size_mask(to->size);
		emulator->known_sizes[to->base] = MAX(old_size, to->size);
	}
}
