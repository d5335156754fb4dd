/* Looks for source files in each place that they may be, the most trusted first. */
#include <fcntl.h>
#include <string.h>

#include "debuginfo/debug_file.h"
#include "debuginfo/index.h"
#include "lib/util/descriptor.h"
#include "lib/util/error.h"
#include "lib/util/log.h"
#include "lib/util/path.h"
#include "source/source_private.h"
#include "source/source_text.h"
#include "source/tarball.h"

static bool source_file_is_settled(const struct source_file *file)
{
	return file->lines && !file->suspect;
}

/* The first text stays, unless it is suspect and a later one is not. */
static void source_file_offer(struct source_file *file, GBytes *bytes, const char *from,
			      int64_t modified)
{
	if (!bytes || source_file_is_settled(file))
		return;

	g_autoptr(GPtrArray) lines = source_split(bytes);
	const char *doubt = source_doubt(file, bytes, lines, modified);

	if (doubt && file->lines)
		return;
	g_clear_pointer(&file->lines, g_ptr_array_unref);
	g_free(file->provenance.found_at);
	file->lines = g_steal_pointer(&lines);
	file->suspect = doubt;
	file->recoded =
		!g_utf8_validate_len(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), NULL);
	file->provenance.doubt = doubt;
	file->provenance.found_at = g_strdup(from);
}

/* `base` is a --source directory, or NULL. */
static void source_file_try_below(struct source_file *file, const char *base, const char *path)
{
	struct source_provenance *provenance = &file->provenance;
	g_autofree char *refusal = NULL;
	int64_t modified = 0;

	if (source_file_is_settled(file))
		return;

	g_autofree char *joined = g_build_filename(base ?: "", path, NULL);
	g_auto(Descriptor) fd = file_access_open(provenance->object->access, base, path, &refusal);
	g_autoptr(GBytes) bytes = fd < 0 ? NULL : source_read(fd, &modified);

	if (refusal && !provenance->refusal)
		provenance->refusal = g_strdup_printf("%s is left unread: %s", joined, refusal);

	/* A copy's time says nothing, nor does a system header's, which a package sets. */
	bool original = g_str_equal(joined, provenance->build_path) && *file->path != '/' &&
			!path_below(joined, "/usr");

	source_file_offer(file, bytes, joined, original ? modified : 0);
}

static void source_file_try(struct source_file *file, const char *directory, const char *path)
{
	g_autofree char *joined = g_build_filename(directory, path, NULL);

	source_file_try_below(file, NULL, joined);
}

/*
 * The paths that the file may have under a root, longest first. A kernel's tree has many files of
 * one name, so there the whole path must fit; so must most of a system header's.
 */
static GPtrArray *path_tails(const struct object *object, const char *whole, const char *relative)
{
	GPtrArray *tails = g_ptr_array_new();

	if (object->kind != OBJECT_USER && *relative != '/') {
		g_ptr_array_add(tails, (char *)relative);
		return tails;
	}
	for (const char *tail = whole; tail; tail = strchr(tail, '/')) {
		tail += *tail == '/';
		if (!g_str_has_prefix(tail, "../"))
			g_ptr_array_add(tails, (char *)tail);
		if (path_below(relative, "/usr"))
			break;
	}
	return tails;
}

static GPtrArray *source_file_tails(const struct source_file *file)
{
	const struct source_provenance *provenance = &file->provenance;

	return path_tails(provenance->object, provenance->build_path, provenance->relative_path);
}

static void source_file_try_roots(struct source_file *file, const GPtrArray *directories)
{
	g_autoptr(GPtrArray) tails = source_file_tails(file);

	/* A shorter tail is another file, unless a checksum can show that it is this one. */
	for (guint i = 0; i < tails->len && (!file->lines || file->provenance.entry.md5); i++)
		for (guint root = 0; root < directories->len; root++)
			source_file_try_below(file, directories->pdata[root], tails->pdata[i]);
}

/* "6.1" of "6.1.0-59-cloud-amd64", and with `parts` 3, "6.1.0". */
static char *release_start(const char *release, int parts)
{
	const char *end = release;

	for (; parts && *end; parts--)
		end += (end > release) + strspn(end + (end > release), G_CSET_DIGITS);
	return g_strndup(release, end - release);
}

static void source_file_try_installed(struct source_file *file)
{
	const struct source_provenance *provenance = &file->provenance;
	const struct object *object = provenance->object;
	const char *release = object->release;
	const char *root = file_access_root(object->access);

	if (*provenance->build_path == '/') {
		source_file_try(file, root, provenance->build_path);
	} else {
		/* The build hid its directory, which is often where the program still is. */
		source_file_try(file, object->directory, provenance->relative_path);
		if (object->kind == OBJECT_USER && !file->lines && !*root)
			source_file_try(file, ".", provenance->relative_path);
	}
	if (!release || *file->path == '/' || source_file_is_settled(file))
		return;

	g_autofree char *series = release_start(release, 2), *version = release_start(release, 3);
	const char *const formats[][3] = { { "/usr/src/linux-source-", series, "" },
					   { "/usr/src/linux-source-", version, "" },
					   { "/lib/modules/", release, "/source" },
					   { "/lib/modules/", release, "/build" } };

	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
		g_autofree char *tree =
			g_strconcat(formats[i][0], formats[i][1], formats[i][2], NULL);

		source_file_try(file, tree, provenance->relative_path);
	}
}

static void source_file_try_servers(struct source_file *file)
{
	const struct source_provenance *provenance = &file->provenance;

	if (source_file_is_settled(file))
		return;

	g_autofree char *fetched =
		debuginfo_fetch_source(provenance->object->build_id, provenance->build_path);
	g_auto(Descriptor) fd = fetched ? open(fetched, O_RDONLY | O_CLOEXEC) : -1;
	int64_t modified;
	g_autoptr(GBytes) bytes = fd < 0 ? NULL : source_read(fd, &modified);

	source_file_offer(file, bytes, fetched, 0);
}

static void add_object_paths(const struct object *object, GHashTable *set)
{
	struct index *index = object->index;

	for (uint32_t row = 0; row < index_count(index, INDEX_FILES); row++) {
		const char *path = index_file(index, row);
		g_autoptr(GPtrArray) tails =
			path_tails(object, path, index_short_path(index, path));

		for (guint i = 0; i < tails->len; i++)
			g_hash_table_add(set, g_strdup(tails->pdata[i]));
	}
}

/* The next run will want other files of the same objects. */
static void add_likely_paths(void *context, GHashTable *set)
{
	const GPtrArray *files = context;
	g_autoptr(GHashTable) objects = g_hash_table_new(NULL, NULL);

	for (guint i = 0; i < files->len; i++) {
		const struct source_file *file = files->pdata[i];

		if (g_hash_table_add(objects, file->provenance.object))
			add_object_paths(file->provenance.object, set);
	}
}

static void files_try_tarball(const GPtrArray *all, const char *tarball, bool quiet)
{
	g_autoptr(GHashTable) wanted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
							     (GDestroyNotify)g_bytes_unref);
	g_autoptr(GPtrArray) files = g_ptr_array_new();
	g_autoptr(GError) error = NULL;

	for (guint i = 0; i < all->len; i++) {
		struct source_file *file = all->pdata[i];
		g_autoptr(GPtrArray) tails = source_file_tails(file);

		if (file->lines)
			continue;
		g_ptr_array_add(files, file);
		for (guint tail = 0; tail < tails->len; tail++)
			g_hash_table_insert(wanted, g_strdup(tails->pdata[tail]), NULL);
	}
	if (!tarball_read(tarball, wanted, add_likely_paths, files, &error) && !quiet)
		log_notice("%s", error->message);
	for (guint i = 0; i < files->len; i++) {
		struct source_file *file = files->pdata[i];
		g_autoptr(GPtrArray) tails = source_file_tails(file);

		for (guint tail = 0; tail < tails->len && !file->lines; tail++)
			source_file_offer(file, g_hash_table_lookup(wanted, tails->pdata[tail]),
					  tarball, 0);
	}
}

static void files_try_distribution(const GPtrArray *all, bool quiet)
{
	g_autoptr(GPtrArray) files = g_ptr_array_new();
	const char *release = NULL;

	for (guint i = 0; i < all->len; i++) {
		struct source_file *file = all->pdata[i];

		if (!file->lines && file->provenance.object->release) {
			release = file->provenance.object->release;
			g_ptr_array_add(files, file);
		}
	}
	if (!release)
		return;

	g_autofree char *series = release_start(release, 2), *version = release_start(release, 3);
	g_autofree char *debian = g_strdup_printf("/usr/src/linux-source-%s.tar.xz", series);
	g_autofree char *ubuntu = g_strdup_printf("/usr/src/linux-source-%s.tar.bz2", version);

	if (g_file_test(debian, G_FILE_TEST_IS_REGULAR))
		files_try_tarball(files, debian, quiet);
	else if (g_file_test(ubuntu, G_FILE_TEST_IS_REGULAR))
		files_try_tarball(files, ubuntu, quiet);
}

void source_search(const GPtrArray *files, const GPtrArray *directories, const GPtrArray *tarballs,
		   bool quiet)
{
	for (guint i = 0; i < files->len; i++)
		source_file_try_roots(files->pdata[i], directories);
	for (guint i = 0; i < tarballs->len; i++)
		files_try_tarball(files, tarballs->pdata[i], quiet);
	for (guint i = 0; i < files->len; i++) {
		struct source_file *file = files->pdata[i];

		/* What the user pointed at is used even if it is suspect: they are told. */
		if (file->lines)
			continue;
		source_file_try_installed(file);
		source_file_try_servers(file);
	}
	files_try_distribution(files, quiet);
}
