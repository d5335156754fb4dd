#include "why/state.h"

#define MAX_ALIGNMENT 256
#define SAVED_REGISTERS 0x1000 /* any place on the stack above the first frame will do */

static uint64_t mask_of(uint8_t size)
{
	return size >= 8 ? UINT64_MAX : (1ULL << 8 * size) - 1;
}

int64_t sign_extend(uint64_t bits, uint8_t size)
{
	uint64_t sign = (mask_of(size) >> 1) + 1;

	return (int64_t)(((bits & mask_of(size)) ^ sign) - sign);
}

bool source_equal(const struct source *a, const struct source *b)
{
	return a->kind == b->kind && a->frame == b->frame && a->step == b->step &&
	       a->instruction == b->instruction;
}

bool datum_is(const struct datum *datum, int64_t number, uint8_t size)
{
	return datum->kind == DATUM_NUMBER && datum->size >= size &&
	       !((datum->bits ^ (uint64_t)number) & mask_of(size));
}

bool datum_is_errno(const struct datum *datum)
{
	return datum->kind == DATUM_NUMBER && datum->size >= 4 &&
	       (uint32_t)datum->bits >= (uint32_t)-MAX_ERRNO;
}

static struct source source_as(struct source source, enum source_kind kind)
{
	source.kind = kind;
	return source;
}

static struct datum unknown(struct source source)
{
	return (struct datum){ .source = source };
}

static struct datum number(uint64_t bits, struct source source)
{
	return (struct datum){ bits, DATUM_NUMBER, 8, source };
}

void state_init(struct state *state, const struct isa *isa)
{
	*state = (struct state){ .isa = isa, .comparison = MAP_NONE };
	state->registers[isa->stack].kind = DATUM_STACK;
}

enum truth condition_holds(uint8_t condition, uint8_t flags, uint8_t known)
{
	static const uint8_t needs[] = {
		[CONDITION_OVERFLOW] = FLAG_OVERFLOW,
		[CONDITION_BELOW] = FLAG_CARRY,
		[CONDITION_EQUAL] = FLAG_ZERO,
		[CONDITION_BELOW_OR_EQUAL] = FLAG_CARRY | FLAG_ZERO,
		[CONDITION_NEGATIVE] = FLAG_SIGN,
		[CONDITION_LESS] = FLAG_SIGN | FLAG_OVERFLOW,
		[CONDITION_LESS_OR_EQUAL] = FLAG_SIGN | FLAG_OVERFLOW | FLAG_ZERO,
	};
	uint8_t needed = needs[condition & ~1];
	bool holds = flags & needed;

	if (!needed || needed & ~known)
		return TRUTH_UNKNOWN;
	if (condition >= CONDITION_LESS)
		holds = !(flags & FLAG_SIGN) != !(flags & FLAG_OVERFLOW) ||
			flags & needed & FLAG_ZERO;
	return holds != (condition & 1) ? TRUTH_YES : TRUTH_NO;
}

const struct slot *state_slot(const struct state *state, int32_t offset)
{
	for (uint32_t i = 0; i < state->slot_count; i++)
		if (state->slots[i].offset == offset)
			return &state->slots[i];
	return NULL;
}

static bool slot_overlaps(const struct slot *slot, int64_t start, int64_t end)
{
	return slot->offset < end && slot->offset + slot->size > start;
}

static bool slots_cover(const struct state *state, int64_t start, int64_t end)
{
	for (uint32_t i = 0; i < state->slot_count; i++)
		if (slot_overlaps(&state->slots[i], start, end))
			return true;
	return false;
}

static void slots_forget(struct state *state, int64_t start, int64_t end)
{
	uint32_t kept = 0;

	for (uint32_t i = 0; i < state->slot_count; i++)
		if (!slot_overlaps(&state->slots[i], start, end))
			state->slots[kept++] = state->slots[i];
	state->slot_count = kept;
}

static bool datum_may_matter(const struct datum *datum)
{
	return datum_is_errno(datum) || datum->kind == DATUM_STACK ||
	       datum->source.kind == SOURCE_RETURNED;
}

static void slot_store(struct state *state, int32_t offset, uint8_t size, struct datum datum)
{
	slots_forget(state, offset, (int64_t)offset + size);
	if (datum.kind == DATUM_UNKNOWN && datum.source.kind == SOURCE_NONE)
		return;
	for (uint32_t i = 0; state->slot_count == MAX_SLOTS; i++)
		if (i == MAX_SLOTS - 1 || !datum_may_matter(&state->slots[i].datum))
			slots_forget(state, state->slots[i].offset, state->slots[i].offset + 1);
	state->slots[state->slot_count++] = (struct slot){ offset, size, datum };
}

void state_begin_syscall(struct state *state, const uint64_t arguments[ARGUMENTS])
{
	const struct isa *isa = state->isa;

	state->registers[isa->arguments[0]] =
		(struct datum){ SAVED_REGISTERS, DATUM_STACK, 8, { 0 } };
	for (int i = 0; i < ARGUMENTS; i++)
		slot_store(state, SAVED_REGISTERS + isa->saved_arguments[i], 8,
			   number(arguments[i], (struct source){ 0 }));
}

/* The low `size` bytes, as a whole value. */
static struct datum datum_narrow(struct datum datum, uint8_t size)
{
	if (datum.kind == DATUM_NUMBER && datum.size >= size)
		return number(datum.bits & mask_of(size), datum.source);
	return datum.kind == DATUM_STACK && size == 8 ? datum : unknown(datum.source);
}

static struct datum address_of(const struct state *state, const struct operand *operand,
			       struct source here)
{
	if (operand->base == NO_REGISTER)
		return unknown(here);

	struct datum sum = datum_narrow(state->registers[operand->base], 8);
	struct datum index = operand->index == NO_REGISTER
				     ? number(0, here)
				     : datum_narrow(state->registers[operand->index], 8);

	if (sum.kind == DATUM_UNKNOWN || index.kind != DATUM_NUMBER)
		return unknown(here);
	sum.bits += index.bits * operand->scale + (uint64_t)operand->number;
	sum.source = here;
	return sum;
}

static struct datum operand_read(const struct state *state, const struct operand *operand,
				 struct source here)
{
	if (operand->kind == OPERAND_NUMBER)
		return number(operand->number, here);
	if (operand->kind == OPERAND_REGISTER)
		return datum_narrow(state->registers[operand->base], operand->size);
	if (operand->kind == OPERAND_UNKNOWN)
		return unknown(here);

	struct datum address = address_of(state, operand, here);
	const struct slot *slot =
		address.kind == DATUM_STACK ? state_slot(state, (int32_t)address.bits) : NULL;

	if (slot && slot->size >= operand->size)
		return datum_narrow(slot->datum, operand->size);
	return unknown(source_as(here, SOURCE_LOADED));
}

static void operand_write(struct state *state, const struct operand *operand, struct datum datum)
{
	datum = datum_narrow(datum, MIN(operand->size, 8));
	if (operand->kind == OPERAND_REGISTER) {
		struct datum *old = &state->registers[operand->base];

		if (operand->size < 4 && datum.kind == DATUM_NUMBER) {
			datum.bits |= old->bits & ~mask_of(operand->size);
			datum.size = MAX(old->kind == DATUM_NUMBER ? old->size : 0, operand->size);
		}
		*old = datum;
	} else if (operand->kind == OPERAND_MEMORY) {
		struct datum address = address_of(state, operand, datum.source);

		if (address.kind == DATUM_STACK)
			slot_store(state, (int32_t)address.bits, operand->size, datum);
	}
}

/* Gives the result, and in *flags its carry and overflow. */
static uint64_t calculate(uint8_t kind, uint64_t a, uint64_t b, uint8_t size, uint8_t *flags)
{
	uint64_t mask = mask_of(size), sign = (mask >> 1) + 1, result;
	unsigned int shift = b & (size == 8 ? 63 : 31);

	a &= mask;
	b &= mask;
	switch (kind) {
	case OPERATION_ADD:
		result = (a + b) & mask;
		*flags = (result < a ? FLAG_CARRY : 0) |
			 (~(a ^ b) & (a ^ result) & sign ? FLAG_OVERFLOW : 0);
		return result;
	case OPERATION_SUBTRACT:
		result = (a - b) & mask;
		*flags = (a < b ? FLAG_CARRY : 0) |
			 ((a ^ b) & (a ^ result) & sign ? FLAG_OVERFLOW : 0);
		return result;
	case OPERATION_AND:
		return a & b;
	case OPERATION_OR:
		return a | b;
	case OPERATION_XOR:
		return a ^ b;
	case OPERATION_LEFT:
		return a << shift & mask;
	case OPERATION_RIGHT:
		return a >> shift;
	default:
		return (uint64_t)(sign_extend(a, size) >> shift) & mask;
	}
}

/* Gives both operands a value where the result does not depend on the one that is not known. */
static void operands_settle(const struct operation *operation, uint8_t kind, struct datum *a,
			    struct datum *b, struct source here)
{
	bool same = operation->to.kind == OPERAND_REGISTER &&
		    operation->from.kind == OPERAND_REGISTER &&
		    operation->to.base == operation->from.base;
	int64_t absorbing = kind == OPERATION_OR ? -1 : 0;

	if (same && (kind == OPERATION_XOR || kind == OPERATION_SUBTRACT))
		*a = *b = number(0, here);
	else if ((kind == OPERATION_AND || kind == OPERATION_OR) &&
		 (datum_is(a, absorbing, operation->to.size) ||
		  datum_is(b, absorbing, operation->to.size)))
		*a = *b = number(absorbing, here);
}

static uint8_t plain_kind(uint8_t kind)
{
	if (kind == OPERATION_NEGATE || kind == OPERATION_SUBTRACT_CARRY)
		return OPERATION_SUBTRACT;
	return kind == OPERATION_ADD_CARRY ? OPERATION_ADD : kind;
}

/* Aligning it moves it down by an amount that is not known, and that no later access depends on. */
static bool keeps_stack(uint8_t kind, uint64_t number)
{
	return kind <= OPERATION_SUBTRACT ||
	       (kind == OPERATION_AND && (int64_t)number < 0 && (int64_t)number >= -MAX_ALIGNMENT);
}

static void run_arithmetic(struct state *state, const struct operation *operation, bool carry,
			   struct source here)
{
	struct datum a = operand_read(state, &operation->to, here);
	struct datum b = operand_read(state, &operation->from, here);
	uint8_t kind = plain_kind(operation->kind), size = operation->to.size, flags = 0;
	struct datum result = unknown(here);

	if (operation->kind == OPERATION_NEGATE) {
		b = a;
		a = number(0, here);
		result.source = b.source; /* many errnos are kept without their sign */
	}
	operands_settle(operation, kind, &a, &b, here);
	b.bits += operation_chooses(operation) && carry;
	if (a.source.kind == SOURCE_MIXED || b.source.kind == SOURCE_MIXED)
		result.source = a.source.kind == SOURCE_MIXED ? a.source : b.source;
	if (b.kind == DATUM_NUMBER &&
	    (a.kind == DATUM_NUMBER || (a.kind == DATUM_STACK && keeps_stack(kind, b.bits))))
		result = (struct datum){ calculate(kind, a.bits, b.bits, size, &flags), a.kind, 8,
					 result.source };
	if (operation->flags_set) {
		state->flags = flags | (result.bits ? 0 : FLAG_ZERO) |
			       (sign_extend(result.bits, size) < 0 ? FLAG_SIGN : 0);
		state->flags_known = result.kind == DATUM_NUMBER ? operation->flags_set : 0;
		state->tested = a.kind == DATUM_NUMBER ? b.source : a.source;
		if (result.source.kind == SOURCE_MIXED)
			state->tested = result.source;
	}
	if (!operation->discards)
		operand_write(state, &operation->to, result);
}

static void run_stack(struct state *state, const struct operation *operation, struct source here)
{
	struct operand top = { OPERAND_MEMORY, 8, state->isa->stack, NO_REGISTER, 1, 0 };
	struct datum *pointer = &state->registers[state->isa->stack];
	struct datum from = operand_read(state, &operation->from, here);

	if (operation->kind == OPERATION_PUSH) {
		pointer->bits -= 8;
		operand_write(state, &top, from);
		return;
	}
	if (operation->kind == OPERATION_LEAVE)
		*pointer = from;
	from = operand_read(state, &top, here);
	pointer->bits += 8;
	operand_write(state, &operation->to, from);
}

static void registers_spoil(struct state *state, uint16_t which, struct source source)
{
	for (int i = 0; which >> i; i++)
		if (which >> i & 1)
			state->registers[i] = unknown(source);
}

void state_run(struct state *state, const struct operation *operation, bool holds,
	       struct source here)
{
	struct datum datum;

	here.kind = SOURCE_MADE;
	if (operation->spoils_flags) {
		state->flags_known = 0;
		state->tested = here;
		state->comparison = here.instruction;
	}
	switch (operation->kind) {
	case OPERATION_OTHER:
		if (!operation->discards)
			operand_write(state, &operation->to, unknown(here));
		if (operation->to.kind == OPERAND_MEMORY || operation->from.kind == OPERAND_MEMORY)
			here.kind = SOURCE_LOADED; /* as by xchg */
		break;
	case OPERATION_MOVE:
	case OPERATION_MOVE_IF:
		holds |= operation->kind == OPERATION_MOVE;
		datum = operand_read(state, holds ? &operation->from : &operation->to, here);
		operand_write(state, &operation->to, datum);
		break;
	case OPERATION_EXTEND:
		datum = operand_read(state, &operation->from, here);
		datum.bits = sign_extend(datum.bits, operation->from.size);
		operand_write(state, &operation->to, datum);
		break;
	case OPERATION_ADDRESS:
		operand_write(state, &operation->to, address_of(state, &operation->from, here));
		break;
	case OPERATION_SET_IF:
		operand_write(state, &operation->to, number(holds, here));
		break;
	case OPERATION_PUSH ... OPERATION_LEAVE:
		run_stack(state, operation, here);
		break;
	default:
		run_arithmetic(state, operation, holds, here);
	}
	registers_spoil(state, operation->spoils, here);
}

/* The callee may write the variable at `offset`, or any part of a structure that starts there. */
static void stack_expose(struct state *state, int32_t offset, struct source call)
{
	const struct slot *exact = state_slot(state, offset);

	for (uint32_t i = 0; i < state->slot_count; i++) {
		struct slot *slot = &state->slots[i];

		if (slot->offset > offset && slot->offset < state->frame_top &&
		    !datum_may_matter(&slot->datum))
			slot->datum = unknown(call);
	}
	slot_store(state, offset, exact ? exact->size : 4, unknown(call));
}

static void arguments_forget(struct state *state)
{
	for (int i = 0; i < ARGUMENTS; i++)
		if (state->registers[state->isa->arguments[i]].kind == DATUM_STACK)
			state->registers[state->isa->arguments[i]] = (struct datum){ 0 };
	state->flags_known = 0;
	state->tested = (struct source){ 0 };
	state->comparison = MAP_NONE;
}

void state_skip_call(struct state *state, const struct operation *call, struct source here)
{
	if (!call->spoils)
		return;
	for (int i = 0; i < ARGUMENTS; i++) {
		const struct datum *argument = &state->registers[state->isa->arguments[i]];

		if (argument->kind == DATUM_STACK)
			stack_expose(state, (int32_t)argument->bits,
				     source_as(here, SOURCE_WRITTEN));
	}
	arguments_forget(state);
	registers_spoil(state, call->spoils, source_as(here, SOURCE_RETURNED));
}

void state_enter(struct state *state, bool tail_call)
{
	uint16_t passed = 1U << state->isa->stack;
	struct datum *pointer = &state->registers[state->isa->stack];

	for (int i = 0; i < ARGUMENTS; i++)
		passed |= 1U << state->isa->arguments[i];
	registers_spoil(state, ~passed, (struct source){ 0 });
	/* Past a stack that was realigned or grown, any place that is not in use will do. */
	if (pointer->kind != DATUM_STACK)
		*pointer = (struct datum){ state->frame_top - 0x10000, DATUM_STACK, 8, { 0 } };
	pointer->bits -= tail_call ? 0 : 8;
	state->frame_top = (int32_t)pointer->bits;
	state->flags_known = 0;
}

void state_leave(struct state *state, const struct state *before, const struct operation *call)
{
	slots_forget(state, INT32_MIN, state->frame_top);
	for (int i = 0; i < REGISTERS; i++)
		if (!(call->spoils >> i & 1))
			state->registers[i] = before->registers[i];
	state->frame_top = before->frame_top;
	arguments_forget(state);
}

static bool datum_may_be(const struct datum *datum, int64_t wanted)
{
	if (!wanted)
		return true;
	if (datum->kind == DATUM_NUMBER)
		return datum->size < 4 || datum_is(datum, wanted, 4) || datum_is(datum, -wanted, 4);
	return datum->kind == DATUM_UNKNOWN && datum->source.kind != SOURCE_NONE;
}

static bool datum_join(struct datum *datum, const struct datum *other, int64_t wanted,
		       struct source here)
{
	struct datum joined = *datum;

	if (datum->kind != other->kind ||
	    (datum->kind && (datum->bits != other->bits || datum->size != other->size)))
		joined = unknown(datum->source);
	if (!datum_may_be(datum, wanted) && joined.kind == DATUM_UNKNOWN)
		joined.source = datum_may_be(other, wanted) ? other->source : (struct source){ 0 };
	else if (datum_may_be(other, wanted) && datum->source.kind != SOURCE_MIXED &&
		 !source_equal(&datum->source, &other->source))
		joined.source = other->source.kind == SOURCE_MIXED ? other->source : here;

	bool changed = joined.kind != datum->kind || !source_equal(&joined.source, &datum->source);

	*datum = joined;
	return changed;
}

bool state_join(struct state *state, const struct state *other, int64_t wanted, struct source here)
{
	uint8_t known = state->flags_known & other->flags_known & ~(state->flags ^ other->flags);
	bool changed = known != state->flags_known;
	struct datum lost = unknown(source_as(here, SOURCE_LOADED));

	here.kind = SOURCE_MIXED;
	state->flags_known = known;
	if (!source_equal(&state->tested, &other->tested))
		state->tested = here;
	if (state->comparison != other->comparison)
		state->comparison = MAP_NONE;
	for (int i = 0; i < REGISTERS; i++)
		changed |= datum_join(&state->registers[i], &other->registers[i], wanted, here);
	for (uint32_t i = 0; i < state->slot_count; i++) {
		struct slot *slot = &state->slots[i];
		const struct slot *same = state_slot(other, slot->offset);

		changed |= datum_join(&slot->datum,
				      same && same->size >= slot->size ? &same->datum : &lost,
				      wanted, here);
	}
	for (uint32_t i = 0; i < other->slot_count && state->slot_count < MAX_SLOTS; i++) {
		struct slot slot = other->slots[i];

		if (!slots_cover(state, slot.offset, (int64_t)slot.offset + slot.size)) {
			datum_join(&slot.datum, &lost, wanted, here);
			state->slots[state->slot_count++] = slot;
			changed = true;
		}
	}
	return changed;
}
