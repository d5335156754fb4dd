#include "lib/map/map_file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

#include "lib/map/schema.h"
#include "lib/util/error.h"
#include "lib/util/output.h"

#define MAGIC "\x89LTMAP\r\n"
#define MEMORY_FACTOR 3
#define NO_MEMORY "there is not enough memory to unpack the map"

struct header {
	char magic[8];
	uint32_t version, unpacked_size; /* little-endian */
};

static void put_number(GByteArray *out, uint64_t number)
{
	do {
		uint8_t byte = (number & 0x7f) | (number > 0x7f ? 0x80 : 0);

		g_byte_array_append(out, &byte, 1);
		number >>= 7;
	} while (number);
}

static void put_string(GByteArray *out, const char *string)
{
	g_byte_array_append(out, (const uint8_t *)string, strlen(string) + 1);
}

/* Each number is stored as its distance from the one above it, which is small and repeats. */
static void put_column(GByteArray *out, const struct map *map, const struct table *table,
		       const struct column *column)
{
	uint64_t above = 0;

	put_string(out, column->name);
	put_number(out, column_is_string(column));
	for (uint32_t row = 0; row < table_rows(table, map)->len; row++) {
		const void *cell = table_cell(table, map, row, column);

		if (column_is_string(column)) {
			put_string(out, *(const char *const *)cell);
			continue;
		}

		uint64_t number = column->type == COLUMN_WIDE ? *(const uint64_t *)cell
							      : *(const uint32_t *)cell;
		uint64_t step = number - above;

		put_number(out, step << 1 ^ -(step >> 63));
		above = number;
	}
}

GBytes *map_encode(const struct map *map)
{
	g_autoptr(GByteArray) body = g_byte_array_new();

	for (const struct table *table = map_tables; table->name; table++) {
		put_string(body, table->name);
		put_number(body, table_rows(table, map)->len);
		for (const struct column *column = table->columns; column->name; column++)
			put_column(body, map, table, column);
		put_string(body, "");
	}
	put_string(body, "");

	uLongf packed_size = compressBound(body->len);
	struct header *header = g_malloc(sizeof(*header) + packed_size);

	*header = (struct header){ .version = GUINT32_TO_LE(MAP_FORMAT_VERSION),
				   .unpacked_size = GUINT32_TO_LE(body->len) };
	memcpy(header->magic, MAGIC, sizeof(header->magic));
	compress((Bytef *)(header + 1), &packed_size, body->data, body->len);
	return g_bytes_new_take(header, sizeof(*header) + packed_size);
}

/* Once `broken`, it gives zeros and empty strings, which end every loop. */
struct cursor {
	const uint8_t *at, *end;
	uint64_t memory;
	bool broken, starved;
};

static uint64_t take_number(struct cursor *in)
{
	uint64_t number = 0;

	for (unsigned int shift = 0; !in->broken && shift < 64 && in->at < in->end; shift += 7) {
		number |= (uint64_t)(*in->at & 0x7f) << shift;
		if (!(*in->at++ & 0x80))
			return number;
	}
	in->broken = true;
	return 0;
}

static const char *take_string(struct cursor *in)
{
	const char *string = (const char *)in->at;
	const uint8_t *end = in->broken ? NULL : memchr(in->at, 0, in->end - in->at);

	if (!end) {
		in->broken = true;
		return "";
	}
	in->at = end + 1;
	return string;
}

/* A NULL `column` is one that a later release added, and is passed over. */
static void take_column(struct cursor *in, struct map *map, const struct table *table,
			const struct column *column, uint64_t rows)
{
	bool strings = take_number(in);
	uint64_t number = 0;

	in->broken |= column && rows && strings != column_is_string(column);
	for (uint32_t row = 0; row < rows && !in->broken; row++) {
		void *cell = column ? table_cell(table, map, row, column) : NULL;

		if (strings) {
			const char *string = take_string(in);

			if (cell && *string)
				*(const char **)cell = g_string_chunk_insert(map->strings, string);
			continue;
		}

		uint64_t step = take_number(in);

		number += step >> 1 ^ -(step & 1);
		if (cell && column->type == COLUMN_WIDE)
			*(uint64_t *)cell = number;
		else if (cell)
			*(uint32_t *)cell = number;
	}
}

static void table_make_empty_rows(struct map *map, const struct table *table, uint32_t rows)
{
	g_array_set_size(table_rows(table, map), rows);
	for (const struct column *column = table->columns; column->name; column++)
		for (uint32_t row = 0; row < rows; row++)
			if (column_is_string(column))
				*(const char **)table_cell(table, map, row, column) = "";
			else if (column->type == COLUMN_OPTIONAL)
				*(uint32_t *)table_cell(table, map, row, column) = MAP_NONE;
}

static const struct column *column_named(const struct table *table, const char *name)
{
	for (const struct column *column = table->columns; column && column->name; column++)
		if (g_str_equal(column->name, name))
			return column;
	return NULL;
}

/* GLib aborts when it runs out, and its arrays and a map's readers take a few times the size. */
static bool memory_is_available(uint64_t size)
{
	g_autofree void *trial = g_try_malloc(MEMORY_FACTOR * size + 1);

	return trial;
}

static void take_table(struct cursor *in, struct map *map, const char *name)
{
	const struct table *table = map_tables;
	uint64_t rows = take_number(in);

	while (table->name && !g_str_equal(table->name, name))
		table++;
	in->broken |= rows > (uint64_t)(in->end - in->at);
	if (in->broken)
		return;
	in->memory += rows * table->row_size;
	in->broken = in->memory > MAP_MAX_MEMORY_BYTES;
	if (!in->broken)
		in->broken = in->starved = !memory_is_available(in->memory + (in->end - in->at));
	if (table->name && !in->broken)
		table_make_empty_rows(map, table, rows);
	while (*(name = take_string(in)))
		take_column(in, map, table, column_named(table, name), rows);
}

static bool too_large(const char *what, unsigned int limit, GError **error)
{
	return fail(error, "the map %s more than the limit of %u MiB", what, limit >> 20);
}

static bool header_check(const struct header *header, size_t size, GError **error)
{
	if (size == 0)
		return fail(error, "the map is empty");
	if (memcmp(header->magic, MAGIC, MIN(size, sizeof(header->magic))) != 0)
		return fail(error, "this is not a linetrace map");
	if (size < sizeof(*header))
		return fail(error, "the map is cut short");
	if (GUINT32_FROM_LE(header->version) > MAP_FORMAT_VERSION)
		return fail(
			error,
			"the map has format version %u, which is newer than this linetrace reads (%u)\n"
			"  upgrade linetrace",
			GUINT32_FROM_LE(header->version), MAP_FORMAT_VERSION);
	if (header->version == 0)
		return fail(error, "the map is damaged: it has no format version");
	if (size > MAP_MAX_STORED_BYTES)
		return too_large("takes", MAP_MAX_STORED_BYTES, error);
	if (GUINT32_FROM_LE(header->unpacked_size) > MAP_MAX_UNPACKED_BYTES)
		return too_large("unpacks to", MAP_MAX_UNPACKED_BYTES, error);
	return true;
}

static bool map_fill(struct map *map, const uint8_t *data, size_t size, GError **error)
{
	struct header header = { 0 };

	if (size)
		memcpy(&header, data, MIN(size, sizeof(header)));
	if (!header_check(&header, size, error))
		return false;

	uLongf unpacked_size = GUINT32_FROM_LE(header.unpacked_size);
	g_autofree uint8_t *body = g_try_malloc(unpacked_size + 1);

	if (!body)
		return fail(error, NO_MEMORY);
	if (uncompress(body, &unpacked_size, data + sizeof(header), size - sizeof(header)) !=
		    Z_OK ||
	    unpacked_size != GUINT32_FROM_LE(header.unpacked_size))
		return fail(error, "the map is damaged or cut short: it does not unpack");

	struct cursor in = { .at = body, .end = body + unpacked_size };

	for (const char *name; *(name = take_string(&in));)
		take_table(&in, map, name);
	if (in.memory > MAP_MAX_MEMORY_BYTES)
		return too_large("needs", MAP_MAX_MEMORY_BYTES, error);
	if (in.starved)
		return fail(error, NO_MEMORY);
	if (in.broken)
		return fail(error, "the map is damaged: its tables do not parse");
	return map_check(map, error);
}

struct map *map_decode(const void *data, size_t size, GError **error)
{
	g_autoptr(Map) map = map_new();

	return map_fill(map, data, size, error) ? g_steal_pointer(&map) : NULL;
}

bool map_save(const struct map *map, const char *path, GError **error)
{
	g_autoptr(GBytes) bytes = map_encode(map);
	gsize size;
	const void *data = g_bytes_get_data(bytes, &size);
	g_autoptr(Map) loaded = map_decode(data, size, error);

	return loaded && output_write(path, data, size, error);
}

/* Reads a little past the limit at most, so that an endless or huge file is refused quickly. */
static GByteArray *read_to_limit(const char *path, GError **error)
{
	g_autoptr(GByteArray) bytes = g_byte_array_new();
	FILE *file = fopen(path, "re");
	uint8_t chunk[1 << 16];
	size_t got;

	while (file && bytes->len <= MAP_MAX_STORED_BYTES &&
	       (got = fread(chunk, 1, sizeof(chunk), file)) > 0)
		g_byte_array_append(bytes, chunk, got);

	bool read = (file && !ferror(file)) || fail(error, "%s", g_strerror(errno));

	if (file)
		fclose(file);
	return read ? g_steal_pointer(&bytes) : NULL;
}

struct map *map_load(const char *path, GError **error)
{
	g_autoptr(GByteArray) bytes = read_to_limit(path, error);
	struct map *map = bytes ? map_decode(bytes->data, bytes->len, error) : NULL;

	if (!map)
		g_prefix_error(error, "cannot load %s: ", path);
	return map;
}
