/* The meters that tracefs offers: the profile files and histogram triggers. */
#include <string.h>

#include "lib/util/error.h"
#include "record/count/callers.h"
#include "record/host/tracefs.h"

/* The file is served a page at a time, by position, so others' deletions can make it skip rows. */
#define PROFILE_TRIES 20
#define HISTOGRAM_MIN_SIZE 128
#define CALLERS_A_SITE 16 /* on average; the hits that find no room count as skipped */

/* Cuts the last word off the row. */
static const char *row_pop(char *row)
{
	char *space = strrchr(g_strchomp(row), ' ');

	if (!space)
		return "";
	*space = '\0';
	return space + 1;
}

struct profile_cursor {
	struct gauge *gauge;
	unsigned int rows;
};

/* A row reads "EVENT HITS MISSED" for a kprobe, and "PATH EVENT HITS" for a uprobe. */
static void profile_parse_row(GHashTable *cursors, bool user, char *row)
{
	uint64_t missed = user ? 0 : g_ascii_strtoull(row_pop(row), NULL, 10);
	uint64_t hits = g_ascii_strtoull(row_pop(row), NULL, 10);
	struct profile_cursor *cursor = g_hash_table_lookup(cursors, row_pop(row));

	if (cursor && cursor->rows++ < cursor->gauge->event->sites->len)
		cursor->gauge->profile[cursor->rows - 1] =
			(struct ticks){ .hits = hits, .missed = missed };
}

bool profile_parse(GPtrArray *gauges, bool user, char *text)
{
	g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
	g_autofree struct profile_cursor *cursors = g_new0(struct profile_cursor, gauges->len);

	for (unsigned int i = 0; i < gauges->len; i++) {
		struct gauge *gauge = gauges->pdata[i];

		if (gauge->event->user != user)
			continue;
		cursors[i].gauge = gauge;
		g_hash_table_insert(by_name, (char *)gauge->event->name.text, &cursors[i]);
	}
	for (char *row; (row = strsep(&text, "\n"));)
		profile_parse_row(by_name, user, row);
	for (unsigned int i = 0; i < gauges->len; i++)
		if (cursors[i].gauge && cursors[i].rows != cursors[i].gauge->event->sites->len)
			return false;
	return true;
}

bool profile_read(GPtrArray *gauges, bool user, GError **error)
{
	const char *file = user ? "uprobe_profile" : "kprobe_profile";

	for (int try = 0; try < PROFILE_TRIES; try++) {
		g_autofree char *text = control_read(NULL, file, error);

		if (!text)
			return false;
		if (profile_parse(gauges, user, text))
			return true;
		g_usleep(try * 10 * G_TIME_SPAN_MILLISECOND);
	}
	return fail(error,
		    "some probes are gone from %s, so their counts are lost\n"
		    "  did something else delete them, as `trace-cmd reset` does?",
		    file);
}

static char *gauge_file(const struct gauge *gauge, const char *name)
{
	return g_strdup_printf("events/%s/%s/%s", gauge->group, gauge->event->name.text, name);
}

static bool histogram_write(const struct gauge *gauge, const char *instance, const char *verb,
			    GError **error)
{
	const char *filter = gauge->event->filter;
	g_autofree char *file = gauge_file(gauge, "trigger");
	/* Two CPUs that add a key at once can each use up an element. */
	unsigned int size = MAX(2 * gauge->event->sites->len, HISTOGRAM_MIN_SIZE);
	g_autofree char *trigger =
		g_strdup_printf("%s:keys=" DEFINITION_SITE_FIELD "%s:size=%u%s%s", verb,
				gauge->by_caller ? "," CALLER_FIELD ".sym" : "",
				gauge->by_caller ? size * CALLERS_A_SITE : size,
				filter ? " if " : "", filter ? filter : "");

	return control_append(instance, file, trigger, error);
}

bool histogram_is_offered(void)
{
	g_autofree char *path = control_path(NULL, "events/sched/sched_switch/hist");

	return g_file_test(path, G_FILE_TEST_EXISTS);
}

bool histogram_arm(const struct gauge *gauge, const char *instance, GError **error)
{
	if (!histogram_is_offered())
		return fail(
			error,
			"this kernel has no histogram triggers (CONFIG_HIST_TRIGGERS)\n"
			"  without them only kernel code can be counted, for --all; or use `linetrace record`");
	return histogram_write(gauge, instance, "hist", error);
}

bool histogram_disarm(const struct gauge *gauge, const char *instance, GError **error)
{
	return histogram_write(gauge, instance, "!hist", error);
}

static uint64_t number_after(const char *text, const char *label)
{
	return g_ascii_strtoull(text + strlen(label), NULL, 10);
}

/*
 * The row's key ends with "_caller: [ffffffff812a8c25] vfs_write". function_graph, return probes
 * and BPF's fexit put their trampolines there, and the last may have no name.
 */
static struct arrival arrival_parse(const char *row, uint32_t site, uint64_t hits)
{
	const char *address = strchr(row, '[');

	return (struct arrival){ .site = site,
				 .disguised = !address || strstr(address, "] 0x") ||
					      strstr(address, "] return_to_handler") ||
					      strstr(address, "trampoline"),
				 .caller = address ? g_ascii_strtoull(address + 1, NULL, 16) : 0,
				 .hits = hits };
}

/* A row reads "{ site: 12 } hitcount: 3". */
bool histogram_read(struct gauge *gauge, const char *instance, GArray *arrivals, GError **error)
{
	static const char key[] = "{ " DEFINITION_SITE_FIELD ":",
			  value[] = "hitcount:", drops[] = "Dropped:";
	g_autofree char *file = gauge_file(gauge, "hist");
	g_autofree char *text = control_read(instance, file, error);
	const GArray *sites = gauge->event->sites;

	if (!text)
		return false;

	const char *dropped = g_strrstr(text, drops);
	g_autoptr(GHashTable) ticks_of = g_hash_table_new(NULL, NULL);

	if (!dropped)
		return fail(error, "something else removed the counters in %s", file);
	gauge->dropped = number_after(dropped, drops);
	for (unsigned int i = 0; i < sites->len; i++) {
		gauge->shown[i] =
			(struct ticks){ .missed = gauge->profile[i].missed + gauge->dropped };
		g_hash_table_insert(ticks_of, GUINT_TO_POINTER(g_array_index(sites, uint32_t, i)),
				    &gauge->shown[i]);
	}
	for (char *rest = text, *row; (row = strsep(&rest, "\n"));) {
		if (!g_str_has_prefix(row, key) || !strstr(row, value))
			continue;

		uint32_t site = number_after(row, key);
		uint64_t hits = number_after(strstr(row, value), value);
		struct ticks *ticks = g_hash_table_lookup(ticks_of, GUINT_TO_POINTER(site));

		if (ticks)
			ticks->hits += hits;
		if (ticks && gauge->by_caller)
			g_array_append_vals(
				arrivals, (struct arrival[]){ arrival_parse(row, site, hits) }, 1);
	}
	return true;
}
