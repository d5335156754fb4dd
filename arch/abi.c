#include "arch/abi.h"

#include <elf.h>
#include <glib.h>

/* clang-format off */
static const struct abi abis[] = {
	{
		.machine = EM_X86_64,
		.names = (const char *const[]){
			"%ax", "%dx", "%cx", "%bx", "%si", "%di", "%bp", "%sp", "%r8", "%r9", "%r10",
			"%r11", "%r12", "%r13", "%r14", "%r15",
			"%ip", "%flags", "%cs", "%ss", "%orig_ax", NULL },
		.general_count = 16,
		.stack_pointer = 7, .frame_pointer = 6, .link = NO_REGISTER,
		.arguments = { 5, 4, 1, 2, 8, 9 }, .argument_count = 6, .results = { 0, 1 },
		.entry_cfa = 8, .passes_records = true, .result_address_is_argument = true,
		.returns_result_address = true,
	},
	{
		.machine = EM_AARCH64,
		.names = (const char *const[]){
			"%x0", "%x1", "%x2", "%x3", "%x4", "%x5", "%x6", "%x7", "%x8", "%x9", "%x10",
			"%x11", "%x12", "%x13", "%x14", "%x15", "%x16", "%x17", "%x18", "%x19", "%x20",
			"%x21", "%x22", "%x23", "%x24", "%x25", "%x26", "%x27", "%x28", "%x29", "%x30",
			"%sp", "%lr", "%pc", "%pstate", NULL },
		.general_count = 32,
		.stack_pointer = 31, .frame_pointer = 29, .link = 30,
		.arguments = { 0, 1, 2, 3, 4, 5, 6, 7 }, .argument_count = 8, .results = { 0, 1 },
		.passes_records = true,
	},
	{
		.machine = EM_S390,
		.names = (const char *const[]){
			"%r0", "%r1", "%r2", "%r3", "%r4", "%r5", "%r6", "%r7", "%r8", "%r9", "%r10",
			"%r11", "%r12", "%r13", "%r14", "%r15", NULL },
		.general_count = 16,
		.stack_pointer = 15, .frame_pointer = 11, .link = 14,
		.arguments = { 2, 3, 4, 5, 6 }, .argument_count = 5, .results = { 2, 3 },
		.entry_cfa = 160, .caller_cfa = 160, .result_address_is_argument = true,
	},
};
/* clang-format on */

const struct abi *abi_of(uint32_t machine)
{
	for (size_t i = 0; i < G_N_ELEMENTS(abis); i++)
		if (abis[i].machine == machine)
			return &abis[i];
	return NULL;
}
