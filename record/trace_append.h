/* Appends an event format to a finished trace.dat, to store what was known only afterwards. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/*
 * Adds an event that never fires to the "ftrace" system of a trace that this kernel has just made.
 * `text` is its print format, and must need no escaping. Only file version 7 has room for that. On
 * failure the trace is as it was.
 */
bool trace_append_event(const char *path, const char *event, const char *text, GError **error);
