/* Gives a kernel that is known only from kallsyms its code, by copying it from /proc/kcore. */
#pragma once

#include "debuginfo/kernel_layout.h"
#include "debuginfo/object.h"

/*
 * Adds sections for the text as it is now patched, and for the tables that say where a probe must
 * not go. It needs the object's kallsyms, and adds nothing unless it can read them all.
 */
bool kernel_memory_copy(struct object *kernel, const struct kernel_layout *running, GError **error);
