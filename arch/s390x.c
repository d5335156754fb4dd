/*
 * s390x. An instruction's first two bits give its size, and its opcode what it does. The hazards
 * follow arch/s390/lib/probes.c, and add what that lets through.
 */
#include "arch/s390x.h"

#include <elf.h>
#include <string.h>

#define ALWAYS 15 /* a condition mask */
#define SIBLING_CALL_REGISTER 1
#define RETURN_REGISTER 14
#define EPILOGUE_REACH 24
#define TRANSACTION_REACH 32 /* the most instructions in a constrained transaction */

enum {
	BCR = 0x0700,
	BASR = 0x0d00,
	EX = 0x4400,
	BC = 0x4700,
	BRAS = 0xa705,
	TEND = 0xb2f8,
	LARL = 0xc000,
	BRASL = 0xc005,
	EXRL = 0xc600,
	LG = 0xe304,
	TBEGIN = 0xe560,
	TBEGINC = 0xe561,
	LMG = 0xeb04,
};

static const char system_hazard[] = "it is a system instruction";
static const char execute_hazard[] = "EXECUTE runs it, and would run the breakpoint in its place";

unsigned int s390x_opcode(const uint8_t *bytes)
{
	switch (bytes[0]) {
	case 0x01:
	case 0xb2 ... 0xb3:
	case 0xb9:
	case 0xe5:
		return bytes[0] << 8 | bytes[1];
	case 0xa5:
	case 0xa7:
	case 0xc0:
	case 0xc2:
	case 0xc4:
	case 0xc6:
	case 0xc8:
	case 0xcc:
		return bytes[0] << 8 | (bytes[1] & 15);
	case 0xe3:
	case 0xe6 ... 0xe7:
	case 0xeb ... 0xed:
		return bytes[0] << 8 | bytes[5];
	default:
		return bytes[0] << 8;
	}
}

/* The first register or mask, and the second. */
#define first_of(bytes) ((bytes)[1] >> 4)
#define second_of(bytes) ((bytes)[1] & 15)

/* Where the distance of `size` bytes after the opcode leads. It counts halfwords. */
static uint64_t relative(const struct instruction *instruction, const uint8_t *bytes, size_t size)
{
	int64_t distance = bytes[2] & 0x80 ? -1 : 0;

	for (size_t i = 0; i < size; i++)
		distance = distance * 256 + bytes[2 + i];
	return instruction->address + distance * 2;
}

static void decode_direct(const struct decoder *decoder, const uint8_t *bytes, size_t size,
			  enum instruction_kind kind, struct instruction *instruction)
{
	instruction->kind = kind;
	if (kind == INSTRUCTION_INERT)
		return;
	instruction->target = relative(instruction, bytes, size);
	decoder_relocate(decoder, instruction, instruction->address);
	/* A jump into its own second half is how compilers write a trap. */
	if (instruction->target == instruction->address + 2) {
		instruction->kind = kind == INSTRUCTION_JUMP ? INSTRUCTION_TRAP : INSTRUCTION_PLAIN;
		instruction->hazard = "it is a trap";
		instruction->target = 0;
	}
}

static enum instruction_kind kind_by_mask(unsigned int mask)
{
	return mask == 0	? INSTRUCTION_INERT
	       : mask == ALWAYS ? INSTRUCTION_JUMP
				: INSTRUCTION_BRANCH;
}

static void decode_computed(enum instruction_kind kind, bool returns,
			    struct instruction *instruction)
{
	instruction->kind = kind == INSTRUCTION_JUMP && returns ? INSTRUCTION_RETURN : kind;
	instruction->indirect = kind != INSTRUCTION_INERT && !returns;
}

static bool decode_relative(const struct decoder *decoder, const uint8_t *bytes,
			    struct instruction *instruction)
{
	size_t size = bytes[0] >> 4 == 0xc ? 4 : 2;

	switch (s390x_opcode(bytes)) {
	case 0xa704: /* brc */
	case 0xc004:
		decode_direct(decoder, bytes, size, kind_by_mask(first_of(bytes)), instruction);
		return true;
	case BRAS: /* With another register it only takes the address of what it skips. */
		decode_direct(decoder, bytes, size,
			      first_of(bytes) == RETURN_REGISTER ? INSTRUCTION_CALL
								 : INSTRUCTION_JUMP,
			      instruction);
		return true;
	case 0xc005:
		decode_direct(decoder, bytes, size, INSTRUCTION_CALL, instruction);
		return true;
	case 0x8400: /* on an index */
	case 0x8500:
	case 0xec44 ... 0xec45:
	case 0xa706 ... 0xa707: /* on a count */
	case 0xcc06:
	case 0xec64 ... 0xec65: /* on a comparison */
	case 0xec76 ... 0xec77:
	case 0xec7c ... 0xec7f:
		decode_direct(decoder, bytes, size, INSTRUCTION_BRANCH, instruction);
		return true;
	default:
		return false;
	}
}

/* Register 0 as a target means not to branch. */
static void decode_indirect(const uint8_t *bytes, struct instruction *instruction)
{
	switch (s390x_opcode(bytes)) {
	case BCR:
		if (second_of(bytes) || !first_of(bytes))
			decode_computed(kind_by_mask(first_of(bytes)),
					second_of(bytes) == RETURN_REGISTER, instruction);
		break;
	case 0xe347: /* bic */
	case BC:
		decode_computed(kind_by_mask(first_of(bytes)), false, instruction);
		break;
	case 0x0500: /* balr */
	case BASR:
		if (second_of(bytes))
			decode_computed(INSTRUCTION_CALL, false, instruction);
		break;
	case 0x0a00: /* svc */
	case 0x4500: /* bal, bas */
	case 0x4d00:
		decode_computed(INSTRUCTION_CALL, false, instruction);
		break;
	case 0x0600: /* bctr */
		if (second_of(bytes))
			decode_computed(INSTRUCTION_BRANCH, false, instruction);
		break;
	case 0xb946: /* bctgr */
		if (bytes[3] & 15)
			decode_computed(INSTRUCTION_BRANCH, false, instruction);
		break;
	case 0x4600: /* on a count, an index or a comparison */
	case 0xe346:
	case 0x8600:
	case 0x8700:
	case 0xeb44 ... 0xeb45:
	case 0xece4 ... 0xece5:
	case 0xecf6 ... 0xecf7:
	case 0xecfc ... 0xecff:
		decode_computed(INSTRUCTION_BRANCH, false, instruction);
		break;
	case 0x8200: /* lpsw */
	case 0xb2b2:
	case 0xeb71:
		decode_computed(INSTRUCTION_JUMP, false, instruction);
		break;
	default:
		break;
	}
}

static const char *hazard_of(unsigned int opcode)
{
	switch (opcode) {
	case EX:
	case EXRL:
		return "it is EXECUTE, which probes cannot step";
	case 0x0e00: /* mvcl, clcl */
	case 0x0f00:
		return "it repeats, and would hit a probe each time";
	case 0x0101: /* linkage and addressing modes */
	case 0x010c ... 0x010e:
	case 0x0a00:
	case 0x0b00:
	case 0x0c00:
	case 0xb218:
	case 0xb228:
	case 0xb240:
	case 0xb258:
	case 0xb25a:
	case 0x8000: /* the PSW and control registers, which a step changes */
	case 0x8200:
	case 0xac00:
	case 0xad00:
	case 0xb219:
	case 0xb279:
	case 0xb2b2:
	case 0xb600:
	case 0xb700:
	case 0xb98d:
	case 0xeb25:
	case 0xeb2f:
	case 0xeb71:
	case 0x8300: /* diag, spx, sie */
	case 0xb210:
	case 0xb214:
	case TBEGIN:
	case TBEGINC:
	case TEND:
	case 0xb2fc:
		return system_hazard;
	default:
		return NULL;
	}
}

static bool opcode_selects(unsigned int opcode)
{
	switch (opcode) {
	case 0xb222:		/* ipm */
	case 0xb988 ... 0xb989: /* add with carry, subtract with borrow */
	case 0xb998 ... 0xb999:
	case 0xb9c0: /* select; load and store on condition */
	case 0xb9e0:
	case 0xb9e2 ... 0xb9e3:
	case 0xb9f0:
	case 0xb9f2:
	case 0xebe0 ... 0xebe3:
	case 0xebf2 ... 0xebf3:
	case 0xec42:
	case 0xec46:
	case 0xec4e:
	case 0x1000: /* lpr, lnr */
	case 0x1100:
	case 0xb900 ... 0xb901:
	case 0xb910 ... 0xb911:
		return true;
	default:
		return false;
	}
}

static bool s390x_decode(struct decoder *decoder, const uint8_t *bytes, size_t size,
			 struct instruction *instruction)
{
	static const uint8_t stub[] = { 0xc0, 0x04, 0, 0, 0, 0 }, bug[] = { 0xaf, 0, 0, 0 };

	instruction->size = bytes[0] < 0x40 ? 2 : bytes[0] < 0xc0 ? 4 : 6;
	if (instruction->size > size || instruction->address % 2)
		return false;

	unsigned int opcode = s390x_opcode(bytes);

	instruction->hazard = hazard_of(opcode);
	instruction->selects = opcode_selects(opcode);
	instruction->vector = bytes[0] == 0xe6 || bytes[0] == 0xe7;
	if (opcode == 0 || (bytes[0] == bug[0] && !memcmp(bytes, bug, sizeof(bug)))) {
		instruction->kind = INSTRUCTION_TRAP;
		instruction->hazard = "it is a trap";
		instruction->breakpoint = opcode == 0 && bytes[1] == 2;
	} else if (opcode == LARL || opcode == EXRL) {
		instruction->reference =
			decoder_relocate_reference(decoder, instruction, instruction->address,
						   relative(instruction, bytes, 4));
	} else if (!decode_relative(decoder, bytes, instruction)) {
		decode_indirect(bytes, instruction);
	}
	/* QEMU 7.2 never takes a branch that it steps. The kernel gets bic and bctgr wrong too. */
	if (instruction->kind > INSTRUCTION_INERT && !instruction->hazard)
		instruction->hazard = "it is a branch, which emulators step wrongly";
	instruction->padding = instruction->kind == INSTRUCTION_INERT;
	instruction->traced =
		!decoder->image.user && bytes[0] == stub[0] && !memcmp(bytes, stub, sizeof(stub));
	return true;
}

/* An expoline stands for a branch to the register that ends its name, as in _r14 or _r1use_r14. */
static void s390x_refine(const struct decoder *decoder, struct instruction *instruction)
{
	const char *callee = instruction->callee;

	if (instruction->kind == INSTRUCTION_CALL && g_str_equal(callee, "__fentry__")) {
		instruction->kind = INSTRUCTION_INERT;
		instruction->traced = !decoder->image.user;
		if (instruction->traced) /* ftrace serves a probe here, with no step */
			instruction->hazard = NULL;
	} else if (g_str_has_prefix(callee, "__s390_indirect_jump_")) {
		decode_computed(instruction->kind,
				instruction->kind != INSTRUCTION_CALL &&
					g_str_has_suffix(callee, "_r14"),
				instruction);
	} else {
		return;
	}
	instruction->target = 0;
	instruction->callee = NULL;
}

/* Tuned for z10, GCC returns through another register: `lg %r4,N(%r15); lmg ...,%r15; br %r4`. */
static bool jump_returns(const struct disassembly *disassembly, uint32_t index, unsigned int reg)
{
	bool restored = false;

	for (uint32_t back = 1; back <= MIN(index, EPILOGUE_REACH); back++) {
		const struct instruction *before = disassembly_at(disassembly, index - back);

		if (before->kind > INSTRUCTION_INERT)
			break;

		const uint8_t *bytes = disassembly_bytes(disassembly, before);

		if (s390x_opcode(bytes) == LG && first_of(bytes) == reg)
			return restored;
		restored |= (s390x_opcode(bytes) == LMG && second_of(bytes) >= RETURN_REGISTER) ||
			    (s390x_opcode(bytes) == LG && first_of(bytes) >= RETURN_REGISTER);
	}
	return false;
}

static void review_execute(struct disassembly *disassembly, struct instruction *execute)
{
	struct instruction target;

	disassembly_mark_data(disassembly, execute->reference, execute->reference + 1,
			      execute_hazard);
	/* An expoline that is written inline executes a branch. */
	if (decoder_decode(disassembly->decoder, execute->reference, UINT64_MAX, &target) &&
	    (target.indirect || target.kind == INSTRUCTION_RETURN)) {
		execute->kind = target.kind;
		execute->indirect = target.indirect;
	}
	execute->reference = 0;
}

/* A breakpoint aborts a transaction. One that is constrained has no other way to go. */
static void review_transaction(struct disassembly *disassembly, uint32_t begin)
{
	for (uint32_t i = begin + 1;
	     i <= begin + TRANSACTION_REACH && i < disassembly->instructions->len; i++) {
		struct instruction *at = disassembly_at(disassembly, i);

		if (at->kind == INSTRUCTION_UNKNOWN ||
		    s390x_opcode(disassembly_bytes(disassembly, at)) == TEND)
			return;
		at->hazard = "it is in a transaction, which a probe would abort";
	}
}

/* EX takes its target from a register, so it may be any instruction whose address is taken. */
static void review_addresses(struct disassembly *disassembly)
{
	array_each (struct instruction, at, disassembly->instructions)
		if (at->reference && at->reference != disassembly->entry)
			disassembly_mark_data(disassembly, at->reference, at->reference + 1,
					      execute_hazard);
}

static void s390x_review(struct disassembly *disassembly)
{
	bool any_execute = false;

	for (uint32_t i = 0; i < disassembly->instructions->len; i++) {
		struct instruction *at = disassembly_at(disassembly, i);

		if (at->kind == INSTRUCTION_UNKNOWN)
			continue;

		const uint8_t *bytes = disassembly_bytes(disassembly, at);
		unsigned int opcode = s390x_opcode(bytes);

		any_execute |= opcode == EX;
		if (opcode == EXRL)
			review_execute(disassembly, at);
		else if (opcode == TBEGIN || opcode == TBEGINC)
			review_transaction(disassembly, i);
		else if (opcode == BRAS && at->kind == INSTRUCTION_JUMP)
			disassembly_mark_data(disassembly, at->address + at->size,
					      at->address + at->size + 1, execute_hazard);
		else if (opcode == BCR && at->kind == INSTRUCTION_JUMP &&
			 second_of(bytes) != SIBLING_CALL_REGISTER &&
			 jump_returns(disassembly, i, second_of(bytes)))
			decode_computed(INSTRUCTION_JUMP, true, at);
	}
	if (any_execute)
		review_addresses(disassembly);
	s390x_protect_conditions(disassembly);
}

static void s390x_scan_addresses(const uint8_t *bytes, size_t size, uint64_t address, GArray *found)
{
	for (size_t at = 0; at + 6 <= size; at += 2)
		if (s390x_opcode(bytes + at) == LARL)
			array_add(uint64_t, found,
				  relative(&(struct instruction){ .address = address + at },
					   bytes + at, 4));
}

static void s390x_scan_calls(const uint8_t *bytes, size_t size, uint64_t address, uint64_t callee,
			     GArray *found)
{
	for (size_t at = 0; at + 6 <= size; at += 2)
		if (s390x_opcode(bytes + at) == BRASL &&
		    relative(&(struct instruction){ .address = address + at }, bytes + at, 4) ==
			    callee)
			array_add(uint64_t, found, address + at);
}

/* clang-format off */
const struct arch arch_s390x = {
	.machine = EM_S390,
	.abi = {
		.names = (const char *const[]){
			"%r0", "%r1", "%r2", "%r3", "%r4", "%r5", "%r6", "%r7", "%r8", "%r9", "%r10",
			"%r11", "%r12", "%r13", "%r14", "%r15", NULL },
		.general_count = 16,
		.stack_pointer = 15, .frame_pointer = 11, .link = 14,
		.arguments = { 2, 3, 4, 5, 6 }, .argument_count = 5, .results = { 2, 3 },
		.entry_cfa = 160, .caller_cfa = 160, .result_address_is_argument = true,
	},
	.relocations = {
		.relative = R_390_RELATIVE, .global_data = R_390_GLOB_DAT, .absolute64 = R_390_64,
		.absolute32 = R_390_32, .absolute32_signed = R_390_32,
	},
	.decode = s390x_decode,
	.refine = s390x_refine,
	.review = s390x_review,
	.scan_addresses = s390x_scan_addresses,
	.scan_calls = s390x_scan_calls,
	.alternatives = { { 11, 10, 10 }, { 13, 12, 12 }, { 12, 10, 11 } },
};
/* clang-format on */
