/* Suggests names for one that was misspelt. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Collects the few names that are most like one that was not found. */
struct near_names {
	const char *wanted;
	struct {
		const char *name;
		unsigned int distance;
	} best[4];
};

/* `key` is what is compared, and `name` what is offered. It must outlive `near`. */
void near_names_add(struct near_names *near, const char *key, const char *name);

/* Appends a line that asks "did you mean", and says whether there was anything to offer. */
bool near_names_append(const struct near_names *near, GString *out);
