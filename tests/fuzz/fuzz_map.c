/*
 * The input is taken as a map file, and as the tables inside one, which zlib's checksum would hide.
 */
#include <zlib.h>

#include "lib/map/map_file.h"
#include "tests/fuzz/fuzz.h"

#define HEADER_SIZE 16
#define HITS_SIZE 2048

static void map_try(const uint8_t *file, size_t size, const uint8_t *hits, size_t hits_size)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(Map) map = map_decode(file, size, &error);

	g_assert_true(!map != !error);
	if (!map)
		return;
	fuzz_hits(map, hits, hits_size / 8);
	fuzz_records(map, hits, hits_size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(Map) empty = map_new();
	g_autoptr(GBytes) model = map_encode(empty);
	uLongf packed_size = compressBound(size);
	g_autofree uint8_t *file = g_malloc(HEADER_SIZE + packed_size);
	uint32_t unpacked_size = GUINT32_TO_LE(size);
	size_t hits_size = MIN(size, HITS_SIZE);

	memcpy(file, g_bytes_get_data(model, NULL), HEADER_SIZE);
	memcpy(file + HEADER_SIZE - sizeof(unpacked_size), &unpacked_size, sizeof(unpacked_size));
	compress2(file + HEADER_SIZE, &packed_size, data, size, Z_NO_COMPRESSION);
	map_try(data, size, data, hits_size);
	map_try(file, HEADER_SIZE + packed_size, data + size - hits_size, hits_size);
	return 0;
}
