/* Breakpoints on x86-64. Each patch is one byte: an int3, or the low byte of a displacement. */
#include <signal.h>
#include <string.h>

#include "arch/breakpoints.h"

#define INT3 0xcc

static bool x86_is_trap(const uint8_t *bytes)
{
	return *bytes == INT3;
}

/* Such bytes are common inside other instructions: in displacements, immediates and long nops. */
static unsigned int x86_undefined_size(const uint8_t *bytes)
{
	/* Opcodes that 64-bit mode dropped, less those that VEX, EVEX and APX have reused. */
	static const char dropped[] =
		"\x06\x07\x0e\x16\x17\x1e\x1f\x27\x2f\x37\x3f\x60\x61\x82\x9a\xce\xd4\xd6\xea";

	if (*bytes && strchr(dropped, *bytes))
		return 1;
	/* Operation 7 of groups 4 and 5, on a register. */
	return bytes[0] >= 0xfe && bytes[1] >= 0xf8 ? 2 : 0;
}

/* The offset of a conditional jump's displacement, or 0. */
static unsigned int displacement_offset(const struct instruction *branch, const uint8_t *bytes)
{
	if (branch->size >= 6 && bytes[branch->size - 6] == 0x0f &&
	    (bytes[branch->size - 5] & 0xf0) == 0x80)
		return branch->size - 4;
	return branch->size <= 3 && (bytes[branch->size - 2] & 0xf0) == 0x70 ? branch->size - 1 : 0;
}

static bool x86_branch_reach(const struct instruction *branch, const uint8_t *bytes,
			     struct range *reach, uint64_t *patch_address)
{
	unsigned int offset = displacement_offset(branch, bytes);
	bool is_short = offset == branch->size - 1;

	reach->start =
		is_short ? branch->address + branch->size - 128 : branch->target - bytes[offset];
	reach->end = reach->start + 256;
	*patch_address = branch->address + offset;
	return offset;
}

static void x86_branch_redirect(const struct instruction *branch,
				const uint8_t *bytes G_GNUC_UNUSED, uint64_t target, uint8_t *patch)
{
	*patch = (uint8_t)(target - (branch->address + branch->size));
}

static unsigned int encode_with_immediate(uint8_t opcode, uint32_t immediate, uint8_t *bytes)
{
	bytes[0] = opcode;
	memcpy(bytes + 1, &(uint32_t){ GUINT32_TO_LE(immediate) }, sizeof(immediate));
	return 1 + sizeof(immediate);
}

/* mov $NUMBER, %eax */
static unsigned int x86_encode_syscall_number(uint32_t number, uint8_t *bytes)
{
	return encode_with_immediate(0xb8, number, bytes);
}

static unsigned int x86_encode_jump(uint64_t from, uint64_t to, uint8_t *bytes)
{
	return encode_with_immediate(0xe9, (uint32_t)(to - (from + 5)), bytes);
}

/* clang-format off */
static const char notifier[] =
	"\x50\x57\x56\x52\x41\x52\x51\x41\x53"	/* push %rax, %rdi, %rsi, %rdx, %r10, %rcx, %r11 */
	"\x48\x83\xec\x28"			/* sub $40, %rsp */
	"\x6a\x05\x5f"				/* %rdi = SIGTRAP */
	"\x31\xf6"				/* %rsi = NULL */
	"\x48\x89\xe2"				/* %rdx = %rsp */
	"\x6a\x08\x41\x5a"			/* %r10 = 8 */
	"\x6a\x0d\x58\x0f\x05"			/* rt_sigaction */
	"\x48\x83\xc2\x20"			/* add $32, %rdx */
	"\x6a\x0e\x58\x0f\x05"			/* rt_sigprocmask */
	"\xcc"					/* int3 */
	"\x48\x83\xc4\x28"			/* add $40, %rsp */
	"\x41\x5b\x59\x41\x5a\x5a\x5e\x5f\x58"	/* pop the registers */
	"\xc3";					/* ret */

const struct breakpoint_support x86_breakpoints = {
	.registers = {
		.count = 27, .pc = 16, .sp = 19, .flags = 18,
		.syscall_number = 10, .syscall_result = 10, .syscall_in_progress = 15,
		.syscall_arguments = { 14, 13, 12, 7, 9, 8 },
		.restarts_after_stop = true,
	},
	.trap = { .bytes = "\xcc", .size = 1 },
	.nop = { .bytes = "\x90", .size = 1 },
	.syscall = { .bytes = "\x0f\x05", .size = 2 },
	.return_instruction = { .bytes = "\xc3", .size = 1 },
	.notifier = { .code = { .bytes = notifier, .size = sizeof(notifier) - 1 }, .trap_offset = 39 },
	.trap_advance = 1,
	.trap_si_code = SI_KERNEL,
	.is_trap = x86_is_trap,
	.undefined_size = x86_undefined_size,
	.branch_reach = x86_branch_reach,
	.branch_redirect = x86_branch_redirect,
	.encode_syscall_number = x86_encode_syscall_number,
	.encode_jump = x86_encode_jump,
};
/* clang-format on */
