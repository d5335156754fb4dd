#include "preprocess/attribution.h"

static int mark_compare(const void *a, const void *b)
{
	return COMPARE(((const struct mark *)a)->block, ((const struct mark *)b)->block);
}

GArray *attribution_run(const struct flowgraph *graph, const bool *wanted)
{
	const struct body *body = graph->body;
	GArray *marks = array_new(struct mark);
	g_autofree bool *entered = g_new0(bool, body->scopes->len);
	struct place previous = { 0 };

	array_each (struct row, row, body->rows) {
		uint32_t block = flowgraph_block_at(graph, row->address);

		if (!row->begins || block == MAP_NONE || !wanted[row->place.scope])
			continue;

		struct mark mark = { row->place, row->address, block, MAP_NONE, 0 };

		if (place_same_line(&previous, &row->place))
			mark.flags |= STATEMENT_CONTINUES;
		previous = row->place;
		if (!entered[row->place.scope] &&
		    row->address == body_scope(body, row->place.scope)->entry) {
			mark.flags |= STATEMENT_ENTERS;
			entered[row->place.scope] = true;
		}
		g_array_append_val(marks, mark);
	}
	g_array_sort(marks, mark_compare);
	return marks;
}
