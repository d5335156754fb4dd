#include "annotate/input/cpu_stats.h"

#include <string.h>

#include "lib/flow/solver.h"

static void stats_clear(void *stats)
{
	g_free(((struct cpu_stats *)stats)->buffer);
}

static void stats_set(struct cpu_stats *stats, const char *key, uint64_t number)
{
	if (g_str_equal(key, "entries"))
		stats->entries = number;
	else if (g_str_equal(key, "read events"))
		stats->read = number;
	else if (g_str_equal(key, "overrun"))
		stats->overrun = number;
	else if (g_str_equal(key, "dropped events") || g_str_equal(key, "commit overrun"))
		stats->dropped = count_sum(stats->dropped, number);
}

GArray *trace_stats_parse(const char *text)
{
	g_auto(GStrv) lines = g_strsplit(text ?: "", "\n", -1);
	GArray *all = array_new(struct cpu_stats);
	const char *buffer = "";

	g_array_set_clear_func(all, stats_clear);
	for (char **line = lines; *line; line++) {
		char *value = strstr(*line, ": ");

		if (!value)
			continue;
		*value = '\0';
		value += 2;

		uint64_t number = g_ascii_strtoull(value, NULL, 10);

		if (g_str_equal(*line, "Buffer"))
			buffer = value;
		else if (g_str_equal(*line, "CPU"))
			array_add(struct cpu_stats, all, .buffer = g_strdup(buffer),
				  .cpu = (int)number);
		else if (all->len)
			stats_set(&g_array_index(all, struct cpu_stats, all->len - 1), *line,
				  number);
	}
	return all;
}

const struct cpu_stats *trace_stats_find(const GArray *all, const char *buffer, int cpu)
{
	array_each (struct cpu_stats, stats, all)
		if (stats->cpu == cpu && g_str_equal(stats->buffer, buffer))
			return stats;
	return NULL;
}
