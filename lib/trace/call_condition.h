/*
 * The expression of --when, tested on a whole call. It has the syntax of --filter, and names values
 * at the call's entry and at its return. As there, a comparison with a value that is missing is
 * neither true nor false.
 */
#pragma once

#include "lib/trace/call.h"

/* `text` must outlive it. Fails with ERROR_USAGE. */
struct call_condition *call_condition_parse(const char *text, GError **error);
void call_condition_free(struct call_condition *condition);

const char *call_condition_text(const struct call_condition *condition);

/* The values that it names, as they are written, each once. Free the array, but not the names. */
GPtrArray *call_condition_names(const struct call_condition *condition);

/* Whether such a name is read at the return and not at the entry. */
bool call_condition_name_is_result(const char *name);

/*
 * Fails, saying what to fetch, unless each value that it names is in one of the maps and can be
 * compared as it asks.
 */
bool call_condition_check(const struct call_condition *condition, const GPtrArray *maps,
			  GError **error);

enum truth {
	TRUTH_FALSE,
	TRUTH_UNKNOWN,
	TRUTH_TRUE,
};

/* Whether the call has a value of each name, even if it could not be read. */
bool call_condition_applies(const struct call_condition *condition, const struct call *call);

/* `comm` is the name of the call's task. */
enum truth call_condition_test(const struct call_condition *condition, const struct call *call,
			       const char *comm);
