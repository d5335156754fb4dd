#include "debuginfo/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

/* A sum for each chunk lets a query check only the few pages that it reads of a large index. */
#define CHUNK 4096
#define NAME_LENGTH 40
#define KEEP_SECONDS (30L * 24 * 60 * 60)

/* An entry is its data, a sum for each chunk, and this. */
struct trailer {
	uint64_t size;
	char name[NAME_LENGTH];
};

struct cache_entry {
	GMappedFile *mapping;
	const uint8_t *data;
	size_t size;
	bool *checked;
};

static size_t chunks_in(size_t size)
{
	return (size + CHUNK - 1) / CHUNK;
}

static uint32_t chunk_sum(const uint8_t *data, size_t size, size_t chunk)
{
	return crc32(chunk + 1, data + chunk * CHUNK, MIN(CHUNK, size - chunk * CHUNK));
}

static bool is_ours_alone(int fd)
{
	struct stat status;

	return !fstat(fd, &status) && status.st_uid == geteuid() &&
	       !(status.st_mode & (S_IWGRP | S_IWOTH));
}

/* Whether `path` is ours, or would be made in a directory that is ours or everybody's. */
static bool may_create(const char *path)
{
	g_autofree char *parent = g_path_get_dirname(path);
	struct stat status;

	if (!stat(path, &status))
		return status.st_uid == geteuid() || status.st_mode & S_ISVTX;
	return !g_str_equal(parent, path) && may_create(parent);
}

/* Under `sudo -E` the environment names another user's home, which root must not write in. */
static char *cache_path(void)
{
	if (may_create(g_get_user_cache_dir()))
		return g_build_filename(g_get_user_cache_dir(), "linetrace", NULL);

	const struct passwd *user = getpwuid(geteuid());

	return user ? g_build_filename(user->pw_dir, ".cache", "linetrace", NULL) : NULL;
}

static int cache_directory(bool create)
{
	g_autofree char *path = cache_path();

	if (!path || (create && g_mkdir_with_parents(path, 0700)))
		return -1;

	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW);

	if (fd < 0 || is_ours_alone(fd))
		return fd;
	close(fd);
	return -1;
}

static char *entry_name(const char *key)
{
	char *name = g_compute_checksum_for_string(G_CHECKSUM_SHA256, key, -1);

	name[NAME_LENGTH] = '\0';
	return name;
}

static GMappedFile *entry_map(const char *name)
{
	int directory = cache_directory(false);

	if (directory < 0)
		return NULL;

	int fd = openat(directory, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);

	close(directory);
	if (fd < 0)
		return NULL;

	GMappedFile *mapping =
		is_ours_alone(fd) ? g_mapped_file_new_from_fd(fd, FALSE, NULL) : NULL;

	close(fd);
	return mapping;
}

struct cache_entry *cache_open(const char *key)
{
	g_autofree char *name = entry_name(key);
	g_autoptr(GMappedFile) mapping = entry_map(name);
	size_t length = mapping ? g_mapped_file_get_length(mapping) : 0;
	struct trailer trailer;

	if (length < sizeof(trailer))
		return NULL;

	const uint8_t *data = (const uint8_t *)g_mapped_file_get_contents(mapping);

	length -= sizeof(trailer);
	memcpy(&trailer, data + length, sizeof(trailer));
	if (trailer.size > length || memcmp(trailer.name, name, NAME_LENGTH) != 0 ||
	    trailer.size + chunks_in(trailer.size) * sizeof(uint32_t) != length)
		return NULL;

	struct cache_entry *entry = g_new(struct cache_entry, 1);

	*entry = (struct cache_entry){ g_steal_pointer(&mapping), data, trailer.size,
				       g_new0(bool, chunks_in(trailer.size)) };
	return entry;
}

void cache_entry_free(struct cache_entry *entry)
{
	if (!entry)
		return;
	g_mapped_file_unref(entry->mapping);
	g_free(entry->checked);
	g_free(entry);
}

size_t cache_entry_size(const struct cache_entry *entry)
{
	return entry->size;
}

const void *cache_entry_bytes(struct cache_entry *entry, size_t offset, size_t size)
{
	if (offset > entry->size || size > entry->size - offset)
		return NULL;
	for (size_t chunk = offset / CHUNK; chunk < chunks_in(offset + size); chunk++) {
		uint32_t sum;

		if (entry->checked[chunk])
			continue;
		memcpy(&sum, entry->data + entry->size + chunk * sizeof(sum), sizeof(sum));
		if (sum != chunk_sum(entry->data, entry->size, chunk))
			return NULL;
		entry->checked[chunk] = true;
	}
	return entry->data + offset;
}

/* There is no fsync: an entry that a crash leaves incomplete fails its sums. */
static bool entry_write(int fd, const char *name, const void *data, size_t size)
{
	struct trailer trailer = { .size = size };
	FILE *out = fdopen(fd, "w");

	if (!out) {
		close(fd);
		return false;
	}
	memcpy(trailer.name, name, NAME_LENGTH);
	fwrite(data, 1, size, out);
	for (size_t chunk = 0; chunk < chunks_in(size); chunk++)
		fwrite(&(uint32_t){ chunk_sum(data, size, chunk) }, sizeof(uint32_t), 1, out);
	fwrite(&trailer, sizeof(trailer), 1, out);

	bool failed = ferror(out);

	return !fclose(out) && !failed;
}

bool cache_store(const char *key, const void *data, size_t size)
{
	int directory = cache_directory(true);

	if (directory < 0)
		return false;

	g_autofree char *name = entry_name(key);
	g_autofree char *draft = g_strdup_printf("%s.%08x", name, g_random_int());
	int fd = openat(directory, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	bool stored = fd >= 0 && entry_write(fd, name, data, size) &&
		      !renameat(directory, draft, directory, name);

	if (fd >= 0 && !stored)
		unlinkat(directory, draft, 0);
	close(directory);
	return stored;
}

void cache_prune(void)
{
	int fd = cache_directory(false);
	DIR *directory = fd < 0 ? NULL : fdopendir(fd);
	time_t oldest = time(NULL) - KEEP_SECONDS;
	struct stat status;

	if (!directory)
		return;
	for (const struct dirent *file; (file = readdir(directory));)
		if (strspn(file->d_name, "0123456789abcdef") == NAME_LENGTH &&
		    !fstatat(fd, file->d_name, &status, AT_SYMLINK_NOFOLLOW) &&
		    MAX(status.st_atime, status.st_mtime) < oldest)
			unlinkat(fd, file->d_name, 0);
	closedir(directory);
}
