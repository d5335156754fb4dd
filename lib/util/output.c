#include "lib/util/output.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "lib/util/descriptor.h"
#include "lib/util/error.h"
#include "lib/util/inode.h"
#include "lib/util/output_path.h"

/* Nothing tells a writer that a FIFO has gained a reader, except a blocking open(). */
#define RETRY_MS 20
/* A run that a signal ended still writes its result, so a reader gets this long to come. */
#define GRACE_MS 1000
#define ACL_ATTRIBUTE "system.posix_acl_access"

struct output {
	char *path; /* for messages */
	struct output_path target;
	int fd;
	char *draft; /* the temporary name of `fd` in the target's directory, if it has one */
	bool published;
	bool holds_earlier; /* the earlier file is in the private directory */
	char *scratch_name, *scratch_path;
	int scratch_parent, scratch;
	char *staged;
};

static unsigned int (*signal_counter)(void);

void output_set_signal_counter(unsigned int (*count)(void))
{
	signal_counter = count;
}

static unsigned int signals_received(void)
{
	return signal_counter ? signal_counter() : 0;
}

bool output_is_stdout(const char *path)
{
	return !path || g_str_equal(path, "-") || g_str_equal(path, "/dev/stdout");
}

static bool target_is_replaced(const struct output_path *target)
{
	return target->kind == OUTPUT_NEW || target->kind == OUTPUT_REGULAR;
}

static bool target_is_elf(const struct output_path *target)
{
	g_auto(Descriptor) fd =
		openat(target->directory, target->name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	char magic[SELFMAG];

	return fd >= 0 && read(fd, magic, SELFMAG) == SELFMAG &&
	       memcmp(magic, ELFMAG, SELFMAG) == 0;
}

static bool target_is_mount_point(const struct output_path *target)
{
	struct statx status;

	return statx(target->directory, target->name, AT_SYMLINK_NOFOLLOW, 0, &status) == 0 &&
	       status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

static bool target_find(struct output_path *target, const char *path, GError **error)
{
	if (!output_path_resolve(target, path, error))
		return false;
	if (target->kind == OUTPUT_DESCRIPTOR)
		return true;
	if (target_is_replaced(target) && faccessat(target->directory, ".", W_OK, AT_EACCESS) != 0)
		return output_fail(path, errno, error);
	if (target->kind == OUTPUT_NEW)
		return true;
	/* `-x ./server -o server` is a slip that would cost the program. */
	if (S_ISREG(target->status.st_mode) && target_is_elf(target))
		return fail(error, "-o %s would overwrite a program or its debuginfo", path);
	if (target->kind == OUTPUT_REGULAR && target_is_mount_point(target))
		return fail(error,
			    "cannot replace %s: it is a mount point\n"
			    "  mount its directory instead, or redirect standard output to it",
			    path);
	if (S_ISDIR(target->status.st_mode))
		return output_fail(path, EISDIR, error);
	return faccessat(target->directory, target->name, W_OK, AT_EACCESS) == 0 ||
	       output_fail(path, errno, error);
}

bool output_check(const char *path, GError **error)
{
	g_auto(OutputPath) target = { 0 };

	return output_is_stdout(path) || target_find(&target, path, error);
}

bool output_spares(const char *path, const char *input, GError **error)
{
	struct stat written, read;

	if (output_is_stdout(path) || !input || stat(path, &written) != 0 ||
	    stat(input, &read) != 0 || !inode_is_same(&read, &written))
		return true;
	return fail_usage(error, "-o %s would overwrite an input", path);
}

static char *temporary_name(void)
{
	return g_strdup_printf(".linetrace-%08x%08x", g_random_int(), g_random_int());
}

static bool output_interrupted(const struct output *output, GError **error)
{
	return fail_with(error, ERROR_INTERRUPTED, "interrupted while waiting for a reader of %s",
			 output->path);
}

static bool output_open_in_place(struct output *output, GError **error)
{
	const struct output_path *target = &output->target;
	int flags = O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC |
		    (target->kind == OUTPUT_SPECIAL ? O_NOFOLLOW : O_APPEND);
	int grace = signals_received() ? GRACE_MS : 0;
	struct stat opened;

	while ((output->fd = openat(target->directory, target->name, flags)) < 0) {
		if (errno != ENXIO || !S_ISFIFO(target->status.st_mode))
			return output_fail(output->path, errno, error);
		if (signals_received() && (grace -= RETRY_MS) < 0)
			return output_interrupted(output, error);
		poll(NULL, 0, RETRY_MS);
	}
	return (fstat(output->fd, &opened) == 0 && inode_is_same(&opened, &target->status)) ||
	       fail(error, "cannot write %s: it was replaced while we opened it", output->path);
}

/* A file with no name leaves nothing behind if we are killed. Naming it later needs /proc. */
static bool output_open_draft(struct output *output, GError **error)
{
	int directory = output->target.directory;
	mode_t mode = output->target.kind == OUTPUT_NEW ? 0666 : 0600;

	if (access("/proc/self/fd", X_OK) == 0)
		output->fd = openat(directory, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
	if (output->fd >= 0)
		return true;

	g_autofree char *name = temporary_name();

	output->fd = openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (output->fd < 0)
		return output_fail(output->path, errno, error);
	output->draft = g_steal_pointer(&name);
	return true;
}

struct output *output_open(const char *path, GError **error)
{
	g_autoptr(Output) output = g_new(struct output, 1);
	struct output_path *target = &output->target;
	bool opened;

	*output = (struct output){ .fd = -1, .scratch_parent = -1, .scratch = -1 };
	output->path = g_strdup(output_is_stdout(path) ? "standard output" : path);
	if (output_is_stdout(path))
		*target = (struct output_path){ .kind = OUTPUT_DESCRIPTOR,
						.descriptor = STDOUT_FILENO };
	else if (!target_find(target, path, error))
		return NULL;
	if (target->kind == OUTPUT_DESCRIPTOR) {
		/* Opening it again would lose its offset, and fails for a socket. */
		fflush(stdout);
		output->fd = target->descriptor;
		opened = true;
	} else if (target_is_replaced(target)) {
		opened = output_open_draft(output, error);
	} else {
		opened = output_open_in_place(output, error);
	}
	return opened ? g_steal_pointer(&output) : NULL;
}

int output_fd(const struct output *output)
{
	return output->fd;
}

/* A pipe that polls as writable takes PIPE_BUF bytes without blocking, so signals are seen. */
static bool output_append(struct output *output, const char *data, size_t size, GError **error)
{
	struct pollfd ready = { .fd = output->fd, .events = POLLOUT };
	unsigned int signals = signals_received();
	struct stat status;
	size_t most = fstat(output->fd, &status) == 0 && S_ISREG(status.st_mode) ? size : PIPE_BUF;

	while (size) {
		if (poll(&ready, 1, GRACE_MS) <= 0) {
			if (signals_received() != signals)
				return output_interrupted(output, error);
			continue;
		}

		ssize_t written = write(output->fd, data, MIN(size, most));

		if (written < 0 && errno != EAGAIN && errno != EINTR)
			return errno == EPIPE || output_fail(output->path, errno, error);
		data += MAX(written, 0);
		size -= MAX(written, 0);
	}
	return true;
}

/* Where the group cannot be kept, its rights must not pass to ours. */
static void file_inherit_access(int fd, int earlier, const struct stat *status)
{
	g_autofree char *path = descriptor_path(earlier);
	g_autofree char *acl = g_malloc(XATTR_SIZE_MAX);
	ssize_t acl_size = getxattr(path, ACL_ATTRIBUTE, acl, XATTR_SIZE_MAX);
	bool same_group = fchown(fd, -1, status->st_gid) == 0;
	mode_t mode = status->st_mode & 0777;

	if (acl_size > 0)
		fsetxattr(fd, ACL_ATTRIBUTE, acl, acl_size, 0);
	else
		fremovexattr(fd, ACL_ATTRIBUTE);
	fchmod(fd, same_group ? mode : (mode & ~S_IRWXG) | (mode & S_IRWXO) << 3);
	(void)!fchown(fd, status->st_uid, -1);
}

/* Readies `fd` to take the place of `name`, which may have changed during a long run. */
static bool output_prepare_replacing(struct output *output, int fd, const char *name,
				     GError **error)
{
	int directory = output->target.directory;
	g_auto(Descriptor) earlier = openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;

	if (earlier < 0 || fstat(earlier, &status) != 0 || S_ISLNK(status.st_mode) ||
	    output_path_is_planted(directory, &status))
		return true;
	if (!S_ISREG(status.st_mode))
		return fail(error, "cannot write %s: %s is no longer a regular file", output->path,
			    name);
	file_inherit_access(fd, earlier, &status);
	/* Some file systems report a full disk only now. */
	return fsync(fd) == 0 || errno == EINVAL || output_fail(output->path, errno, error);
}

static bool output_name_draft(struct output *output, GError **error)
{
	if (output->draft)
		return true;

	g_autofree char *name = temporary_name(), *unnamed = descriptor_path(output->fd);

	if (linkat(AT_FDCWD, unnamed, output->target.directory, name, AT_SYMLINK_FOLLOW) != 0)
		return output_fail(output->path, errno, error);
	output->draft = g_steal_pointer(&name);
	return true;
}

static bool output_rename_draft(struct output *output, GError **error)
{
	const struct output_path *target = &output->target;

	if (renameat(target->directory, output->draft, target->directory, target->name) != 0)
		return output_fail(output->path, errno, error);
	g_clear_pointer(&output->draft, g_free);
	return true;
}

const char *output_name_scratch(struct output *output, const char *name)
{
	if (output->scratch_name)
		return output->scratch_path;
	output->scratch_parent = target_is_replaced(&output->target)
					 ? fcntl(output->target.directory, F_DUPFD_CLOEXEC, 0)
					 : open(g_get_tmp_dir(), O_PATH | O_DIRECTORY | O_CLOEXEC);

	g_autofree char *link = descriptor_path(output->scratch_parent);
	g_autofree char *parent = g_file_read_link(link, NULL);

	output->scratch_name = g_strdup(name);
	output->scratch_path = g_build_filename(parent ?: ".", name, NULL);

	g_autofree char *draft = g_strconcat(name, OUTPUT_DRAFT_SUFFIX, NULL);

	if (output->draft && renameat2(output->target.directory, output->draft,
				       output->target.directory, draft, RENAME_NOREPLACE) == 0) {
		g_free(output->draft);
		output->draft = g_steal_pointer(&draft);
	}
	return output->scratch_path;
}

static bool output_make_scratch(struct output *output, GError **error)
{
	g_autofree char *name = temporary_name();
	struct stat made, draft = { .st_uid = geteuid() };

	output_name_scratch(output, name);
	if (mkdirat(output->scratch_parent, output->scratch_name, 0700) != 0)
		return output_fail(output->path, errno, error);

	g_auto(Descriptor) scratch = openat(output->scratch_parent, output->scratch_name,
					    O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	/*
	 * The parent's owner could swap in a directory of their own. Some file systems give what we
	 * make to another user, so the draft shows which owner to expect.
	 */
	if (target_is_replaced(&output->target))
		fstat(output->fd, &draft);
	if (scratch < 0 || fstat(scratch, &made) != 0 || made.st_uid != draft.st_uid)
		return fail(error, "cannot write %s: %s was replaced while we opened it",
			    output->path, output->scratch_path);
	output->scratch = scratch;
	scratch = -1;
	return true;
}

bool output_publish(struct output *output, GError **error)
{
	const struct output_path *target = &output->target;

	if (!target_is_replaced(target) || output->published)
		return true;
	if (!output_prepare_replacing(output, output->fd, target->name, error) ||
	    !output_name_draft(output, error))
		return false;
	if (target->kind == OUTPUT_REGULAR) {
		if (!output_make_scratch(output, error))
			return false;
		output->holds_earlier = renameat(target->directory, target->name, output->scratch,
						 target->name) == 0;
		if (!output->holds_earlier && errno != ENOENT)
			return output_fail(output->path, errno, error);
	}
	output->published = output_rename_draft(output, error);
	return output->published;
}

const char *output_stage(struct output *output, int *inherit, GError **error)
{
	if (!output_make_scratch(output, error))
		return NULL;

	g_autofree char *directory = descriptor_path(output->scratch);

	output->staged = g_build_filename(directory, output->target.name ?: "output", NULL);
	*inherit = output->scratch;
	return output->staged;
}

static GDir *output_list_scratch(const struct output *output, GError **error)
{
	g_autofree char *path = descriptor_path(output->scratch);

	return g_dir_open(path, 0, error);
}

static bool output_move_staged(struct output *output, GError **error)
{
	g_autoptr(GDir) files = output_list_scratch(output, error);

	if (files && access(output->staged, F_OK) != 0)
		return output_fail(output->path, errno, error);
	for (const char *name; files && (name = g_dir_read_name(files));) {
		g_auto(Descriptor) fd = openat(output->scratch, name, O_RDONLY | O_CLOEXEC);

		if (!output_prepare_replacing(output, fd, name, error))
			return false;
		if (renameat(output->scratch, name, output->target.directory, name) != 0)
			return output_fail(output->path, errno, error);
	}
	return files;
}

static bool output_copy_staged(struct output *output, GError **error)
{
	g_autoptr(GMappedFile) file = g_mapped_file_new(output->staged, FALSE, error);

	return file && output_append(output, g_mapped_file_get_contents(file),
				     g_mapped_file_get_length(file), error);
}

bool output_commit(struct output *output, GError **error)
{
	if (!target_is_replaced(&output->target))
		return !output->staged || output_copy_staged(output, error);
	if (output->staged)
		return output_move_staged(output, error);
	/* NFS reports a failed write at any close(). */
	if (close(dup(output->fd)) != 0)
		return output_fail(output->path, errno, error);
	if (!output->published)
		return output_prepare_replacing(output, output->fd, output->target.name, error) &&
		       output_name_draft(output, error) && output_rename_draft(output, error);
	if (output->holds_earlier && fsync(output->fd) != 0 && errno != EINVAL)
		return output_fail(output->path, errno, error);
	output->holds_earlier = false;
	return true;
}

static void output_remove_scratch(struct output *output)
{
	const struct output_path *target = &output->target;

	/* If the earlier file cannot go back, it is better left here than deleted. */
	if (output->holds_earlier &&
	    renameat(output->scratch, target->name, target->directory, target->name) != 0)
		return;

	g_autoptr(GDir) files = output_list_scratch(output, NULL);

	for (const char *name; files && (name = g_dir_read_name(files));)
		unlinkat(output->scratch, name, 0);
	unlinkat(output->scratch_parent, output->scratch_name, AT_REMOVEDIR);
}

void output_free(struct output *output)
{
	if (!output)
		return;
	if (output->fd >= 0 && output->target.kind != OUTPUT_DESCRIPTOR)
		close(output->fd);
	if (output->draft)
		unlinkat(output->target.directory, output->draft, 0);
	if (output->scratch >= 0) {
		output_remove_scratch(output);
		close(output->scratch);
	}
	if (output->scratch_parent >= 0)
		close(output->scratch_parent);
	output_path_clear(&output->target);
	g_free(output->staged);
	g_free(output->scratch_path);
	g_free(output->scratch_name);
	g_free(output->draft);
	g_free(output->path);
	g_free(output);
}

bool output_write(const char *path, const void *data, size_t size, GError **error)
{
	g_autoptr(Output) output = output_open(path, error);

	return output && output_append(output, data, size, error) && output_commit(output, error);
}
