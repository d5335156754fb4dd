/*
 * x86-64. Capstone finds where an instruction ends. What it does is read from its opcode, because
 * that is what the kernel goes by when it decides how to step over a probed instruction.
 */
#include <elf.h>
#include <string.h>

#include "arch/breakpoints.h"
#include "arch/disassembly.h"
#include "arch/hazards.h"
#include "arch/semantics.h"

#define MAX_SIZE 15
#define JUMP_SIZE 5
#define TWO_BYTE 0x0f00

static const char flags_hazard[] =
	"emulators get the flags wrong from cmpxchg16b until they are set again";

/* An instruction split as far as the planner cares. */
struct parts {
	uint8_t bytes[2 * MAX_SIZE + 2]; /* padded with zeros, so that looking ahead is safe */
	size_t legacy_prefixes;
	bool lock, segment, repeat, rex_b, vector;
	unsigned int opcode;  /* TWO_BYTE is set after an 0f */
	const uint8_t *modrm; /* the byte after the opcode, whatever it is */
};

static void parts_read(struct parts *parts, const uint8_t *bytes, size_t size)
{
	const uint8_t *at = memcpy(parts->bytes, bytes, MIN(size, MAX_SIZE));

	for (; *at && strchr("\xf0\xf2\xf3\x26\x2e\x36\x3e\x64\x65\x66\x67", *at); at++) {
		parts->legacy_prefixes++;
		parts->lock |= *at == 0xf0;
		parts->repeat |= *at == 0xf2 || *at == 0xf3;
		parts->segment |= *at < 0x40;
	}
	if ((*at & 0xf0) == 0x40)
		parts->rex_b = *at++ & 1;
	parts->vector = *at == 0xc4 || *at == 0xc5 || *at == 0x62 || (*at == 0x8f && at[1] & 0x18);
	parts->opcode = *at == 0x0f ? TWO_BYTE | *++at : *at;
	parts->modrm = at + 1;
}

static unsigned int modrm_operation(const struct parts *parts)
{
	return *parts->modrm >> 3 & 7;
}

static const uint8_t *modrm_end(const uint8_t *modrm)
{
	unsigned int mode = *modrm >> 6, base = *modrm & 7;
	bool indexed = mode != 3 && base == 4;

	if (indexed)
		base = modrm[1] & 7;
	return modrm + 1 + indexed +
	       (mode == 1				? 1
		: mode == 2 || (mode == 0 && base == 5) ? 4
							: 0);
}

/*
 * The size of a VEX or EVEX instruction, or 0. In the opcode maps that are listed here, a rule
 * tells which instructions have an immediate. The others, such as APX's map 4, have no such rule.
 */
static size_t vector_size(const struct parts *parts)
{
	const uint8_t *prefix = parts->modrm - 1;
	bool evex = *prefix == 0x62;
	const uint8_t *opcode = prefix + (evex ? 4 : *prefix == 0xc4 ? 3 : 2);
	size_t size = modrm_end(opcode + 1) - parts->bytes;

	switch (*prefix == 0xc5 ? 1 : prefix[1] & (evex ? 0x07 : 0x1f)) {
	case 1:
		if (*opcode == 0x77) /* vzeroupper */
			return evex ? 0 : opcode + 1 - parts->bytes;
		return size + (*opcode && strchr("\x70\x71\x72\x73\xc2\xc4\xc5\xc6", *opcode));
	case 2:
		return size;
	case 3:
		return size + 1;
	case 5 ... 6: /* half-precision arithmetic */
		return evex ? size : 0;
	default:
		return 0;
	}
}

/*
 * 0 if the size is not known. Capstone 4 lacks, or gives a wrong size for, many of the forms that
 * are measured here.
 */
static size_t size_of(struct decoder *decoder, const struct parts *parts, uint64_t address)
{
	if (parts->vector && parts->opcode != 0x8f)
		return vector_size(parts);
	switch (parts->opcode) {
	case 0xc2: /* ret $N */
		return parts->modrm + 2 - parts->bytes;
	case 0xd5: /* APX's REX2 prefix, after which some opcodes have other operands */
		return 0;
	case TWO_BYTE | 0x01: /* system instructions */
	case TWO_BYTE | 0x1e: /* endbr64, shadow stacks */
	case TWO_BYTE | 0x1f: /* nop */
	case TWO_BYTE | 0xae:
	case TWO_BYTE | 0xb9: /* ud1 */
	case TWO_BYTE | 0xc7:
	case TWO_BYTE | 0xff: /* ud0 */
		return modrm_end(parts->modrm) - parts->bytes;
	case TWO_BYTE | 0x38: /* three-byte opcodes, without and with an immediate */
		return modrm_end(parts->modrm + 1) - parts->bytes;
	case TWO_BYTE | 0x3a:
		return modrm_end(parts->modrm + 1) + 1 - parts->bytes;
	default:
		return decoder_disassemble(decoder, parts->bytes, MAX_SIZE, address)
			       ? decoder->scratch->size
			       : 0;
	}
}

static int64_t read_signed(const uint8_t *bytes, size_t size)
{
	int32_t number;

	if (size == 1)
		return (int8_t)*bytes;
	memcpy(&number, bytes, sizeof(number));
	return GINT32_FROM_LE(number);
}

static enum instruction_kind kind_of(const struct parts *parts)
{
	switch (parts->opcode) {
	case 0x70 ... 0x7f:
	case 0xe0 ... 0xe3:
	case TWO_BYTE | 0x80 ... TWO_BYTE | 0x8f:
		return INSTRUCTION_BRANCH;
	case 0xc7: /* xbegin */
		return *parts->modrm == 0xf8 ? INSTRUCTION_BRANCH : INSTRUCTION_PLAIN;
	case 0xe9:
	case 0xeb:
		return INSTRUCTION_JUMP;
	case 0xe8:
	case 0xcd:	      /* int */
	case TWO_BYTE | 0x05: /* syscall */
		return INSTRUCTION_CALL;
	case 0xff:
		return modrm_operation(parts) / 2 == 1	 ? INSTRUCTION_CALL
		       : modrm_operation(parts) / 2 == 2 ? INSTRUCTION_JUMP
							 : INSTRUCTION_PLAIN;
	case 0xc2 ... 0xc3:
	case 0xca ... 0xcb:
	case 0xcf:
	case TWO_BYTE | 0x07:
		return INSTRUCTION_RETURN;
	case TWO_BYTE | 0x0b:
	case TWO_BYTE | 0xb9:
	case TWO_BYTE | 0xff:
		return INSTRUCTION_TRAP;
	case 0x90:
		return parts->rex_b || parts->repeat ? INSTRUCTION_PLAIN : INSTRUCTION_INERT;
	case TWO_BYTE | 0x1e:
		return *parts->modrm == 0xfa ? INSTRUCTION_INERT : INSTRUCTION_PLAIN;
	case TWO_BYTE | 0x1f:
		return INSTRUCTION_INERT;
	default:
		return INSTRUCTION_PLAIN;
	}
}

static bool opcode_is_special(unsigned int opcode)
{
	switch (opcode) {
	case 0x6c ... 0x6f: /* port input and output */
	case 0xe4 ... 0xe7:
	case 0xec ... 0xef:
	case 0x8e:	    /* mov to a segment register */
	case 0x9c ... 0x9d: /* pushf and popf would see the trap flag */
	case 0xca ... 0xcf: /* far returns, int3, int, iret */
	case 0xf1:
	case 0xf4:				  /* hlt */
	case 0xfa ... 0xfb:			  /* cli, sti */
	case TWO_BYTE | 0x00 ... TWO_BYTE | 0x09: /* syscall and privileged instructions */
	case TWO_BYTE | 0x20 ... TWO_BYTE | 0x23: /* control and debug registers */
	case TWO_BYTE | 0x30:
	case TWO_BYTE | 0x32 ... TWO_BYTE | 0x37:
		return true;
	default:
		return false;
	}
}

static bool parts_exchange_pair(const struct parts *parts)
{
	return parts->opcode == (TWO_BYTE | 0xc7) && modrm_operation(parts) == 1;
}

/* What the kernel takes for a nop of five bytes. That includes `jmp +0` and `lea 0(%r),%r`. */
static bool is_long_nop(const struct parts *parts, const struct instruction *instruction)
{
	const uint8_t *modrm = parts->modrm;

	if (instruction->size != JUMP_SIZE)
		return false;
	if (parts->opcode == 0xe9)
		return read_signed(modrm, 4) == 0;
	if (parts->opcode == 0x8d)
		return (*modrm & 0xc7) == 0x44 && modrm[1] == (0x20 | modrm_operation(parts)) &&
		       !modrm[2];
	return instruction->kind == INSTRUCTION_INERT;
}

static const char *hazard_of(const struct parts *parts, const struct instruction *instruction,
			     bool user)
{
	bool transfers =
		instruction->kind >= INSTRUCTION_JUMP && instruction->kind <= INSTRUCTION_CALL;

	/* Uprobes take a VEX instruction's opcode for a jump or a nop, and change the result. */
	if (parts->vector)
		return "it is a vector instruction, which a probe would run wrongly";
	if (instruction->kind == INSTRUCTION_TRAP)
		return "it is a trap";
	if (opcode_is_special(parts->opcode) || (parts->opcode == 0xc7 && transfers))
		return "it is a system instruction";
	/* The kernel accepts a kprobe on a CS-prefixed call, then oopses when it is hit. */
	if (parts->lock || parts->segment || (transfers && parts->legacy_prefixes))
		return "it has a prefix that probes mishandle";
	if (transfers && parts->opcode == 0xff &&
	    (modrm_operation(parts) & 1 || (!user && *parts->modrm < 0xc0)))
		return "it jumps through memory, which probes cannot follow";
	/* Their emulation takes every call to be five bytes long. */
	if (!user && parts->opcode == 0xff && instruction->kind == INSTRUCTION_CALL)
		return "it calls through a register, which older kernels emulate wrongly";
	if (parts_exchange_pair(parts))
		return flags_hazard;
	if (!user && parts->opcode == 0xc2)
		return "a probe would return without popping its arguments";
	if (!user && parts->opcode >= 0xe0 && parts->opcode <= 0xe2)
		return "it is a loop instruction, which a probe would repeat once too often";
	/* Uprobes emulate opcode 90 as a nop even where it is xchg with r8. */
	if (parts->opcode == 0x90 && parts->rex_b)
		return "a probe would take it for a nop";
	/* Kernels from 6.18 turn a uprobe here into a call, which overwrites the red zone. */
	if (user && is_long_nop(parts, instruction))
		return HAZARD_LONG_NOP;
	/* A single step ends after one repetition, and the probe is hit again. */
	if (user && parts->repeat && parts->opcode >= 0xa4 && parts->opcode <= 0xaf)
		return "it repeats, and would hit a probe each time";
	return NULL;
}

/* The address in `lea T(%rip)`, a program's `call` or `jmp *T(%rip)`, `mov $T` or `T(,%reg,8)`. */
static uint64_t reference_of(const struct decoder *decoder, const struct parts *parts,
			     const struct instruction *instruction)
{
	const uint8_t *modrm = parts->modrm, *field;
	unsigned int opcode = parts->opcode;
	uint64_t origin = 0;

	if ((opcode == 0x8d && (*modrm & 0xc7) == 0x05) ||
	    (opcode == 0xff && (*modrm == 0x15 || *modrm == 0x25) && decoder->image.user)) {
		origin = instruction->address + instruction->size;
		field = modrm + 1;
	} else if ((opcode == 0xff || opcode == 0x8b) && (*modrm & 0xc7) == 0x04 &&
		   (modrm[1] & 0xc7) == 0xc5) {
		field = modrm + 2;
	} else if (opcode >= 0xb8 && opcode <= 0xbf && instruction->size < 8) {
		field = modrm;
	} else if (opcode == 0xc7 && (*modrm & 0xf8) == 0xc0) {
		field = modrm + 1;
	} else {
		return 0;
	}
	return decoder_relocate_reference(decoder, instruction, origin,
					  origin + read_signed(field, 4));
}

static void find_target(struct decoder *decoder, const struct parts *parts,
			struct instruction *instruction)
{
	uint64_t next = instruction->address + instruction->size;
	const uint8_t *distance = parts->modrm + (parts->opcode == 0xc7);

	instruction->indirect = parts->opcode == 0xff || opcode_is_special(parts->opcode);
	if (instruction->indirect)
		return;
	instruction->target =
		next + read_signed(distance, parts->bytes + instruction->size - distance);
	decoder_relocate(decoder, instruction, next);
}

/* SSE, some of which works on one value. */
static bool opcode_is_vector(unsigned int opcode)
{
	return (opcode & ~7U) == (TWO_BYTE | 0x10) || (opcode & ~7U) == (TWO_BYTE | 0x28) ||
	       (opcode >= (TWO_BYTE | 0x50) && opcode <= (TWO_BYTE | 0x7f)) ||
	       (opcode >= (TWO_BYTE | 0xd0) && opcode <= (TWO_BYTE | 0xfe));
}

static bool opcode_selects(unsigned int opcode)
{
	return (opcode & ~0xfU) == (TWO_BYTE | 0x40) /* cmov */ ||
	       (opcode & ~0xfU) == (TWO_BYTE | 0x90) /* set */ ||
	       (opcode >= 0x10 && opcode <= 0x1d) /* adc, sbb */ || opcode == (TWO_BYTE | 0x5d) ||
	       opcode == (TWO_BYTE | 0x5f) /* min, max */ ||
	       opcode == (TWO_BYTE | 0xc2) /* a comparison that makes a mask */;
}

static bool parts_store(const struct parts *parts)
{
	unsigned int opcode = parts->opcode;
	bool is_on_stack =
		(parts->modrm[0] & 7) == 4 && (parts->modrm[1] & 7) == 4 && !parts->rex_b;

	if (parts->modrm[0] >> 6 == 3 || is_on_stack)
		return false;
	return (opcode < 0x38 && (opcode & 6) == 0) /* arithmetic but cmp */ ||
	       (opcode >= 0x80 && opcode <= 0x83 && modrm_operation(parts) != 7) ||
	       (opcode | 1) == 0x89 || (opcode | 1) == 0xc7 /* mov */ ||
	       ((opcode | 1) == 0xff && modrm_operation(parts) < 2) /* inc, dec */ ||
	       opcode == (TWO_BYTE | 0x11) || opcode == (TWO_BYTE | 0x29) ||
	       opcode == (TWO_BYTE | 0x7f) || opcode == (TWO_BYTE | 0xd6);
}

static bool x86_decode(struct decoder *decoder, const uint8_t *bytes, size_t size,
		       struct instruction *instruction)
{
	struct parts parts = { 0 };
	bool user = decoder->image.user;

	parts_read(&parts, bytes, size);
	instruction->size = size_of(decoder, &parts, instruction->address);
	/* Capstone reads a prefix that does not suit what follows as an instruction of its own. */
	if (instruction->size > MIN(size, MAX_SIZE) ||
	    parts.bytes + instruction->size < parts.modrm)
		return false;
	instruction->kind = kind_of(&parts);
	instruction->hazard = hazard_of(&parts, instruction, user);
	instruction->reference = reference_of(decoder, &parts, instruction);
	instruction->breakpoint = parts.opcode == 0xcc;
	instruction->stores = parts_store(&parts);
	instruction->vector = parts.vector || opcode_is_vector(parts.opcode);
	instruction->selects = opcode_selects(parts.opcode) ||
			       ((parts.opcode | 2) == 0x83 && modrm_operation(&parts) / 2 == 1);
	if (instruction->kind >= INSTRUCTION_JUMP && instruction->kind <= INSTRUCTION_CALL)
		find_target(decoder, &parts, instruction);
	if (instruction->kind == INSTRUCTION_INERT && parts.opcode == (TWO_BYTE | 0x1e))
		instruction->costly = !user; /* the kernel moves the probe on to ftrace's stub */
	else
		instruction->padding =
			instruction->kind == INSTRUCTION_INERT || parts.opcode == 0xcc;
	/* Some builds turn the call to __fentry__ into this nop. */
	instruction->traced = !user && instruction->size == 5 && parts.opcode == (TWO_BYTE | 0x1f);
	return true;
}

static void x86_refine(const struct decoder *decoder, struct instruction *instruction)
{
	const char *callee = instruction->callee;

	if (instruction->kind == INSTRUCTION_CALL && g_str_equal(callee, "__fentry__")) {
		instruction->kind = INSTRUCTION_INERT;
		instruction->traced = instruction->costly = true;
	} else if (instruction->kind == INSTRUCTION_JUMP &&
		   g_str_has_suffix(callee, "_return_thunk")) {
		instruction->kind = INSTRUCTION_RETURN;
	} else if (g_str_has_prefix(callee, "__x86_indirect_") ||
		   g_str_has_prefix(callee, "__llvm_retpoline_")) {
		instruction->indirect = true;
		if (!decoder->image.user)
			instruction->hazard = "it is a retpoline, which the kernel rewrites";
	} else {
		return;
	}
	instruction->target = 0;
	instruction->callee = NULL;
}

/* Whether the kernel sees a jump to `address` when it reads the symbol that holds it. */
static bool target_is_in_sight(const struct disassembly *disassembly, uint64_t address)
{
	array_each (struct instruction, from, disassembly->instructions)
		if (from->target == address && !from->hazard &&
		    disassembly_same_range(disassembly, from->address, address))
			return true;
	return false;
}

/*
 * The kernel turns a kprobe into a jump of five bytes, unless one of the instructions under those
 * is a jump or is jumped to. It looks for the latter in the same symbol, as the code is just then.
 */
static void protect_target(struct disassembly *disassembly, uint64_t address)
{
	uint32_t index = disassembly_find_start(disassembly, address);

	while (index != MAP_NONE && index--) {
		struct instruction *before = disassembly_at(disassembly, index);

		if (address - before->address >= JUMP_SIZE ||
		    (before->kind > INSTRUCTION_INERT && before->kind != INSTRUCTION_RETURN) ||
		    target_is_in_sight(disassembly, address))
			return;
		if (!before->hazard)
			before->hazard = "an optimised probe would cover the target of a jump";
	}
}

/* add, or, and, sub, xor, cmp and test. */
static bool sets_all_flags(const struct parts *parts)
{
	switch (parts->opcode) {
	case 0x00 ... 0x0d:
	case 0x20 ... 0x3d:
	case 0x84 ... 0x85:
	case 0xa8 ... 0xa9:
		return true;
	case 0x80 ... 0x83:
		return modrm_operation(parts) / 2 != 1;
	case 0xf6 ... 0xf7:
		return modrm_operation(parts) == 0;
	default:
		return false;
	}
}

static bool exchanges_pair(const struct disassembly *disassembly,
			   const struct instruction *instruction)
{
	/* The kernel puts the instruction in place of this call. */
	if (instruction->kind == INSTRUCTION_CALL)
		return !g_strcmp0(instruction->callee, "this_cpu_cmpxchg16b_emu");
	if (instruction->kind != INSTRUCTION_PLAIN || !instruction->hazard)
		return false;

	struct parts parts = { 0 };

	parts_read(&parts, disassembly_bytes(disassembly, instruction), instruction->size);
	return parts_exchange_pair(&parts);
}

/*
 * After cmpxchg8b or cmpxchg16b, QEMU 7.2 has garbage in the flags until arithmetic sets them anew.
 * A probe saves and restores that, and so sets the trap and direction flags.
 */
static void protect_flags(struct disassembly *disassembly, uint32_t exchange)
{
	g_autofree bool *seen = g_new0(bool, disassembly->instructions->len);
	g_autoptr(GArray) pending = array_new(uint32_t);

	array_add(uint32_t, pending, exchange + 1);
	for (uint32_t done = 0; done < pending->len; done++) {
		uint32_t index = g_array_index(pending, uint32_t, done);

		if (index >= disassembly->instructions->len || seen[index])
			continue;
		seen[index] = true;

		struct instruction *at = disassembly_at(disassembly, index);

		if (!at->hazard)
			at->hazard = flags_hazard;
		if (at->kind >= INSTRUCTION_CALL)
			continue;

		struct parts parts = { 0 };

		parts_read(&parts, disassembly_bytes(disassembly, at), at->size);
		if (at->kind != INSTRUCTION_JUMP && !sets_all_flags(&parts))
			array_add(uint32_t, pending, index + 1);
		if (at->target)
			array_add(uint32_t, pending, disassembly_find(disassembly, at->target));
	}
}

static void x86_review(struct disassembly *disassembly)
{
	for (uint32_t i = 0; i < disassembly->instructions->len; i++)
		if (exchanges_pair(disassembly, disassembly_at(disassembly, i)))
			protect_flags(disassembly, i);
	if (disassembly->decoder->image.user)
		return;
	/* The unseen ones: jump labels that are off, and jumps to and from a cold part. */
	array_each (struct instruction, from, disassembly->instructions)
		if ((from->kind == INSTRUCTION_JUMP || from->kind == INSTRUCTION_BRANCH) &&
		    (from->hazard ||
		     !disassembly_same_range(disassembly, from->address, from->target)))
			protect_target(disassembly, from->target);
	array_each (struct link, link, disassembly->links)
		if (!disassembly_same_range(disassembly, link->from, link->to))
			protect_target(disassembly, link->to);
}

/* lea OFFSET(%rip), and in fixed-address code mov $ADDRESS. */
static void x86_scan_addresses(const uint8_t *bytes, size_t size, uint64_t address, GArray *found)
{
	for (size_t at = 1; at + 4 <= size; at++) {
		const uint8_t *field = bytes + at;

		if (at >= 2 && field[-2] == 0x8d && (field[-1] & 0xc7) == 0x05)
			array_add(uint64_t, found, address + at + 4 + read_signed(field, 4));
		else if ((field[-1] & 0xf8) == 0xb8)
			array_add(uint64_t, found, (uint32_t)read_signed(field, 4));
	}
}

static void x86_scan_calls(const uint8_t *bytes, size_t size, uint64_t address, uint64_t callee,
			   GArray *found)
{
	for (const uint8_t *at = bytes; (at = memchr(at, 0xe8, bytes + size - at)); at++) {
		uint64_t call = address + (at - bytes);

		if (bytes + size - at >= JUMP_SIZE &&
		    call + JUMP_SIZE + read_signed(at + 1, 4) == callee)
			g_array_append_val(found, call);
	}
}

/* clang-format off */
const struct arch arch_x86 = {
	.machine = EM_X86_64,
	.feature_property = GNU_PROPERTY_X86_FEATURE_1_AND,
	.shadow_stack_feature = GNU_PROPERTY_X86_FEATURE_1_SHSTK,
	.capstone_arch = CS_ARCH_X86,
	.capstone_mode = CS_MODE_64,
	.abi = {
		.names = (const char *const[]){
			"%ax", "%dx", "%cx", "%bx", "%si", "%di", "%bp", "%sp", "%r8", "%r9", "%r10",
			"%r11", "%r12", "%r13", "%r14", "%r15",
			"%ip", "%flags", "%cs", "%ss", "%orig_ax", NULL },
		.general_count = 16,
		.stack_pointer = 7, .frame_pointer = 6, .link = ABI_NO_REGISTER,
		.arguments = { 5, 4, 1, 2, 8, 9 }, .argument_count = 6, .results = { 0, 1 },
		.entry_cfa = 8, .passes_records = true, .result_address_is_argument = true,
		.returns_result_address = true,
		.flags = "%flags", .return_pop = 8,
	},
	.relocations = {
		.relative = R_X86_64_RELATIVE, .global_data = R_X86_64_GLOB_DAT, .absolute64 = R_X86_64_64,
		.absolute32 = R_X86_64_32, .absolute32_signed = R_X86_64_32S,
	},
	.decode = x86_decode,
	.refine = x86_refine,
	.review = x86_review,
	.scan_addresses = x86_scan_addresses,
	.scan_calls = x86_scan_calls,
	.semantics = &x86_semantics,
	.breakpoints = &x86_breakpoints,
	.compat = {
		.entries = { "do_int80_emulation", "__do_fast_syscall_32", "do_int80_syscall_32",
			     "fred_int80_emulation" },
		.native_entry = "do_syscall_64",
		.write = 4, .writev = 146, .execve = 11, .execveat = 358, .exit = 1, .exit_group = 252,
	},
	.alternatives = { { 12, 10, 11 }, { 14, 12, 13 }, { 13, 10, 11 } },
};
/* clang-format on */
