/*
 * Reads and writes the control files of tracefs, with errors that say what the kernel objected to.
 * `instance` is a name, or NULL for the top level, and `file` is like "events/GROUP/enable".
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

char *control_path(const char *instance, const char *file);
char *control_read(const char *instance, const char *file, GError **error);

/* As the shell's > and >>. On failure errno is the kernel's answer. */
bool control_write(const char *instance, const char *file, const char *text, GError **error);
bool control_append(const char *instance, const char *file, const char *text, GError **error);

/* The names of all instances. Free it with g_strfreev(). */
char **control_instances(void);
