#include "record/count/once.h"

#include "lib/util/error.h"
#include "lib/util/log.h"
#include "record/host/signals.h"

/* The pause between readings doubles while nothing is hot. */
#define MIN_PAUSE_MS 50
#define MAX_PAUSE_MS 400
/* Reading the counters must not itself take much of a CPU. */
#define PAUSE_PER_READING 20
/* An event that is hit less often than this costs less than replacing it would. */
#define HOT_HITS_PER_SECOND 100
#define HOT_MIN_HITS 20
/* The end of the run is not noticed while sites are being set. */
#define MAX_SITES_AT_ONCE 512

struct once_state {
	struct counter_set *set;
	const struct count *baseline;
	GArray *totals; /* of uint64_t: the hits of each counter at the last poll */
	gint64 polled_at;
	int pause_ms;
};

struct hot_counter {
	struct counter *counter;
	uint64_t hits;
};

static int hot_counter_compare(const void *one, const void *other)
{
	return COMPARE(((const struct hot_counter *)other)->hits,
		       ((const struct hot_counter *)one)->hits);
}

/* The counters that have been hot since the last poll, the hottest first. */
static GArray *once_find_hot(struct once_state *once)
{
	const GPtrArray *counters = once->set->counters;
	GArray *hot = array_new(struct hot_counter);
	gint64 now = g_get_monotonic_time();
	uint64_t least = HOT_HITS_PER_SECOND * (now - once->polled_at) / G_USEC_PER_SEC;

	g_array_set_size(once->totals, counters->len);
	for (unsigned int i = 0; i < counters->len; i++) {
		uint64_t *before = &g_array_index(once->totals, uint64_t, i);
		uint64_t total = counter_total(counters->pdata[i]);
		struct hot_counter candidate = { counters->pdata[i], count_excess(total, *before) };

		if (candidate.counter->armed && candidate.hits >= MAX(least, HOT_MIN_HITS))
			g_array_append_val(hot, candidate);
		*before = total;
	}
	once->polled_at = now;
	g_array_sort(hot, hot_counter_compare);
	return hot;
}

/* Marks the unfired sites of the hot counters, and shortens `hot` to what one round can replace. */
static void once_choose(const struct once_state *once, const struct site_counts *counts,
			GArray *hot, bool *unfired)
{
	unsigned int sites = 0, taken = 0;

	for (; taken < hot->len && sites < MAX_SITES_AT_ONCE; taken++)
		array_each (uint32_t, site,
			    g_array_index(hot, struct hot_counter, taken).counter->event->sites) {
			unfired[*site] = counts[*site].hits <= once->baseline[*site].high;
			sites += unfired[*site];
		}
	g_array_set_size(hot, taken);
}

static bool once_replace(struct once_state *once, const struct site_counts *counts, GArray *hot,
			 GError **error)
{
	struct counter_set *set = once->set;
	g_autofree bool *unfired = g_new0(bool, set->map->sites->len);
	unsigned int first = set->counters->len;

	once_choose(once, counts, hot, unfired);
	if (!counter_set_install(set, unfired, error) || !counter_set_arm(set, first, error))
		return false;

	/* The old counters keep this reading, with what fired while the new were being set. */
	g_autofree struct site_counts *last = counter_set_read(set, error);

	if (!last)
		return false;
	array_each (struct hot_counter, candidate, hot)
		if (!counter_set_disarm(set, candidate->counter, error))
			return false;
	return true;
}

static bool once_poll(struct once_state *once, GError **error)
{
	gint64 began = g_get_monotonic_time();
	g_autofree struct site_counts *counts = counter_set_read(once->set, error);

	if (!counts)
		return false;

	gint64 reading_ms = (g_get_monotonic_time() - began) / G_TIME_SPAN_MILLISECOND;
	g_autoptr(GArray) hot = once_find_hot(once);

	once->pause_ms = hot->len ? MIN_PAUSE_MS
				  : (int)MAX(MIN(2 * once->pause_ms, MAX_PAUSE_MS),
					     PAUSE_PER_READING * reading_ms);
	return !hot->len || once_replace(once, counts, hot, error);
}

void once_wait(struct counter_set *set, const struct count *baseline)
{
	g_autoptr(GArray) totals = array_new(uint64_t);
	g_autoptr(GError) error = NULL;
	struct once_state once = { .set = set,
				   .baseline = baseline,
				   .totals = totals,
				   .polled_at = g_get_monotonic_time(),
				   .pause_ms = MIN_PAUSE_MS };

	while (run_wait(set->run, NULL, 0, error ? -1 : once.pause_ms) == RUN_ACTIVE)
		if (!error && !once_poll(&once, &error) && !signals_count())
			log_notice("sites that have fired stay armed from now on: %s",
				   error->message);
}
