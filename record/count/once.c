#include "record/count/once.h"

#include "lib/util/error.h"
#include "lib/util/log.h"
#include "record/host/signals.h"

#define MIN_PAUSE_MS 50
#define MAX_PAUSE_MS 400
/* Reading the counters must not itself take much of a CPU. */
#define PAUSE_PER_READING 20
/* An event that is hit less often than this costs less than replacing it would. */
#define HOT_HITS_PER_SECOND 100
#define HOT_MIN_HITS 20
/* The end of the run is not noticed while sites are being set. */
#define MAX_SITES_AT_ONCE 512

struct retirer {
	struct panel *panel;
	const struct count *baseline;
	GArray *totals; /* of uint64_t: the hits of each gauge at the last look */
	gint64 looked_at;
	int pause_ms;
};

struct candidate {
	struct gauge *gauge;
	uint64_t hits;
};

static int candidate_compare(const void *one, const void *other)
{
	return COMPARE(((const struct candidate *)other)->hits,
		       ((const struct candidate *)one)->hits);
}

/* The gauges that have been hot since the last look, the hottest first. */
static GArray *retirer_find_hot(struct retirer *retirer)
{
	const GPtrArray *gauges = retirer->panel->gauges;
	GArray *hot = array_new(struct candidate);
	gint64 now = g_get_monotonic_time();
	uint64_t least = HOT_HITS_PER_SECOND * (now - retirer->looked_at) / G_USEC_PER_SEC;

	g_array_set_size(retirer->totals, gauges->len);
	for (unsigned int i = 0; i < gauges->len; i++) {
		uint64_t *before = &g_array_index(retirer->totals, uint64_t, i);
		uint64_t total = gauge_total(gauges->pdata[i]);
		struct candidate candidate = { gauges->pdata[i], count_excess(total, *before) };

		if (candidate.gauge->armed && candidate.hits >= MAX(least, HOT_MIN_HITS))
			g_array_append_val(hot, candidate);
		*before = total;
	}
	retirer->looked_at = now;
	g_array_sort(hot, candidate_compare);
	return hot;
}

/* Marks the sites that must live on, and cuts `hot` down to what can be done in one go. */
static void retirer_choose(const struct retirer *retirer, const struct ticks *ticks, GArray *hot,
			   bool *unfired)
{
	unsigned int sites = 0, taken = 0;

	for (; taken < hot->len && sites < MAX_SITES_AT_ONCE; taken++)
		array_each (uint32_t, site,
			    g_array_index(hot, struct candidate, taken).gauge->event->sites) {
			unfired[*site] = ticks[*site].hits <= retirer->baseline[*site].high;
			sites += unfired[*site];
		}
	g_array_set_size(hot, taken);
}

static bool retirer_replace(struct retirer *retirer, const struct ticks *ticks, GArray *hot,
			    GError **error)
{
	struct panel *panel = retirer->panel;
	g_autofree bool *unfired = g_new0(bool, panel->map->sites->len);
	unsigned int first = panel->gauges->len;

	retirer_choose(retirer, ticks, hot, unfired);
	if (!panel_install(panel, unfired, error) || !panel_arm(panel, first, error))
		return false;

	/* The old gauges keep this reading, with what fired while the new were being set. */
	g_autofree struct ticks *last = panel_read(panel, error);

	if (!last)
		return false;
	array_each (struct candidate, candidate, hot)
		if (!panel_disarm(panel, candidate->gauge, error))
			return false;
	return true;
}

static bool retirer_look(struct retirer *retirer, GError **error)
{
	gint64 began = g_get_monotonic_time();
	g_autofree struct ticks *ticks = panel_read(retirer->panel, error);

	if (!ticks)
		return false;

	gint64 reading_ms = (g_get_monotonic_time() - began) / G_TIME_SPAN_MILLISECOND;
	g_autoptr(GArray) hot = retirer_find_hot(retirer);

	retirer->pause_ms = hot->len ? MIN_PAUSE_MS
				     : (int)MAX(MIN(2 * retirer->pause_ms, MAX_PAUSE_MS),
						PAUSE_PER_READING * reading_ms);
	return !hot->len || retirer_replace(retirer, ticks, hot, error);
}

enum watch_result once_watch(struct panel *panel, struct watch *watch, const struct count *baseline)
{
	g_autoptr(GArray) totals = array_new(uint64_t);
	g_autoptr(GError) error = NULL;
	enum watch_result end;
	struct retirer retirer = { panel, baseline, totals, g_get_monotonic_time(), MIN_PAUSE_MS };

	while ((end = watch_wait(watch, NULL, 0, error ? -1 : retirer.pause_ms)) == WATCH_GOES_ON)
		if (!error && !retirer_look(&retirer, &error) && !signals_count())
			log_notice("sites that have fired stay armed from now on: %s",
				   error->message);
	return end;
}
