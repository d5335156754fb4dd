#include "annotate/calls/tree_rows.h"

#include "annotate/calls/place_text.h"
#include "lib/util/hash.h"

/* A loop with more iterations than this is labelled even if they all differ. */
#define MAX_PLAIN_ITERATIONS 8

static struct tree_row *row_at(const GArray *rows, guint index)
{
	return &g_array_index(rows, struct tree_row, index);
}

static void row_clear(void *data)
{
	struct tree_row *row = data;

	g_clear_pointer(&row->inner, g_array_unref);
}

/* It depends on which rows there are, but not on their order or on how often each comes. */
static uint64_t rows_shape(const GArray *rows, guint first, guint end)
{
	uint64_t shape = 0;

	for (guint i = first; i < end; i++)
		if (row_at(rows, i)->same_before == G_MAXUINT ||
		    row_at(rows, i)->same_before < first)
			shape += row_at(rows, i)->shape;
	return shape;
}

static void rows_link(GArray *rows)
{
	g_autoptr(GHashTable) latest = g_hash_table_new(g_int64_hash, g_int64_equal);

	for (guint i = 0; i < rows->len; i++) {
		struct tree_row *row = row_at(rows, i);

		row->same_before = GPOINTER_TO_UINT(g_hash_table_lookup(latest, &row->shape)) - 1;
		row->same_after = G_MAXUINT;
		if (row->same_before != G_MAXUINT)
			row_at(rows, row->same_before)->same_after = i;
		g_hash_table_insert(latest, &row->shape, GUINT_TO_POINTER(i + 1));
	}
}

static bool item_is_line(const struct call_item *item)
{
	return item->kind == ITEM_LINE || item->kind == ITEM_RESUMED;
}

static void rows_add_line(GArray *rows, const struct call_item *item)
{
	struct tree_row *last = rows->len ? row_at(rows, rows->len - 1) : NULL;

	if (last && item_is_line(last->item) && last->item->place.file == item->place.file &&
	    last->item->place.line == item->place.line) {
		/* Only a loop on one line comes back to a column. */
		if (item->kind == ITEM_LINE &&
		    !(item->line.statement->flags & STATEMENT_CONTINUES)) {
			last->repeats += item->place.column == last->last_column;
			last->last_column = MAX(last->last_column, item->place.column);
		}
		return;
	}
	array_add(struct tree_row, rows, .item = item, .repeats = 1,
		  .last_column = item->place.column,
		  .shape = hash_add(hash_add(item->kind, item->place.file), item->place.line));
}

/* `resumed` is the line that made the call, if that is not the latest row. */
static bool rows_add_callee(GArray *rows, const struct call_item *item,
			    const struct call_item *resumed, const struct view_options *view)
{
	const struct call *callee = item->callee;
	GArray *inner = tree_rows_new(callee, view);
	int error_number;

	if (callee->inlined && !inner->len && !callee->arguments.statement) {
		g_array_unref(inner);
		return false;
	}

	uint64_t shape =
		hash_add(hash_add(ITEM_CALLEE, map_scope(callee->map, callee->scope)->function),
			 rows_shape(inner, 0, inner->len));

	call_result_class(callee, &error_number);
	if (resumed)
		rows_add_line(rows, resumed);
	array_add(struct tree_row, rows, .item = item, .inner = inner,
		  .shape = hash_add(hash_add(shape, callee->end), error_number));
	return true;
}

static bool line_is_closing_brace(const struct call *call, const struct map_place *place)
{
	const char *text = map_line_text(call->map, place->file, place->line);

	return text && g_str_equal(text + strspn(text, " \t"), "}");
}

/* The call's own row stands for its prototype and its braces. */
static bool line_is_shown(const struct call *call, const struct call_item *item,
			  const struct view_options *view)
{
	const struct map_statement *statement = item->line.statement;

	return item->place.file != MAP_NONE && !place_is_excluded(view, call->map, &item->place) &&
	       (statement->values.count || !(statement_is_heading(call->map, statement) ||
					     line_is_closing_brace(call, &item->place)));
}

GArray *tree_rows_new(const struct call *call, const struct view_options *view)
{
	GArray *rows = array_new(struct tree_row);
	const struct call_item *resumed = NULL;

	g_array_set_clear_func(rows, row_clear);
	array_each (struct call_item, item, call->items) {
		if (item->kind == ITEM_RESUMED)
			resumed = place_is_excluded(view, call->map, &item->place) ? NULL : item;
		if (item->kind == ITEM_LINE ||
		    (item->kind == ITEM_CALLEE && rows_add_callee(rows, item, resumed, view)))
			resumed = NULL;
		if (item->kind == ITEM_LINE && line_is_shown(call, item, view))
			rows_add_line(rows, item);
		if (item->kind == ITEM_OMITTED)
			array_add(struct tree_row, rows, .item = item, .shape = ITEM_OMITTED);
	}
	rows_link(rows);
	return rows;
}

bool tree_loop_find(const GArray *rows, guint first, guint end, struct tree_loop *loop)
{
	const struct tree_row *head = row_at(rows, first);

	/* One statement on several lines may come back to its first, but seldom twice. */
	if (head->item->kind != ITEM_LINE || head->same_after >= end ||
	    row_at(rows, head->same_after)->same_after >= end)
		return false;

	g_autoptr(GHashTable) by_shape = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) groups = array_new(struct iteration_group);

	loop->iterations = 0;
	for (guint next; (next = row_at(rows, first)->same_after) < end; first = next) {
		void *shape = GSIZE_TO_POINTER(rows_shape(rows, first, next));
		guint group = GPOINTER_TO_UINT(g_hash_table_lookup(by_shape, shape));

		loop->iterations++;
		if (!group) {
			group = 1 + array_add(struct iteration_group, groups, .first_row = first,
					      .end_row = next, .number = loop->iterations);
			g_hash_table_insert(by_shape, shape, GUINT_TO_POINTER(group));
		}
		g_array_index(groups, struct iteration_group, group - 1).count++;
	}
	if (groups->len == loop->iterations && loop->iterations <= MAX_PLAIN_ITERATIONS)
		return false;
	loop->groups = g_steal_pointer(&groups);
	loop->end_row = first;
	return true;
}
