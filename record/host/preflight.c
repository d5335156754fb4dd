#include "record/host/preflight.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <tracefs.h>
#include <unistd.h>

#include "debuginfo/elf_file.h"
#include "lib/util/error.h"
#include "record/host/running_kernel.h"
#include "record/host/tracefs.h"

#define KPROBES_SWITCH "/sys/kernel/debug/kprobes/enabled"
#define REPLAN "\n  plan again for this build, or pass the debuginfo that matches it"

static bool is_locked_down(void)
{
	g_autofree char *modes = NULL;

	return g_file_get_contents("/sys/kernel/security/lockdown", &modes, NULL, NULL) &&
	       strstr(modes, "[confidentiality]");
}

static bool locked_down(GError **error)
{
	return fail(error, "kernel lockdown forbids tracing\n"
			   "  boot with lockdown=integrity, or with Secure Boot off");
}

bool preflight_tracefs(GError **error)
{
	if (geteuid() != 0)
		return fail(
			error,
			"setting probes needs root\n"
			"  run it with sudo; list, annotate and probes without --install do not need it");
	if (is_locked_down())
		return locked_down(error);
	/* libtracefs mounts it if need be. */
	if (!tracefs_tracing_dir() || !control_exists(NULL, "events"))
		return fail(
			error,
			"tracefs is not mounted, and cannot be\n"
			"  the kernel needs CONFIG_FTRACE, and a container needs /sys/kernel/tracing bound into it");
	return true;
}

/* With this switch off the kernel takes kprobes, and counts neither hits nor misses. */
static bool kprobes_are_on(GError **error)
{
	g_autofree char *state = NULL;

	return !g_file_get_contents(KPROBES_SWITCH, &state, NULL, NULL) || *state != '0' ||
	       fail(error, "kprobes are turned off\n  turn them on with: echo 1 >" KPROBES_SWITCH);
}

bool preflight_probes(bool user, GError **error)
{
	g_autofree char *path = control_path(NULL, user ? "uprobe_events" : "kprobe_events");
	int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);

	if (fd >= 0)
		return close(fd) == 0 && (user || kprobes_are_on(error));
	if (errno == EPERM)
		return locked_down(error);
	if (errno == ENOENT)
		return fail(error, "this kernel has no %s\n  use one that is built with %s",
			    user ? "uprobes" : "kprobes",
			    user ? "CONFIG_UPROBE_EVENTS" : "CONFIG_KPROBE_EVENTS");
	return fail(error,
		    "cannot open %s: %s\n"
		    "  setting probes needs the machine's own root, and tracefs mounted writable",
		    path, g_strerror(errno));
}

static bool site_fetches_whole_string(const struct map *map, const struct map_site *site)
{
	/* Fields whose names begin with "_" only test whether memory can be read, and take no room.
	 */
	span_each (i, site->fields)
		if (g_str_has_suffix(map_field(map, i)->type, "string") &&
		    *map_field(map, i)->name != '_' && strchr("+-@", *map_field(map, i)->fetch))
			return true;
	return false;
}

bool preflight_strings(const struct map *map, GError **error)
{
	g_autofree char *panics = NULL;

	if (!g_file_get_contents("/proc/sys/kernel/panic_on_warn", &panics, NULL, NULL) ||
	    *panics == '0')
		return true;
	map_each (site, map)
		if (map_site_object(map, site)->kind == OBJECT_USER &&
		    site_fetches_whole_string(map, site))
			return fail(
				error,
				"a string of 4 KB makes a uprobe warn, and this kernel has panic_on_warn\n"
				"  use no filter on a program's strings, no :ustring and no char array");
	return true;
}

static bool build_id_check(const struct map_object *object, const char *what, const char *actual,
			   GError **error)
{
	return g_str_equal(object->build_id, actual) ||
	       fail(error, "%s has build id %s, but the probes were planned for %s" REPLAN, what,
		    *actual ? actual : "none",
		    *object->build_id ? object->build_id : "one with none");
}

bool preflight_kernel_object(const struct map_object *object, GError **error)
{
	if (object->kind == OBJECT_KERNEL) {
		g_autofree char *id = running_kernel_build_id(NULL);
		g_autofree char *release = running_kernel_release();
		g_autofree char *what = g_strconcat("the running kernel ", release, NULL);

		return build_id_check(object, what, id, error);
	}

	g_autofree char *name = g_strdelimit(g_strdup(object->name), "-", '_');
	g_autofree char *what = g_strconcat("the loaded module ", name, NULL);
	g_autofree char *id = running_kernel_build_id(name);

	/*
	 * The kernel would take probes on it unchecked, and set them in whatever build came later.
	 */
	if (!id)
		return fail(error, "module %s is not loaded\n  load it with: modprobe %s", name,
			    name);
	return build_id_check(object, what, id, error);
}

int preflight_open_program(const struct map_object *object, GError **error)
{
	struct stat status;

	/* A map may name a device or a pipe, and opening those has effects. */
	if (stat(object->path, &status) == 0 && !S_ISREG(status.st_mode)) {
		(void)fail(error, "cannot probe %s: it is not a regular file", object->path);
		return -1;
	}

	int fd = open(object->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0) {
		(void)fail(error, "cannot probe %s: %s", object->path, g_strerror(errno));
		return -1;
	}

	g_autofree char *id = build_id_read(fd);

	if (build_id_check(object, object->path, id, error))
		return fd;
	close(fd);
	return -1;
}
