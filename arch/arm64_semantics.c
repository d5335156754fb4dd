/* Lifts arm64 instructions to operations. Registers have their own numbers, and SP has 31. */
#include "arch/arm64.h"
#include "arch/semantics.h"

#define SP 31 /* in most fields this number is the zero register instead */

static struct operand number_operand(int64_t number, uint8_t size)
{
	return (struct operand){ OPERAND_NUMBER, size, .number = number };
}

static struct operand register_or_sp(uint32_t number, uint8_t size)
{
	return (struct operand){ OPERAND_REGISTER, size, .base = number };
}

static struct operand register_or_zero(uint32_t number, uint8_t size)
{
	return number == SP ? number_operand(0, size) : register_or_sp(number, size);
}

static struct operand operand_invert(struct operand operand, int64_t addend)
{
	operand.is_inverted = operand.kind == OPERAND_REGISTER;
	operand.number = operand.is_inverted ? addend : ~operand.number + addend;
	return operand;
}

static uint8_t word_size(uint32_t word)
{
	return word >> 31 ? 8 : 4;
}

static uint32_t register_bit(uint32_t number)
{
	return number == SP ? 0 : 1U << number;
}

static uint64_t low_bits(unsigned int count)
{
	return count >= 64 ? UINT64_MAX : (1ULL << count) - 1;
}

static struct operation lift_unknown(uint32_t word)
{
	return (struct operation){ .discards = true, .clobbers = register_bit(word_rd(word)) };
}

/* Of NZCV. Its carry is set when a subtraction does not borrow. */
static uint8_t flags_of_nzcv(uint32_t nzcv)
{
	return (nzcv & 8 ? FLAG_SIGN : 0) | (nzcv & 4 ? FLAG_ZERO : 0) |
	       (nzcv & 2 ? 0 : FLAG_CARRY) | (nzcv & 1 ? FLAG_OVERFLOW : 0);
}

static uint8_t condition_of(uint32_t code)
{
	/* eq, cs, mi, vs, hi, ge, gt; each is followed by its opposite. Then "always". */
	static const uint8_t conditions[] = {
		CONDITION_EQUAL,
		CONDITION_BELOW + 1,
		CONDITION_NEGATIVE,
		CONDITION_OVERFLOW,
		CONDITION_BELOW_OR_EQUAL + 1,
		CONDITION_LESS + 1,
		CONDITION_LESS_OR_EQUAL + 1,
		CONDITION_UNKNOWN,
	};

	return conditions[code >> 1] ^ (code & 1);
}

/* Only a subtraction gives the carry the sense that enum flag has. */
static struct operation arithmetic(uint8_t kind, struct operand to, struct operand left,
				   struct operand from, bool sets_flags)
{
	/* That of an errno, or of an error pointer, is how these are compared. */
	if (kind == OPERATION_ADD && sets_flags && from.kind == OPERAND_NUMBER && from.number) {
		kind = OPERATION_SUBTRACT;
		from.number = -from.number;
	}

	struct operation operation = { .kind = kind,
				       .clobbers_flags = sets_flags,
				       .discards = to.kind != OPERAND_REGISTER,
				       .to = to,
				       .left = left,
				       .from = from };

	if (sets_flags)
		operation.flags_set =
			kind == OPERATION_SUBTRACT ? FLAGS_ALL : FLAGS_ALL & ~FLAG_CARRY;
	if (operation.discards) {
		operation.to = left;
		operation.to.size = to.size;
	}
	return operation;
}

static struct operation move(uint8_t kind, struct operand to, struct operand from)
{
	return (struct operation){ .kind = kind, .to = to, .from = from };
}

static struct operand destination(uint32_t word)
{
	return register_or_zero(word_rd(word), word_size(word));
}

static struct operation lift_add_immediate(uint32_t word)
{
	uint8_t size = word_size(word);
	bool subtracts = word_field(word, 30, 1), sets_flags = word_field(word, 29, 1);
	int64_t number = (int64_t)word_field(word, 10, 12) << 12 * word_field(word, 22, 1);
	struct operand to = sets_flags ? destination(word) : register_or_sp(word_rd(word), size);
	struct operand left = register_or_sp(word_rn(word), size);

	if (!sets_flags && !number)
		return move(OPERATION_MOVE, to, left);
	if (!sets_flags && size == 8)
		return move(OPERATION_ADDRESS, to,
			    (struct operand){ OPERAND_MEMORY, size, left.base, NO_REGISTER,
					      .number = subtracts ? -number : number });
	return arithmetic(subtracts ? OPERATION_SUBTRACT : OPERATION_ADD, to, left,
			  number_operand(number, size), sets_flags);
}

/* A run of ones, rotated within an element that is repeated to fill the register. */
static uint64_t logical_immediate(uint32_t word)
{
	uint32_t ones = word_field(word, 10, 6);
	unsigned int width = 64;

	while (width > 1 && !((word_field(word, 22, 1) << 6 | (~ones & 0x3f)) & width))
		width /= 2;

	unsigned int rotation = word_field(word, 16, 6) & (width - 1);
	uint64_t bits = low_bits((ones & (width - 1)) + 1);

	if (rotation)
		bits = (bits >> rotation | bits << (width - rotation)) & low_bits(width);
	for (; width < 64; width *= 2)
		bits |= bits << width;
	return word_size(word) == 8 ? bits : (uint64_t)(int32_t)bits;
}

static struct operation lift_logical(uint32_t word, struct operand to, struct operand from)
{
	static const uint8_t kinds[] = { OPERATION_AND, OPERATION_OR, OPERATION_XOR,
					 OPERATION_AND };
	uint32_t code = word_field(word, 29, 2);
	struct operand left = register_or_zero(word_rn(word), word_size(word));

	if (kinds[code] == OPERATION_OR && left.kind == OPERAND_NUMBER)
		return move(OPERATION_MOVE, to, from);
	/* This is how a bool or a short is widened. */
	if (code == 0 && from.kind == OPERAND_NUMBER &&
	    (from.number == UINT8_MAX || from.number == UINT16_MAX))
		return move(OPERATION_MOVE, to,
			    register_or_zero(word_rn(word), from.number == UINT8_MAX ? 1 : 2));
	return arithmetic(kinds[code], to, left, from, code == 3);
}

static struct operation lift_move_wide(uint32_t word)
{
	int8_t shift = (int8_t)(16 * word_field(word, 21, 2));
	struct operand to = destination(word);
	struct operand from =
		number_operand((int64_t)((uint64_t)word_field(word, 5, 16) << shift), to.size);

	if (word_field(word, 29, 2) != 3)
		return move(OPERATION_MOVE, to,
			    word_field(word, 30, 1) ? from : operand_invert(from, 0));
	from.shift = shift;
	return arithmetic(OPERATION_INSERT, to, to, from, false);
}

/* sbfm and ubfm, which are all the shifts by a constant, the extensions, and the bit fields. */
static struct operation lift_bit_field(uint32_t word)
{
	uint8_t size = word_size(word);
	uint32_t rotation = word_field(word, 16, 6), top = word_field(word, 10, 6);
	bool is_signed = word_field(word, 29, 2) == 0;
	struct operand to = destination(word), left = register_or_zero(word_rn(word), size);

	if (word_field(word, 29, 1) || left.kind != OPERAND_REGISTER)
		return lift_unknown(word);
	if (!rotation && (top == 7 || top == 15 || top == 31))
		return move(is_signed ? OPERATION_EXTEND : OPERATION_MOVE, to,
			    register_or_zero(word_rn(word), (top + 1) / 8));
	if (top == 8U * size - 1)
		return arithmetic(is_signed ? OPERATION_RIGHT_SIGNED : OPERATION_RIGHT, to, left,
				  number_operand(rotation, size), false);
	if (is_signed)
		return lift_unknown(word);
	left.shift = (int8_t)(top >= rotation ? -rotation : 8 * size - rotation);
	return arithmetic(
		OPERATION_AND, to, left,
		number_operand((int64_t)(top >= rotation ? low_bits(top - rotation + 1)
							 : low_bits(top + 1) << left.shift),
			       size),
		false);
}

static struct operation lift_immediate(uint32_t word)
{
	switch (word_field(word, 23, 3)) {
	case 2:
		return lift_add_immediate(word);
	case 4:
		return lift_logical(
			word,
			word_field(word, 29, 2) == 3
				? destination(word)
				: register_or_sp(word_rd(word), word_size(word)),
			number_operand((int64_t)logical_immediate(word), word_size(word)));
	case 5:
		return lift_move_wide(word);
	case 6:
		return lift_bit_field(word);
	default:
		return lift_unknown(word);
	}
}

static struct operand shifted_register(uint32_t word)
{
	struct operand operand = register_or_zero(word_rm(word), word_size(word));
	uint32_t type = word_field(word, 22, 2), amount = word_field(word, 10, 6);

	if (operand.kind != OPERAND_REGISTER || !amount)
		return operand;
	if (type == 3) /* a rotation */
		return (struct operand){ .size = operand.size };
	operand.shift = (int8_t)(type ? -amount : amount);
	operand.is_signed = type == 2;
	return operand;
}

static struct operation lift_add_register(uint32_t word)
{
	uint8_t size = word_size(word);
	bool subtracts = word_field(word, 30, 1), sets_flags = word_field(word, 29, 1);
	struct operand to = destination(word), left = register_or_zero(word_rn(word), size);
	struct operand from = shifted_register(word);

	if (word_field(word, 21, 1)) { /* the last operand is extended */
		to = sets_flags ? to : register_or_sp(word_rd(word), size);
		left = register_or_sp(word_rn(word), size);
		from = register_or_zero(word_rm(word), MIN(1 << word_field(word, 13, 2), size));
		from.is_signed = word_field(word, 15, 1) && from.size < size;
		from.shift = (int8_t)word_field(word, 10, 3);
	}
	if (subtracts && !sets_flags && left.kind == OPERAND_NUMBER)
		return arithmetic(OPERATION_NEGATE, to, from, left, false);
	return arithmetic(subtracts ? OPERATION_SUBTRACT : OPERATION_ADD, to, left, from,
			  sets_flags);
}

static struct operation lift_conditional_compare(uint32_t word)
{
	uint8_t size = word_size(word);
	struct operation operation =
		arithmetic(word_field(word, 30, 1) ? OPERATION_SUBTRACT : OPERATION_ADD,
			   number_operand(0, size), register_or_zero(word_rn(word), size),
			   word_field(word, 11, 1) ? number_operand(word_rm(word), size)
						   : register_or_zero(word_rm(word), size),
			   true);

	operation.kind = operation.kind == OPERATION_ADD ? OPERATION_ADD_IF : OPERATION_SUBTRACT_IF;
	operation.condition = condition_of(word_field(word, 12, 4));
	operation.other_flags = flags_of_nzcv(word_field(word, 0, 4));
	return operation;
}

/* csel, csinc, csinv and csneg */
static struct operation lift_select(uint32_t word)
{
	uint8_t size = word_size(word);
	struct operation operation =
		move(OPERATION_MOVE_IF, destination(word), register_or_zero(word_rn(word), size));

	operation.condition = condition_of(word_field(word, 12, 4));
	operation.left = register_or_zero(word_rm(word), size);
	if (word_field(word, 30, 1))
		operation.left = operand_invert(operation.left, 0);
	operation.left.number += word_field(word, 10, 1);
	return operation;
}

static struct operation lift_register(uint32_t word)
{
	static const uint8_t shifts[] = { OPERATION_LEFT, OPERATION_RIGHT, OPERATION_RIGHT_SIGNED };
	uint8_t size = word_size(word);
	struct operation unknown = lift_unknown(word);

	if (word_is(word, 0x1f000000, 0x0a000000))
		return lift_logical(word, destination(word),
				    word_field(word, 21, 1)
					    ? operand_invert(shifted_register(word), 0)
					    : shifted_register(word));
	if (word_is(word, 0x1f000000, 0x0b000000))
		return lift_add_register(word);
	if (word_is(word, 0x3fe00410, 0x3a400000))
		return lift_conditional_compare(word);
	if (word_is(word, 0x3fe00800, 0x1a800000))
		return lift_select(word);
	if (word_is(word, 0x7fe0f000, 0x1ac02000) && word_field(word, 10, 2) < 3)
		return arithmetic(shifts[word_field(word, 10, 2)], destination(word),
				  register_or_zero(word_rn(word), size),
				  register_or_zero(word_rm(word), size), false);
	unknown.clobbers_flags = word_is(word, 0x3f000000, 0x3a000000); /* adcs and its like */
	return unknown;
}

static struct operand memory_operand(uint32_t word, uint8_t size, int64_t offset)
{
	return (struct operand){ OPERAND_MEMORY, size, word_rn(word), NO_REGISTER,
				 .number = offset };
}

/* Where a load or store of one register is, and what it then adds to its base. */
static struct operand single_address(uint32_t word, uint8_t size, int16_t *writeback)
{
	struct operand memory =
		memory_operand(word, size, (int64_t)word_field(word, 10, 12) * size);

	if (word_field(word, 24, 1))
		return memory;
	memory.number = 0;
	if (word_field(word, 21, 1)) {
		memory.index = word_rm(word) == SP ? NO_REGISTER : word_rm(word);
		memory.scale = word_field(word, 12, 1) ? size : 1;
		memory.has_short_index = !word_field(word, 13, 1);
		memory.is_signed = word_field(word, 15, 1);
		return memory;
	}
	if (word_field(word, 10, 1))
		*writeback = (int16_t)word_signed(word, 12, 9);
	if (word_field(word, 10, 2) != 1)
		memory.number = word_signed(word, 12, 9);
	return memory;
}

/* A vector register is not followed, so its value is an unknown operand. */
static struct operand transfer_register(uint32_t word, uint32_t number, uint8_t size)
{
	return word_field(word, 26, 1) ? (struct operand){ .size = size }
				       : register_or_zero(number, size);
}

static struct operation lift_single(uint32_t word)
{
	bool is_vector = word_field(word, 26, 1);
	uint32_t code = word_field(word, 22, 2);
	uint8_t size = is_vector && code > 1 ? 16 : 1 << (word >> 30);
	int16_t writeback = 0;
	struct operand memory = single_address(word, size, &writeback);
	struct operation operation;

	if (is_vector ? !(code & 1) : code == 0)
		operation =
			move(OPERATION_MOVE, memory, transfer_register(word, word_rd(word), size));
	else if (is_vector || code == 1)
		operation = move(OPERATION_MOVE,
				 transfer_register(word, word_rd(word), MAX(size, 4)), memory);
	else if (size < 8)
		operation = move(OPERATION_EXTEND,
				 register_or_zero(word_rd(word), code == 2 ? 8 : 4), memory);
	else
		return (struct operation){ .discards = true }; /* a prefetch */
	operation.writeback = writeback;
	return operation;
}

static struct operation lift_pair(uint32_t word)
{
	uint32_t code = word >> 30, mode = word_field(word, 23, 2);
	bool is_vector = word_field(word, 26, 1), extends = !is_vector && code == 1;
	uint8_t size = is_vector ? 4 << code : code == 2 ? 8 : 4;
	int64_t offset = word_signed(word, 15, 7) * size, first = mode == 1 ? 0 : offset;
	struct operand memory[] = { memory_operand(word, size, first),
				    memory_operand(word, size, first + size) };
	struct operand registers[] = {
		transfer_register(word, word_rd(word), extends ? 8 : size),
		transfer_register(word, word_second(word), extends ? 8 : size),
	};
	const struct operand *to = word_field(word, 22, 1) ? registers : memory;
	const struct operand *from = word_field(word, 22, 1) ? memory : registers;

	return (struct operation){ .kind = extends ? OPERATION_EXTEND : OPERATION_MOVE,
				   .writeback = (int16_t)(mode & 1 ? offset : 0),
				   .to = to[0],
				   .from = from[0],
				   .second_to = to[1],
				   .second_from = from[1] };
}

static struct operation lift_memory(uint32_t word)
{
	uint8_t size = 1 << (word >> 30);
	struct operand at_base = memory_operand(word, size, 0);
	struct operation other = lift_unknown(word);

	if (word_is(word, 0x3a000000, 0x28000000))
		return lift_pair(word);
	if (word_is(word, 0x3b000000, 0x39000000) || word_is(word, 0x3b200000, 0x38000000) ||
	    word_is(word, 0x3b200c00, 0x38200800))
		return lift_single(word);
	if (word_is(word, 0x3fe00000, 0x08c00000)) /* ldar */
		return move(OPERATION_MOVE, register_or_zero(word_rd(word), MAX(size, 4)), at_base);
	if (word_is(word, 0x3fe00000, 0x08800000)) /* stlr */
		return move(OPERATION_MOVE, at_base, register_or_zero(word_rd(word), size));
	if (word_is(word, 0x3b000000, 0x18000000)) /* a literal */
		return other;
	if (word_is(word, 0x3f000000, 0x08000000)) /* exclusives and compare-and-swap */
		other.clobbers = (word_field(word, 22, 1) && !word_field(word, 23, 1)
					  ? other.clobbers | register_bit(word_second(word))
					  : 0) |
				 register_bit(word_rm(word));
	else if (!word_is(word, 0x3f200c00, 0x38200000)) /* if no atomic, it may write back */
		other.clobbers |= register_bit(word_rn(word));
	other.discards = false;
	other.to = at_base;
	return other;
}

struct operation arm64_lift_plain(uint32_t word)
{
	struct operation other = lift_unknown(word);

	if (word_is(word, 0x1c000000, 0x10000000))
		return lift_immediate(word);
	if (word_is(word, 0x0e000000, 0x0a000000))
		return lift_register(word);
	if (word_is(word, 0x0a000000, 0x08000000))
		return lift_memory(word);
	if (word_is(word, 0xffe00000, 0xd5000000)) /* hints, barriers and msr */
		return (struct operation){ .discards = true,
					   .clobbers_flags = word_is(word, ~0x1fU, 0xd51b4200) };
	other.clobbers_flags = !word_is(word, 0xffe00000, 0xd5200000); /* all but mrs */
	return other;
}

static struct operation lift_branch(uint32_t word)
{
	struct operation operation = { .discards = true };

	if (word_is(word, 0xff000000, 0x54000000))
		operation.condition = condition_of(word_field(word, 0, 4));
	if (!word_is(word, 0x7c000000, 0x34000000)) /* cbz, tbz */
		return operation;

	struct operand tested = register_or_zero(word_rd(word), word_size(word));
	uint64_t bit = 1ULL << (word >> 31 << 5 | word_field(word, 19, 5));

	operation = arithmetic(
		OPERATION_AND, number_operand(0, tested.size), tested,
		word_field(word, 25, 1) ? number_operand((int64_t)bit, tested.size) : tested, true);
	operation.clobbers_flags = false;
	operation.has_own_test = true;
	operation.condition = CONDITION_EQUAL + word_field(word, 24, 1);
	return operation;
}

static struct operation lift_one(const struct disassembly *disassembly, uint32_t index)
{
	const struct code_image *image = &disassembly->decoder->image;
	const struct instruction *instruction = disassembly_at(disassembly, index);
	uint32_t word = word_at(disassembly, index);

	if (instruction->kind == INSTRUCTION_CALL || instruction->kind == INSTRUCTION_JUMP)
		return (struct operation){ .discards = true, .clobbers = 1U << 0 | 1U << 1 };
	if (instruction->kind == INSTRUCTION_BRANCH)
		return lift_branch(word);
	if (instruction->kind != INSTRUCTION_PLAIN)
		return (struct operation){ .discards = true };
	/* The linker has moved the instruction to a stub. */
	if (word_is(word, 0xfc000000, 0x14000000))
		return (struct operation){ .discards = true, .clobbers = ~(1U << SP) };

	struct operation operation = arm64_lift_plain(word);

	if (!image->relocatable || !image->relocation_in(image->file, instruction->address,
							 instruction->address + ARM64_SIZE,
							 &(struct code_relocation){ 0 }))
		return operation;
	/* Its number is not the one that the kernel runs. */
	if (operation.to.kind == OPERAND_MEMORY)
		operation.to.base = NO_REGISTER;
	else if (operation.from.kind == OPERAND_MEMORY)
		operation.from.base = NO_REGISTER;
	else
		return lift_unknown(word);
	return operation;
}

/* `addresses` has what each register is known to point at in the function's file, or 0. */
static void global_resolve(struct operation *operation, struct operand *memory,
			   const uint64_t *addresses)
{
	if (memory->kind != OPERAND_MEMORY || memory->base == NO_REGISTER ||
	    !addresses[memory->base] || operation->writeback)
		return;
	if (memory->index != NO_REGISTER) {
		operation->table = addresses[memory->base];
		return;
	}
	memory->number += (int64_t)addresses[memory->base];
	memory->base = NO_REGISTER;
	memory->is_global = true;
}

/* A global is reached through a register that an adrp has set, earlier in the same run of code. */
static void globals_resolve(const struct disassembly *disassembly, struct operation *operations)
{
	uint32_t count = disassembly->instructions->len;
	g_autofree bool *is_label = g_new0(bool, count);
	uint64_t addresses[MAX_REGISTERS] = { 0 };

	for (uint32_t i = 0; i < count; i++) {
		uint32_t target =
			disassembly_find(disassembly, disassembly_at(disassembly, i)->target);

		if (target != MAP_NONE)
			is_label[target] = true;
	}
	for (uint32_t i = 0; i < count; i++) {
		const struct instruction *instruction = disassembly_at(disassembly, i);
		struct operation *operation = &operations[i];
		uint32_t word = word_at(disassembly, i);

		if (is_label[i] || instruction->kind == INSTRUCTION_JUMP)
			memset(addresses, 0, sizeof(addresses));
		global_resolve(operation, &operation->to, addresses);
		global_resolve(operation, &operation->from, addresses);
		global_resolve(operation, &operation->second_to, addresses);
		global_resolve(operation, &operation->second_from, addresses);
		for (uint8_t number = 0; number < MAX_REGISTERS; number++)
			if (operation_writes(operation, number))
				addresses[number] = 0;
		if (word_is_adrp(word) && word_rd(word) != SP)
			addresses[word_rd(word)] = word_address(word, instruction->address);
		else if (operation->kind == OPERATION_ADDRESS && operation->from.is_global)
			addresses[operation->to.base] = operation->from.number;
	}
}

static void arm64_lift(const struct disassembly *disassembly, struct operation *operations)
{
	for (uint32_t i = 0; i < disassembly->instructions->len; i++)
		operations[i] = lift_one(disassembly, i);
	if (!disassembly->decoder->image.relocatable)
		globals_resolve(disassembly, operations);
}

static bool arm64_may_store(const uint8_t *bytes, size_t size, int64_t offset)
{
	for (size_t at = 0; at + ARM64_SIZE <= size; at += ARM64_SIZE) {
		struct operation operation = arm64_lift_plain(word_read(bytes + at));

		if ((operation.to.kind == OPERAND_MEMORY && operation.to.number == offset) ||
		    (operation.second_to.kind == OPERAND_MEMORY &&
		     operation.second_to.number == offset))
			return true;
	}
	return false;
}

static uint8_t arm64_flags_read(uint64_t pstate)
{
	return flags_of_nzcv(pstate >> 28 & 15);
}

/* It has no ptrace_registers, since a stepped exclusive sequence fails for ever. */
const struct semantics arm64_semantics = {
	.register_count = 32,
	.argument_count = 8,
	.result = 0,
	.stack = SP,
	.arguments = { 0, 1, 2, 3, 4, 5, 6, 7 },
	.stub_nops = 2,
	.callee_saved = 0x3ff80000, /* x19 to x29 */
	.dwarf_registers = { 0,	 1,  2,	 3,  4,	 5,  6,	 7,  8,	 9,  10, 11, 12, 13, 14, 15,
			     16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31 },
	.saved_arguments = { 0, 8, 16, 24, 32, 40 },
	.handler_prefix = "__arm64_sys_",
	.return_address = "%x30",
	.flags_read = arm64_flags_read,
	.may_store = arm64_may_store,
	.lift = arm64_lift,
};
