#include "lib/util/output_path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "lib/util/descriptor.h"
#include "lib/util/error.h"
#include "lib/util/inode.h"

/* The kernel's MAXSYMLINKS. */
#define MAX_LINKS 40

struct path_walk {
	struct output_path *resolved; /* its name is the current component */
	const char *path;
	GString *rest;
	int links;
	bool done;
};

bool output_fail(const char *path, int cause, GError **error)
{
	return fail(error, "cannot write %s: %s", path, g_strerror(cause));
}

bool output_path_is_planted(int directory, const struct stat *entry)
{
	struct stat parent;

	if (fstat(directory, &parent) != 0)
		return true;
	return parent.st_mode & S_ISVTX && parent.st_mode & (S_IWOTH | S_IWGRP) &&
	       entry->st_uid != geteuid() && entry->st_uid != parent.st_uid;
}

static bool directory_is_in_proc(int directory)
{
	struct statfs system;

	return fstatfs(directory, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

static bool directory_is(int directory, const char *path)
{
	struct stat one, other;

	return fstat(directory, &one) == 0 && stat(path, &other) == 0 &&
	       inode_is_same(&one, &other);
}

static bool walk_enter(struct path_walk *walk, const char *name, int flags)
{
	int next =
		openat(walk->resolved->directory, name, O_PATH | O_DIRECTORY | O_CLOEXEC | flags);

	if (next < 0)
		return false;
	if (walk->resolved->directory >= 0)
		close(walk->resolved->directory);
	walk->resolved->directory = next;
	return true;
}

static bool walk_finish(struct path_walk *walk, enum output_kind kind)
{
	walk->resolved->kind = kind;
	walk->done = true;
	return true;
}

/* Every descriptor that we open is close-on-exec, and none that we inherit can be. */
static bool walk_finish_at_descriptor(struct path_walk *walk, GError **error)
{
	struct output_path *resolved = walk->resolved;
	gint64 fd;

	if (!g_ascii_string_to_signed(resolved->name, 10, 0, INT_MAX, &fd, NULL) ||
	    fcntl((int)fd, F_GETFD) != 0 || (fcntl((int)fd, F_GETFL) & O_ACCMODE) == O_RDONLY ||
	    fstat((int)fd, &resolved->status) != 0)
		return fail(error, "cannot write %s: descriptor %s is not open for writing",
			    walk->path, resolved->name);
	resolved->descriptor = (int)fd;
	return walk_finish(walk, OUTPUT_DESCRIPTOR);
}

static bool walk_follow(struct path_walk *walk, int link, bool last, GError **error)
{
	struct output_path *resolved = walk->resolved;
	char target[PATH_MAX];

	if (++walk->links > MAX_LINKS)
		return output_fail(walk->path, ELOOP, error);

	/* These lead to an open file or another namespace's directory, whatever their text says. */
	if (directory_is_in_proc(resolved->directory)) {
		if (last ? fstatat(resolved->directory, resolved->name, &resolved->status, 0) != 0
			 : !walk_enter(walk, resolved->name, 0))
			return output_fail(walk->path, errno, error);
		return !last || walk_finish(walk, OUTPUT_PROC_LINK);
	}

	ssize_t length = readlinkat(link, "", target, sizeof(target));

	if (length <= 0 || (*target == '/' && !walk_enter(walk, "/", 0)))
		return output_fail(walk->path, errno, error);
	g_string_prepend_len(walk->rest, target, length);
	return true;
}

static bool walk_step(struct path_walk *walk, GError **error)
{
	struct output_path *resolved = walk->resolved;
	size_t start = strspn(walk->rest->str, "/"), length = strcspn(walk->rest->str + start, "/");

	if (!length)
		return output_fail(walk->path, start ? EISDIR : ENOENT, error);
	g_free(resolved->name);
	resolved->name = g_strndup(walk->rest->str + start, length);
	g_string_erase(walk->rest, 0, (gssize)(start + length));

	bool last = !walk->rest->len;

	if (!last && walk_enter(walk, resolved->name, O_NOFOLLOW))
		return true;
	if (last && (directory_is(resolved->directory, "/proc/self/fd") ||
		     directory_is(resolved->directory, "/proc/thread-self/fd")))
		return walk_finish_at_descriptor(walk, error);

	g_auto(Descriptor) entry =
		openat(resolved->directory, resolved->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

	if (entry < 0 && errno == ENOENT && last)
		return walk_finish(walk, OUTPUT_NEW);
	if (entry < 0 || fstat(entry, &resolved->status) != 0)
		return output_fail(walk->path, errno, error);

	mode_t mode = resolved->status.st_mode;

	if (!S_ISLNK(mode) && (!last || S_ISDIR(mode)))
		return output_fail(walk->path, last ? EISDIR : ENOTDIR, error);
	if (output_path_is_planted(resolved->directory, &resolved->status))
		return fail(error,
			    "cannot write %s: %s is a %s that another user (uid %u) put in a "
			    "shared directory\n  remove it, or choose another name",
			    walk->path, resolved->name, S_ISLNK(mode) ? "symbolic link" : "file",
			    resolved->status.st_uid);
	if (S_ISLNK(mode))
		return walk_follow(walk, entry, last, error);
	return walk_finish(walk, S_ISREG(mode) ? OUTPUT_REGULAR : OUTPUT_SPECIAL);
}

bool output_path_resolve(struct output_path *resolved, const char *path, GError **error)
{
	g_autoptr(GString) rest = g_string_new(path);
	struct path_walk walk = { .resolved = resolved, .path = path, .rest = rest };

	*resolved = (struct output_path){ .directory = AT_FDCWD, .name = g_strdup("") };
	if (!walk_enter(&walk, *path == '/' ? "/" : ".", 0))
		return output_fail(path, errno, error);
	while (!walk.done)
		if (!walk_step(&walk, error))
			return false;
	return true;
}

void output_path_clear(struct output_path *resolved)
{
	if (resolved->name && resolved->directory >= 0)
		close(resolved->directory);
	g_clear_pointer(&resolved->name, g_free);
}
