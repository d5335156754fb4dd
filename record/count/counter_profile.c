/* Counts with kprobe_profile, and reads both profile files for the other counters. */
#include <string.h>

#include "lib/util/error.h"
#include "record/count/counter_set.h"
#include "record/host/tracefs.h"

/* The file is served a page at a time, by position, so others' deletions can make it skip rows. */
#define PROFILE_TRIES 20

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
	struct counter *counter;
	unsigned int rows;
};

/* A row reads "EVENT HITS MISSED" for a kprobe, and "PATH EVENT HITS" for a uprobe. */
static void profile_parse_row(GHashTable *cursors, bool user, char *row)
{
	uint64_t missed = user ? 0 : g_ascii_strtoull(row_pop(row), NULL, 10);
	uint64_t hits = g_ascii_strtoull(row_pop(row), NULL, 10);
	struct profile_cursor *cursor = g_hash_table_lookup(cursors, row_pop(row));

	if (cursor && cursor->rows++ < cursor->counter->event->sites->len)
		cursor->counter->profile[cursor->rows - 1] =
			(struct site_counts){ .hits = hits, .missed = missed };
}

bool profile_parse(GPtrArray *counters, bool user, char *text)
{
	g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
	g_autofree struct profile_cursor *cursors = g_new0(struct profile_cursor, counters->len);

	for (unsigned int i = 0; i < counters->len; i++) {
		struct counter *counter = counters->pdata[i];

		if (counter->event->user != user)
			continue;
		cursors[i].counter = counter;
		g_hash_table_insert(by_name, (char *)counter->event->name.text, &cursors[i]);
	}
	for (char *row; (row = strsep(&text, "\n"));)
		profile_parse_row(by_name, user, row);
	for (unsigned int i = 0; i < counters->len; i++)
		if (cursors[i].counter && cursors[i].rows != cursors[i].counter->event->sites->len)
			return false;
	return true;
}

bool profile_read(GPtrArray *counters, bool user, GError **error)
{
	const char *file = user ? "uprobe_profile" : "kprobe_profile";

	for (int try = 0; try < PROFILE_TRIES; try++) {
		g_autofree char *text = control_read(NULL, file, error);

		if (!text)
			return false;
		if (profile_parse(counters, user, text))
			return true;
		g_usleep(try * 10 * G_TIME_SPAN_MILLISECOND);
	}
	return fail(error,
		    "some probes are gone from %s, so their counts are lost\n"
		    "  did something else delete them, as `trace-cmd reset` does?",
		    file);
}

static bool profile_enable(struct counter_set *set, const struct counter *counter,
			   const char *state, GError **error)
{
	g_autofree char *file = counter_file(counter, "enable");

	return control_write(set->instance, file, state, error);
}

static bool profile_counter_arm(struct counter_set *set, struct counter *counter, GError **error)
{
	return counter_set_need_instance(set, error) && profile_enable(set, counter, "1", error);
}

static bool profile_counter_disarm(struct counter_set *set, struct counter *counter, GError **error)
{
	return profile_enable(set, counter, "0", error);
}

static bool profile_counter_read(struct counter_set *set G_GNUC_UNUSED, struct counter *counter,
				 GError **error G_GNUC_UNUSED)
{
	for (unsigned int i = 0; i < counter->event->sites->len; i++)
		counter->counts[i] = counter->profile[i];
	return true;
}

static void profile_counter_monitor(struct counter_set *set, const struct counter *counter)
{
	g_autofree char *own = counter_file(counter, "enable");
	g_autofree char *of_group = g_strdup_printf("events/%s/enable", counter->probes->group);
	const char *files[] = { own, of_group, "events/enable", "set_event" };
	struct monitored_file file = { .instance = set->instance, .sites = counter->event->sites };

	for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
		file.file = files[i];
		probe_monitor_watch_file(set->monitor, &file);
	}
}

const struct counter_ops profile_counter_ops = {
	.keeps_counts = true,
	.prepare = counter_set_need_instance,
	.arm = profile_counter_arm,
	.disarm = profile_counter_disarm,
	.read = profile_counter_read,
	.monitor = profile_counter_monitor,
};
