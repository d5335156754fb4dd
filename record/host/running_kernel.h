/* Reads the running kernel's build ids, modules and symbols from /proc and /sys. */
#pragma once

#include "debuginfo/kernel_layout.h"

enum running_kernel_flags {
	/* Also _stext and each module's sections, which cost a file apiece and need root. */
	RUNNING_KERNEL_ADDRESSES = 1,
};

/* Never NULL: what cannot be read is left empty. */
struct kernel_layout *running_kernel_read(unsigned int flags);

/* As `uname -r` prints it. Free it. */
char *running_kernel_release(void);

/*
 * The build id of a module, or with NULL of the kernel itself. It is "" if there is none, and NULL
 * if the module is not loaded. Free it.
 */
char *running_kernel_build_id(const char *module);

/* The address of _stext, or 0 if it is hidden. Where _text is an anchor, it is the same. */
uint64_t running_kernel_text(void);

/* The text of /proc/kallsyms, or NULL. Free it. */
char *running_kernel_symbols(void);
