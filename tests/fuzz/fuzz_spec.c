#include "preprocess/spec.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup((const char *)data, size);
	g_autoptr(GError) error = NULL;
	g_autoptr(Spec) spec = spec_parse(text ?: "", &error);

	g_assert_true(!spec != !error);
	if (spec && spec->kind == SPEC_PATH)
		spec_path_matches(spec->place, "/usr/src/linux/fs/ext4/inode.c");
	return 0;
}
