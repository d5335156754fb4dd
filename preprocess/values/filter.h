/*
 * The kernel's filter syntax, on the names of values. It is checked here, and spelled anew for each
 * site, because the fields differ from line to line and a value may be missing.
 */
#pragma once

#include "lib/map/filter_syntax.h"
#include "preprocess/values/fields.h"

/* A value of one statement, as a filter sees it. */
struct subject {
	const char *name, *other_name; /* the second is the expression as it was written */
	uint32_t type;		       /* in the map */
	uint32_t field;		       /* MAP_NONE unless the value is this field plus `addend` */
	uint64_t addend;
	const char *formula; /* as in the map, for a type that has several fields */
	bool per_cpu;	     /* it holds on `cpu` alone, and others of its name follow */
	unsigned int cpu;
};

bool filter_mentions(const struct filter *filter, const char *name);

/*
 * The filter in terms of the fields: "" if it always matches, and NULL if it cannot. A comparison
 * with a value that is missing, or behind a null or error pointer, is neither true nor false.
 */
char *filter_spell(struct filter *filter, const struct fields *fields, GArray *subjects);

/* After the last filter_spell(), fails for a comparison that made sense nowhere. */
bool filter_check(const struct filter *filter, const GPtrArray *names, GError **error);
