/* Sorts the tables that the pass over the DWARF has filled. */
#include <string.h>

#include "debuginfo/index_build.h"

static int function_compare(const void *left, const void *right, void *builder)
{
	const struct index_function *a = left, *b = right;

	return strcmp(index_built_string(builder, a->key), index_built_string(builder, b->key));
}

static int range_compare(const void *a, const void *b)
{
	return COMPARE(((const struct index_range *)a)->address,
		       ((const struct index_range *)b)->address);
}

/* Sorts the functions, and puts each one's copies together. */
static void arrange_functions(struct index_builder *builder, const GArray *copies)
{
	GArray **tables = builder->tables;
	struct index_function *functions = (void *)tables[INDEX_FUNCTIONS]->data;
	uint32_t count = tables[INDEX_FUNCTIONS]->len, next = 0;
	g_autofree uint32_t *sorted_rows = g_new0(uint32_t, count + 1);

	for (uint32_t row = 0; row < count; row++)
		functions[row].copies.first = row;
	array_each (struct found_copy, found, copies)
		functions[found->function].copies.count++;
	g_array_sort_with_data(tables[INDEX_FUNCTIONS], function_compare, builder);
	for (uint32_t row = 0; row < count; row++) {
		struct map_span before = functions[row].copies;

		sorted_rows[before.first] = row;
		functions[row].copies = (struct map_span){ next, 0 };
		next += before.count;
	}
	g_array_set_size(tables[INDEX_COPIES], next);
	array_each (struct found_copy, found, copies) {
		struct map_span *span = &functions[sorted_rows[found->function]].copies;

		g_array_index(tables[INDEX_COPIES], struct index_copy,
			      span->first + span->count++) = found->copy;
	}
	array_each (struct index_subprogram, subprogram, tables[INDEX_SUBPROGRAMS])
		subprogram->function = sorted_rows[subprogram->function];
}

static int file_compare(const void *left, const void *right, void *builder)
{
	const struct index_file *a = left, *b = right;

	return strcmp(index_built_string(builder, a->path), index_built_string(builder, b->path));
}

static void arrange_files(struct index_builder *builder)
{
	GArray *table = builder->tables[INDEX_FILES];
	struct index_file *files = (void *)table->data;
	g_autofree uint32_t *sorted_rows = g_new0(uint32_t, table->len + 1);
	g_autofree GString **landmarks = g_new0(GString *, table->len + 1);

	/* Until it is filled in, the field carries the file's old row through the sort. */
	for (uint32_t row = 0; row < table->len; row++)
		files[row].landmarks = row;
	g_array_sort_with_data(table, file_compare, builder);
	for (uint32_t row = 0; row < table->len; row++) {
		sorted_rows[files[row].landmarks] = row;
		landmarks[row] = g_string_new(NULL);
	}
	array_each (struct index_function, function, builder->tables[INDEX_FUNCTIONS]) {
		function->file = sorted_rows[function->file];
		if (function->line)
			g_string_append_printf(landmarks[function->file], "%u %s\n", function->line,
					       index_built_string(builder, function->key));
	}
	for (uint32_t row = 0; row < table->len; row++) {
		files[row].landmarks =
			index_add_string(builder, landmarks[row]->str, landmarks[row]->len);
		g_string_free(landmarks[row], TRUE);
	}
}

void index_arrange(struct index_builder *builder, const GArray *copies)
{
	arrange_files(builder);
	arrange_functions(builder, copies);
	g_array_sort(builder->tables[INDEX_RANGES], range_compare);
}
