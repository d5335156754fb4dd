/* Opens a kernel: the running one, or any vmlinux. */
#pragma once

#include "debuginfo/kernel_layout.h"
#include "debuginfo/object.h"

/*
 * Opens `vmlinux`, or if that is NULL finds the debuginfo of `running`. Where that has none, the
 * object has only the symbols of kallsyms, in one section without bytes; or, `with_memory`, its
 * code as well, and it fails if that cannot be read. `running` may be NULL.
 */
struct object *kernel_open(const char *vmlinux, const struct kernel_layout *running,
			   bool with_memory, GError **error);

/* The path of the installed debuginfo of that release, whatever its build id, or NULL. */
char *kernel_find_release(const char *release);

bool kernel_is_running(const struct object *kernel, const struct kernel_layout *running);
