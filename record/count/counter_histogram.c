/* Counts with a histogram trigger that is keyed by site, in the set's buffer instance. */
#include <string.h>

#include "lib/util/error.h"
#include "record/count/callers.h"
#include "record/count/counter_set.h"
#include "record/host/tracefs.h"

#define HISTOGRAM_MIN_SIZE 128 /* the least that the kernel takes */
#define CALLERS_A_SITE 16      /* on average; the hits that find no room count as skipped */

static bool histogram_write(const struct counter *counter, const char *instance, const char *verb,
			    GError **error)
{
	const char *filter = counter->event->filter;
	g_autofree char *file = counter_file(counter, "trigger");
	/* Two CPUs that add a key at once can each use up an element. */
	unsigned int size = MAX(2 * counter->event->sites->len, HISTOGRAM_MIN_SIZE);
	g_autofree char *trigger =
		g_strdup_printf("%s:keys=" DEFINITION_SITE_FIELD "%s:size=%u%s%s", verb,
				counter->by_caller ? "," CALLER_FIELD ".sym" : "",
				counter->by_caller ? size * CALLERS_A_SITE : size,
				filter ? " if " : "", filter ? filter : "");

	return control_append(instance, file, trigger, error);
}

bool histogram_is_available(void)
{
	g_autofree char *path = control_path(NULL, "events/sched/sched_switch/hist");

	return g_file_test(path, G_FILE_TEST_EXISTS);
}

static bool histogram_arm(struct counter_set *set, struct counter *counter, GError **error)
{
	if (!histogram_is_available())
		return fail(error, "this kernel has no histogram triggers (CONFIG_HIST_TRIGGERS)\n"
				   "  without them, cover cannot count for a --cgroup\n"
				   "  give a COMMAND or --pid, or use `linetrace record`");
	return counter_set_need_instance(set, error) &&
	       histogram_write(counter, set->instance, "hist", error);
}

static bool histogram_disarm(struct counter_set *set, struct counter *counter, GError **error)
{
	return histogram_write(counter, set->instance, "!hist", error);
}

static uint64_t number_after(const char *text, const char *label)
{
	return g_ascii_strtoull(text + strlen(label), NULL, 10);
}

/*
 * The row's key ends with "_caller: [ffffffff812a8c25] vfs_write". function_graph, return probes
 * and BPF's fexit put their trampolines there, and the last may have no name.
 */
static struct caller_hits caller_hits_parse(const char *row, uint32_t site, uint64_t hits)
{
	const char *address = strchr(row, '[');

	return (struct caller_hits){ .site = site,
				     .via_trampoline = !address || strstr(address, "] 0x") ||
						       strstr(address, "] return_to_handler") ||
						       strstr(address, "trampoline"),
				     .caller =
					     address ? g_ascii_strtoull(address + 1, NULL, 16) : 0,
				     .hits = hits };
}

/* A row reads "{ site: 12 } hitcount: 3". */
static bool histogram_read(struct counter_set *set, struct counter *counter, GError **error)
{
	static const char key[] = "{ " DEFINITION_SITE_FIELD ":",
			  value[] = "hitcount:", drops[] = "Dropped:";
	g_autofree char *file = counter_file(counter, "hist");
	g_autofree char *text = control_read(set->instance, file, error);
	const GArray *sites = counter->event->sites;

	if (!text)
		return false;

	const char *dropped = g_strrstr(text, drops);
	g_autoptr(GHashTable) counts_of = g_hash_table_new(NULL, NULL);

	if (!dropped)
		return fail(error, "something else removed the counters in %s", file);
	counter->dropped = number_after(dropped, drops);
	for (unsigned int i = 0; i < sites->len; i++) {
		counter->counts[i] = (struct site_counts){ .missed = counter->profile[i].missed +
								     counter->dropped };
		g_hash_table_insert(counts_of, GUINT_TO_POINTER(g_array_index(sites, uint32_t, i)),
				    &counter->counts[i]);
	}
	for (char *rest = text, *row; (row = strsep(&rest, "\n"));) {
		if (!g_str_has_prefix(row, key) || !strstr(row, value))
			continue;

		uint32_t site = number_after(row, key);
		uint64_t hits = number_after(strstr(row, value), value);
		struct site_counts *counts = g_hash_table_lookup(counts_of, GUINT_TO_POINTER(site));

		if (counts)
			counts->hits += hits;
		if (counts && counter->by_caller)
			g_array_append_vals(
				set->caller_hits,
				(struct caller_hits[]){ caller_hits_parse(row, site, hits) }, 1);
	}
	return true;
}

/* A trigger keeps its event enabled, whatever is written to the `enable` files. */
static void histogram_monitor(struct counter_set *set, const struct counter *counter)
{
	g_autofree char *trigger = counter_file(counter, "trigger");
	struct monitored_file file = { .instance = set->instance, .file = trigger };

	/* Call sites outside the event take their counts from a histogram of callers. */
	file.sites = counter->by_caller ? NULL : counter->event->sites;
	probe_monitor_watch_file(set->monitor, &file);
}

const struct counter_ops histogram_counter_ops = {
	.prepare = counter_set_need_instance,
	.arm = histogram_arm,
	.disarm = histogram_disarm,
	.read = histogram_read,
	.monitor = histogram_monitor,
};
