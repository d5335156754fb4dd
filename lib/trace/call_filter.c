#include "lib/trace/call_filter.h"

#include <inttypes.h>

#include "lib/util/error.h"
#include "lib/util/log.h"

bool map_shows_durations(const struct map *map)
{
	bool has_entry = false, has_return = false;

	map_each (site, map) {
		if (site->kind == SITE_BLOCK)
			return true;
		has_entry |= site->kind == SITE_POINT;
		has_return |= site->kind == SITE_RETURN;
	}
	return has_entry && has_return;
}

bool call_filter_check(const struct call_filter *filter, const GPtrArray *maps, GError **error)
{
	bool shows_durations = false;

	for (guint i = 0; i < maps->len; i++)
		shows_durations |= map_shows_durations(maps->pdata[i]);
	if (filter->by_duration && !shows_durations)
		return fail(error,
			    "--slower-than needs to see calls begin and end\n"
			    "  trace a function's lines without --filter, or both FUNC:0 and "
			    "FUNC%%return");
	return !filter->when || call_condition_check(filter->when, maps, error);
}

static enum truth call_is_slow(const struct call_filter *filter, const struct call *call,
			       struct probe_cost *cost)
{
	struct task_clock duration = call_duration(call);

	if (duration.time >= filter->slower_than &&
	    probe_cost_subtract(cost, &duration, true).elapsed >= filter->slower_than)
		return TRUTH_TRUE;
	return call->inlined || (call->entered && call->end == CALL_RETURNED) ? TRUTH_FALSE
									      : TRUTH_UNKNOWN;
}

enum truth call_filter_test(const struct call_filter *filter, const struct call *call,
			    const char *comm, struct probe_cost *cost)
{
	if (!call->named)
		return TRUTH_FALSE;

	enum truth slow = filter->by_duration ? call_is_slow(filter, call, cost) : TRUTH_TRUE;

	if (slow == TRUTH_FALSE || !filter->when)
		return slow;

	enum truth matches = call_condition_test(filter->when, call, comm);
	bool is_whole = call->inlined || (call->entered && call->end == CALL_RETURNED);

	/* Such a function has no value of that name, as a void one has no $retval. */
	if (matches == TRUTH_UNKNOWN && is_whole && !call->lacks_result &&
	    !call_condition_applies(filter->when, call))
		return TRUTH_FALSE;
	return MIN(slow, matches);
}

void call_filter_log_unknown(uint64_t calls)
{
	if (calls)
		log_notice("%" PRIu64
			   " call%s could not be judged, and %s left out: the start, the "
			   "return or a value was not seen",
			   calls, calls == 1 ? "" : "s", calls == 1 ? "is" : "are");
}
