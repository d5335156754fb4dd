/*
 * An error travels up as a GError whose code is an enum error_kind; only cli/ turns that into an
 * exit status. Its first line says what failed and on what; further lines, after "\n  ", say what
 * to do next.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define LINETRACE_ERROR (linetrace_error_quark())
GQuark linetrace_error_quark(void);

enum error_kind {
	ERROR_FAILED = 1,
	ERROR_USAGE,	   /* the command line is wrong */
	ERROR_HELP,	   /* the command line asks for --help */
	ERROR_CANNOT_RUN,  /* COMMAND exists, but cannot be executed */
	ERROR_NOT_FOUND,   /* COMMAND does not exist */
	ERROR_INTERRUPTED, /* a signal cut the step short */
};

/* These set *error and are false, so that `return fail(error, ...)` works. */
#define fail_with(error, kind, ...) (g_set_error(error, LINETRACE_ERROR, kind, __VA_ARGS__), false)
#define fail(error, ...) fail_with(error, ERROR_FAILED, __VA_ARGS__)
#define fail_usage(error, ...) fail_with(error, ERROR_USAGE, __VA_ARGS__)

/* Another library's error is ERROR_FAILED. */
enum error_kind error_kind_of(const GError *error);
