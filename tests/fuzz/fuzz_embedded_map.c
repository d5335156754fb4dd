/* The input is an embedded map's text, then a NUL and the hits to walk its map with. */
#include "lib/map/embedded_map.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	size_t length = strnlen((const char *)data, size);
	g_autoptr(GError) error = NULL;
	g_autoptr(Map) map = embedded_map_decode((const char *)data, length, &error);

	g_assert_true(!map != !error);
	if (map)
		fuzz_hits(map, data + length, size - length);
	return 0;
}
