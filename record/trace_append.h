/* Adds to a finished trace what could not be known until it was recorded. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/*
 * Adds an event that never fires to the "ftrace" system of a trace that this kernel has just made.
 * `text` is its print format, and must need no escaping. Only file version 7 has room for that. On
 * failure the trace is as it was.
 */
bool postscript_add(const char *path, const char *event, const char *text, GError **error);
