/* The back end that uses kprobes and uprobes: it chooses sites, counts, and infers the rest. */
#include "lib/util/error.h"
#include "lib/util/log.h"
#include "record/count/backend.h"
#include "record/count/callers.h"
#include "record/count/idle_functions.h"
#include "record/count/once.h"
#include "record/count/select_counters.h"
#include "record/count/task_stacks.h"
#include "record/host/running_kernel.h"
#include "record/install.h"

struct probe_count {
	const struct count_request *request;
	struct counter_options placement;
	struct counter_set set;
	struct idle_functions *idle; /* NULL without a first run */
	bool *counted;	     /* for each site, whether it has a counter, is derived or is idle */
	unsigned int probes; /* the sites that have a counter */
};

static void probe_count_clear(struct probe_count *count)
{
	idle_functions_free(count->idle);
	counter_set_clear(&count->set);
	g_free(count->counted);
}

static bool site_is_user(const struct map *map, uint32_t site)
{
	return map_site_object(map, map_site(map, site))->kind == OBJECT_USER;
}

static struct probe_count probe_count_new(const struct count_request *request, struct run *run,
					  struct session *session, struct idle_functions *idle)
{
	struct map *map = request->map;
	struct probe_count count = { .request = request,
				     .placement = request->placement,
				     .set = counter_set_new(run, session, map),
				     .idle = idle,
				     .counted = g_new0(bool, map->sites->len) };
	const bool *unprobed = idle ? idle_functions_machine_functions(idle) : NULL;
	bool large = !count.placement.every_block && counters_are_costly(map);
	uint64_t text = large && !count.placement.once ? running_kernel_text() : 0;

	count.placement.every_user_block = scope_kind(request->scope) != SCOPE_COMMAND;
	count.placement.trust_kernel_calls = large;
	count.set.once = count.placement.once;
	for (uint32_t i = 0; unprobed && i < map->sites->len; i++)
		count.counted[i] =
			unprobed[map_block(map, map_site(map, i)->block)->machine_function];
	if (text && callers_can_be_trusted()) {
		count.set.callers = callers_new(map, text, unprobed);
		callers_mark(count.set.callers, count.counted);
	}
	return count;
}

/* The limit applies to the first choice only: the sites that replace refused ones are few. */
static bool probe_count_check(const struct probe_count *count, const bool *chosen, GError **error)
{
	const struct map *map = count->set.map;
	unsigned int limit = count->request->max_sites ?: INSTALL_DEFAULT_MAX_SITES;
	unsigned int sites = 0;
	bool kernel = false;

	for (uint32_t i = 0; i < map->sites->len; i++) {
		sites += chosen[i];
		kernel |= chosen[i] && !site_is_user(map, i);
	}
	if (!count->probes && sites > limit)
		return fail(error,
			    "counting this needs %u probe sites, and the limit is %u\n"
			    "  name less code, or pass --max-sites %u",
			    sites, limit, sites);
	return !kernel || scope_check_namespace(count->request->scope, error);
}

static bool nothing_to_count(const struct map *map, GError **error)
{
	map_each (site, map)
		if (*site->refusal)
			return fail(error, "%s cannot be probed: %s",
				    map_machine_function(
					    map, map_block(map, site->block)->machine_function)
					    ->symbol,
				    site->refusal);
	return fail(error, "there is nothing to probe");
}

/* A site that the kernel refuses makes others necessary, so choosing and installing repeat. */
static bool probe_count_install(struct probe_count *count, GError **error)
{
	const struct map *map = count->set.map;
	g_autofree bool *chosen = g_new(bool, map->sites->len);

	while (counters_choose(map, &count->placement, count->counted, chosen)) {
		if (!probe_count_check(count, chosen, error) ||
		    !counter_set_install(&count->set, chosen, error))
			return false;
		for (uint32_t i = 0; i < map->sites->len; i++)
			if (chosen[i] && !*map_site(map, i)->refusal) {
				count->counted[i] = true;
				count->probes++;
			}
		if (count->set.callers)
			callers_mark(count->set.callers, count->counted);
	}
	return count->probes || count->idle || nothing_to_count(map, error);
}

/* The scope's child processes are not listed here. A region's own check finds those. */
static void snapshot_locate_tasks(struct count_snapshot *snapshot, const struct counter_set *set)
{
	const struct scope_options *scope = run_scope(set->run);
	struct child *child = run_child(set->run);
	pid_t held = child && !run_has_started(set->run) ? child_pid(child) : 0;

	if (scope_kind(scope) == SCOPE_COMMAND || set->once)
		return;

	g_autoptr(GArray) threads = tasks_list(scope, held);

	if (threads)
		tasks_locate(threads, set->map, snapshot);
}

static uint64_t site_counts_most(struct site_counts counts)
{
	return count_sum(counts.hits + counts.unattributed, counts.missed);
}

/*
 * The counters cannot all be read at one instant, but their values at any instant between two
 * readings lie between those readings. A third reading brackets our look at the tasks, which is
 * made outside the counted interval: before the start, or after the stop.
 */
static struct count_snapshot *counts_take_snapshot(struct counter_set *set, GError **error)
{
	const struct map *map = set->map;
	bool start = !run_has_started(set->run);
	g_autoptr(CountSnapshot) snapshot = count_snapshot_new(map);
	g_autofree struct site_counts *first = counter_set_read(set, error);

	if (first && start)
		snapshot_locate_tasks(snapshot, set);

	g_autofree struct site_counts *middle = first ? counter_set_read(set, error) : NULL;

	if (middle && !start)
		snapshot_locate_tasks(snapshot, set);

	g_autofree struct site_counts *last = middle ? counter_set_read(set, error) : NULL;

	if (!last)
		return NULL;
	if (set->sampler)
		perf_sampler_count_last_hits(set->sampler, snapshot->last_hits);
	if (set->bpf_tasks && !start)
		bpf_tasks_count_last_hits(set->bpf_tasks, snapshot->last_hits);
	for (uint32_t i = 0; i < map->sites->len; i++) {
		struct site_counts before = start ? middle[i] : first[i],
				   after = start ? last[i] : middle[i];

		snapshot->sites[i] =
			(struct count){ before.hits,
					MAX(before.hits, after.hits + after.unattributed) };
		snapshot->missed[i] = start ? before.missed : after.missed;
		snapshot->concurrent_hits[i] =
			count_excess(site_counts_most(last[i]), site_counts_most(first[i]));
	}
	return g_steal_pointer(&snapshot);
}

/*
 * A hit costs 0.6 times as much in kprobe_profile as in a histogram (docs/figures.md), but the
 * profile cannot leave linetrace out. So it stays in use only if a trial snapshot runs none of the
 * probed code.
 */
static bool counters_exclude_self(struct counter_set *set, GError **error)
{
	if (!counter_set_uses_profile(set))
		return true;

	g_autoptr(CountSnapshot) trial = counts_take_snapshot(set, error);

	return trial && counter_set_leave_profile(set, error);
}

static bool site_is_filtered(const struct map *map, uint32_t site)
{
	uint32_t request = map_site(map, site)->request;

	return request != MAP_NONE && *map_request(map, request)->filter;
}

static void gaps_add_for_kind(GArray *gaps, const struct map *map, bool user, const char *reason)
{
	struct probe_gap *gap = probe_gaps_add(gaps, map, reason);

	for (uint32_t i = 0; i < map->sites->len; i++)
		gap->sites[i] |= site_is_user(map, i) == user;
}

/* The hits of each site from start to stop. */
static struct count *counts_between(const struct map *map, const struct count_snapshot *start,
				    const struct count_snapshot *stop)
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
				 const struct probe_gap *gap)
{
	for (uint32_t i = 0; i < map->sites->len; i++)
		if (gap->sites[i])
			sites[i] = (struct count){ gap->overcounts ? 0 : sites[i].low,
						   COUNT_UNBOUNDED };
}

static void result_note_gap(struct count_result *result, const struct probe_gap *gap)
{
	result->incomplete = true;
	if (gap->overcounts)
		count_result_add_note(
			result, "Lines are unsure, because %s: other tasks may have been counted.",
			gap->reason);
	else
		count_result_add_note(
			result,
			"Lines that were not seen are unsure rather than missed, because %s.",
			gap->reason);
}

static void result_note_idle_programs(struct count_result *result, const struct counter_set *set,
				      const struct count *sites)
{
	const struct map *map = set->map;
	g_autofree bool *hit = g_new0(bool, map->objects->len);

	map_each (site, map)
		hit[map_object_index(map, map_site_object(map, site))] |=
			sites[map_site_index(map, site)].high > 0;
	for (uint32_t i = 0; i < map->objects->len; i++)
		if (!hit[i] && probe_monitor_never_ran(set->monitor, i))
			count_result_add_note(
				result,
				"%s never ran: no task in scope executed or loaded that file. Another copy of it has no probes.",
				map_object(map, i)->path);
}

/* Widens the counts of the sites that were not watched throughout, and notes why. */
static void counts_allow_for_gaps(struct count *sites, const struct counter_set *set,
				  struct count_result *result)
{
	const struct map *map = set->map;
	GArray *gaps = probe_monitor_check(set->monitor);
	const char *loss = set->sampler	    ? perf_sampler_loss_reason(set->sampler)
			   : set->bpf_tasks ? bpf_tasks_loss_reason(set->bpf_tasks)
					    : NULL;

	run_add_scope_gaps(set->run, gaps, map);
	result_note_idle_programs(result, set, sites);
	if (loss) {
		g_autofree char *reason = g_strconcat(loss, "; --all avoids this", NULL);

		gaps_add_for_kind(gaps, map, true, reason);
		if (!histogram_is_available())
			gaps_add_for_kind(gaps, map, false, reason);
	}
	if (set->once && !counts_reduce_to_once(map, sites, result->lost, gaps))
		result->lost = 0;
	array_each (struct probe_gap, gap, gaps) {
		counts_widen_for_gap(map, sites, gap);
		result_note_gap(result, gap);
	}
	/* A site with a counter has a refusal only if --once could not set it again. */
	for (uint32_t i = 0; i < map->sites->len; i++)
		if (*map_site(map, i)->refusal || site_is_filtered(map, i))
			sites[i].high = COUNT_UNBOUNDED;
}

static void probe_count_infer(const struct probe_count *count, const struct count_snapshot *start,
			      const struct count_snapshot *stop, struct count_result *result)
{
	const struct map *map = count->set.map;
	g_autofree struct count *sites = counts_between(map, start, stop);
	struct count_evidence evidence = { .counted = count->counted,
					   .sites = sites,
					   .start = start,
					   .stop = stop,
					   .trust_kernel_calls =
						   count->placement.trust_kernel_calls,
					   .once = count->set.once };

	if (count->set.once)
		count_result_add_note(result, "--once shows whether a line ran, not how often.");
	counts_allow_for_gaps(sites, &count->set, result);

	struct count_inference inference = count_infer(map, &evidence);

	if (count->idle)
		idle_functions_judge(count->idle, inference.flow, result);
	select_counters_read(map, inference.flow);
	array_add(struct counted_map, result->maps, .map = map, .flow = inference.flow);
	/* After a gap, every function would seem to have had a task stop midway. */
	if (inference.unbalanced && !result->incomplete)
		count_result_add_note(
			result,
			"In %u function%s, a task may have started or stopped midway, or hits were skipped. Counts there may be lower bounds, and lines unsure.",
			inference.unbalanced, inference.unbalanced == 1 ? "" : "s");
}

/* Arms the counters, starts the run, and counts until it ends. */
static bool probe_count_run(struct probe_count *count, struct count_result *result, GError **error)
{
	struct counter_set *set = &count->set;

	if ((count->idle && !idle_functions_arm(count->idle, error)) ||
	    !counter_set_arm(set, 0, error) || !counters_exclude_self(set, error))
		return false;
	counter_set_start_monitor(set);
	run_prime(set->run);
	if (count->idle && !idle_functions_watch(count->idle, error))
		return false;

	g_autoptr(CountSnapshot) start = counts_take_snapshot(set, error);
	uint64_t missed_before = counter_set_missed(set);

	if (!start || !run_start(set->run, error))
		return false;
	if (!run_child(set->run))
		log_notice("counting at %u site%s%s", count->probes, count->probes == 1 ? "" : "s",
			   count->request->scope->duration > 0 ? "" : "; press Ctrl-C to stop");
	if (set->once)
		once_wait(set, start->sites);
	while (run_wait(set->run, NULL, 0, -1) == RUN_ACTIVE)
		;

	g_autoptr(CountSnapshot) stop = counts_take_snapshot(set, error);

	if (!stop)
		return false;
	if (count->idle)
		idle_functions_stop(count->idle);
	result->exited = run_state(set->run) == RUN_EXITED;
	result->lost = count_excess(counter_set_missed(set), missed_before);
	probe_count_infer(count, start, stop, result);
	return true;
}

static bool programs_need_bpf(const struct count_request *request)
{
	const struct map *map = request->map;
	g_autofree bool *sites = g_new(bool, map->sites->len);

	for (uint32_t i = 0; i < map->sites->len; i++)
		sites[i] = site_is_user(map, i);
	return bpf_counter_suits(map, sites, request->scope);
}

static bool probe_backend_count(const struct count_request *request, struct count_result *result,
				GError **error)
{
	struct run_options options = { .scope = request->scope, .child = request->launch };
	g_autoptr(Run) run = run_new(&options, error);
	struct session *session = run ? run_session(run, error) : NULL;
	struct idle_functions *idle = NULL;

	if (!session)
		return false;
	/* A filtered site that has yet to match would stay armed under --once, and BPF has no
	 * filters. */
	if (!request->placement.once)
		select_counters_add(request->map, !programs_need_bpf(request));
	if (request->rerun && request->rerun->allowed && !request->rerun->done &&
	    idle_functions_are_possible(request->map) &&
	    !(idle = idle_functions_find(run, request->map, request->rerun, error)))
		return false;

	struct probe_count count = probe_count_new(request, run, session, idle);
	bool counted = probe_count_install(&count, error) && probe_count_run(&count, result, error);

	probe_count_clear(&count);
	if (!counted)
		return false;
	run_end_session(run, &result->removal_error);
	result->state = g_steal_pointer(&run);
	return true;
}

const struct count_backend probe_backend = {
	.name = "probes",
	.count = probe_backend_count,
	.finish = count_finish_run,
	.abandon = count_abandon_run,
};
