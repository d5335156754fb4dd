/*
 * Derives the counts of call sites from a histogram of return addresses at the callee's entry. The
 * entry needs a probe anyway, and the blocks that end in a call to it then need none. That saves
 * about a fifth of the kprobes of a large plan, whose set-up time is quadratic in their number. It
 * applies to the built-in code of an x86 kernel.
 */
#pragma once

#include "record/count/counter.h"

/* The field in which an entry's site fetches the return address. */
#define CALLER_FIELD "_caller"

/* One row of a histogram: the hits of an entry's site from one return address. */
struct caller_hits {
	uint32_t site;
	bool via_trampoline; /* a tracer had replaced the return address, so the caller is unknown
			      */
	uint64_t caller, hits;
};

/*
 * Adds CALLER_FIELD to the entries whose callers are in the map. `text` is the address of _text.
 * `unprobed` is NULL, or says for each machine function that it is to have no probes.
 */
struct callers *callers_new(struct map *map, uint64_t text, const bool *unprobed);
void callers_free(struct callers *callers);

/* Whether the running kernel has histograms, and no live patch that redirects calls. */
bool callers_can_be_trusted(void);

/* Sets `counted` for the derived call sites, and clears it for those whose entry was refused. */
void callers_mark(struct callers *callers, bool *counted);

/* Whether the site has CALLER_FIELD. */
bool site_fetches_caller(const struct map *map, uint32_t site);

/* Sets the counts of the call sites from those of the entries and from `rows`, of caller_hits. */
void callers_attribute(const struct callers *callers, const GArray *rows,
		       struct site_counts *sites);
