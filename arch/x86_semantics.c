/* Lifts x86-64 instructions to operations. */
#include <string.h>

#include "arch/disassembly.h"
#include "arch/semantics.h"

enum {
	AX,
	CX,
	DX,
	BX,
	SP,
	BP,
	SI,
	DI,
	R8,
	R9,
	R10,
	R11
};

/* clang-format off */
#define LEGACY(r) { X86_REG_R##r##X, X86_REG_E##r##X, X86_REG_##r##X, X86_REG_##r##L, X86_REG_##r##H }
#define POINTER(r) { X86_REG_R##r, X86_REG_E##r, X86_REG_##r, X86_REG_##r##L }
#define NUMBERED(n) { X86_REG_R##n, X86_REG_R##n##D, X86_REG_R##n##W, X86_REG_R##n##B }
/* clang-format on */
#define PARTS 5
#define REGISTERS 16

static const uint16_t register_parts[REGISTERS][PARTS] = {
	LEGACY(A),    LEGACY(C),    LEGACY(D),	  LEGACY(B),	POINTER(SP),  POINTER(BP),
	POINTER(SI),  POINTER(DI),  NUMBERED(8),  NUMBERED(9),	NUMBERED(10), NUMBERED(11),
	NUMBERED(12), NUMBERED(13), NUMBERED(14), NUMBERED(15),
};

static uint8_t register_of(unsigned int name)
{
	for (uint8_t i = 0; name != X86_REG_INVALID && i < REGISTERS; i++)
		for (int part = 0; part < PARTS; part++)
			if (register_parts[i][part] == name)
				return i;
	return NO_REGISTER;
}

static struct operand register_operand(uint8_t number, uint8_t size)
{
	return (struct operand){ OPERAND_REGISTER, size, .base = number };
}

static struct operand number_operand(int64_t number, uint8_t size)
{
	return (struct operand){ OPERAND_NUMBER, size, .number = number };
}

/* `relocated` says that the numbers in the instruction are not those that the kernel runs. */
static struct operand operand_of(const cs_x86_op *operand, bool relocated)
{
	struct operand unknown = { .size = operand->size };

	if (operand->type == X86_OP_IMM)
		return relocated ? unknown : number_operand(operand->imm, operand->size);
	if (operand->type == X86_OP_REG) {
		uint8_t number = register_of(operand->reg);

		if (number == NO_REGISTER || register_parts[number][PARTS - 1] == operand->reg)
			return unknown;
		return register_operand(number, operand->size);
	}

	struct operand memory = { .kind = OPERAND_MEMORY,
				  .size = operand->size,
				  .base = register_of(operand->mem.base),
				  .index = register_of(operand->mem.index),
				  .scale = operand->mem.scale,
				  .number = operand->mem.disp };

	if (operand->mem.segment == X86_REG_GS || (relocated && memory.base != SP))
		memory.base = memory.index = NO_REGISTER;
	return memory;
}

static bool is_relocated(const struct code_image *image, const cs_insn *instruction)
{
	const cs_x86 *x86 = &instruction->detail->x86;

	if (image->relocatable)
		return image->relocation_in(image->file, instruction->address,
					    instruction->address + instruction->size,
					    &(struct code_relocation){ 0 });
	for (int i = 0; i < x86->op_count; i++)
		if (x86->operands[i].type == X86_OP_IMM && x86->operands[i].imm < -0x100000 &&
		    image->holds(image->file, x86->operands[i].imm))
			return true;
	return false;
}

/* The low four bits of the opcode of jcc, setcc and cmovcc. */
static uint8_t condition_of(uint8_t opcode)
{
	static const uint8_t conditions[] = {
		CONDITION_OVERFLOW, CONDITION_BELOW,   CONDITION_EQUAL, CONDITION_BELOW_OR_EQUAL,
		CONDITION_NEGATIVE, CONDITION_UNKNOWN, CONDITION_LESS,	CONDITION_LESS_OR_EQUAL,
	};

	return conditions[opcode >> 1 & 7] | (opcode & 1);
}

static void lift_conditional(const cs_x86 *x86, struct operation *operation)
{
	bool two_bytes = x86->opcode[0] == 0x0f;
	uint8_t opcode = x86->opcode[two_bytes];

	if (two_bytes && opcode >> 4 == 4)
		operation->kind = OPERATION_MOVE_IF;
	else if (two_bytes && opcode >> 4 == 9)
		operation->kind = OPERATION_SET_IF;
	else if (opcode >> 4 != (two_bytes ? 8 : 7))
		return;
	operation->condition = condition_of(opcode);
	operation->clobbers_flags = false;
}

static const struct meaning {
	uint16_t instruction;
	uint8_t kind, flags_set;
	bool discards;
} meanings[] = {
	{ X86_INS_MOV, OPERATION_MOVE, 0, false },
	{ X86_INS_MOVABS, OPERATION_MOVE, 0, false },
	{ X86_INS_MOVZX, OPERATION_MOVE, 0, false },
	{ X86_INS_MOVSX, OPERATION_EXTEND, 0, false },
	{ X86_INS_MOVSXD, OPERATION_EXTEND, 0, false },
	{ X86_INS_CDQE, OPERATION_EXTEND, 0, false },
	{ X86_INS_CWDE, OPERATION_EXTEND, 0, false },
	{ X86_INS_LEA, OPERATION_ADDRESS, 0, false },
	{ X86_INS_PUSH, OPERATION_PUSH, 0, false },
	{ X86_INS_POP, OPERATION_POP, 0, false },
	{ X86_INS_LEAVE, OPERATION_LEAVE, 0, false },
	{ X86_INS_NOT, OPERATION_XOR, 0, false },
	{ X86_INS_ADD, OPERATION_ADD, FLAGS_ALL, false },
	{ X86_INS_INC, OPERATION_ADD, FLAGS_ALL & ~FLAG_CARRY, false },
	{ X86_INS_SUB, OPERATION_SUBTRACT, FLAGS_ALL, false },
	{ X86_INS_DEC, OPERATION_SUBTRACT, FLAGS_ALL & ~FLAG_CARRY, false },
	{ X86_INS_CMP, OPERATION_SUBTRACT, FLAGS_ALL, true },
	{ X86_INS_AND, OPERATION_AND, FLAGS_ALL, false },
	{ X86_INS_TEST, OPERATION_AND, FLAGS_ALL, true },
	{ X86_INS_OR, OPERATION_OR, FLAGS_ALL, false },
	{ X86_INS_XOR, OPERATION_XOR, FLAGS_ALL, false },
	{ X86_INS_NEG, OPERATION_NEGATE, FLAGS_ALL, false },
	{ X86_INS_SHL, OPERATION_LEFT, FLAG_ZERO | FLAG_SIGN, false },
	{ X86_INS_SHR, OPERATION_RIGHT, FLAG_ZERO | FLAG_SIGN, false },
	{ X86_INS_SAR, OPERATION_RIGHT_SIGNED, FLAG_ZERO | FLAG_SIGN, false },
	{ X86_INS_ADC, OPERATION_ADD_CARRY, FLAG_ZERO | FLAG_SIGN, false },
	{ X86_INS_SBB, OPERATION_SUBTRACT_CARRY, FLAG_ZERO | FLAG_SIGN, false },
};

static void add_implied_operands(unsigned int instruction, struct operation *operation)
{
	switch (instruction) {
	case X86_INS_CDQE:
	case X86_INS_CWDE:
		operation->to = register_operand(AX, instruction == X86_INS_CDQE ? 8 : 4);
		operation->from = register_operand(AX, operation->to.size / 2);
		break;
	case X86_INS_PUSH:
		operation->from = operation->to;
		break;
	case X86_INS_LEAVE:
		operation->to = operation->from = register_operand(BP, 8);
		break;
	case X86_INS_NOT:
	case X86_INS_INC:
	case X86_INS_DEC:
		operation->from =
			number_operand(instruction == X86_INS_NOT ? -1 : 1, operation->to.size);
		break;
	case X86_INS_ADC:
	case X86_INS_SBB:
		operation->condition = CONDITION_BELOW;
		break;
	default:
		break;
	}
}

static uint16_t register_bit(unsigned int name)
{
	return register_of(name) == NO_REGISTER ? 0 : 1U << register_of(name);
}

static uint16_t registers_written(csh capstone, const cs_insn *instruction)
{
	cs_regs read, written;
	uint8_t read_count, written_count = 0;
	/* Capstone 4 leaves out what these write. */
	uint16_t bits = instruction->id == X86_INS_CMPXCHG ? 1U << AX : 0;

	if (instruction->id == X86_INS_SYSCALL)
		bits |= 1U << AX | 1U << CX | 1U << R11;
	if (instruction->id == X86_INS_XADD)
		bits |= register_bit(instruction->detail->x86.operands[1].reg);
	cs_regs_access(capstone, instruction, read, &read_count, written, &written_count);
	for (int i = 0; i < written_count; i++)
		bits |= register_bit(written[i]);
	return bits;
}

/* Compilers put these between a comparison and its branch. */
static bool is_vector_move(unsigned int instruction)
{
	static const uint16_t moves[] = { X86_INS_MOVAPS, X86_INS_MOVAPD, X86_INS_MOVUPS,
					  X86_INS_MOVDQA, X86_INS_MOVDQU, X86_INS_MOVD,
					  X86_INS_MOVQ,	  X86_INS_MOVSS,  X86_INS_MOVSD,
					  X86_INS_PXOR,	  X86_INS_XORPS,  X86_INS_PUNPCKLQDQ };

	for (size_t i = 0; i < G_N_ELEMENTS(moves); i++)
		if (moves[i] == instruction)
			return true;
	return false;
}

static void lift_plain(csh capstone, const cs_insn *instruction, bool relocated,
		       struct operation *operation)
{
	const cs_x86 *x86 = &instruction->detail->x86;

	if (x86->op_count > 0)
		operation->to = operand_of(&x86->operands[0], relocated);
	if (x86->op_count > 1)
		operation->from = operand_of(&x86->operands[1], relocated);
	lift_conditional(x86, operation);
	for (size_t i = 0; i < G_N_ELEMENTS(meanings); i++) {
		if (meanings[i].instruction != instruction->id)
			continue;
		operation->kind = meanings[i].kind;
		operation->flags_set = meanings[i].flags_set;
		operation->clobbers_flags = meanings[i].flags_set;
		operation->discards = meanings[i].discards;
	}
	add_implied_operands(instruction->id, operation);
	if (operation->kind == OPERATION_OTHER) {
		operation->tests_bit = instruction->id == X86_INS_BT;
		operation->clobbers_flags &= !is_vector_move(instruction->id);
		operation->clobbers = registers_written(capstone, instruction);
		operation->discards = !x86->op_count || !(x86->operands[0].access & CS_AC_WRITE);
	} else if (x86->op_count && x86->operands[0].type == X86_OP_REG && !operation->discards &&
		   operation->to.kind == OPERAND_UNKNOWN) {
		operation->clobbers = register_bit(x86->operands[0].reg); /* %ah and its like */
	}
}

/*
 * Compiled code never reads a register that a call has clobbered, so only results matter. The
 * kernel's assembly helpers keep registers that C functions do not, and have results of their own.
 */
static uint16_t call_results(const struct instruction *call)
{
	const char *callee = call->callee ?: "";

	if (strstr(callee, "preempt_schedule"))
		return 0;
	if (g_str_has_prefix(callee, "__put_user_") || g_str_has_suffix(callee, "_alternative"))
		return 1U << CX;
	return 1U << AX | (call->indirect ? 0 : 1U << DX);
}

/* Gives an operand that is relative to the instruction pointer its address. */
static void globals_resolve(const struct code_image *image, const cs_insn *instruction,
			    struct operation *operation)
{
	const cs_x86 *x86 = &instruction->detail->x86;
	uint64_t end = instruction->address + instruction->size;

	for (int i = 0; i < MIN(x86->op_count, 2); i++) {
		const x86_op_mem *memory = &x86->operands[i].mem;
		struct operand *operand = i ? &operation->from : &operation->to;
		struct code_relocation relocation;

		if (x86->operands[i].type != X86_OP_MEM || memory->base != X86_REG_RIP ||
		    memory->segment == X86_REG_GS)
			continue;
		if (!image->relocatable)
			operand->number = (int64_t)(end + memory->disp);
		else if (image->relocation_in(image->file, instruction->address, end,
					      &relocation) &&
			 !relocation.undefined)
			operand->number = (int64_t)(relocation.target + end - relocation.address);
		else
			continue;
		operand->is_global = true;
	}
}

static void lift_one(csh capstone, cs_insn *scratch, const struct code_image *image,
		     const struct instruction *instruction, struct operation *operation)
{
	size_t available;
	const uint8_t *bytes = image->code_at(image->file, instruction->address, &available);
	uint64_t address = instruction->address;
	size_t size = instruction->size;

	*operation = (struct operation){ .discards = true };
	if (instruction->kind == INSTRUCTION_CALL || instruction->kind == INSTRUCTION_JUMP) {
		operation->clobbers = call_results(instruction);
		if (instruction->indirect &&
		    cs_disasm_iter(capstone, &bytes, &size, &address, scratch) &&
		    scratch->detail->x86.op_count)
			operation->from = operand_of(&scratch->detail->x86.operands[0],
						     is_relocated(image, scratch));
		return;
	}
	if (instruction->kind != INSTRUCTION_PLAIN && instruction->kind != INSTRUCTION_BRANCH)
		return;

	bool decoded = cs_disasm_iter(capstone, &bytes, &size, &address, scratch);

	if (instruction->kind == INSTRUCTION_BRANCH) {
		if (decoded)
			lift_conditional(&scratch->detail->x86, operation);
		return;
	}
	*operation = (struct operation){ .clobbers_flags = true };
	if (!decoded) {
		operation->clobbers = UINT16_MAX & ~(1U << SP);
		return;
	}
	lift_plain(capstone, scratch, is_relocated(image, scratch), operation);
	globals_resolve(image, scratch, operation);
	operation->left = operation->to;
	if (operation->from.kind == OPERAND_MEMORY && !operation->from.is_global)
		operation->table = instruction->reference
					   ?: image->relocatable ? 0
								 : (uint64_t)operation->from.number;
}

static void x86_lift(const struct disassembly *disassembly, struct operation *operations)
{
	csh capstone;

	/* The planner's decoder, which has opened the same, runs without detail for speed. */
	cs_open(CS_ARCH_X86, CS_MODE_64, &capstone);
	cs_option(capstone, CS_OPT_DETAIL, CS_OPT_ON);

	cs_insn *scratch = cs_malloc(capstone);

	for (uint32_t i = 0; i < disassembly->instructions->len; i++)
		lift_one(capstone, scratch, &disassembly->decoder->image,
			 disassembly_at(disassembly, i), &operations[i]);
	cs_free(scratch, 1);
	cs_close(&capstone);
}

/* It looks for `mov` from a register or of a constant, and `xchg`, with that displacement. */
static bool x86_may_store(const uint8_t *bytes, size_t size, int64_t offset)
{
	size_t width = !offset ? 0 : offset == (int8_t)offset ? 1 : 4;
	uint32_t displacement = GUINT32_TO_LE((uint32_t)offset);

	for (size_t i = 0; i + 3 + width <= size; i++) {
		uint8_t mode = bytes[i + 1] >> 6;
		bool has_sib = (bytes[i + 1] & 7) == SP;

		if ((bytes[i] == 0x89 || bytes[i] == 0xc7 || bytes[i] == 0x87) &&
		    (width ? mode == (width == 1 ? 1 : 2) &&
				     memcmp(bytes + i + 2 + has_sib, &displacement, width) == 0
			   : mode == 0 || (mode == 1 && !bytes[i + 2])))
			return true;
	}
	return false;
}

static uint8_t x86_flags_read(uint64_t flags)
{
	return (flags & 0x1 ? FLAG_CARRY : 0) | (flags & 0x40 ? FLAG_ZERO : 0) |
	       (flags & 0x80 ? FLAG_SIGN : 0) | (flags & 0x800 ? FLAG_OVERFLOW : 0);
}

const struct semantics x86_semantics = {
	.register_count = REGISTERS,
	.argument_count = 6,
	.result = AX,
	.stack = SP,
	.arguments = { DI, SI, DX, CX, R8, R9 },
	.return_address_size = 8,
	.callee_saved = 1U << BX | 1U << BP | 0xf000,
	.dwarf_registers = { 0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15 },
	.ptrace_registers =
		(const uint8_t[]){ 10, 11, 12, 5, 19, 4, 13, 14, 9, 8, 7, 6, 3, 2, 1, 0 },
	.saved_arguments = { 0x70, 0x68, 0x60, 0x38, 0x48, 0x40 }, /* in struct pt_regs */
	.syscall_registers = { AX, DI, SI, DX, R10, R8, R9 },
	.handler_prefix = "__x64_sys_",
	.return_address = "$stack0",
	.flags_read = x86_flags_read,
	.may_store = x86_may_store,
	.lift = x86_lift,
};
