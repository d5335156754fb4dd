/* Keeps other people's bytes from acting on a terminal. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

/* Appends `text`, with control characters other than tab, and bytes that are not UTF-8, as \xNN. */
void text_append_printable(GString *out, const char *text);

/* The same as a new string. */
char *text_printable(const char *text);

/* Whether to colour `stream`: it is a terminal that can, and NO_COLOR is not set. */
bool text_wants_colour(FILE *stream);
