#include "record/count/count.h"

#include "lib/util/error.h"
#include "lib/util/log.h"
#include "record/count/callers.h"
#include "record/count/once.h"
#include "record/count/task_stacks.h"
#include "record/host/running_kernel.h"
#include "record/host/signals.h"
#include "record/install.h"

struct counter {
	struct count_options options;
	struct panel panel;
	bool *counted; /* for each site */
	unsigned int counters;
};

static void counter_use_callers(struct counter *counter)
{
	uint64_t text = running_kernel_text();

	if (!text || !callers_can_be_trusted())
		return;
	counter->panel.callers = callers_new(counter->panel.map, text);
	callers_mark(counter->panel.callers, counter->counted);
}

struct counter *counter_new(struct session *session, struct map *map,
			    const struct count_options *options)
{
	struct counter *counter = g_new(struct counter, 1);

	*counter = (struct counter){
		.options = *options,
		.panel = panel_new(session, map, options->scope, options->child),
		.counted = g_new0(bool, map->sites->len),
	};
	counter->panel.once = options->once;
	if (options->trust_kernel_calls && !options->once)
		counter_use_callers(counter);
	return counter;
}

void counter_free(struct counter *counter)
{
	if (!counter)
		return;
	panel_clear(&counter->panel);
	g_free(counter->counted);
	g_free(counter);
}

/* Sites that stand in for refused ones are few, and are let through rather than fail so late. */
static bool counter_check(const struct counter *counter, const bool *chosen, GError **error)
{
	const struct map *map = counter->panel.map;
	unsigned int limit = counter->options.max_sites ?: INSTALL_DEFAULT_MAX_SITES;
	unsigned int sites = 0;
	bool kernel = false;

	for (uint32_t i = 0; i < map->sites->len; i++) {
		sites += chosen[i];
		kernel |= chosen[i] && map_site_object(map, map_site(map, i))->kind != OBJECT_USER;
	}
	if (!counter->counters && sites > limit)
		return fail(error,
			    "counting this needs %u probe sites, and the limit is %u\n"
			    "  name less code, or pass --max-sites %u",
			    sites, limit, sites);
	return !kernel || scope_check_namespace(counter->options.scope, error);
}

bool counter_install(struct counter *counter, const bool *chosen, GError **error)
{
	const struct map *map = counter->panel.map;

	if (!counter_check(counter, chosen, error) ||
	    !panel_install(&counter->panel, chosen, error))
		return false;
	for (uint32_t i = 0; i < map->sites->len; i++)
		if (chosen[i] && !*map_site(map, i)->refusal) {
			counter->counted[i] = true;
			counter->counters++;
		}
	if (counter->panel.callers)
		callers_mark(counter->panel.callers, counter->counted);
	return true;
}

const bool *counter_sites(const struct counter *counter)
{
	return counter->counted;
}

/* Tasks that descend from the scope's are not known here. The regions' own check finds those. */
static void counter_locate_tasks(const struct counter *counter, struct moment *moment)
{
	const struct scope_options *scope = counter->options.scope;
	struct child *child = counter->options.child;
	pid_t held = child && !counter->panel.running ? child_pid(child) : 0;

	if (scope_kind(scope) == SCOPE_COMMAND || counter->options.once)
		return;

	g_autoptr(GArray) threads = scope_kind(scope) == SCOPE_SYSTEM
					    ? tasks_list_all(held)
					    : scope_threads(scope, NULL, NULL);

	if (threads)
		tasks_locate(threads, counter->panel.map, moment);
}

static uint64_t ticks_most(struct ticks ticks)
{
	return count_sum(ticks.hits + ticks.unattributed, ticks.missed);
}

/*
 * Counters cannot be read at one instant, but any instant between two readings lies between their
 * values. Looking at the tasks is done outside those two, where it is not counted: before the
 * start, and after the stop.
 */
static struct moment *counter_observe(struct counter *counter, bool start, GError **error)
{
	const struct map *map = counter->panel.map;
	g_autoptr(Moment) moment = moment_new(map);
	g_autofree struct ticks *first = panel_read(&counter->panel, error);

	if (first && start)
		counter_locate_tasks(counter, moment);

	g_autofree struct ticks *middle = first ? panel_read(&counter->panel, error) : NULL;

	if (middle && !start)
		counter_locate_tasks(counter, moment);

	g_autofree struct ticks *last = middle ? panel_read(&counter->panel, error) : NULL;

	if (!last)
		return NULL;
	if (counter->panel.sampler)
		sampler_count_last_hits(counter->panel.sampler, moment->last_hits);
	for (uint32_t i = 0; i < map->sites->len; i++) {
		struct ticks before = start ? middle[i] : first[i],
			     after = start ? last[i] : middle[i];

		moment->sites[i] =
			(struct count){ before.hits,
					MAX(before.hits, after.hits + after.unattributed) };
		moment->missed[i] = start ? before.missed : after.missed;
		moment->stirred[i] = count_excess(ticks_most(last[i]), ticks_most(first[i]));
	}
	return g_steal_pointer(&moment);
}

/* Shows which of the code our own looking runs. */
static bool counter_rehearse(struct counter *counter, GError **error)
{
	if (!panel_counts_own_work(&counter->panel))
		return true;

	g_autoptr(Moment) rehearsal = counter_observe(counter, true, error);

	return rehearsal && panel_shun_own_work(&counter->panel, error);
}

static bool site_is_filtered(const struct map *map, uint32_t site)
{
	uint32_t request = map_site(map, site)->request;

	return request != MAP_NONE && *map_request(map, request)->filter;
}

static bool site_is_user(const struct map *map, uint32_t site)
{
	return map_site_object(map, map_site(map, site))->kind == OBJECT_USER;
}

static void gaps_add_for_kind(GArray *gaps, const struct map *map, bool user, const char *reason)
{
	struct probe_gap *gap = probe_gaps_add(gaps, map, reason);

	for (uint32_t i = 0; i < map->sites->len; i++)
		gap->sites[i] |= site_is_user(map, i) == user;
}

/* The hits of each site from start to stop. */
static struct count *counts_between(const struct map *map, const struct moment *start,
				    const struct moment *stop)
{
	struct count *sites = g_new(struct count, map->sites->len);

	for (uint32_t i = 0; i < map->sites->len; i++) {
		sites[i].low = count_excess(stop->sites[i].low, start->sites[i].high);
		sites[i].high = count_sum(count_excess(stop->sites[i].high, start->sites[i].low),
					  count_excess(stop->missed[i], start->missed[i]));
	}
	return sites;
}

/*
 * Under --once, a lost hit matters only if it may have been a site's sole hit. Then nothing is
 * called missed, since there are no exact counts whose sums would show what else was lost.
 */
static bool counts_reduce_to_once(const struct map *map, struct count *sites, bool any_lost,
				  GArray *gaps)
{
	bool matters[2] = { false, false }; /* for the kernel, and for programs */

	for (uint32_t i = 0; i < map->sites->len; i++) {
		if (!sites[i].high)
			continue;
		matters[site_is_user(map, i)] |= any_lost && !sites[i].low;
		sites[i] = (struct count){ MIN(sites[i].low, 1), COUNT_UNBOUNDED };
	}
	for (int user = false; user <= true; user++)
		if (matters[user])
			gaps_add_for_kind(
				gaps, map, user,
				"hits were lost, and --once has no exact counts to make up for them");
	return matters[false] || matters[true];
}

static void counts_widen_for_gap(const struct map *map, struct count *sites,
				 const struct probe_gap *gap, struct count_result *result)
{
	for (uint32_t i = 0; i < map->sites->len; i++)
		if (gap->sites[i])
			sites[i] = (struct count){ gap->overcounts ? 0 : sites[i].low,
						   COUNT_UNBOUNDED };
	result->incomplete = true;
	g_ptr_array_add(
		result->notes,
		g_strdup_printf(
			gap->overcounts
				? "Lines are unsure, because %s: other tasks may have been counted."
				: "Lines that were not seen are unsure rather than missed, because %s.",
			gap->reason));
}

static void counter_note_idle_programs(const struct counter *counter, const struct count *sites,
				       GPtrArray *notes)
{
	const struct map *map = counter->panel.map;
	g_autofree bool *hit = g_new0(bool, map->objects->len);

	map_each (site, map)
		hit[map_object_index(map, map_site_object(map, site))] |=
			sites[map_site_index(map, site)].high > 0;
	for (uint32_t i = 0; i < map->objects->len; i++)
		if (!hit[i] && probe_monitor_never_ran(counter->panel.monitor, i))
			g_ptr_array_add(
				notes,
				g_strdup_printf(
					"%s never ran: no task in scope executed or loaded that file. Another copy of it has no probes.",
					map_object(map, i)->path));
}

static void counter_conclude(struct counter *counter, const struct moment *start,
			     const struct moment *stop, struct count_result *result)
{
	const struct map *map = counter->panel.map;
	g_autofree struct count *sites = counts_between(map, start, stop);
	GArray *gaps = probe_monitor_check(counter->panel.monitor);
	const char *lapse = sampler_lapse(counter->panel.sampler);
	struct evidence evidence = { .counted = counter->counted,
				     .sites = sites,
				     .start = start,
				     .stop = stop,
				     .trust_kernel_calls = counter->options.trust_kernel_calls,
				     .once = counter->options.once };

	counter_note_idle_programs(counter, sites, result->notes);
	if (lapse) {
		g_autofree char *reason = g_strconcat(lapse, "; --all avoids this", NULL);

		gaps_add_for_kind(gaps, map, true, reason);
	}
	if (counter->options.once && !counts_reduce_to_once(map, sites, result->missed, gaps))
		result->missed = 0;
	array_each (struct probe_gap, gap, gaps)
		counts_widen_for_gap(map, sites, gap, result);
	/* A site with a counter has a refusal only if --once could not set it again. */
	for (uint32_t i = 0; i < map->sites->len; i++)
		if (*map_site(map, i)->refusal || site_is_filtered(map, i))
			sites[i].high = COUNT_UNBOUNDED;

	struct inference inference = count_infer(map, &evidence);

	result->flow = inference.flow;
	/* After a gap, every function would seem to have had a task stop midway. */
	result->disturbed = result->incomplete ? 0 : inference.disturbed;
}

static bool counter_has_any(const struct counter *counter, GError **error)
{
	const struct map *map = counter->panel.map;

	if (counter->counters)
		return true;
	map_each (site, map)
		if (*site->refusal)
			return fail(error, "%s cannot be probed: %s",
				    map_routine(map, map_block(map, site->block)->routine)->symbol,
				    site->refusal);
	return fail(error, "there is nothing to probe");
}

bool counter_run(struct counter *counter, struct count_result *result, GError **error)
{
	struct watch_options ends = scope_watch(counter->options.scope, counter->options.child);

	if (!counter_has_any(counter, error) || !panel_arm(&counter->panel, 0, error) ||
	    !counter_rehearse(counter, error))
		return false;
	panel_monitor(&counter->panel);
	child_prime(ends.child);

	g_autoptr(Moment) start = counter_observe(counter, true, error);

	if (!start || !signals_check("arming probes", error))
		return false;
	if (!ends.child)
		log_notice("counting at %u site%s%s", counter->counters,
			   counter->counters == 1 ? "" : "s",
			   ends.duration > 0 ? "" : "; press Ctrl-C to stop");

	uint64_t missed_before = panel_missed(&counter->panel);
	struct watch watch = watch_begin(&ends);
	enum watch_result end = WATCH_GOES_ON;

	counter->panel.running = true;
	if (counter->options.once)
		end = once_watch(&counter->panel, &watch, start->sites);
	while (end == WATCH_GOES_ON)
		end = watch_wait(&watch, NULL, 0, -1);

	g_autoptr(Moment) stop = counter_observe(counter, false, error);

	if (!stop)
		return false;
	*result = (struct count_result){
		.exited = end == WATCH_EXITED,
		.missed = count_excess(panel_missed(&counter->panel), missed_before),
		.notes = g_ptr_array_new_with_free_func(g_free),
	};
	counter_conclude(counter, start, stop, result);
	return true;
}
