/* Breakpoints on arm64. Each patch is one instruction. */
#include <signal.h>

#include "arch/arm64.h"
#include "arch/breakpoints.h"

#define DISTANCE_SHIFT 5

static unsigned int word_write(uint32_t word, uint8_t *bytes)
{
	memcpy(bytes, &(uint32_t){ GUINT32_TO_LE(word) }, sizeof(word));
	return sizeof(word);
}

static bool arm64_is_trap(const uint8_t *bytes)
{
	return word_is(word_read(bytes), 0xffe0001f, 0xd4200000);
}

/* udf is any word below 65536. The tables that share a segment with the code are full of those. */
static unsigned int arm64_undefined_size(const uint8_t *bytes)
{
	return word_read(bytes) >> 16 ? 0 : ARM64_SIZE;
}

/* The width of the distance in tbz, or else in cbz and b.cond. */
static unsigned int distance_bits(uint32_t word)
{
	return word_is(word, 0x7e000000, 0x36000000) ? 14 : 19;
}

static bool arm64_branch_reach(const struct instruction *branch, const uint8_t *bytes,
			       struct range *reach, uint64_t *patch_address)
{
	uint64_t distance = (uint64_t)ARM64_SIZE << (distance_bits(word_read(bytes)) - 1);

	*reach = (struct range){ .start = branch->address - MIN(distance, branch->address),
				 .end = branch->address + distance };
	*patch_address = branch->address;
	return true;
}

static void arm64_branch_redirect(const struct instruction *branch, const uint8_t *bytes,
				  uint64_t target, uint8_t *patch)
{
	uint32_t word = word_read(bytes);
	uint32_t field = ((1U << distance_bits(word)) - 1) << DISTANCE_SHIFT;
	uint32_t distance = (uint32_t)((target - branch->address) / ARM64_SIZE);

	word_write((word & ~field) | (distance << DISTANCE_SHIFT & field), patch);
}

/* mov x8, #NUMBER */
static unsigned int arm64_encode_syscall_number(uint32_t number, uint8_t *bytes)
{
	return word_write(0xd2800008 | number << 5, bytes);
}

static unsigned int arm64_encode_jump(uint64_t from, uint64_t to, uint8_t *bytes)
{
	return word_write(0x14000000 | ((to - from) / ARM64_SIZE & 0x3ffffff), bytes);
}

/* clang-format off */
static const char notifier[] =
	"\xff\x43\x01\xd1"	/* sub sp, sp, #80 */
	"\xe0\x07\x03\xa9"	/* stp x0, x1, [sp, #48] */
	"\xe2\x0f\x04\xa9"	/* stp x2, x3, [sp, #64] */
	"\xe8\x17\x00\xf9"	/* str x8, [sp, #40] */
	"\xa0\x00\x80\xd2"	/* mov x0, #SIGTRAP */
	"\x01\x00\x80\xd2"	/* mov x1, #0 */
	"\xe2\x03\x00\x91"	/* mov x2, sp */
	"\x03\x01\x80\xd2"	/* mov x3, #8 */
	"\xc8\x10\x80\xd2"	/* mov x8, #rt_sigaction */
	"\x01\x00\x00\xd4"	/* svc #0 */
	"\x42\x80\x00\x91"	/* add x2, x2, #32 */
	"\xe8\x10\x80\xd2"	/* mov x8, #rt_sigprocmask */
	"\x01\x00\x00\xd4"	/* svc #0 */
	"\x00\x00\x20\xd4"	/* brk #0 */
	"\xe8\x17\x40\xf9"	/* ldr x8, [sp, #40] */
	"\xe2\x0f\x44\xa9"	/* ldp x2, x3, [sp, #64] */
	"\xe0\x07\x43\xa9"	/* ldp x0, x1, [sp, #48] */
	"\xff\x43\x01\x91"	/* add sp, sp, #80 */
	"\xc0\x03\x5f\xd6";	/* ret */

const struct breakpoint_support arm64_breakpoints = {
	.registers = {
		.count = 34, .pc = 32, .sp = 31, .flags = 33,
		.syscall_number = 8, .syscall_result = 0, .syscall_in_progress = 8,
		.syscall_arguments = { 0, 1, 2, 3, 4, 5 },
	},
	.trap = { .bytes = "\x00\x00\x20\xd4", .size = ARM64_SIZE },
	.nop = { .bytes = "\x1f\x20\x03\xd5", .size = ARM64_SIZE },
	.syscall = { .bytes = "\x01\x00\x00\xd4", .size = ARM64_SIZE },
	.return_instruction = { .bytes = "\xc0\x03\x5f\xd6", .size = ARM64_SIZE },
	.notifier = { .code = { .bytes = notifier, .size = sizeof(notifier) - 1 }, .trap_offset = 52 },
	.trap_si_code = TRAP_BRKPT,
	.is_trap = arm64_is_trap,
	.undefined_size = arm64_undefined_size,
	.branch_reach = arm64_branch_reach,
	.branch_redirect = arm64_branch_redirect,
	.encode_syscall_number = arm64_encode_syscall_number,
	.encode_jump = arm64_encode_jump,
};
/* clang-format on */
