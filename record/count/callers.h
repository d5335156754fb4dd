/*
 * Counts calls at the function that they call. Its entry has a counter anyway, and a histogram of
 * the return addresses there gives the count of every block that ends in a call to it, with no
 * probe of its own. That serves the built-in code of an x86 kernel.
 */
#pragma once

#include "record/count/counter.h"

/* The field that an entry's site is given. */
#define CALLER_FIELD "_caller"

/* Gives the field to the entries that can tell of calls. `text` is where _text is. */
struct callers *callers_new(struct map *map, uint64_t text);
void callers_free(struct callers *callers);

/* Whether a kernel is running that leaves calls as its file has them. */
bool callers_can_be_trusted(void);

/* Sets the elements of the sites that an entry tells of, and clears them if it has been refused. */
void callers_mark(struct callers *callers, bool *counted);

/* Whether the site has the field. */
bool site_fetches_caller(const struct map *map, uint32_t site);

/* Sets the ticks of the sites that are told of, from those of the entries and their `arrivals`. */
void callers_attribute(const struct callers *callers, const GArray *arrivals, struct ticks *sites);
