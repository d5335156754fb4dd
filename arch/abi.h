/* Registers and calling conventions. Registers go by their DWARF numbers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define ABI_NO_REGISTER (-1)

struct abi {
	/* As the kernel spells them, with a NULL after the last. Those of DWARF come first. */
	const char *const *names;
	const char *flags; /* the register that holds the condition flags, or NULL */
	int general_count;
	int stack_pointer, frame_pointer;
	int link; /* has the return address at an entry, unless the stack does */
	int arguments[8], argument_count;
	int results[2];
	int return_pop;	     /* the bytes that a return instruction takes off the stack */
	int entry_cfa;	     /* the CFA less the stack pointer, at an entry */
	int caller_cfa;	     /* the CFA less the caller's stack pointer */
	bool passes_records; /* up to 16 bytes of integers go in general registers */
	bool result_address_is_argument, returns_result_address; /* of a larger record */
};
