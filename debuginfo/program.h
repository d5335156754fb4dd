/* Opens the program or library that -x names. */
#pragma once

#include "debuginfo/object.h"

/* What /proc adds to the path of a file that has been deleted or replaced. */
#define PROC_DELETED " (deleted)"

/* The absolute path of a path, a name on PATH, or a library's name such as "libc". */
char *program_locate(const char *name, GError **error);

/* `path` is one that program_locate() gave. */
struct object *program_open(const char *path, GError **error);

/*
 * Says what to install for a program that has no DWARF. It is slow, as it asks the package manager.
 */
char *program_explain_no_dwarf(const struct object *program);
