#include "debuginfo/index_build.h"

#include <inttypes.h>
#include <string.h>

#include "debuginfo/cache.h"
#include "debuginfo/object_private.h"
#include "lib/util/path.h"

/* Raise it with any change to what the tables hold. */
#define INDEX_VERSION 8
/* A smaller file is indexed in about the time that it takes to read a cache. */
#define MIN_CACHED_SIZE (512L * 1024)
#define STRING_STEP 64

struct index {
	struct object *object;
	struct index_header header;
	char *key; /* NULL if it is not worth caching */
	struct cache_entry *cached;
	GByteArray *built;   /* takes over from `cached` if that turns out damaged */
	GByteArray *symbols; /* what `built` was before the DWARF was read, or NULL */
};

static const size_t row_sizes[INDEX_TABLES] = {
	[INDEX_STRINGS] = 1,
	[INDEX_FILES] = sizeof(struct index_file),
	[INDEX_FUNCTIONS] = sizeof(struct index_function),
	[INDEX_COPIES] = sizeof(struct index_copy),
	[INDEX_SUBPROGRAMS] = sizeof(struct index_subprogram),
	[INDEX_RANGES] = sizeof(struct index_range),
	[INDEX_SYMBOLS] = sizeof(struct index_symbol),
	[INDEX_SYMBOL_NAMES] = sizeof(uint32_t),
};

static const uint64_t zeros[STRING_STEP / sizeof(uint64_t)];

uint32_t index_add_string(struct index_builder *builder, const char *string, size_t length)
{
	GArray *strings = builder->tables[INDEX_STRINGS];
	uint32_t offset = strings->len;

	if (!length)
		return 0;
	g_array_append_vals(strings, string, length);
	g_array_append_vals(strings, "", 1);
	return offset;
}

const char *index_built_string(const struct index_builder *builder, uint32_t offset)
{
	return builder->tables[INDEX_STRINGS]->data + offset;
}

static bool table_needs_dwarf(enum index_table table)
{
	return table != INDEX_STRINGS && table != INDEX_SYMBOLS && table != INDEX_SYMBOL_NAMES;
}

/* Starts with what has been built so far. */
static struct index_builder builder_begin(const struct index *index)
{
	struct index_builder builder = { .object = index->object };

	for (int i = 0; i < INDEX_TABLES; i++) {
		builder.tables[i] = g_array_new(FALSE, TRUE, row_sizes[i]);
		if (index->built)
			g_array_append_vals(builder.tables[i],
					    index->built->data + index->header.tables[i].offset,
					    index->header.tables[i].count);
	}
	if (index->built)
		builder.header = index->header;
	return builder;
}

static void builder_end(struct index_builder *builder, struct index *index)
{
	GByteArray *out = g_byte_array_set_size(g_byte_array_new(), sizeof(builder->header));

	for (int i = 0; i < INDEX_TABLES; i++) {
		g_autoptr(GArray) table = builder->tables[i];

		builder->header.tables[i].offset = out->len;
		builder->header.tables[i].count = table->len;
		g_byte_array_append(out, (const uint8_t *)table->data, table->len * row_sizes[i]);
		g_byte_array_append(out, (const uint8_t *)zeros, -out->len % sizeof(uint64_t));
	}
	memcpy(out->data, &builder->header, sizeof(builder->header));
	index->header = builder->header;
	index->built = out;
}

static void index_read_symbols(struct index *index)
{
	struct index_builder builder = builder_begin(index);

	g_array_set_size(builder.tables[INDEX_STRINGS], 1);
	index_add_symbols(&builder);
	builder_end(&builder, index);
	index->symbols = g_byte_array_ref(index->built);
}

bool index_is_whole(const struct index *index)
{
	return !index->built || index->built != index->symbols || !index->object->dwarf;
}

static void index_make_whole(struct index *index)
{
	if (index_is_whole(index))
		return;

	struct index_builder builder = builder_begin(index);

	index_add_functions(&builder);
	g_byte_array_unref(index->built);
	builder_end(&builder, index);
	if (index->key && !index->header.problem &&
	    cache_store(index->key, index->built->data, index->built->len))
		cache_prune();
}

/*
 * The build id is not enough: dwz, strip and objcopy keep it while they move every entry. And
 * anyone can copy it, so one user's file must not get an entry that is read for another's.
 */
static char *index_key(const struct object *object)
{
	const struct elf_file *file = object->private->debug;

	if (!object->dwarf || !*object->build_id || file->size < MIN_CACHED_SIZE)
		return NULL;
	return g_strdup_printf("index %d %d %d %u %s %" PRId64 " %" PRId64 " %" PRId64,
			       INDEX_VERSION, G_BYTE_ORDER, object->kind, file->owner,
			       object->build_id, file->size, file->modified,
			       object_symbol_file(object)->size);
}

struct index *index_open(struct object *object)
{
	struct index *index = g_new0(struct index, 1);
	const void *header = NULL;

	index->object = object;
	index->key = index_key(object);
	if (index->key)
		index->cached = cache_open(index->key);
	if (index->cached)
		header = cache_entry_bytes(index->cached, 0, sizeof(index->header));
	if (header)
		memcpy(&index->header, header, sizeof(index->header));
	else
		index_read_symbols(index);
	return index;
}

void index_free(struct index *index)
{
	if (!index)
		return;
	cache_entry_free(index->cached);
	g_clear_pointer(&index->built, g_byte_array_unref);
	g_clear_pointer(&index->symbols, g_byte_array_unref);
	g_free(index->key);
	g_free(index);
}

const struct index_header *index_header(struct index *index)
{
	index_make_whole(index);
	return &index->header;
}

uint32_t index_count(struct index *index, enum index_table table)
{
	if (table_needs_dwarf(table))
		index_make_whole(index);
	return index->header.tables[table].count;
}

/* One file always gives the same tables, so a query can go on in ones that are built afresh. */
static const void *index_rows(struct index *index, enum index_table table, uint32_t row,
			      uint32_t count)
{
	if ((uint64_t)row + count > index_count(index, table))
		return zeros;

	size_t offset = index->header.tables[table].offset + row * row_sizes[table];

	if (index->built)
		return index->built->data + offset;

	const void *rows = cache_entry_bytes(index->cached, offset, count * row_sizes[table]);

	if (rows)
		return rows;
	index_read_symbols(index);
	index_make_whole(index);
	return index_rows(index, table, row, count);
}

const char *index_string(struct index *index, uint32_t offset)
{
	uint32_t size = index_count(index, INDEX_STRINGS);

	for (size_t length = STRING_STEP; offset < size; length *= 2) {
		uint32_t within = MIN(length, size - offset);
		const char *string = index_rows(index, INDEX_STRINGS, offset, within);

		if (memchr(string, '\0', within))
			return string;
		if (within < length)
			break;
	}
	return "";
}

static const struct index_file *index_file_row(struct index *index, uint32_t row)
{
	return index_rows(index, INDEX_FILES, row, 1);
}

const char *index_file(struct index *index, uint32_t row)
{
	return index_string(index, index_file_row(index, row)->path);
}

const struct index_function *index_function(struct index *index, uint32_t row)
{
	return index_rows(index, INDEX_FUNCTIONS, row, 1);
}

const struct index_copy *index_copy(struct index *index, uint32_t row)
{
	return index_rows(index, INDEX_COPIES, row, 1);
}

const struct index_subprogram *index_subprogram(struct index *index, uint32_t row)
{
	return index_rows(index, INDEX_SUBPROGRAMS, row, 1);
}

const struct index_function *index_subprogram_function(struct index *index, uint32_t subprogram)
{
	return index_function(index, index_subprogram(index, subprogram)->function);
}

const struct index_symbol *index_symbol(struct index *index, uint32_t row)
{
	return index_rows(index, INDEX_SYMBOLS, row, 1);
}

uint32_t index_symbol_by_name(struct index *index, uint32_t place)
{
	return *(const uint32_t *)index_rows(index, INDEX_SYMBOL_NAMES, place, 1);
}

/* How many of the first `count` rows start at or before `address`, which is their first field. */
static uint32_t index_rows_up_to(struct index *index, enum index_table table, uint32_t count,
				 uint64_t address)
{
	uint32_t low = 0;

	while (low < count) {
		uint32_t middle = low + (count - low) / 2;

		if (*(const uint64_t *)index_rows(index, table, middle, 1) <= address)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

uint32_t index_symbols_up_to(struct index *index, uint64_t address)
{
	return index_rows_up_to(index, INDEX_SYMBOLS, index->header.function_symbols, address);
}

uint64_t index_past_head(struct index *index, uint64_t address)
{
	const struct index_symbol *symbol =
		index_symbol(index, index_symbols_up_to(index, address) - 1);

	return address - symbol->address < MIN(symbol->size, INDEX_MAX_HEAD)
		       ? symbol->address + symbol->size - 1
		       : address;
}

static const struct index_range *index_range_covering(struct index *index, uint64_t address)
{
	uint32_t count =
		index_rows_up_to(index, INDEX_RANGES, index_count(index, INDEX_RANGES), address);
	const struct index_range *range = index_rows(index, INDEX_RANGES, count - 1, 1);

	return address - range->address < range->size ? range : NULL;
}

uint64_t index_range_end(struct index *index, uint64_t address)
{
	const struct index_range *range = index_range_covering(index, address);

	return range ? range->address + range->size : 0;
}

uint32_t index_subprogram_at(struct index *index, uint64_t address)
{
	const struct index_range *range =
		index_range_covering(index, address)
			?: index_range_covering(index, index_past_head(index, address));

	return range ? range->subprogram : MAP_NONE;
}

static const char *index_row_name(struct index *index, enum index_table table, uint32_t row)
{
	if (table == INDEX_FILES)
		return index_file(index, row);
	if (table == INDEX_FUNCTIONS)
		return index_string(index, index_function(index, row)->key);
	return index_string(index, index_symbol(index, index_symbol_by_name(index, row))->name);
}

/* The rows whose names agree with `name` in `length` bytes. */
static struct map_span index_rows_named(struct index *index, enum index_table table,
					const char *name, size_t length)
{
	uint32_t low = 0, high = index_count(index, table);

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (strncmp(index_row_name(index, table, middle), name, length) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	while (high < index_count(index, table) &&
	       !strncmp(index_row_name(index, table, high), name, length))
		high++;
	return (struct map_span){ low, high - low };
}

struct map_span index_functions_keyed(struct index *index, const char *key)
{
	return index_rows_named(index, INDEX_FUNCTIONS, key, strlen(key) + 1);
}

struct map_span index_symbols_named(struct index *index, const char *name, bool prefix)
{
	return index_rows_named(index, INDEX_SYMBOL_NAMES, name, strlen(name) + !prefix);
}

const char *index_landmarks(struct index *index, const char *full_path)
{
	struct map_span span =
		index_rows_named(index, INDEX_FILES, full_path, strlen(full_path) + 1);

	return span.count ? index_string(index, index_file_row(index, span.first)->landmarks) : "";
}

const char *index_short_path(struct index *index, const char *full_path)
{
	return path_below(full_path, index_string(index, index_header(index)->root)) ?: full_path;
}
