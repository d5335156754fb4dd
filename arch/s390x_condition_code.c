/*
 * QEMU 7.2 drops the condition code of an instruction that it steps, so the branch after a probed
 * comparison goes by an older one. An opcode that is in neither list here may both set and read it.
 */
#include "arch/s390x.h"

#define REACH 32 /* instructions; taking a branch halves it, which bounds the search */

/* clang-format off */
static bool opcode_ignores_condition(unsigned int opcode)
{
	switch (opcode) {
	/* loads */
	case 0x1800: case 0x2800: case 0x3800: case 0x4100: case 0x4300: case 0x4800: case 0x5800:
	case 0x6800: case 0x7800: case 0x9800: case 0xa500 ... 0xa503: case 0xa50c ... 0xa50f:
	case 0xa708 ... 0xa709: case 0xb24e ... 0xb24f: case 0xb374 ... 0xb375: case 0xb3c1:
	case 0xb3cd: case 0xb904: case 0xb906 ... 0xb907: case 0xb90f: case 0xb914:
	case 0xb916 ... 0xb917: case 0xb91f: case 0xb926 ... 0xb927: case 0xb984 ... 0xb985:
	case 0xb994 ... 0xb995: case 0xc000 ... 0xc001: case 0xc008 ... 0xc009:
	case 0xc00e ... 0xc00f: case 0xc400 ... 0xc40f: case 0xe304: case 0xe30f:
	case 0xe314 ... 0xe317: case 0xe31e ... 0xe31f: case 0xe336: case 0xe358: case 0xe371:
	case 0xe373: case 0xe376 ... 0xe378: case 0xe390 ... 0xe391: case 0xe394 ... 0xe395:
	case 0xe706: case 0xe756: case 0xeb04: case 0xeb98: case 0xed64 ... 0xed65:
	/* stores and moves */
	case 0x4000: case 0x4200: case 0x5000: case 0x6000: case 0x7000: case 0x9000: case 0x9200:
	case 0xd200: case 0xe324: case 0xe32f: case 0xe33e ... 0xe33f: case 0xe350: case 0xe370:
	case 0xe372: case 0xe544: case 0xe548: case 0xe54c: case 0xe70e: case 0xeb24: case 0xeb52:
	case 0xeb90: case 0xed66 ... 0xed67:
	/* logical shifts, multiplication and division */
	case 0x7100: case 0x8800: case 0x8900: case 0xa70c ... 0xa70d: case 0xb252:
	case 0xb90c ... 0xb90d: case 0xb91c: case 0xb986 ... 0xb987: case 0xc200 ... 0xc201:
	case 0xe30c: case 0xeb0c ... 0xeb0d: case 0xeb1c ... 0xeb1d: case 0xebde ... 0xebdf:
	case 0xec51: case 0xec59: case 0xec5d:
	/* branches on a count, or on a comparison of their own */
	case 0xa706 ... 0xa707: case 0xec64 ... 0xec65: case 0xec76 ... 0xec77:
	case 0xec7c ... 0xec7f:
		return true;
	default:
		return false;
	}
}

/* Comparisons, tests, addition, subtraction and logic. */
static bool opcode_replaces_condition(unsigned int opcode)
{
	switch (opcode) {
	case 0x1200: case 0x1400 ... 0x1700: case 0x1900 ... 0x1b00: case 0x4900:
	case 0x5400 ... 0x5700: case 0x5900 ... 0x5b00: case 0x9100: case 0x9400 ... 0x9700:
	case 0xa504 ... 0xa50b: case 0xa700 ... 0xa703: case 0xa70a ... 0xa70b:
	case 0xa70e ... 0xa70f: case 0xb902: case 0xb908 ... 0xb909: case 0xb912:
	case 0xb920 ... 0xb921: case 0xb980 ... 0xb982: case 0xb9e4: case 0xb9e6 ... 0xb9e9:
	case 0xb9f4: case 0xb9f6 ... 0xb9f9: case 0xc006 ... 0xc007: case 0xc00a ... 0xc00d:
	case 0xc204 ... 0xc205: case 0xc208 ... 0xc20f: case 0xd400 ... 0xd700: case 0xe302:
	case 0xe308 ... 0xe309: case 0xe312: case 0xe320 ... 0xe321: case 0xe554 ... 0xe555:
	case 0xe558 ... 0xe559: case 0xe55c ... 0xe55d: case 0xec55: case 0xecd8 ... 0xecd9:
		return true;
	default:
		return false;
	}
}
/* clang-format on */

static unsigned int opcode_at(const struct disassembly *disassembly, const struct instruction *at)
{
	return at->kind == INSTRUCTION_UNKNOWN ? 0
					       : s390x_opcode(disassembly_bytes(disassembly, at));
}

static bool condition_may_be_read(const struct disassembly *disassembly, uint32_t index, int reach)
{
	if (index >= disassembly->instructions->len || reach == 0)
		return true;

	const struct instruction *at = disassembly_at(disassembly, index);
	uint32_t target = at->target ? disassembly_find_start(disassembly, at->target) : MAP_NONE;
	unsigned int opcode = opcode_at(disassembly, at);

	if (at->kind == INSTRUCTION_CALL || at->kind == INSTRUCTION_RETURN ||
	    opcode_replaces_condition(opcode))
		return false;
	if (at->kind == INSTRUCTION_JUMP)
		return condition_may_be_read(disassembly, target, reach - 1);
	if (at->kind != INSTRUCTION_INERT && !opcode_ignores_condition(opcode))
		return true;
	return condition_may_be_read(disassembly, index + 1, reach - 1) ||
	       (at->kind == INSTRUCTION_BRANCH &&
		condition_may_be_read(disassembly, target, reach / 2));
}

void s390x_protect_conditions(struct disassembly *disassembly)
{
	for (uint32_t i = 0; i < disassembly->instructions->len; i++) {
		struct instruction *at = disassembly_at(disassembly, i);

		if (at->kind == INSTRUCTION_PLAIN && !at->hazard &&
		    !opcode_ignores_condition(opcode_at(disassembly, at)) &&
		    condition_may_be_read(disassembly, i + 1, REACH))
			at->hazard = "it sets a condition, which emulators lose when they step";
	}
}
