#include "lib/util/output.h"

#include <elf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/util/error.h"
#include "lib/util/inode.h"

bool output_is_stdout(const char *path)
{
	return !path || g_str_equal(path, "-") || g_str_equal(path, "/dev/stdout");
}

static bool cannot_write(const char *name, int cause, GError **error)
{
	return fail(error, "cannot write %s: %s", name, g_strerror(cause));
}

static bool stream_write(FILE *stream, const char *name, const void *data, size_t size,
			 GError **error)
{
	if (stream && fwrite(data, 1, size, stream) == size && fflush(stream) == 0)
		return true;
	return errno == EPIPE || cannot_write(name, errno, error);
}

bool output_write(const char *path, const void *data, size_t size, GError **error)
{
	struct stat old;

	if (output_is_stdout(path))
		return stream_write(stdout, "standard output", data, size, error);

	bool exists = stat(path, &old) == 0;

	/* Renaming over a device or a pipe would destroy it. */
	if (exists && !S_ISREG(old.st_mode)) {
		FILE *stream = fopen(path, "we");
		bool written = stream_write(stream, path, data, size, error);

		if (stream)
			fclose(stream);
		return written;
	}
	if (g_file_set_contents_full(path, data, (gssize)size, G_FILE_SET_CONTENTS_CONSISTENT,
				     exists ? (int)(old.st_mode & 0777) : 0666, error))
		return true;
	g_prefix_error(error, "cannot write %s: ", path);
	return false;
}

static bool is_elf_file(const char *path)
{
	FILE *file = fopen(path, "re");
	char magic[SELFMAG] = "";
	bool matches =
		file && fread(magic, SELFMAG, 1, file) && memcmp(magic, ELFMAG, SELFMAG) == 0;

	if (file)
		fclose(file);
	return matches;
}

bool output_check(const char *path, GError **error)
{
	struct stat old;

	if (output_is_stdout(path))
		return true;
	if (stat(path, &old) == 0 && !S_ISREG(old.st_mode))
		return !S_ISDIR(old.st_mode) || cannot_write(path, EISDIR, error);
	/* `-x ./server -o server` is a slip that would cost the program. */
	if (is_elf_file(path))
		return fail(error, "-o %s would overwrite a program or its debuginfo", path);

	g_autofree char *directory = g_path_get_dirname(path);

	return access(directory, W_OK) == 0 || cannot_write(path, errno, error);
}

bool output_spares(const char *path, const char *input, GError **error)
{
	struct stat written, read;

	if (output_is_stdout(path) || !input || stat(path, &written) != 0 ||
	    stat(input, &read) != 0 || !inode_is_same(&read, &written))
		return true;
	return fail_usage(error, "-o %s would overwrite an input", path);
}
