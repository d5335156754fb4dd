/*
 * arm64. Every instruction is four bytes, and a few bits give its class. The hazards follow
 * arch/arm64/kernel/probes/decode-insn.c, and add what that lets through.
 */
#include "arch/arm64.h"

#include <elf.h>

#include "arch/breakpoints.h"
#include "arch/semantics.h"

#define NOP 0xd503201f
#define FEATURE_GUARDED_CONTROL_STACK (1U << 2)
#define KPROBE_BREAKPOINT 0xd4200080
#define PAIR_REACH 32 /* instructions from an exclusive load to its store; the kernel's figure */

static const char system_hazard[] = "it is a system instruction";
static const char authentication_hazard[] = "it checks a signed pointer, which probes cannot do";
static const char exclusive_hazard[] =
	"it is in an exclusive sequence, which a probe would make fail for ever";

#define word_is_literal_load(word) word_is(word, 0x3b000000, 0x18000000)
/* With acquire and release, and compare-and-swap, which the kernel does not tell apart. */
#define word_is_ordered(word) word_is(word, 0x3f000000, 0x08000000)
#define word_is_exclusive(word) word_is(word, 0x3f800000, 0x08000000)
#define word_loads(word) word_field(word, 22, 1)

static void decode_direct(const struct decoder *decoder, enum instruction_kind kind,
			  int64_t distance, struct instruction *instruction)
{
	instruction->kind = kind;
	instruction->target = instruction->address + distance * ARM64_SIZE;
	decoder_relocate(decoder, instruction, instruction->address);
}

static bool decode_indirect(uint32_t word, struct instruction *instruction)
{
	switch (word_field(word, 21, 4)) {
	case 0:
	case 8:
		instruction->kind = INSTRUCTION_JUMP;
		break;
	case 1:
	case 9:
		instruction->kind = INSTRUCTION_CALL;
		break;
	case 4: /* eret */
	case 5:
		instruction->hazard = system_hazard;
		/* fallthrough */
	case 2:
		instruction->kind = INSTRUCTION_RETURN;
		break;
	default:
		return false;
	}
	instruction->indirect = instruction->kind != INSTRUCTION_RETURN;
	if (word_field(word, 10, 6) || word_rd(word))
		instruction->hazard = authentication_hazard;
	return true;
}

static void decode_hint(uint32_t word, struct instruction *instruction)
{
	switch (word_field(word, 5, 7)) {
	case 0:
		instruction->padding = true;
		/* fallthrough */
	case 32: /* bti. A breakpoint is as good a landing mark. */
	case 34:
	case 36:
	case 38:
		instruction->kind = INSTRUCTION_INERT;
		break;
	case 7: /* xpaclri, and those that sign a pointer */
	case 8:
	case 10:
	case 24 ... 27:
		break;
	case 12:
	case 14:
	case 28 ... 31:
		instruction->hazard = authentication_hazard;
		break;
	default:
		instruction->hazard = system_hazard;
	}
}

/* Barriers, and reads of the registers that point at the thread, the task and the CPU's data. */
static bool system_is_plain(uint32_t word)
{
	switch (word & ~0x1fU) {
	case 0xd53bd040: /* tpidr_el0 */
	case 0xd5384100: /* sp_el0 */
	case 0xd538d080: /* tpidr_el1 */
		return true;
	default:
		return word_is(word, 0xfffff09f, 0xd503309f);
	}
}

static bool decode_control(const struct decoder *decoder, uint32_t word,
			   struct instruction *instruction)
{
	if (word_is(word, 0x7c000000, 0x14000000)) {
		decode_direct(decoder, word >> 31 ? INSTRUCTION_CALL : INSTRUCTION_JUMP,
			      word_signed(word, 0, 26), instruction);
	} else if (word_is(word, 0x7c000000, 0x34000000)) { /* cbz, tbz */
		decode_direct(decoder, INSTRUCTION_BRANCH,
			      word_signed(word, 5, word_field(word, 25, 1) ? 14 : 19), instruction);
	} else if (word_is(word, 0xff000000, 0x54000000)) {
		decode_direct(decoder, INSTRUCTION_BRANCH, word_signed(word, 5, 19), instruction);
		if (word_field(word, 4, 1)) /* bc.cond */
			instruction->hazard = "older kernels would step it as if it did not branch";
	} else if (word_is(word, 0xfe1f0000, 0xd61f0000)) {
		return decode_indirect(word, instruction);
	} else if (word_is(word, 0xffe00000, 0xd4000000)) { /* svc, hvc, smc */
		instruction->kind = INSTRUCTION_CALL;
		instruction->indirect = true;
		instruction->hazard = system_hazard;
	} else if (word_is(word, 0xff000000, 0xd4000000)) {
		instruction->kind = INSTRUCTION_TRAP;
	} else if (word_is(word, 0xfffff01f, NOP)) {
		decode_hint(word, instruction);
	} else if (word_is(word, 0xff800000, 0xd5000000)) {
		instruction->hazard = system_is_plain(word) ? NULL : system_hazard;
	} else {
		return false;
	}
	return true;
}

static const char *memory_hazard(uint32_t word)
{
	/* For a uprobe, older kernels make the load themselves, from their own address space. */
	if (word_is_literal_load(word))
		return "it loads a literal, which probes mishandle";
	if (word_is_exclusive(word))
		return exclusive_hazard;
	if (word_is(word, 0x3b200c00, 0x19000400))
		return "it is one of three copy instructions that must run together";
	return NULL;
}

static bool word_selects(uint32_t word)
{
	return word_is(word, 0x1f200000, 0x1a000000) /* adc, ccmp, csel */ ||
	       word_is(word, 0xff200400, 0x1e200400) /* fccmp, fcsel */ ||
	       word_is(word, 0xff20cc00, 0x1e204800) /* fmin, fmax */;
}

static bool arm64_decode(struct decoder *decoder, const uint8_t *bytes, size_t size,
			 struct instruction *instruction)
{
	if (size < ARM64_SIZE || instruction->address % ARM64_SIZE)
		return false;

	uint32_t word = word_read(bytes);

	instruction->size = ARM64_SIZE;
	/* str, stur and stp */
	instruction->stores =
		(word_is(word, 0x3ac00000, 0x38000000) || word_is(word, 0x3a400000, 0x28000000)) &&
		word_rn(word) != 31;
	instruction->selects = word_selects(word);
	/* SIMD and floating point: their operations, loads and stores. Or SVE. */
	instruction->vector = (word >> 25 & 6) == 6 || (word >> 25 & 15) == 2;
	instruction->breakpoint = word == KPROBE_BREAKPOINT;
	if (word >> 16 == 0) { /* udf */
		instruction->kind = INSTRUCTION_TRAP;
		instruction->padding = word == 0;
	} else if (word_is(word, 0x1c000000, 0x14000000)) {
		if (!decode_control(decoder, word, instruction))
			return false;
	} else if (word_is(word, 0x1e000000, 0x04000000) || word_is(word, 0x9e000000, 0x80000000)) {
		instruction->hazard =
			"it is a scalable vector instruction, which may be one of a pair";
	} else if (word_is(word, 0x18000000, 0)) {
		return false;
	} else if (word_is_adr(word)) {
		instruction->reference = decoder_relocate_reference(
			decoder, instruction, 0, word_address(word, instruction->address));
	} else {
		instruction->hazard = memory_hazard(word);
	}
	if (instruction->kind == INSTRUCTION_TRAP)
		instruction->hazard = "it is a trap";
	return true;
}

/* The compiler leaves two nops, after any landing mark, for `mov x9, lr` and ftrace's call. */
static void review_stub(struct disassembly *disassembly)
{
	uint32_t first = disassembly_find_start(disassembly, disassembly->entry);

	if (first == MAP_NONE)
		return;
	first += disassembly_at(disassembly, first)->kind == INSTRUCTION_INERT &&
		 word_at(disassembly, first) != NOP;
	if (first + 1 >= disassembly->instructions->len)
		return;
	for (uint32_t i = first; i <= first + 1; i++)
		if (word_at(disassembly, i) != NOP || disassembly_at(disassembly, i)->hazard)
			return;
	disassembly_at(disassembly, first + 1)->traced = true;
	disassembly_at(disassembly, first + 1)->hazard = "ftrace rewrites it";
}

/*
 * Marks the instructions from `index` on that lead to an exclusive store, and says if any does.
 * Taking a branch halves the reach, which bounds the search.
 */
static bool mark_up_to_store(struct disassembly *disassembly, uint32_t index, int reach)
{
	if (index >= disassembly->instructions->len || reach == 0)
		return false;

	struct instruction *at = disassembly_at(disassembly, index);
	uint32_t word = word_at(disassembly, index);
	bool leads = false;

	if (word_is_exclusive(word))
		return !word_loads(word);
	if (at->kind <= INSTRUCTION_INERT || at->kind == INSTRUCTION_BRANCH)
		leads |= mark_up_to_store(disassembly, index + 1, reach - 1);
	if (at->kind == INSTRUCTION_JUMP || at->kind == INSTRUCTION_BRANCH)
		leads |= mark_up_to_store(disassembly, disassembly_find(disassembly, at->target),
					  reach / 2);
	if (leads)
		at->hazard = exclusive_hazard;
	return leads;
}

/* Kprobes go by what lies before an instruction, not by what leads to it. */
static void mark_as_kernel_does(struct disassembly *disassembly, uint32_t load)
{
	for (uint32_t i = load + 1; i <= load + PAIR_REACH && i < disassembly->instructions->len;
	     i++) {
		if (!disassembly_at(disassembly, i)->hazard)
			disassembly_at(disassembly, i)->hazard =
				"the kernel takes it for part of an exclusive sequence";
		if (word_is_ordered(word_at(disassembly, i)))
			return;
	}
}

/* To avoid an erratum, the linker moves one instruction to a stub that jumps straight back. */
static void review_veneer(struct disassembly *disassembly, struct instruction *jump)
{
	struct instruction moved, back;
	struct decoder *decoder = disassembly->decoder;

	if (disassembly_find(disassembly, jump->target) == MAP_NONE &&
	    decoder_decode(decoder, jump->target + ARM64_SIZE, UINT64_MAX, &back) &&
	    back.kind == INSTRUCTION_JUMP && back.target == jump->address + ARM64_SIZE &&
	    decoder_decode(decoder, jump->target, UINT64_MAX, &moved) &&
	    moved.kind == INSTRUCTION_PLAIN)
		*jump = (struct instruction){ .address = jump->address,
					      .size = ARM64_SIZE,
					      .hazard = jump->hazard };
}

static void review_literal(struct disassembly *disassembly, uint64_t address, uint32_t word)
{
	uint64_t literal = address + word_signed(word, 5, 19) * ARM64_SIZE;
	unsigned int size =
		word_field(word, 26, 1) ? 4U << (word >> 30) : 4U << word_field(word, 30, 1);

	disassembly_mark_data(disassembly, literal, literal + size, "it is data");
}

/* Gives each `add` that builds on an `adrp` its address, going by the order in memory. */
static void review_references(struct disassembly *disassembly)
{
	uint64_t values[ARM64_NO_REGISTER] = { 0 };
	bool known[ARM64_NO_REGISTER] = { false };

	for (uint32_t i = 0; i < disassembly->instructions->len; i++) {
		struct instruction *at = disassembly_at(disassembly, i);
		uint32_t word = word_at(disassembly, i);

		if (word_is_add_immediate(word) && known[word_rn(word)])
			at->reference = decoder_relocate_reference(
				disassembly->decoder, at, 0,
				values[word_rn(word)] + word_field(word, 10, 12));
		if (word_writes(word, word_second(word)))
			known[word_second(word)] = false;
		if (!word_writes(word, word_rd(word)))
			continue;
		known[word_rd(word)] = word_is_adrp(word) || at->reference;
		values[word_rd(word)] =
			word_is_adrp(word) ? word_address(word, at->address) : at->reference;
	}
}

static void arm64_review(struct disassembly *disassembly)
{
	bool user = disassembly->decoder->image.user;

	if (!user)
		review_stub(disassembly);
	for (uint32_t i = 0; i < disassembly->instructions->len; i++) {
		struct instruction *at = disassembly_at(disassembly, i);
		uint32_t word = word_at(disassembly, i);

		if (at->kind == INSTRUCTION_JUMP && at->target)
			review_veneer(disassembly, at);
		if (word_is_literal_load(word))
			review_literal(disassembly, at->address, word);
		if (word_is_exclusive(word) && word_loads(word))
			mark_up_to_store(disassembly, i + 1, 2 * PAIR_REACH);
		if (word_is_ordered(word) && word_loads(word) && !user)
			mark_as_kernel_does(disassembly, i);
	}
	review_references(disassembly);
}

/* adrp, then add to its register. */
static void arm64_scan_addresses(const uint8_t *bytes, size_t size, uint64_t address, GArray *found)
{
	uint64_t pages[ARM64_NO_REGISTER] = { 0 };

	for (size_t at = 0; at + ARM64_SIZE <= size; at += ARM64_SIZE) {
		uint32_t word = word_read(bytes + at);

		if (word_is_adrp(word))
			pages[word_rd(word)] = word_address(word, address + at);
		else if (word_is_add_immediate(word))
			array_add(uint64_t, found, pages[word_rn(word)] + word_field(word, 10, 12));
	}
}

static void arm64_scan_calls(const uint8_t *bytes, size_t size, uint64_t address, uint64_t callee,
			     GArray *found)
{
	for (size_t at = 0; at + ARM64_SIZE <= size; at += ARM64_SIZE) {
		uint32_t word = word_read(bytes + at);

		if (word_is(word, 0xfc000000, 0x94000000) /* bl */ &&
		    address + at + word_signed(word, 0, 26) * ARM64_SIZE == callee)
			array_add(uint64_t, found, address + at);
	}
}

/* clang-format off */
const struct arch arch_arm64 = {
	.machine = EM_AARCH64,
	.abi = {
		.names = (const char *const[]){
			"%x0", "%x1", "%x2", "%x3", "%x4", "%x5", "%x6", "%x7", "%x8", "%x9", "%x10",
			"%x11", "%x12", "%x13", "%x14", "%x15", "%x16", "%x17", "%x18", "%x19", "%x20",
			"%x21", "%x22", "%x23", "%x24", "%x25", "%x26", "%x27", "%x28", "%x29", "%x30",
			"%sp", "%lr", "%pc", "%pstate", NULL },
		.general_count = 32,
		.stack_pointer = 31, .frame_pointer = 29, .link = 30,
		.arguments = { 0, 1, 2, 3, 4, 5, 6, 7 }, .argument_count = 8, .results = { 0, 1 },
		.passes_records = true,
		.flags = "%pstate",
	},
	.relocations = {
		.relative = R_AARCH64_RELATIVE, .global_data = R_AARCH64_GLOB_DAT,
		.absolute64 = R_AARCH64_ABS64, .absolute32 = R_AARCH64_ABS32,
		.absolute32_signed = R_AARCH64_ABS32,
	},
	.compat = {
		.entries = { "do_el0_svc_compat" },
		.native_entry = "do_el0_svc",
		.write = 4, .writev = 146, .execve = 11, .execveat = 387, .exit = 1, .exit_group = 248,
	},
	.feature_property = GNU_PROPERTY_AARCH64_FEATURE_1_AND,
	.shadow_stack_feature = FEATURE_GUARDED_CONTROL_STACK,
	.decode = arm64_decode,
	.review = arm64_review,
	.jump_targets = arm64_jump_targets,
	.scan_addresses = arm64_scan_addresses,
	.scan_calls = arm64_scan_calls,
	.breakpoints = &arm64_breakpoints,
	.semantics = &arm64_semantics,
	.alternatives = { { 12, 10, 11 } },
};
/* clang-format on */
