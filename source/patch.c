#include "source/patch.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "debuginfo/file_access.h"
#include "debuginfo/source_file.h"
#include "debuginfo/spec.h"
#include "lib/util/array.h"
#include "lib/util/descriptor.h"
#include "lib/util/error.h"
#include "lib/util/path.h"
#include "source/source_text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
/* Long lines are cut at SOURCE_MAX_LINE, one byte sooner in a diff than in the source. */
#define COMPARED_LENGTH (SOURCE_MAX_LINE - 16)

static GBytes *diff_read(const char *path, const char *name, GError **error)
{
	FILE *stream = g_str_equal(path, "-") ? stdin : fopen(path, "re");
	g_autoptr(GByteArray) data = g_byte_array_new();
	guint8 piece[1 << 16];
	size_t size = 0;

	while (stream && data->len <= PATCH_MAX_MIB << 20 &&
	       (size = fread(piece, 1, sizeof(piece), stream)))
		g_byte_array_append(data, piece, size);

	bool is_read = (stream && !ferror(stream)) ||
		       fail(error, "cannot read %s: %s", name, g_strerror(errno));

	if (stream && stream != stdin)
		fclose(stream);
	if (is_read && data->len > PATCH_MAX_MIB << 20)
		is_read = fail(error, "%s: a diff may have at most %d MiB", name, PATCH_MAX_MIB);
	return is_read ? g_byte_array_free_to_bytes(g_steal_pointer(&data)) : NULL;
}

struct patch *patch_load(const char *path, const char *root, GError **error)
{
	const char *name = g_str_equal(path, "-") ? "standard input" : path;
	g_autoptr(GBytes) diff = diff_read(path, name, error);
	struct patch *patch = diff ? patch_parse(name, diff, error) : NULL;

	for (guint i = 0; patch && i < patch->files->len; i++) {
		struct patch_file *file = patch->files->pdata[i];
		g_autofree char *under_root = g_canonicalize_filename(file->path, root);

		file->location = source_locate(under_root) ?: source_locate(file->path);
	}
	return patch;
}

const struct patch_file *patch_find(const struct patch *patch, const char *path,
				    const char *location)
{
	const struct patch_file *best = NULL;
	int is_here = -1;

	for (guint i = 0; i < patch->files->len; i++) {
		const struct patch_file *file = patch->files->pdata[i];

		if (!g_strcmp0(file->location, location))
			return file;
		if (!path_ends_with(file->path, path) && !path_ends_with(path, file->path) &&
		    !path_ends_with(location, file->path))
			continue;
		if (is_here < 0)
			is_here = *location && g_file_test(location, G_FILE_TEST_EXISTS);
		if (is_here && file->location)
			continue;
		/* A kernel's paths are whole, and many of them end like another. */
		if (!*location && path_ends_with(path, file->path) &&
		    !g_str_equal(path, file->path) && file->location)
			continue;
		if (!best || g_str_equal(file->path, path) ||
		    (!g_str_equal(best->path, path) && strlen(file->path) > strlen(best->path)))
			best = file;
	}
	return best;
}

GPtrArray *patch_file_read(const struct patch_file *file)
{
	g_autoptr(FileAccess) access = file_access_new("");
	g_autofree char *refusal = NULL;
	g_auto(Descriptor) fd =
		file->location ? file_access_open(access, NULL, file->location, &refusal) : -1;
	int64_t modified = 0;
	g_autoptr(GBytes) bytes = fd >= 0 ? source_read(fd, &modified) : NULL;

	return bytes ? source_split(bytes) : NULL;
}

bool patch_file_changes(const struct patch_file *file, uint32_t first, uint32_t last)
{
	const struct patch_line *lines = (const struct patch_line *)(void *)file->lines->data;
	guint low = 0, high = file->lines->len;

	while (low < high) {
		guint middle = low + (high - low) / 2;

		if (lines[middle].line < first)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < file->lines->len && lines[low].line <= last; low++)
		if (lines[low].changed)
			return true;
	return false;
}

/* White space is passed over, since `git diff -w` and mailers change it. */
static bool texts_are_alike(const char *a, const char *b)
{
	a += g_str_has_prefix(a, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
	for (const char *start = a; a - start < COMPARED_LENGTH; a++, b++) {
		a += strspn(a, " \t");
		b += strspn(b, " \t");
		if (*a != *b || !*a)
			return *a == *b;
	}
	return true;
}

bool patch_check_line(const struct patch *patch, const struct patch_file *file,
		      const struct patch_line *line, const char *text, GError **error)
{
	if (text && texts_are_alike(line->text, text))
		return true;
	return fail(error,
		    "the diff does not fit the source at %s:%u (line %u of %s)\n"
		    "  the diff has:   %.200s\n"
		    "  the source has: %.200s\n"
		    "  give a diff that ends with the source of this build",
		    file->path, line->line, line->diff_line, patch->name, line->text,
		    text ?: "no such line");
}

bool patch_check_file(const struct patch *patch, const struct patch_file *file,
		      const GPtrArray *source, GError **error)
{
	array_each (struct patch_line, line, file->lines)
		if (!patch_check_line(patch, file, line,
				      line->line <= source->len ? source->pdata[line->line - 1]
								: NULL,
				      error))
			return false;
	return true;
}

bool patch_check_on_disk(const struct patch *patch, GError **error)
{
	for (guint i = 0; i < patch->files->len; i++) {
		const struct patch_file *file = patch->files->pdata[i];
		g_autoptr(GPtrArray) source =
			spec_has_source_suffix(file->path) ? patch_file_read(file) : NULL;

		if (source && !patch_check_file(patch, file, source, error))
			return false;
	}
	return true;
}
