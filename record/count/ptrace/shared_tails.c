#include "record/count/ptrace/shared_tails.h"

/* Each attempt may write the traps of all entries, so the time grows with the square of this. */
#define MAX_ENTRIES 256

static int flow_point_compare_end(const void *left, const void *right)
{
	const struct flow_point *a = left, *b = right;

	return COMPARE(a->block, b->block) ?: COMPARE(a->edge, b->edge);
}

/* The set of the blocks that the edges lead to with no call or branch between. */
static GHashTable *joins_find(const struct map *map, const struct flow_point *points, guint count)
{
	GHashTable *joins = g_hash_table_new(NULL, NULL);

	for (guint i = 0; i < count; i++)
		for (uint32_t edge = points[i].via;
		     edge != MAP_NONE &&
		     g_hash_table_add(joins, GUINT_TO_POINTER(map_edge(map, edge)->to));)
			edge = edge_straight_on(map, edge);
	return joins;
}

/* `points` have one end. Gives NULL if a path can come in by no edge, or reach the end at once. */
static GArray *entries_find(const struct in_edges *in_edges, const struct flow_point *points,
			    guint count)
{
	const struct map *map = in_edges->map;
	g_autoptr(GHashTable) joins = joins_find(map, points, count);
	g_autoptr(GArray) entries = array_new(struct tail_entry);
	g_autoptr(GList) blocks = g_hash_table_get_keys(joins);

	if (g_hash_table_contains(joins, GUINT_TO_POINTER(points->block)))
		return NULL;
	if (points->edge != MAP_NONE)
		blocks = g_list_prepend(blocks, GUINT_TO_POINTER(points->block));
	for (GList *item = blocks; item; item = item->next) {
		uint32_t block = GPOINTER_TO_UINT(item->data);

		if (map_block_is_open(map, block))
			return NULL;
		span_each (i, in_edges_of(in_edges, block)) {
			struct tail_entry entry = { .edge = in_edges->edges[i] };
			uint32_t from = map_edge(map, entry.edge)->from;

			for (guint j = 0; j < count; j++)
				entry.is_wanted |= points[j].via == entry.edge;
			if (entry.edge != points->edge &&
			    (block == points->block ||
			     !block_runs_straight_on(map_block(map, from)) ||
			     !g_hash_table_contains(joins, GUINT_TO_POINTER(from))))
				array_append(entries, &entry);
		}
	}
	return entries->len <= MAX_ENTRIES ? g_steal_pointer(&entries) : NULL;
}

static void shared_tail_clear(void *tail)
{
	g_array_unref(((struct shared_tail *)tail)->entries);
}

GArray *shared_tails_find(const struct map *map, const struct demand *demand)
{
	g_autoptr(GArray) vias = g_array_copy(demand->vias);
	const struct flow_point *points = (const struct flow_point *)(void *)vias->data;
	GArray *tails = array_new(struct shared_tail);
	g_auto(InEdges) in_edges;

	in_edges_init(&in_edges, map);
	g_array_set_clear_func(tails, shared_tail_clear);
	g_array_sort(vias, flow_point_compare_end);
	for (guint first = 0, end = 0; first < vias->len; first = end) {
		while (end < vias->len && !flow_point_compare_end(&points[first], &points[end]))
			end++;

		GArray *entries = entries_find(&in_edges, &points[first], end - first);

		if (entries)
			array_add(struct shared_tail, tails, .end = points[first],
				  .entries = entries);
	}
	return tails;
}
