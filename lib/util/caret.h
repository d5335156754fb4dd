/* Messages that point into what the user typed. */
#pragma once

#include "lib/util/error.h"

/* Sets *error to the reason, then `text`, then a caret under `where`, which is in `text`. */
void caret_set(GError **error, enum error_kind kind, const char *text, const char *where,
	       const char *format, ...) G_GNUC_PRINTF(5, 6);

/* The same as an expression that is false. */
#define caret_fail(...) (caret_set(__VA_ARGS__), false)

/* Adds a line of advice to the message. */
void caret_advise(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Adds those of `names` that are like `wanted`, then "`heading`: a, b, c" without repeats. */
void caret_offer(GError **error, const char *wanted, const char *heading, const GPtrArray *names);

/* The same, with `more` names that are offered only if they are like it. */
void caret_offer_with(GError **error, const char *wanted, const char *heading,
		      const GPtrArray *names, const GPtrArray *more);
