#include "annotate/formats/json.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(Coverage) coverage = json_read_coverage((const char *)data, size, &error);

	g_assert_true(!coverage != !error);
	if (coverage)
		fuzz_reports(coverage);
	return 0;
}
