/* The kernel's statistics of each CPU's buffer, as trace-cmd saves them in a trace. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct cpu_stats {
	char *buffer; /* "" for the top one */
	int cpu;
	uint64_t entries, read; /* events that were still in the buffer, and those taken from it */
	uint64_t overrun;	/* overwritten; the page after them is marked */
	uint64_t dropped;	/* never written; nothing marks the place */
};

/* An array of struct cpu_stats, empty if `text` is NULL. */
GArray *trace_stats_parse(const char *text);

/* NULL if there are none. */
const struct cpu_stats *trace_stats_find(const GArray *all, const char *buffer, int cpu);
