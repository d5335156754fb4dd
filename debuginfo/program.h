/* Opens the program or library that -x names. */
#pragma once

#include "debuginfo/object.h"

/* As realpath(), but a path through /proc/PID still leads to that process's file. */
char *program_resolve(const char *path, GError **error);

/* `path` is one that program_resolve() or program_search() gave. */
struct object *program_open(const char *path, GError **error);

/*
 * Says what to install for a program that has no DWARF. It is slow, as it asks the package manager.
 */
char *program_explain_no_dwarf(const struct object *program);
