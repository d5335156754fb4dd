#include "record/count/counter_set.h"

#include <unistd.h>

#include "lib/util/progress.h"
#include "record/count/callers.h"
#include "record/host/running_kernel.h"
#include "record/host/signals.h"
#include "record/host/tracefs.h"
#include "record/install.h"
#include "record/install_cost.h"

/* Under --once, the events that replace a hot one are small, so that replacing them is cheap. */
#define SMALL_EVENT_SITES 32
/* Under --once, a program's sites are split into this many events, so that cold ones can stay. */
#define ONCE_UPROBE_EVENTS 8
/* The kernel compares a new uprobe with each one in its event, a second time. */
#define MAX_EVENT_SITES 1024

static void counter_free(void *data)
{
	struct counter *counter = data;

	bpf_counter_free(counter->bpf);
	g_free(counter->counts);
	g_free(counter->earlier);
	g_free(counter->profile);
	g_free(counter);
}

struct counter_set counter_set_new(struct run *run, struct session *session, struct map *map)
{
	return (struct counter_set){
		.run = run,
		.session = session,
		.map = map,
		.probes = g_ptr_array_new_with_free_func((GDestroyNotify)probes_free),
		.counters = g_ptr_array_new_with_free_func(counter_free),
		.caller_hits = array_new(struct caller_hits),
	};
}

void counter_set_clear(struct counter_set *set)
{
	module_gate_listen(session_module_gate(set->session), set, NULL);
	g_clear_pointer(&set->monitor, probe_monitor_free);
	session_expedite_rcu_begin(set->session);
	g_clear_pointer(&set->sampler, perf_sampler_free);
	g_clear_pointer(&set->counters, g_ptr_array_unref);
	g_clear_pointer(&set->bpf_tasks, bpf_tasks_free);
	session_expedite_rcu_end(set->session);
	g_clear_pointer(&set->callers, callers_free);
	g_clear_pointer(&set->caller_hits, g_array_unref);
	g_clear_pointer(&set->probes, g_ptr_array_unref);
}

static unsigned int counter_set_count_sites(const struct counter_set *set, bool user)
{
	unsigned int sites = 0;

	for (unsigned int i = 0; i < set->counters->len; i++) {
		const struct counter *counter = set->counters->pdata[i];

		sites += counter->event->user == user ? counter->event->sites->len : 0;
	}
	return sites;
}

static bool event_is_by_caller(const struct counter_set *set, const struct definition_event *event)
{
	return set->callers &&
	       site_fetches_caller(set->map, g_array_index(event->sites, uint32_t, 0));
}

static const struct counter_ops *counter_ops_for(const struct counter_set *set,
						 const struct definition_event *event)
{
	bool system_wide = scope_kind(run_scope(set->run)) == SCOPE_SYSTEM;

	if (event->user && set->bpf_tasks)
		return &bpf_counter_ops;
	if (event->user && !system_wide)
		return &perf_counter_ops;
	if (!histogram_is_available() && !run_scope(set->run)->cgroup &&
	    (!system_wide || event->user || event->filter))
		return &perf_counter_ops;
	if (!system_wide || event->user || event->filter || set->callers ||
	    run_scope(set->run)->cgroup)
		return &histogram_counter_ops;
	/* The profile would count our own work of replacing counters. */
	return set->once && histogram_is_available() ? &histogram_counter_ops
						     : &profile_counter_ops;
}

/* perf takes descriptors for each event, and each fork copies them, so its events are few. */
static unsigned int event_size(const struct counter_set *set, bool user, unsigned int sites)
{
	if (!user)
		return run_has_started(set->run) ? SMALL_EVENT_SITES : 0;
	return set->once ? CLAMP(sites / ONCE_UPROBE_EVENTS, SMALL_EVENT_SITES, MAX_EVENT_SITES)
			 : MAX_EVENT_SITES;
}

static void counter_set_add(struct counter_set *set, struct probes *probes)
{
	g_ptr_array_add(set->probes, probes);
	for (unsigned int i = 0; i < probes->events->len; i++) {
		const struct definition_event *event = probes->events->pdata[i];
		struct counter *counter = g_new(struct counter, 1);

		*counter = (struct counter){
			.ops = counter_ops_for(set, event),
			.event = event,
			.probes = probes,
			.by_caller = event_is_by_caller(set, event),
			.counts = g_new0(struct site_counts, event->sites->len),
			.earlier = g_new0(struct site_counts, event->sites->len),
			.profile = g_new0(struct site_counts, event->sites->len),
		};
		g_ptr_array_add(set->counters, counter);
	}
}

static bool counter_set_install_kind(struct counter_set *set, const bool *sites, bool user,
				     GError **error)
{
	const struct map *map = set->map;
	g_autofree bool *chosen = g_new(bool, map->sites->len);
	unsigned int count = 0;

	for (uint32_t i = 0; i < map->sites->len; i++) {
		chosen[i] = sites[i] &&
			    (map_site_object(map, map_site(map, i))->kind == OBJECT_USER) == user;
		count += chosen[i];
	}
	if (!count)
		return true;
	if (!user && count > MOST_OPTIMISED_KPROBES) {
		g_autofree char *release = running_kernel_release();

		cost_place_sites(set->map, chosen, release);
	}
	if (user && !counter_set_count_sites(set, true) &&
	    bpf_counter_suits(map, chosen, run_scope(set->run)) &&
	    !(set->bpf_tasks = bpf_tasks_new(set, error)))
		return false;

	/* The profile files name events without their group. */
	g_autofree char *prefix = g_strdup_printf("c%08x_", g_random_int());
	g_autofree char *by_name = scope_event_filter(run_scope(set->run));
	struct install_options install = {
		.filter = by_name,
		.events = { .chosen = chosen,
			    .sites_per_event = event_size(set, user, count),
			    .prefix = prefix },
		.max_sites = G_MAXINT,
		.allow_none = true,
		.check_only = user && set->bpf_tasks,
	};
	struct probes *probes = probes_install(set->session, set->map, &install, error);

	if (probes)
		counter_set_add(set, probes);
	/* No counter uses this filter file, but only it explains what is wrong with a filter. */
	return probes && probes_set_filters(probes, NULL, error);
}

bool counter_set_install(struct counter_set *set, const bool *chosen, GError **error)
{
	return counter_set_install_kind(set, chosen, false, error) &&
	       counter_set_install_kind(set, chosen, true, error);
}

static bool counter_set_scope_instance(struct counter_set *set, GError **error)
{
	if (scope_kind(run_scope(set->run)) != SCOPE_SYSTEM)
		return scope_apply(run_scope(set->run), run_child(set->run), set->session,
				   set->instance, SCOPE_EVENTS, error);
	return scope_exclude_task(set->session, set->instance, getpid(), error) &&
	       run_confine_to_cgroup(set->run, set->instance, error);
}

/* Its buffer stays off: the probes count, and nothing is recorded. */
bool counter_set_need_instance(struct counter_set *set, GError **error)
{
	if (set->instance)
		return true;
	set->instance = session_add_instance(set->session, error);
	return set->instance && control_write(set->instance, "tracing_on", "0", error) &&
	       counter_set_scope_instance(set, error);
}

static void counter_set_monitor(struct counter_set *set, const struct counter *counter)
{
	if (set->monitor && counter->armed && counter->ops->monitor)
		counter->ops->monitor(set, counter);
}

void counter_set_start_monitor(struct counter_set *set)
{
	static const char *const filters[] = { "set_event_pid", "set_event_notrace_pid",
					       "options/event-fork" };

	set->monitor =
		probe_monitor_new(set->map, run_scope(set->run), session_module_gate(set->session));
	for (unsigned int i = 0; i < set->counters->len; i++)
		counter_set_monitor(set, set->counters->pdata[i]);
	/* Under --cgroup we write to them ourselves. */
	for (size_t i = 0;
	     set->instance && !run_scope(set->run)->cgroup && i < G_N_ELEMENTS(filters); i++)
		probe_monitor_watch_file(set->monitor,
					 &(struct monitored_file){ .instance = set->instance,
								   .file = filters[i],
								   .limits_scope = true });
}

static bool counter_is_allowed(const struct counter_set *set, const struct counter *counter)
{
	return module_gate_allows(session_module_gate(set->session),
				  definition_event_object(set->map, counter->event));
}

static bool counter_arm(struct counter_set *set, struct counter *counter, GError **error)
{
	counter->waiting = !counter_is_allowed(set, counter);
	if (counter->waiting)
		return counter->ops->prepare(set, error);
	counter->armed = counter->ops->arm(set, counter, error);
	counter_set_monitor(set, counter);
	return counter->armed;
}

static void site_counts_add(struct site_counts *sum, struct site_counts more)
{
	sum->hits += more.hits;
	sum->unattributed += more.unattributed;
	sum->missed += more.missed;
}

/* It is disarmed even if it cannot be read. */
static bool counter_suspend(struct counter_set *set, struct counter *counter, GError **error)
{
	bool read = profile_read(set->counters, false, error) &&
		    counter->ops->read(set, counter, error);

	for (unsigned int i = 0; !counter->ops->keeps_counts && i < counter->event->sites->len;
	     i++) {
		site_counts_add(&counter->earlier[i], counter->counts[i]);
		counter->counts[i] = (struct site_counts){ 0 };
	}
	counter->waiting = true;
	return counter_set_disarm(set, counter, read ? error : NULL) && read;
}

static bool counter_set_follow_gate(void *owner, GError **error)
{
	struct counter_set *set = owner;
	bool followed = true;

	for (unsigned int i = 0; i < set->counters->len; i++) {
		struct counter *counter = set->counters->pdata[i];

		if (counter->waiting)
			followed &= counter_arm(set, counter, followed ? error : NULL);
		else if (counter->armed && !counter_is_allowed(set, counter))
			followed &= counter_suspend(set, counter, followed ? error : NULL);
	}
	return followed;
}

bool counter_set_arm(struct counter_set *set, unsigned int first, GError **error)
{
	g_auto(Progress) progress = progress_begin("arming probes", set->counters->len - first);
	bool armed = true;

	module_gate_listen(session_module_gate(set->session), set, counter_set_follow_gate);
	if (counter_set_count_sites(set, false) > MOST_OPTIMISED_KPROBES)
		session_disable_kprobe_optimiser(set->session);
	session_expedite_rcu_begin(set->session);
	for (unsigned int i = first; armed && i < set->counters->len; i++) {
		armed = signals_check("arming probes", error) &&
			counter_arm(set, set->counters->pdata[i], error);
		progress_update(&progress, i + 1 - first);
	}
	session_expedite_rcu_end(set->session);
	return armed;
}

bool counter_set_uses_profile(const struct counter_set *set)
{
	for (unsigned int i = 0; i < set->counters->len; i++)
		if (((struct counter *)set->counters->pdata[i])->ops == &profile_counter_ops)
			return true;
	return false;
}

/* All move or none, since counts are inferred from each other and must be of the same tasks. */
bool counter_set_leave_profile(struct counter_set *set, GError **error)
{
	uint64_t hits = 0;

	for (unsigned int i = 0; i < set->counters->len; i++) {
		const struct counter *counter = set->counters->pdata[i];

		hits += counter->ops == &profile_counter_ops ? counter_total(counter) : 0;
	}
	for (unsigned int i = 0; hits && histogram_is_available() && i < set->counters->len; i++) {
		struct counter *counter = set->counters->pdata[i];

		if (counter->ops != &profile_counter_ops)
			continue;
		counter->ops = &histogram_counter_ops;
		if (counter->armed && !counter->ops->arm(set, counter, error))
			return false;
	}
	return true;
}

bool counter_set_disarm(struct counter_set *set, struct counter *counter, GError **error)
{
	counter->armed = false;
	probe_monitor_unwatch(set->monitor, counter->event->sites);
	session_expedite_rcu_begin(set->session);

	bool disarmed = counter->ops->disarm(set, counter, error);

	session_expedite_rcu_end(set->session);
	return disarmed;
}

struct site_counts *counter_set_read(struct counter_set *set, GError **error)
{
	g_autofree struct site_counts *sums = g_new0(struct site_counts, set->map->sites->len);

	g_array_set_size(set->caller_hits, 0);
	if (counter_set_count_sites(set, false) && !profile_read(set->counters, false, error))
		return NULL;
	for (unsigned int i = 0; i < set->counters->len; i++) {
		struct counter *counter = set->counters->pdata[i];

		if (counter->armed && !counter->ops->read(set, counter, error))
			return NULL;
		for (unsigned int j = 0; j < counter->event->sites->len; j++) {
			uint32_t site = g_array_index(counter->event->sites, uint32_t, j);

			site_counts_add(&sums[site], counter->earlier[j]);
			site_counts_add(&sums[site], counter->counts[j]);
		}
	}
	if (set->callers)
		callers_attribute(set->callers, set->caller_hits, sums);
	return g_steal_pointer(&sums);
}

uint64_t counter_set_missed(const struct counter_set *set)
{
	uint64_t missed = 0;

	for (unsigned int i = 0; i < set->counters->len; i++) {
		const struct counter *counter = set->counters->pdata[i];

		missed += counter->dropped;
		for (unsigned int j = 0; j < counter->event->sites->len; j++)
			missed += counter->profile[j].missed;
	}
	return missed;
}
