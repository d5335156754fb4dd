/* Opens a kernel: the running one, or any vmlinux. */
#pragma once

#include "debuginfo/object.h"

/*
 * `vmlinux` is NULL for the running kernel. If that has no debuginfo, the object has only the
 * symbols of /proc/kallsyms, in one section without bytes.
 */
struct object *kernel_open(const char *vmlinux, GError **error);

/* The path of the installed debuginfo of that release, whatever its build id, or NULL. */
char *kernel_find_release(const char *release);

bool kernel_is_running(const struct object *kernel);

/* The build id in a file of ELF notes under /sys, or "". */
char *kernel_notes_build_id(const char *path);

/* As `uname -r` prints it. */
char *kernel_running_release(void);
