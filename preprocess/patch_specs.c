#include "preprocess/patch_specs.h"

static bool directory_is_kernel_tree(const char *directory)
{
	g_autofree char *kbuild = g_build_filename(directory, "scripts/Kbuild.include", NULL);
	g_autofree char *kernel = g_build_filename(directory, "include/linux/sched.h", NULL);

	return g_file_test(kbuild, G_FILE_TEST_EXISTS) && g_file_test(kernel, G_FILE_TEST_EXISTS);
}

/* A project may have a lib/string.c too, so files that are here, outside a kernel tree, are its. */
static bool patch_is_for_program(const struct plan_options *options)
{
	const struct source_filter *filter = &options->filter;
	g_autofree char *root = filter->root ? g_strdup(filter->root) : source_default_root();

	if (options->finder.vmlinux || options->finder.kmods || directory_is_kernel_tree(root))
		return false;
	for (guint i = 0; i < filter->patch->files->len; i++)
		if (((const struct patch_file *)filter->patch->files->pdata[i])->location)
			return true;
	return false;
}

GPtrArray *patch_kernel_specs(const struct plan_options *options)
{
	const GPtrArray *files = options->filter.patch->files;
	g_autoptr(GPtrArray) specs = g_ptr_array_new_with_free_func((GDestroyNotify)spec_free);
	g_autoptr(Finder) finder =
		patch_is_for_program(options) ? NULL : finder_new(&options->finder);

	for (guint i = 0; finder && i < files->len; i++) {
		const char *path = ((const struct patch_file *)files->pdata[i])->path;
		g_autofree char *quoted = g_strdup_printf("\"%s\"", path);
		g_autoptr(Spec) spec =
			spec_has_source_suffix(path) ? spec_parse(quoted, NULL) : NULL;
		g_autoptr(GArray) matches = spec ? finder_match(finder, spec, NULL) : NULL;

		if (matches)
			g_ptr_array_add(specs, g_steal_pointer(&spec));
	}
	return specs->len ? g_steal_pointer(&specs) : NULL;
}
