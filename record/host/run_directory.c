#include "record/host/run_directory.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/util/error.h"

#define LOCK_TIMEOUT (30 * G_TIME_SPAN_SECOND)
#define LOCK_RETRY_PERIOD (50 * G_TIME_SPAN_MILLISECOND)

static bool directory_lock(int fd, GError **error)
{
	struct stat status;

	if (fd < 0 || fstat(fd, &status) != 0)
		return fail(error,
			    "cannot use " STATE_DIRECTORY ": %s\n"
			    "  it holds the journal from which probes are removed after a crash",
			    g_strerror(errno));
	if (status.st_uid != 0 || status.st_mode & (S_IWGRP | S_IWOTH))
		return fail(error, STATE_DIRECTORY " can be written by users other than root\n"
						   "  remove it; linetrace makes it afresh");
	return flock(fd, LOCK_EX) == 0 ||
	       fail(error, "cannot lock " STATE_DIRECTORY ": %s", g_strerror(errno));
}

int state_lock(GError **error)
{
	int fd = -1;

	if (mkdir(STATE_DIRECTORY, 0700) == 0 || errno == EEXIST)
		fd = open(STATE_DIRECTORY, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (directory_lock(fd, error))
		return fd;
	if (fd >= 0)
		close(fd);
	return -1;
}

char *state_path(const char *name)
{
	return g_build_filename(STATE_DIRECTORY, name, NULL);
}

int state_open(const char *name, int flags)
{
	g_autofree char *path = state_path(name);

	return open(path, flags | O_NOFOLLOW | O_CLOEXEC, 0600);
}

char **state_files(const char *prefix)
{
	g_autoptr(GDir) entries = g_dir_open(STATE_DIRECTORY, 0, NULL);
	g_autoptr(GStrvBuilder) names = g_strv_builder_new();

	for (const char *name; entries && (name = g_dir_read_name(entries));)
		if (g_str_has_prefix(name, prefix))
			g_strv_builder_add(names, name);
	return g_strv_builder_end(names);
}

/* Each name is one byte of one file, so claims leave no files behind. */
int state_claim(const char *name)
{
	struct flock byte = { .l_type = F_WRLCK, .l_start = g_str_hash(name), .l_len = 1 };
	int fd = state_open("claims", O_WRONLY | O_CREAT);

	if (fd < 0 || fcntl(fd, F_OFD_SETLK, &byte) == 0)
		return fd;
	close(fd);
	return -1;
}

static int lock_with_timeout(const char *name, bool exclusive)
{
	gint64 deadline = g_get_monotonic_time() + LOCK_TIMEOUT;
	int fd = state_open(name, O_RDONLY | O_CREAT);

	while (fd >= 0 && flock(fd, (exclusive ? LOCK_EX : LOCK_SH) | LOCK_NB) != 0 &&
	       g_get_monotonic_time() < deadline)
		g_usleep(LOCK_RETRY_PERIOD);
	return fd;
}

int state_lock_events(bool deleting)
{
	return lock_with_timeout("events", deleting);
}

int state_lock_cleanup(bool all_runs)
{
	return lock_with_timeout("cleanup", all_runs);
}

const char *state_boot_id(void)
{
	static char *id;

	if (!id && g_file_get_contents("/proc/sys/kernel/random/boot_id", &id, NULL, NULL))
		g_strchomp(id);
	return id ? id : "unknown";
}
