/* Decides which calls --when and --slower-than keep. */
#pragma once

#include "lib/trace/call_condition.h"
#include "lib/trace/probe_cost.h"

/* All zeros keeps every call of a function that a SPEC names. */
struct call_filter {
	struct call_condition *when; /* or NULL */
	bool by_duration;
	uint64_t slower_than; /* in nanoseconds, with the probes' overhead taken off */
};

static inline bool call_filter_narrows(const struct call_filter *filter)
{
	return filter->when || filter->by_duration;
}

/* Whether its probes show when calls begin and end. */
bool map_shows_durations(const struct map *map);

/* Fails if it could not judge the calls of any of these maps. */
bool call_filter_check(const struct call_filter *filter, const GPtrArray *maps, GError **error);

/*
 * Whether to keep a call that has ended. It is TRUTH_UNKNOWN for want of a value that the map
 * fetches for the function, or if it was not seen whole and may have been slow enough.
 */
enum truth call_filter_test(const struct call_filter *filter, const struct call *call,
			    const char *comm, struct probe_cost *cost);

/* Says that this many calls, if any, were left out because they could not be judged. */
void call_filter_log_unknown(uint64_t calls);
