#include "why/abstract_state.h"

#define MAX_ALIGNMENT 256
#define SAVED_REGISTERS 0x1000 /* any place on the stack above the first frame will do */

bool provenance_equal(const struct provenance *a, const struct provenance *b)
{
	return a->kind == b->kind && a->frame == b->frame && a->step == b->step &&
	       a->instruction == b->instruction;
}

bool value_is(const struct abstract_value *value, int64_t number, uint8_t size)
{
	return value->kind == ABSTRACT_NUMBER && value->size >= size &&
	       !((value->bits ^ (uint64_t)number) & size_mask(size));
}

bool value_is_excluded(const struct abstract_state *state, const struct abstract_value *value)
{
	if (!state->sought_size || value->kind == ABSTRACT_UNKNOWN)
		return state->sought_size && value->excluded;
	return value->kind == ABSTRACT_STACK ||
	       !value_is(value, state->sought, MIN(value->size, state->sought_size));
}

bool value_is_errno(const struct abstract_value *value)
{
	return value->kind == ABSTRACT_NUMBER && value->size >= 4 &&
	       (uint32_t)value->bits >= (uint32_t)-MAX_ERRNO;
}

static struct provenance provenance_as(struct provenance provenance, enum provenance_kind kind)
{
	provenance.kind = kind;
	return provenance;
}

static struct abstract_value unknown(struct provenance provenance)
{
	return (struct abstract_value){ .provenance = provenance };
}

static struct abstract_value number(uint64_t bits, struct provenance provenance)
{
	return (struct abstract_value){
		.bits = bits, .kind = ABSTRACT_NUMBER, .size = 8, .provenance = provenance
	};
}

void state_init(struct abstract_state *state, const struct semantics *semantics)
{
	*state = (struct abstract_state){ .semantics = semantics,
					  .comparison = MAP_NONE,
					  .escaped = SAVED_REGISTERS };
	state->registers[semantics->stack].kind = ABSTRACT_STACK;
}

const struct stack_slot *state_slot(const struct abstract_state *state, int32_t offset)
{
	for (uint32_t i = 0; i < state->slot_count; i++)
		if (state->slots[i].offset == offset)
			return &state->slots[i];
	return NULL;
}

static bool slot_overlaps(const struct stack_slot *slot, int64_t start, int64_t end)
{
	return slot->offset < end && slot->offset + slot->size > start;
}

static bool slots_cover(const struct abstract_state *state, int64_t start, int64_t end)
{
	for (uint32_t i = 0; i < state->slot_count; i++)
		if (slot_overlaps(&state->slots[i], start, end))
			return true;
	return false;
}

static void slots_forget(struct abstract_state *state, int64_t start, int64_t end)
{
	uint32_t kept = 0;

	for (uint32_t i = 0; i < state->slot_count; i++)
		if (!slot_overlaps(&state->slots[i], start, end))
			state->slots[kept++] = state->slots[i];
	state->slot_count = kept;
}

static bool value_may_matter(const struct abstract_value *value)
{
	return value_is_errno(value) || value->kind == ABSTRACT_STACK ||
	       value->provenance.kind == FROM_CALL_RESULT;
}

static void slot_store(struct abstract_state *state, int32_t offset, uint8_t size,
		       struct abstract_value value)
{
	slots_forget(state, offset, (int64_t)offset + size);
	if (value.kind == ABSTRACT_UNKNOWN && value.provenance.kind == FROM_NOWHERE)
		return;
	for (uint32_t i = 0; state->slot_count == MAX_SLOTS; i++)
		if (i == MAX_SLOTS - 1 || !value_may_matter(&state->slots[i].value))
			slots_forget(state, state->slots[i].offset, state->slots[i].offset + 1);
	state->slots[state->slot_count++] = (struct stack_slot){ offset, size, value };
}

void state_begin_syscall(struct abstract_state *state, const uint64_t arguments[SYSCALL_ARGUMENTS])
{
	const struct semantics *semantics = state->semantics;

	state->registers[semantics->arguments[0]] = (struct abstract_value){
		.bits = SAVED_REGISTERS, .kind = ABSTRACT_STACK, .size = 8
	};
	for (int i = 0; i < SYSCALL_ARGUMENTS; i++)
		slot_store(state, SAVED_REGISTERS + semantics->saved_arguments[i], 8,
			   number(arguments[i], (struct provenance){ 0 }));
}

void state_begin_call(struct abstract_state *state, struct call_frame *frame)
{
	for (int i = 0; i < state->semantics->argument_count; i++) {
		uint8_t number = state->semantics->arguments[i];

		state->registers[number] = unknown((struct provenance){
			.frame = frame, .step = number, .kind = FROM_ARGUMENT });
	}
}

/* The low `size` bytes, as a whole value. */
static struct abstract_value value_narrow(struct abstract_value value, uint8_t size)
{
	if (value.kind == ABSTRACT_NUMBER && value.size >= size)
		return number(value.bits & size_mask(size), value.provenance);
	return value.kind == ABSTRACT_STACK && size == 8 ? value : unknown(value.provenance);
}

struct abstract_value state_address(const struct abstract_state *state,
				    const struct operand *operand, struct provenance here)
{
	if (operand->base == NO_REGISTER)
		return unknown(here);

	struct abstract_value sum = value_narrow(state->registers[operand->base], 8);
	struct abstract_value index = operand->index == NO_REGISTER
					      ? number(0, here)
					      : value_narrow(state->registers[operand->index], 8);

	if (sum.kind == ABSTRACT_UNKNOWN || index.kind != ABSTRACT_NUMBER)
		return unknown(here);
	sum.bits += operand_index_offset(operand, index.bits) + (uint64_t)operand->number;
	sum.provenance = here;
	return sum;
}

static struct abstract_value register_read(const struct abstract_state *state,
					   const struct operand *operand, struct provenance here)
{
	struct abstract_value value = value_narrow(state->registers[operand->base], operand->size);
	bool negates = operand->is_inverted && operand->number == 1;

	if (operand_is_plain_register(operand))
		return value;
	if (negates || value.provenance.kind == FROM_SEVERAL)
		here = value.provenance;
	if (value.kind != ABSTRACT_NUMBER)
		return unknown(here);

	uint64_t bits =
		operand->is_signed ? (uint64_t)sign_extend(value.bits, operand->size) : value.bits;

	if (operand->shift >= 0)
		bits <<= operand->shift;
	else if (operand->is_signed)
		bits = (int64_t)bits >> -operand->shift;
	else
		bits >>= -operand->shift;
	return number((operand->is_inverted ? ~bits : bits) + operand->number, here);
}

struct abstract_value state_read(const struct abstract_state *state, const struct operand *operand,
				 struct provenance here)
{
	if (operand->kind == OPERAND_NUMBER)
		return number(operand->number, here);
	if (operand->kind == OPERAND_REGISTER)
		return register_read(state, operand, here);
	if (operand->kind == OPERAND_UNKNOWN)
		return unknown(here);

	struct abstract_value address = state_address(state, operand, here);
	const struct stack_slot *slot =
		address.kind == ABSTRACT_STACK ? state_slot(state, (int32_t)address.bits) : NULL;

	if (state->memory && address.kind != ABSTRACT_UNKNOWN &&
	    !(slot && slot->size >= operand->size && slot->value.kind != ABSTRACT_UNKNOWN) &&
	    sample_read_memory(state->memory,
			       address.bits +
				       (address.kind == ABSTRACT_STACK ? state->stack_origin : 0),
			       operand->size, &address.bits))
		return value_narrow(number(address.bits, slot ? slot->value.provenance
							      : provenance_as(here, FROM_MEMORY)),
				    operand->size);
	if (slot && slot->size >= operand->size &&
	    !(state->sees_stores &&
	      (slot->offset >= state->escaped || slot->value.provenance.kind == FROM_CALL_STORE)))
		return value_narrow(slot->value, operand->size);
	return unknown(provenance_as(here, FROM_MEMORY));
}

static void operand_write(struct abstract_state *state, const struct operand *operand,
			  struct abstract_value whole)
{
	struct abstract_value value = value_narrow(whole, MIN(operand->size, 8));

	if (value.kind == ABSTRACT_UNKNOWN && operand->size >= state->sought_size) {
		value.excluded = whole.excluded;
		value.identity = whole.identity;
	}
	if (operand->kind == OPERAND_REGISTER) {
		struct abstract_value *old = &state->registers[operand->base];

		if (operand->size < 4 && value.kind == ABSTRACT_NUMBER) {
			value.bits |= old->bits & ~size_mask(operand->size);
			value.size =
				MAX(old->kind == ABSTRACT_NUMBER ? old->size : 0, operand->size);
		}
		*old = value;
	} else if (operand->kind == OPERAND_MEMORY) {
		struct abstract_value address = state_address(state, operand, value.provenance);

		if (address.kind == ABSTRACT_STACK)
			slot_store(state, (int32_t)address.bits, operand->size, value);
		if (value.kind == ABSTRACT_STACK)
			state->escaped = MIN(state->escaped, (int32_t)value.bits);
	}
}

/* The unknown value that an operand names, given an identity; or NULL. */
static struct abstract_value *operand_identify(struct abstract_state *state,
					       const struct operand *operand)
{
	struct abstract_value *value = NULL;

	if (!state->sought_size || operand->size < state->sought_size)
		return NULL;
	if (operand_is_plain_register(operand)) {
		value = &state->registers[operand->base];
	} else if (operand->kind == OPERAND_MEMORY) {
		struct abstract_value address = state_address(state, operand, state->tested);
		const struct stack_slot *slot = address.kind == ABSTRACT_STACK
							? state_slot(state, (int32_t)address.bits)
							: NULL;

		if (slot && slot->size >= operand->size && !state->sees_stores && !state->memory)
			value = &state->slots[slot - state->slots].value;
	}
	if (!value || value->kind != ABSTRACT_UNKNOWN)
		return NULL;
	value->identity = value->identity ?: ++state->identities;
	return value;
}

/* Reads an operand that is about to be copied. */
static struct abstract_value operand_copy(struct abstract_state *state,
					  const struct operand *operand, struct provenance here)
{
	const struct abstract_value *original = operand_identify(state, operand);

	return original ? *original : state_read(state, operand, here);
}

static struct comparison_subject subject_find(struct abstract_state *state,
					      const struct operation *operation)
{
	const struct operand *from = &operation->from;
	bool with_itself = operation_has_same_inputs(operation);
	const struct abstract_value *value =
		operation_compares(operation) && (with_itself || from->kind == OPERAND_NUMBER)
			? operand_identify(state, &operation->left)
			: NULL;

	if (!value)
		return (struct comparison_subject){ 0 };
	return (struct comparison_subject){
		.identity = value->identity,
		.flags = comparison_flags(operation, state->sought,
					  with_itself ? state->sought : from->number),
	};
}

enum truth state_condition(const struct abstract_state *state, const struct operation *choice)
{
	if (!choice->has_own_test)
		return condition_holds(choice->condition, state->flags, state->flags_known);

	struct abstract_value a = state_read(state, &choice->left, state->tested);
	struct abstract_value b = state_read(state, &choice->from, state->tested);

	if (a.kind != ABSTRACT_NUMBER || b.kind != ABSTRACT_NUMBER)
		return TRUTH_UNKNOWN;
	return condition_holds(choice->condition, comparison_flags(choice, a.bits, b.bits),
			       FLAGS_ALL);
}

void state_assume(struct abstract_state *state, const struct operation *choice, bool holds)
{
	struct comparison_subject subject =
		choice->has_own_test ? subject_find(state, choice) : state->subject;
	uint32_t identity = subject.identity;

	if (!identity || condition_holds(choice->condition, subject.flags, FLAGS_ALL) !=
				 (holds ? TRUTH_NO : TRUTH_YES))
		return;
	for (int i = 0; i < state->semantics->register_count; i++)
		state->registers[i].excluded |= state->registers[i].identity == identity;
	for (uint32_t i = 0; i < state->slot_count; i++)
		state->slots[i].value.excluded |= state->slots[i].value.identity == identity;
}

/* Substitutes constants where the result does not depend on the unknown operand, as in `x ^ x`. */
static void operands_settle(const struct operation *operation, uint8_t kind,
			    struct abstract_value *a, struct abstract_value *b,
			    struct provenance here)
{
	bool same = operation_has_same_inputs(operation);
	int64_t absorbing = kind == OPERATION_OR ? -1 : 0;

	if (same && (kind == OPERATION_XOR || kind == OPERATION_SUBTRACT))
		*a = *b = number(0, here);
	else if ((kind == OPERATION_AND || kind == OPERATION_OR) &&
		 (value_is(a, absorbing, operation->to.size) ||
		  value_is(b, absorbing, operation->to.size)))
		*a = *b = number(absorbing, here);
}

/*
 * Whether a stack pointer is still one afterwards. Aligning it moves it by an unknown amount, but
 * no later access depends on that amount.
 */
static bool keeps_stack(uint8_t kind, uint64_t number)
{
	return kind <= OPERATION_SUBTRACT ||
	       (kind == OPERATION_AND && (int64_t)number < 0 && (int64_t)number >= -MAX_ALIGNMENT);
}

static void run_arithmetic(struct abstract_state *state, const struct operation *operation,
			   bool carry, struct provenance here)
{
	struct abstract_value a = state_read(state, &operation->left, here);
	struct abstract_value b = state_read(state, &operation->from, here);
	uint8_t kind = operation_arithmetic(operation), size = operation->to.size, flags = 0;
	struct abstract_value result = unknown(here);

	if (operation->kind == OPERATION_NEGATE) {
		b = a;
		a = number(0, here);
		result.provenance = b.provenance; /* many errnos are kept without their sign */
	}
	if (operation->kind == OPERATION_INSERT)
		a.bits &= ~((uint64_t)UINT16_MAX << operation->from.shift);
	operands_settle(operation, kind, &a, &b, here);
	b.bits += carry;
	if (a.provenance.kind == FROM_SEVERAL || b.provenance.kind == FROM_SEVERAL)
		result.provenance = a.provenance.kind == FROM_SEVERAL ? a.provenance : b.provenance;
	if (b.kind == ABSTRACT_NUMBER &&
	    (a.kind == ABSTRACT_NUMBER || (a.kind == ABSTRACT_STACK && keeps_stack(kind, b.bits))))
		result = (struct abstract_value){ .bits = arithmetic_result(kind, a.bits, b.bits,
									    size, &flags),
						  .kind = a.kind,
						  .size = 8,
						  .provenance = result.provenance };
	if (operation->flags_set) {
		state->flags = flags | (result.bits ? 0 : FLAG_ZERO) |
			       (sign_extend(result.bits, size) < 0 ? FLAG_SIGN : 0);
		state->flags_known = result.kind == ABSTRACT_NUMBER ? operation->flags_set : 0;
		state->tested = a.kind == ABSTRACT_NUMBER ? b.provenance : a.provenance;
		if (result.provenance.kind == FROM_SEVERAL)
			state->tested = result.provenance;
	}
	if (!operation->discards)
		operand_write(state, &operation->to, result);
}

static void run_stack(struct abstract_state *state, const struct operation *operation,
		      struct provenance here)
{
	struct operand top = { .kind = OPERAND_MEMORY,
			       .size = 8,
			       .base = state->semantics->stack,
			       .index = NO_REGISTER };
	struct abstract_value *pointer = &state->registers[state->semantics->stack];
	struct abstract_value from = state_read(state, &operation->from, here);

	if (operation->kind == OPERATION_PUSH) {
		pointer->bits -= 8;
		operand_write(state, &top, from);
		return;
	}
	if (operation->kind == OPERATION_LEAVE)
		*pointer = from;
	from = state_read(state, &top, here);
	pointer->bits += 8;
	operand_write(state, &operation->to, from);
}

static void registers_clobber(struct abstract_state *state, uint32_t which,
			      struct provenance provenance)
{
	for (int i = 0; i < state->semantics->register_count; i++)
		if (which >> i & 1)
			state->registers[i] = unknown(provenance);
}

static struct abstract_value move_read(struct abstract_state *state,
				       const struct operation *operation,
				       const struct operand *from, struct provenance here)
{
	struct abstract_value value = operand_copy(state, from, here);

	if (operation->kind == OPERATION_EXTEND)
		value.bits = sign_extend(value.bits, from->size);
	return value;
}

static void run_move(struct abstract_state *state, const struct operation *operation,
		     struct provenance here)
{
	struct abstract_value first = move_read(state, operation, &operation->from, here);

	if (operation->second_to.size)
		operand_write(state, &operation->second_to,
			      move_read(state, operation, &operation->second_from, here));
	operand_write(state, &operation->to, first);
	if (operation->writeback)
		state->registers[operation_writeback_register(operation)].bits +=
			operation->writeback;
}

void state_run(struct abstract_state *state, const struct operation *operation, bool holds,
	       struct provenance here)
{
	here.kind = FROM_INSTRUCTION;
	if (operation->kind == OPERATION_MOVE_IF || operation->kind >= OPERATION_ADD_IF)
		state_assume(state, operation, holds);
	if (operation->clobbers_flags) {
		state->flags_known = 0;
		state->tested = here;
		state->comparison = here.instruction;
		state->subject = subject_find(state, operation);
	}
	switch (operation->kind) {
	case OPERATION_OTHER:
		if (!operation->discards)
			operand_write(state, &operation->to, unknown(here));
		if (operation->to.kind == OPERAND_MEMORY || operation->from.kind == OPERAND_MEMORY)
			here.kind = FROM_MEMORY; /* as by xchg */
		break;
	case OPERATION_MOVE:
	case OPERATION_EXTEND:
		run_move(state, operation, here);
		break;
	case OPERATION_MOVE_IF:
		operand_write(
			state, &operation->to,
			operand_copy(state, holds ? &operation->from : &operation->left, here));
		break;
	case OPERATION_ADDRESS:
		operand_write(state, &operation->to, state_address(state, &operation->from, here));
		break;
	case OPERATION_SET_IF:
		operand_write(state, &operation->to, number(holds, here));
		break;
	case OPERATION_PUSH ... OPERATION_LEAVE:
		run_stack(state, operation, here);
		break;
	case OPERATION_ADD_IF:
	case OPERATION_SUBTRACT_IF:
		if (holds) {
			run_arithmetic(state, operation, false, here);
			break;
		}
		state->flags = operation->other_flags;
		state->flags_known = FLAGS_ALL;
		state->subject = (struct comparison_subject){ 0 };
		break;
	default:
		run_arithmetic(state, operation, holds && operation_selects(operation), here);
	}
	registers_clobber(state, operation->clobbers, here);
}

/* The callee may write the variable at `offset`, or any part of a structure that starts there. */
static void stack_expose(struct abstract_state *state, int32_t offset, struct provenance call)
{
	const struct stack_slot *exact = state_slot(state, offset);

	for (uint32_t i = 0; i < state->slot_count; i++) {
		struct stack_slot *slot = &state->slots[i];

		if (slot->offset > offset && slot->offset < state->frame_top &&
		    !value_may_matter(&slot->value))
			slot->value = unknown(call);
	}
	slot_store(state, offset, exact ? exact->size : 4, unknown(call));
	state->escaped = MIN(state->escaped, offset);
}

/* Any callee may reach a variable whose address was stored, or was given to an earlier one. */
static void escaped_slots_forget(struct abstract_state *state, struct provenance call)
{
	for (uint32_t i = 0; i < state->slot_count; i++) {
		struct stack_slot *slot = &state->slots[i];

		if (slot->offset < state->escaped || slot->offset >= SAVED_REGISTERS)
			continue;
		if (slot->value.kind == ABSTRACT_NUMBER && !value_may_matter(&slot->value))
			slot->value = unknown(call);
		slot->value.excluded = false;
		slot->value.identity = 0;
	}
}

static void arguments_forget(struct abstract_state *state)
{
	for (int i = 0; i < state->semantics->argument_count; i++)
		if (state->registers[state->semantics->arguments[i]].kind == ABSTRACT_STACK)
			state->registers[state->semantics->arguments[i]] =
				(struct abstract_value){ 0 };
	state->flags_known = 0;
	state->tested = (struct provenance){ 0 };
	state->comparison = MAP_NONE;
	state->subject = (struct comparison_subject){ 0 };
}

void state_skip_call(struct abstract_state *state, const struct operation *call,
		     struct provenance here)
{
	if (!call->clobbers)
		return;
	for (int i = 0; i < state->semantics->argument_count; i++) {
		const struct abstract_value *argument =
			&state->registers[state->semantics->arguments[i]];

		if (argument->kind == ABSTRACT_STACK)
			stack_expose(state, (int32_t)argument->bits,
				     provenance_as(here, FROM_CALL_STORE));
	}
	escaped_slots_forget(state, provenance_as(here, FROM_CALL_STORE));
	arguments_forget(state);
	registers_clobber(state, call->clobbers, provenance_as(here, FROM_CALL_RESULT));
}

void state_enter(struct abstract_state *state, bool tail_call)
{
	uint32_t passed = 1U << state->semantics->stack;
	struct abstract_value *pointer = &state->registers[state->semantics->stack];

	for (int i = 0; i < state->semantics->argument_count; i++)
		passed |= 1U << state->semantics->arguments[i];
	state->memory = NULL;
	registers_clobber(state, ~passed, (struct provenance){ 0 });
	/* Past a stack that was realigned or grown, any place that is not in use will do. */
	if (pointer->kind != ABSTRACT_STACK)
		*pointer = (struct abstract_value){ .bits = state->frame_top - 0x10000,
						    .kind = ABSTRACT_STACK,
						    .size = 8 };
	pointer->bits -= tail_call ? 0 : state->semantics->return_address_size;
	state->frame_top = (int32_t)pointer->bits;
	state->flags_known = 0;
}

void state_leave(struct abstract_state *state, const struct abstract_state *before,
		 const struct operation *call)
{
	slots_forget(state, INT32_MIN, state->frame_top);
	state->escaped = MAX(state->escaped, MIN(before->escaped, state->frame_top));
	for (int i = 0; i < state->semantics->register_count; i++)
		if (!(call->clobbers >> i & 1))
			state->registers[i] = before->registers[i];
	state->frame_top = before->frame_top;
	arguments_forget(state);
}

static bool value_may_be(const struct abstract_value *value, int64_t wanted)
{
	if (!wanted)
		return true;
	if (value->kind == ABSTRACT_NUMBER)
		return value->size < 4 || value_is(value, wanted, 4) || value_is(value, -wanted, 4);
	return value->kind == ABSTRACT_UNKNOWN && value->provenance.kind != FROM_NOWHERE;
}

static bool value_join(const struct abstract_state *state, struct abstract_value *value,
		       const struct abstract_value *other, int64_t wanted, struct provenance here)
{
	struct abstract_value joined = *value;
	bool excluded = value_is_excluded(state, value),
	     other_excluded = value_is_excluded(state, other);

	if (value->kind != other->kind ||
	    (value->kind && (value->bits != other->bits || value->size != other->size)))
		joined = unknown(value->provenance);
	joined.excluded = joined.kind == ABSTRACT_UNKNOWN && excluded && other_excluded;
	joined.identity = value->identity == other->identity ? joined.identity : 0;
	if (value->excluded && !other_excluded && value_may_be(other, wanted))
		joined.provenance = other->provenance;
	else if (other->excluded && !excluded && value_may_be(value, wanted))
		joined.provenance = value->provenance;
	else if (!value_may_be(value, wanted) && joined.kind == ABSTRACT_UNKNOWN)
		joined.provenance =
			value_may_be(other, wanted) ? other->provenance : (struct provenance){ 0 };
	else if (value_may_be(other, wanted) && value->provenance.kind != FROM_SEVERAL &&
		 !provenance_equal(&value->provenance, &other->provenance))
		joined.provenance =
			other->provenance.kind == FROM_SEVERAL ? other->provenance : here;

	bool changed = joined.kind != value->kind || joined.excluded != value->excluded ||
		       joined.identity != value->identity ||
		       !provenance_equal(&joined.provenance, &value->provenance);

	*value = joined;
	return changed;
}

bool state_join(struct abstract_state *state, const struct abstract_state *other, int64_t wanted,
		struct provenance here)
{
	uint8_t known = state->flags_known & other->flags_known & ~(state->flags ^ other->flags);
	bool changed = known != state->flags_known;
	struct abstract_value lost = unknown(provenance_as(here, FROM_MEMORY));

	here.kind = FROM_SEVERAL;
	state->flags_known = known;
	if (!provenance_equal(&state->tested, &other->tested))
		state->tested = here;
	if (state->comparison != other->comparison)
		state->comparison = MAP_NONE;
	if (state->subject.identity && (state->subject.identity != other->subject.identity ||
					state->subject.flags != other->subject.flags)) {
		state->subject = (struct comparison_subject){ 0 };
		changed = true;
	}
	changed |= other->escaped < state->escaped;
	state->escaped = MIN(state->escaped, other->escaped);
	state->identities = MAX(state->identities, other->identities);
	for (int i = 0; i < state->semantics->register_count; i++)
		changed |=
			value_join(state, &state->registers[i], &other->registers[i], wanted, here);
	for (uint32_t i = 0; i < state->slot_count; i++) {
		struct stack_slot *slot = &state->slots[i];
		const struct stack_slot *same = state_slot(other, slot->offset);

		changed |= value_join(state, &slot->value,
				      same && same->size >= slot->size ? &same->value : &lost,
				      wanted, here);
	}
	for (uint32_t i = 0; i < other->slot_count && state->slot_count < MAX_SLOTS; i++) {
		struct stack_slot slot = other->slots[i];

		if (!slots_cover(state, slot.offset, (int64_t)slot.offset + slot.size)) {
			value_join(state, &slot.value, &lost, wanted, here);
			state->slots[state->slot_count++] = slot;
			changed = true;
		}
	}
	return changed;
}
