#include "plugin/funcgraph_depth.h"

#include <string.h>

/* trace-cmd's columns of overhead and duration, and its step of indentation. */
#define GRAPH_MARGIN "             |  "
#define GRAPH_INDENT 2
#define GRAPH_MAX_DEPTH 256

struct graph {
	GHashTable *depths; /* by task */
};

struct graph *graph_new(void)
{
	struct graph *graph = g_new(struct graph, 1);

	graph->depths = g_hash_table_new(NULL, NULL);
	return graph;
}

void graph_free(struct graph *graph)
{
	g_hash_table_unref(graph->depths);
	g_free(graph);
}

static void *task_key(int pid, int cpu)
{
	return GINT_TO_POINTER(pid ?: ~cpu);
}

void graph_see(struct graph *graph, struct tep_event *event, struct tep_record *record,
	       const char *printed)
{
	struct tep_format_field *field =
		g_str_has_prefix(event->name, "funcgraph_") ? tep_find_field(event, "depth") : NULL;
	unsigned long long depth;

	if (!field || field->offset < 0 || field->offset > record->size - field->size ||
	    tep_read_number_field(field, record->data, &depth) != 0)
		return;
	/* trace-cmd swallows the exit of a call that it prints on one row, without a brace. */
	if (g_str_equal(event->name, "funcgraph_entry") && (!*printed || strchr(printed, '{')))
		depth++;
	g_hash_table_insert(graph->depths, task_key(tep_data_pid(event->tep, record), record->cpu),
			    GINT_TO_POINTER((int)MIN(depth, GRAPH_MAX_DEPTH)));
}

void graph_append_margin(GString *out, const struct graph *graph, const struct hit *hit)
{
	int depth =
		GPOINTER_TO_INT(g_hash_table_lookup(graph->depths, task_key(hit->pid, hit->cpu)));

	if (g_hash_table_size(graph->depths))
		g_string_append_printf(out, GRAPH_MARGIN "%*s", GRAPH_INDENT * depth, "");
}
