/* Finds the file that -x names: by its path, on PATH, as the loader would, or in a process. */
#pragma once

#include <glib.h>
#include <sys/types.h>

/*
 * The path of a path, a name on PATH, or a library's name such as "libc". If `process` is not 0,
 * the file of that name that it has mapped comes first, even one that has since been deleted. Fails
 * if a name fits several libraries.
 */
char *program_search(const char *name, pid_t process, GError **error);
