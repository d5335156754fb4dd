/*
 * Errors and notices. An error travels up as a GError whose code is the exit status. Its first
 * line says what failed and on what; further lines, after "\n  ", say what to do next.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define LINETRACE_ERROR (linetrace_error_quark())
GQuark linetrace_error_quark(void);

enum status {
	STATUS_USAGE = 2,
	STATUS_FAILED = 125,
	STATUS_CANNOT_RUN = 126,
	STATUS_NOT_FOUND = 127,
};

/* These set *error and are false, so that `return fail(error, ...)` works. */
#define fail_with(error, status, ...) \
	(g_set_error(error, LINETRACE_ERROR, status, __VA_ARGS__), false)
#define fail(error, ...) fail_with(error, STATUS_FAILED, __VA_ARGS__)
#define fail_usage(error, ...) fail_with(error, STATUS_USAGE, __VA_ARGS__)

/* Tells the user something on standard error, and goes on. Control characters are escaped. */
void notice(const char *format, ...) G_GNUC_PRINTF(1, 2);
