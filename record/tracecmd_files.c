#include "record/tracecmd_files.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>

#include "lib/util/descriptor.h"
#include "lib/util/log.h"
#include "record/host/run_directory.h"
#include "record/host/setting.h"
#include "record/host/tracefs.h"

#define KPTR_RESTRICT "/proc/sys/kernel/kptr_restrict"
#define FILE_COUNT 4

struct file_copy {
	char *original, *path;
	int fd;
};

struct tracecmd_files {
	struct file_copy copies[FILE_COUNT];
};

struct tracecmd_files *tracecmd_files_new(const char *token)
{
	/*
	 * trace-cmd sets kptr_restrict to 0 while it reads kallsyms. It would stay 0 if trace-cmd
	 * were killed then, or if two did that at once, so that file has a copy too.
	 */
	char *originals[FILE_COUNT] = { g_strdup("/proc/kallsyms"), g_strdup(KPTR_RESTRICT),
					control_path(NULL, "printk_formats"),
					control_path(NULL, "saved_cmdlines") };
	struct tracecmd_files *files = g_new(struct tracecmd_files, 1);

	for (int i = 0; i < FILE_COUNT; i++) {
		g_autofree char *name = g_strdup_printf("copy.%s.%d", token, i);

		files->copies[i] = (struct file_copy){ .original = originals[i],
						       .path = state_path(name),
						       .fd = state_open(name, O_WRONLY | O_CREAT) };
	}
	return files;
}

void tracecmd_files_free(struct tracecmd_files *files)
{
	if (!files)
		return;
	for (struct file_copy *copy = files->copies; copy < files->copies + FILE_COUNT; copy++) {
		if (copy->fd >= 0)
			close(copy->fd);
		g_free(copy->original);
		g_free(copy->path);
	}
	g_free(files);
}

void tracecmd_files_mount(const struct tracecmd_files *files)
{
	/* Without MS_SLAVE, the mounts would propagate to the rest of the machine. */
	bool mounted =
		unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0;

	for (int i = 0; mounted && i < FILE_COUNT; i++)
		mounted = mount(files->copies[i].path, files->copies[i].original, NULL, MS_BIND,
				NULL) == 0;
}

void tracecmd_files_unlink(const struct tracecmd_files *files)
{
	for (int i = 0; i < FILE_COUNT; i++)
		unlink(files->copies[i].path);
}

/* At kptr_restrict=2 even root sees no addresses. The kernel decides when the file is opened. */
static int original_open(const char *path)
{
	g_autofree char *level = NULL;
	bool restricted = g_str_has_suffix(path, "kallsyms") &&
			  g_file_get_contents(KPTR_RESTRICT, &level, NULL, NULL) && *level != '0';
	int hold = restricted ? setting_hold(SETTING_KERNEL_ADDRESSES) : -1;
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	setting_release(SETTING_KERNEL_ADDRESSES, hold);
	return fd;
}

static void copy_update(const struct file_copy *copy)
{
	g_auto(Descriptor) original = original_open(copy->original);
	char block[BUFSIZ];
	off_t size = 0;

	for (ssize_t got; (got = read(original, block, sizeof(block))) > 0; size += got) {
		errno = ENOSPC; /* A short write sets none. */
		if (pwrite(copy->fd, block, got, size) != got) {
			log_notice("the trace lacks %s, which cannot be copied to " STATE_DIRECTORY
				   ": %s",
				   copy->original, g_strerror(errno));
			size = 0;
			break;
		}
	}
	(void)!ftruncate(copy->fd, size);
}

void tracecmd_files_update(const struct tracecmd_files *files)
{
	for (int i = 0; i < FILE_COUNT; i++)
		if (files->copies[i].fd >= 0)
			copy_update(&files->copies[i]);
}
