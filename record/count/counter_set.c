/* Installs, arms and reads gauges, each by the meter that suits it. */
#include <sys/utsname.h>
#include <unistd.h>

#include "lib/util/progress.h"
#include "record/count/callers.h"
#include "record/host/signals.h"
#include "record/host/tracefs.h"
#include "record/install.h"
#include "record/install_cost.h"

/* What replaces a retired event is small, so that the next site to turn hot is cheap to retire. */
#define SMALL_EVENT_SITES 32
#define UPROBE_EVENTS_TO_RETIRE 8
#define MAX_EVENT_SITES 4096 /* a histogram has room for only so many */

static void gauge_free(void *data)
{
	struct gauge *gauge = data;

	g_free(gauge->shown);
	g_free(gauge->profile);
	g_free(gauge);
}

struct panel panel_new(struct session *session, struct map *map, const struct scope_options *scope,
		       struct child *child)
{
	return (struct panel){ .session = session,
			       .map = map,
			       .scope = scope,
			       .child = child,
			       .probes =
				       g_ptr_array_new_with_free_func((GDestroyNotify)probes_free),
			       .gauges = g_ptr_array_new_with_free_func(gauge_free) };
}

void panel_clear(struct panel *panel)
{
	g_clear_pointer(&panel->monitor, probe_monitor_free);
	if (panel->sampler) {
		session_hurry(panel->session);
		g_clear_pointer(&panel->sampler, sampler_free);
		session_relax(panel->session);
	}
	g_clear_pointer(&panel->callers, callers_free);
	g_clear_pointer(&panel->gauges, g_ptr_array_unref);
	g_clear_pointer(&panel->probes, g_ptr_array_unref);
}

static unsigned int panel_count_kprobes(const struct panel *panel)
{
	unsigned int kprobes = 0;

	for (unsigned int i = 0; i < panel->gauges->len; i++) {
		const struct gauge *gauge = panel->gauges->pdata[i];

		kprobes += gauge->event->user ? 0 : gauge->event->sites->len;
	}
	return kprobes;
}

static bool event_is_by_caller(const struct panel *panel, const struct definition_event *event)
{
	return panel->callers &&
	       site_fetches_caller(panel->map, g_array_index(event->sites, uint32_t, 0));
}

static enum meter event_meter(const struct panel *panel, const struct definition_event *event)
{
	bool everyone = scope_kind(panel->scope) == SCOPE_SYSTEM;

	if (event->user)
		return everyone ? METER_HISTOGRAM : METER_PERF;
	if (!everyone || event->filter || panel->callers)
		return METER_HISTOGRAM;
	/* The profile would count our own work of replacing gauges. */
	return panel->once && histogram_is_offered() ? METER_HISTOGRAM : METER_PROFILE;
}

/* perf takes descriptors for each event, and each fork copies them, so its events are few. */
static unsigned int event_size(const struct panel *panel, bool user, unsigned int sites)
{
	if (!user)
		return panel->running ? SMALL_EVENT_SITES : 0;
	return panel->once
		       ? CLAMP(sites / UPROBE_EVENTS_TO_RETIRE, SMALL_EVENT_SITES, MAX_EVENT_SITES)
		       : MAX_EVENT_SITES;
}

static void panel_add_gauges(struct panel *panel, struct probes *probes)
{
	g_ptr_array_add(panel->probes, probes);
	for (unsigned int i = 0; i < probes->events->len; i++) {
		const struct definition_event *event = probes->events->pdata[i];
		struct gauge *gauge = g_new(struct gauge, 1);

		*gauge = (struct gauge){ .event = event,
					 .group = probes->group,
					 .meter = event_meter(panel, event),
					 .by_caller = event_is_by_caller(panel, event),
					 .shown = g_new0(struct ticks, event->sites->len),
					 .profile = g_new0(struct ticks, event->sites->len) };
		g_ptr_array_add(panel->gauges, gauge);
	}
}

static bool panel_install_kind(struct panel *panel, const bool *sites, bool user, GError **error)
{
	const struct map *map = panel->map;
	g_autofree bool *chosen = g_new(bool, map->sites->len);
	unsigned int count = 0;
	struct utsname system;

	for (uint32_t i = 0; i < map->sites->len; i++) {
		chosen[i] = sites[i] &&
			    (map_site_object(map, map_site(map, i))->kind == OBJECT_USER) == user;
		count += chosen[i];
	}
	if (!count)
		return true;
	if (!user && count > MOST_OPTIMISED_KPROBES && uname(&system) == 0)
		cost_place_sites(panel->map, chosen, system.release);

	/* The profile files name events without their group. */
	g_autofree char *prefix = g_strdup_printf("c%08x_", g_random_int());
	struct install_options install = {
		.events = { .chosen = chosen,
			    .sites_per_event = event_size(panel, user, count),
			    .prefix = prefix },
		.max_sites = G_MAXINT,
		.allow_none = true,
	};
	struct probes *probes = probes_install(panel->session, panel->map, &install, error);

	if (probes)
		panel_add_gauges(panel, probes);
	/* No meter uses these filters, but only here does the kernel say what is wrong with one. */
	return probes && probes_set_filters(probes, NULL, error);
}

bool panel_install(struct panel *panel, const bool *chosen, GError **error)
{
	return panel_install_kind(panel, chosen, false, error) &&
	       panel_install_kind(panel, chosen, true, error);
}

static bool panel_scope_instance(struct panel *panel, GError **error)
{
	if (scope_kind(panel->scope) != SCOPE_SYSTEM)
		return scope_apply(panel->scope, panel->child, panel->session, panel->instance,
				   SCOPE_EVENTS, error);
	return scope_spare(panel->session, panel->instance, getpid(), error);
}

/* Its buffer stays off: the probes count, and nothing is recorded. */
static bool panel_need_instance(struct panel *panel, GError **error)
{
	if (panel->instance)
		return true;
	panel->instance = session_add_instance(panel->session, error);
	return panel->instance && control_write(panel->instance, "tracing_on", "0", error) &&
	       panel_scope_instance(panel, error);
}

static bool gauge_enable(const struct gauge *gauge, const char *instance, bool on, GError **error)
{
	g_autofree char *file =
		g_strdup_printf("events/%s/%s/enable", gauge->group, gauge->event->name.text);

	return control_write(instance, file, on ? "1" : "0", error);
}

static bool gauge_arm(struct panel *panel, struct gauge *gauge, GError **error)
{
	bool at_exec = scope_kind(panel->scope) == SCOPE_COMMAND && !panel->running;

	if (gauge->meter == METER_PERF) {
		if (!panel->sampler)
			panel->sampler = sampler_new(panel->scope, panel->child, error);
		return panel->sampler && sampler_arm(panel->sampler, gauge, at_exec, error);
	}
	if (!panel_need_instance(panel, error))
		return false;
	if (gauge->meter == METER_HISTOGRAM)
		return histogram_arm(gauge, panel->instance, error);
	return gauge_enable(gauge, panel->instance, true, error);
}

/* A trigger keeps counting whatever is written to `enable`, and perf uses neither file. */
static void gauge_monitor(struct panel *panel, const struct gauge *gauge)
{
	if (gauge->meter == METER_PERF)
		return;

	g_autofree char *own =
		g_strdup_printf("events/%s/%s/%s", gauge->group, gauge->event->name.text,
				gauge->meter == METER_HISTOGRAM ? "trigger" : "enable");
	g_autofree char *of_group = g_strdup_printf("events/%s/enable", gauge->group);
	const char *files[] = { own, of_group, "events/enable", "set_event" };
	/* Call sites in other events take their counts from a histogram of callers. */
	const GArray *sites = gauge->by_caller ? NULL : gauge->event->sites;

	for (size_t i = 0; i < (gauge->meter == METER_HISTOGRAM ? 1 : G_N_ELEMENTS(files)); i++)
		probe_monitor_watch_file(panel->monitor,
					 &(struct monitored_file){ .instance = panel->instance,
								   .file = files[i],
								   .sites = sites });
}

void panel_monitor(struct panel *panel)
{
	static const char *const filters[] = { "set_event_pid", "set_event_notrace_pid",
					       "options/event-fork" };

	panel->monitor = probe_monitor_new(panel->map, panel->scope);
	for (unsigned int i = 0; i < panel->gauges->len; i++)
		gauge_monitor(panel, panel->gauges->pdata[i]);
	for (size_t i = 0; panel->instance && i < G_N_ELEMENTS(filters); i++)
		probe_monitor_watch_file(panel->monitor,
					 &(struct monitored_file){ .instance = panel->instance,
								   .file = filters[i],
								   .limits_scope = true });
}

bool panel_arm(struct panel *panel, unsigned int first, GError **error)
{
	g_auto(Progress) progress = progress_begin("arming probes", panel->gauges->len - first);
	bool armed = true;

	if (panel_count_kprobes(panel) > MOST_OPTIMISED_KPROBES)
		session_forgo_optimiser(panel->session);
	session_hurry(panel->session);
	for (unsigned int i = first; armed && i < panel->gauges->len; i++) {
		struct gauge *gauge = panel->gauges->pdata[i];

		armed = signals_check("arming probes", error) && gauge_arm(panel, gauge, error);
		gauge->armed = armed;
		if (armed && panel->monitor)
			gauge_monitor(panel, gauge);
		progress_update(&progress, i + 1 - first);
	}
	session_relax(panel->session);
	return armed;
}

uint64_t gauge_total(const struct gauge *gauge)
{
	uint64_t total = 0;

	for (unsigned int i = 0; i < gauge->event->sites->len; i++)
		total += gauge->shown[i].hits;
	return total;
}

bool panel_counts_own_work(const struct panel *panel)
{
	for (unsigned int i = 0; i < panel->gauges->len; i++)
		if (((struct gauge *)panel->gauges->pdata[i])->meter == METER_PROFILE)
			return true;
	return false;
}

/* All move or none, since counts are inferred from each other and must be of the same tasks. */
bool panel_shun_own_work(struct panel *panel, GError **error)
{
	uint64_t hits = 0;

	for (unsigned int i = 0; i < panel->gauges->len; i++) {
		const struct gauge *gauge = panel->gauges->pdata[i];

		hits += gauge->meter == METER_PROFILE ? gauge_total(gauge) : 0;
	}
	for (unsigned int i = 0; hits && histogram_is_offered() && i < panel->gauges->len; i++) {
		struct gauge *gauge = panel->gauges->pdata[i];

		if (gauge->meter != METER_PROFILE)
			continue;
		gauge->meter = METER_HISTOGRAM;
		if (!histogram_arm(gauge, panel->instance, error))
			return false;
	}
	return true;
}

bool panel_disarm(struct panel *panel, struct gauge *gauge, GError **error)
{
	bool disarmed = true;

	gauge->armed = false;
	probe_monitor_unwatch(panel->monitor, gauge->event->sites);
	session_hurry(panel->session);
	if (gauge->meter == METER_PERF)
		sampler_disarm(panel->sampler, gauge);
	else if (gauge->meter == METER_HISTOGRAM)
		disarmed = histogram_disarm(gauge, panel->instance, error);
	else
		disarmed = gauge_enable(gauge, panel->instance, false, error);
	session_relax(panel->session);
	return disarmed;
}

static bool gauge_read(struct panel *panel, struct gauge *gauge, GArray *arrivals, GError **error)
{
	if (gauge->meter == METER_PERF)
		return sampler_read(panel->sampler, gauge, error);
	if (gauge->meter == METER_HISTOGRAM)
		return histogram_read(gauge, panel->instance, arrivals, error);
	for (unsigned int i = 0; i < gauge->event->sites->len; i++)
		gauge->shown[i] = gauge->profile[i];
	return true;
}

struct ticks *panel_read(struct panel *panel, GError **error)
{
	g_autofree struct ticks *sums = g_new0(struct ticks, panel->map->sites->len);
	g_autoptr(GArray) arrivals = array_new(struct arrival);

	if (panel_count_kprobes(panel) && !profile_read(panel->gauges, false, error))
		return NULL;
	for (unsigned int i = 0; i < panel->gauges->len; i++) {
		struct gauge *gauge = panel->gauges->pdata[i];
		const struct ticks *shown = gauge->shown;

		if (gauge->armed && !gauge_read(panel, gauge, arrivals, error))
			return NULL;
		array_each (uint32_t, site, gauge->event->sites) {
			sums[*site].hits += shown->hits;
			sums[*site].unattributed += shown->unattributed;
			sums[*site].missed += shown++->missed;
		}
	}
	if (panel->callers)
		callers_attribute(panel->callers, arrivals, sums);
	return g_steal_pointer(&sums);
}

uint64_t panel_missed(const struct panel *panel)
{
	uint64_t missed = 0;

	for (unsigned int i = 0; i < panel->gauges->len; i++) {
		const struct gauge *gauge = panel->gauges->pdata[i];

		missed += gauge->dropped;
		for (unsigned int j = 0; j < gauge->event->sites->len; j++)
			missed += gauge->profile[j].missed;
	}
	return missed;
}
