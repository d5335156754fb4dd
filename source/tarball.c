#include "source/tarball.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "debuginfo/cache.h"
#include "lib/util/error.h"
#include "lib/util/path.h"
#include "lib/util/progress.h"
#include "source/source_text.h"

typedef struct archive Archive;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Archive, archive_read_free)

struct pass {
	const char *path;
	struct stat status;
	GHashTable *wanted;
	GHashTable *left; /* the paths that are still looked for */
};

static bool fail_archive(struct archive *archive, const char *path, GError **error)
{
	return fail(error, "cannot read %s as a source archive: %s", path,
		    archive_error_string(archive) ?: "it is damaged");
}

static struct archive *tarball_open(const char *path, GError **error)
{
	g_autoptr(Archive) archive = archive_read_new();

	archive_read_support_filter_gzip(archive);
	archive_read_support_filter_bzip2(archive);
	archive_read_support_filter_xz(archive);
	archive_read_support_filter_zstd(archive);
	archive_read_support_format_tar(archive);
	archive_read_support_format_zip(archive);
	if (archive_read_open_filename(archive, path, 1 << 20) == ARCHIVE_OK)
		return g_steal_pointer(&archive);
	fail_archive(archive, path, error);
	return NULL;
}

bool tarball_check(const char *path, GError **error)
{
	g_autoptr(Archive) archive = tarball_open(path, error);

	return archive;
}

static char *pass_key(const struct pass *pass, const char *name)
{
	g_autofree char *base = g_path_get_basename(pass->path);

	return g_strdup_printf("source %s %jd %jd.%ld %s", base, (intmax_t)pass->status.st_size,
			       (intmax_t)pass->status.st_mtime, pass->status.st_mtim.tv_nsec, name);
}

/* An empty entry records that the archive lacks the file, as it does every generated one. */
static bool pass_recall(struct pass *pass, const char *name, GBytes **bytes)
{
	g_autofree char *key = pass_key(pass, name);
	g_autoptr(CacheEntry) entry = cache_open(key);
	const void *data = entry ? cache_entry_bytes(entry, 0, cache_entry_size(entry)) : NULL;

	if (data && cache_entry_size(entry))
		*bytes = g_bytes_new(data, cache_entry_size(entry));
	return data;
}

static bool pass_remember(struct pass *pass, const char *name, const void *data, size_t size)
{
	g_autofree char *key = pass_key(pass, name);

	return cache_store(key, data, size);
}

/* The wanted path that a member is, with or without a top directory. */
static char *pass_name_for(struct pass *pass, struct archive_entry *member)
{
	g_autofree char *path = path_normalise(archive_entry_pathname(member) ?: "");
	const char *below = strchr(path, '/');

	if (archive_entry_filetype(member) != AE_IFREG || archive_entry_size(member) <= 0 ||
	    archive_entry_size(member) > (la_int64_t)SOURCE_MAX_MIB << 20)
		return NULL;
	if (g_hash_table_contains(pass->left, path))
		return g_steal_pointer(&path);
	return below && g_hash_table_contains(pass->left, below + 1) ? g_strdup(below + 1) : NULL;
}

static bool pass_take(struct pass *pass, struct archive *archive, struct archive_entry *member)
{
	g_autofree char *name = pass_name_for(pass, member);

	if (!name)
		return true;

	size_t size = archive_entry_size(member);
	g_autofree char *data = g_malloc(size);

	if (archive_read_data(archive, data, size) != (la_ssize_t)size)
		return false;
	pass_remember(pass, name, data, size);
	g_hash_table_remove(pass->left, name);
	if (g_hash_table_contains(pass->wanted, name))
		g_hash_table_insert(pass->wanted, g_steal_pointer(&name),
				    g_bytes_new_take(g_steal_pointer(&data), size));
	return true;
}

static bool pass_run(struct pass *pass, GError **error)
{
	g_autoptr(Archive) archive = tarball_open(pass->path, error);
	g_autofree char *doing = g_strconcat("reading ", pass->path, NULL);
	g_auto(Progress) progress = progress_begin(doing, pass->status.st_size);
	struct archive_entry *member;
	GHashTableIter absent;
	void *name;

	if (!archive)
		return false;
	while (g_hash_table_size(pass->left)) {
		int status = archive_read_next_header(archive, &member);

		if (status == ARCHIVE_EOF)
			break;
		if (status < ARCHIVE_WARN || !pass_take(pass, archive, member))
			return fail_archive(archive, pass->path, error);
		progress_update(&progress, archive_filter_bytes(archive, -1));
	}
	g_hash_table_iter_init(&absent, pass->left);
	while (g_hash_table_iter_next(&absent, &name, NULL))
		pass_remember(pass, name, "", 0);
	return true;
}

bool tarball_read(const char *path, GHashTable *wanted,
		  void (*likely)(void *context, GHashTable *set), void *context, GError **error)
{
	g_autoptr(GHashTable) left = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct pass pass = { .path = path, .wanted = wanted, .left = left };
	GHashTableIter each;
	void *name;

	if (stat(path, &pass.status))
		return fail(error, "cannot read %s: %s", path, g_strerror(errno));
	g_hash_table_iter_init(&each, wanted);
	while (g_hash_table_iter_next(&each, &name, NULL)) {
		GBytes *bytes = NULL;

		if (!pass_recall(&pass, name, &bytes))
			g_hash_table_add(left, g_strdup(name));
		g_hash_table_iter_replace(&each, bytes);
	}
	if (!g_hash_table_size(left))
		return true;

	/* Reading on for the likely files is a waste unless they can be kept. */
	if (pass_remember(&pass, "", "", 0))
		likely(context, left);
	return pass_run(&pass, error);
}
