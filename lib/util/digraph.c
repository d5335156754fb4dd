#include "lib/util/digraph.h"

#include <string.h>

#include "lib/util/worklist.h"

static void neighbours_index(struct digraph *graph, GArray *arcs)
{
	uint32_t used = 0;

	array_each (struct arc, arc, arcs) {
		graph->next[arc->from].count++;
		graph->previous[arc->to].count++;
	}
	/* `previous` follows `next` in one allocation. */
	for (struct map_span *span = graph->next; span < graph->previous + graph->count; span++) {
		span->first = used;
		used += span->count;
		span->count = 0;
	}
	array_each (struct arc, arc, arcs) {
		struct map_span *next = &graph->next[arc->from],
				*previous = &graph->previous[arc->to];

		graph->neighbours[next->first + next->count++] = arc->to;
		graph->neighbours[previous->first + previous->count++] = arc->from;
	}
}

static void nodes_order(struct digraph *graph, uint32_t root)
{
	uint32_t *by_order = graph->by_order;
	g_autofree uint32_t *stack = g_new(uint32_t, graph->count);
	g_autofree uint32_t *followed = g_new0(uint32_t, graph->count);
	uint32_t depth = 0, number = graph->count;

	graph->order[stack[depth++] = root] = 1;
	while (depth) {
		uint32_t node = stack[depth - 1];

		if (followed[node] == graph->next[node].count) {
			by_order[graph->order[node] = number--] = node;
			depth--;
			continue;
		}
		node = graph->neighbours[graph->next[node].first + followed[node]++];
		if (!graph->order[node])
			graph->order[stack[depth++] = node] = 1;
	}
	for (uint32_t i = 0; i <= number; i++)
		by_order[i] = MAP_NONE;
}

static uint32_t common_dominator(const struct digraph *graph, uint32_t a, uint32_t b)
{
	while (a != b)
		if (graph->order[a] > graph->order[b])
			a = graph->dominator[a];
		else
			b = graph->dominator[b];
	return a;
}

static uint32_t dominator_so_far(const struct digraph *graph, uint32_t node, uint32_t root)
{
	uint32_t found = MAP_NONE;

	span_each (i, graph->previous[node]) {
		uint32_t before = graph->neighbours[i];

		if (before == root || graph->dominator[before] != MAP_NONE)
			found = found == MAP_NONE ? before : common_dominator(graph, found, before);
	}
	return found;
}

void digraph_init(struct digraph *graph, uint32_t count, GArray *arcs, uint32_t root)
{
	*graph = (struct digraph){ .count = count,
				   .next = g_new0(struct map_span, 2 * (size_t)count),
				   .neighbours = g_new(uint32_t, 2 * (size_t)arcs->len + 1),
				   .dominator = g_new(uint32_t, count),
				   .order = g_new0(uint32_t, count),
				   .by_order = g_new(uint32_t, count + 1) };
	graph->previous = graph->next + count;
	memset(graph->dominator, 0xff, count * sizeof(*graph->dominator));
	neighbours_index(graph, arcs);

	nodes_order(graph, root);

	for (bool changed = true; changed;) {
		changed = false;
		for (uint32_t i = graph->order[root] + 1; i <= count; i++) {
			uint32_t node = graph->by_order[i],
				 dominator = dominator_so_far(graph, node, root);

			changed |= dominator != graph->dominator[node];
			graph->dominator[node] = dominator;
		}
	}
}

void digraph_clear(struct digraph *graph)
{
	g_free(graph->next);
	g_free(graph->neighbours);
	g_free(graph->dominator);
	g_free(graph->order);
	g_free(graph->by_order);
}

bool digraph_dominates(const struct digraph *graph, uint32_t dominator, uint32_t node)
{
	while (node != MAP_NONE && graph->order[node] > graph->order[dominator])
		node = graph->dominator[node];
	return node == dominator;
}

bool digraph_is_on_cycle(const struct digraph *graph, uint32_t node)
{
	g_auto(Worklist) work = worklist_new(graph->count);
	uint32_t from = node;

	do
		span_each (i, graph->next[from])
			worklist_add(&work, graph->neighbours[i]);
	while (!worklist_has_seen(&work, node) && worklist_next(&work, &from));
	return worklist_has_seen(&work, node);
}
