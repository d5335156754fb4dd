#include "lib/util/array.h"
#include "source/patch.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(GBytes) diff = g_bytes_new(data, size);
	g_autoptr(Patch) patch = patch_parse("diff", diff, &error);

	g_assert_true(!patch != !error);
	for (guint i = 0; patch && i < patch->files->len; i++) {
		const struct patch_file *file = patch->files->pdata[i];
		uint32_t previous = 0;

		array_each (struct patch_line, line, file->lines) {
			g_assert_cmpuint(line->line, >, previous);
			previous = line->line;
		}
		patch_check_file(patch, file, patch->text, NULL);
	}
	return 0;
}
