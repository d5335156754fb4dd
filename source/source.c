#include "source/source_private.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "debuginfo/package_names.h"
#include "debuginfo/spec.h"
#include "lib/util/error.h"
#include "lib/util/log.h"
#include "lib/util/path.h"
#include "source/tarball.h"

#define MAX_FILES_NAMED 3

struct sources {
	GPtrArray *directories, *tarballs;
	struct source_files *files;
	bool told_missing;
};

static bool sources_add_root(struct sources *sources, const char *root, GError **error)
{
	struct stat status;

	if (stat(root, &status))
		return fail(error, "cannot read --source %s: %s", root, g_strerror(errno));
	if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
		return fail(error, "--source %s is neither a directory nor an archive", root);
	if (S_ISREG(status.st_mode) && spec_has_source_suffix(root))
		return fail(error, "--source %s is one file\n  give the directory that it is in",
			    root);
	if (S_ISREG(status.st_mode) && !tarball_check(root, error))
		return false;
	g_ptr_array_add(S_ISDIR(status.st_mode) ? sources->directories : sources->tarballs,
			g_strdup(root));
	return true;
}

struct sources *sources_new(GPtrArray *roots, GError **error)
{
	g_autoptr(Sources) sources = g_new0(struct sources, 1);

	sources->directories = g_ptr_array_new_with_free_func(g_free);
	sources->tarballs = g_ptr_array_new_with_free_func(g_free);
	sources->files = source_files_new();
	for (guint i = 0; roots && i < roots->len; i++)
		if (!sources_add_root(sources, roots->pdata[i], error))
			return NULL;
	return g_steal_pointer(&sources);
}

void sources_free(struct sources *sources)
{
	if (!sources)
		return;
	source_files_free(sources->files);
	g_ptr_array_unref(sources->tarballs);
	g_ptr_array_unref(sources->directories);
	g_free(sources);
}

struct source_files *sources_files(const struct sources *sources)
{
	return sources->files;
}

/* A kernel's generated files are in no source package, so nothing can be done about them. */
static bool source_file_is_missed(const struct source_file *file)
{
	return !file->lines && *file->path != '<' &&
	       !(file->provenance.object->kind != OBJECT_USER && strstr(file->path, "/generated/"));
}

static void sources_tell_missing(struct sources *sources, const GPtrArray *files)
{
	const struct source_file *first = NULL;
	const char *refusal = NULL;
	unsigned int count = 0;
	bool have_kernel = false;

	for (guint i = 0; i < files->len; i++) {
		const struct source_file *file = files->pdata[i];

		have_kernel |= file->lines && file->provenance.object->kind != OBJECT_USER;
		if (source_file_is_missed(file) && !count++)
			first = file;
		if (!file->lines && !refusal)
			refusal = file->provenance.refusal;
	}
	if (!first || sources->told_missing)
		return;
	sources->told_missing = true;

	const struct object *object = first->provenance.object;
	g_autofree char *advice = object->kind == OBJECT_USER
					  ? package_advice_for_program_source(object->path)
				  : !have_kernel && object->release
					  ? package_advice_for_kernel_source(object->release)
					  : NULL;
	g_autofree char *others = g_strdup_printf(" and %u more", count - 1);

	log_notice(
		"no source for %s%s: lines are shown without their text, and judged less exactly\n  %s%s%s%spass --source DIR",
		first->path, count > 1 ? others : "", refusal ?: "", refusal ? "\n  " : "",
		advice ?: "",
		!advice						       ? ""
		: object->kind == OBJECT_USER && strstr(advice, "apt") ? ", and "
								       : ", or ");
}

static void files_tell_suspect(const GPtrArray *files)
{
	g_autoptr(GString) list = g_string_new(NULL);
	unsigned int count = 0;

	for (guint i = 0; i < files->len; i++) {
		const struct source_file *file = files->pdata[i];
		const char *from = file->provenance.found_at;

		if (!file->suspect || count++ >= MAX_FILES_NAMED)
			continue;
		if (g_str_has_suffix(from, file->provenance.relative_path))
			g_string_append_printf(list, "\n  %s: %s", from, file->provenance.doubt);
		else
			g_string_append_printf(list, "\n  %s from %s: %s", file->path, from,
					       file->provenance.doubt);
	}
	if (count > MAX_FILES_NAMED)
		g_string_append_printf(list, "\n  and %u more", count - MAX_FILES_NAMED);
	if (count)
		log_notice(
			"the source does not match the binary, so the text of lines may be wrong%s\n"
			"  pass --source DIR with the source of this build",
			list->str);
}

/* A build that was moved, or that hides its directory, is located by where its text was found. */
static void source_file_relocate(struct source_file *file)
{
	const char *found_at = file->provenance.found_at;
	g_autofree char *name = g_path_get_basename(file->full_path);
	bool is_kernels = file->provenance.object->kind != OBJECT_USER && !file->location;
	char *location = found_at && !is_kernels && path_ends_with(found_at, name)
				 ? source_locate(found_at)
				 : NULL;

	if (!location)
		return;
	g_free(file->location);
	file->location = location;
}

void sources_load(struct sources *sources, GPtrArray *all, bool quiet)
{
	g_autoptr(GPtrArray) files = g_ptr_array_new();

	for (guint i = 0; i < all->len; i++) {
		struct source_file *file = all->pdata[i];

		if (file->provenance.loaded)
			continue;
		file->provenance.loaded = true;
		g_ptr_array_add(files, file);
	}
	source_search(files, sources->directories, sources->tarballs, quiet);
	for (guint i = 0; i < files->len; i++)
		source_file_relocate(files->pdata[i]);
	if (quiet)
		return;
	sources_tell_missing(sources, files);
	files_tell_suspect(files);
}
