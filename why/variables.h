/* Relates a function's registers and memory operands to its variables, through DWARF. */
#pragma once

#include "preprocess/values/type.h"
#include "preprocess/values/variable.h"
#include "why/kernel_code.h"

/* The register that holds the variable just before an instruction runs, or NO_REGISTER. */
uint8_t variable_register(const struct kernel_function *function, Dwarf_Die *variable,
			  uint32_t instruction);

/* The entry of one of the function's own parameters. */
bool parameter_find(const struct kernel_function *function, unsigned int index, Dwarf_Die *die);

/* The offset of a member, such as "cqe.res", in the structure that a parameter points at. */
bool parameter_member_offset(const struct kernel_function *function, unsigned int index,
			     const char *path, uint64_t *offset);

/* The value of a parameter of an inlined function, if the compiler knew it. */
bool parameter_constant(const struct kernel_function *function, uint32_t scope, const char *name,
			uint64_t *value);

/*
 * Narrows *type to the scalar of `size` bytes at `offset` in it, and appends the way there to
 * `path`, as in ".rlim[7].rlim_cur". False if there is none.
 */
bool type_find_scalar(struct type *type, uint64_t offset, uint64_t size, GString *path);

/* The name of an enum's value, or NULL. */
const char *type_enumerator(const struct type *type, int64_t number);

/*
 * These name a scalar by its address in the function's file, and by an instruction's operand on the
 * stack. They give NULL if there is none. Free it.
 */
char *global_name(const struct kernel_function *function, uint64_t address, uint8_t size,
		  struct type *type);
char *local_name(const struct kernel_function *function, uint32_t instruction,
		 const struct operand *memory, struct type *type);
