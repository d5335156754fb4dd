/*
 * Reads and writes the control files of tracefs, with errors that say what the kernel objected to.
 * `instance` is a name, or NULL for the top level, and `file` is like "events/GROUP/enable".
 *
 * libtracefs has functions for these files, but they make one write() where the kernel takes one
 * word of a list from each, and need a handle for each instance. Its tracefs_error_last() gives the
 * last entry of the error log, which may be another process's.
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

/* The same for a directory of the top level, such as "events/GROUP". It need not exist. */
char **control_subdirectories(const char *directory);

bool control_exists(const char *instance, const char *file);

/* Writes to any file of the kernel's, opened with these flags besides O_WRONLY. */
bool control_write_path(const char *path, int flags, const char *text, GError **error);

/* What the kernel logged about a definition that it refused, and where it pointed; or NULL. */
char *control_logged_error(const char *command, size_t *column);

/* Where a field is in the records of an event. */
struct event_field {
	unsigned int event_id, offset;
};

bool control_find_field(const char *group, const char *event, const char *name,
			struct event_field *field, GError **error);
