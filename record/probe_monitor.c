#include "record/probe_monitor.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "debuginfo/process_maps.h"
#include "lib/util/inode.h"
#include "lib/util/log.h"
#include "record/host/tracefs.h"

#define KPROBES_SWITCH "/sys/kernel/debug/kprobes/enabled"
#define FTRACE_SWITCH "/proc/sys/kernel/ftrace_enabled"
#define KMSG_RECORD_SIZE 8192 /* the kernel refuses a buffer that a record does not fit */

/* A file that inotify watches for writes. */
struct watched_file {
	int wd;
	/*
	 * tracefs and procfs make a new inode when a name has dropped out of the dentry cache, and
	 * the watch would stay on the old one. An O_PATH descriptor prevents that, and unlike an
	 * open file does not keep an event or instance from being removed.
	 */
	int pin;
	bool written;
	char *path; /* NULL for the two switches */
	const GArray *sites;
	bool limits_scope;
};

struct monitored_object {
	bool existed;
	struct stat identity; /* of a program, or of a module's directory in sysfs */
	int open_wd;	      /* watches a program until it is first opened, else -1 */
	char *unprobed_copy;  /* the reason for a gap, if a process in scope runs one; or NULL */
};

/* A setting that stops some or all kprobes while it is 0. */
struct kernel_switch {
	struct watched_file file;
	bool was_off;
};

struct probe_monitor {
	const struct map *map;
	struct module_gate *gate;
	int inotify, kmsg;
	GArray *files; /* of struct watched_file */
	struct kernel_switch kprobes, ftrace;
	struct monitored_object *objects;
	GArray *gaps;
};

static void probe_gap_clear(void *data)
{
	struct probe_gap *gap = data;

	g_free(gap->reason);
	g_free(gap->sites);
}

struct probe_gap *probe_gaps_add(GArray *gaps, const struct map *map, const char *reason)
{
	array_each (struct probe_gap, gap, gaps)
		if (g_str_equal(gap->reason, reason))
			return gap;

	guint index = array_add(struct probe_gap, gaps, .reason = g_strdup(reason),
				.sites = g_new0(bool, map->sites->len));

	return &g_array_index(gaps, struct probe_gap, index);
}

static struct watched_file watched_file_new(int inotify, const char *path)
{
	int pin = open(path, O_PATH | O_CLOEXEC);

	return (struct watched_file){ .pin = pin,
				      .wd = inotify_add_watch(inotify, path, IN_MODIFY) };
}

static void watched_file_clear(void *data)
{
	struct watched_file *file = data;

	if (file->pin >= 0)
		close(file->pin);
	g_free(file->path);
}

static bool switch_is_off(const char *path)
{
	g_autofree char *state = NULL;

	return g_file_get_contents(path, &state, NULL, NULL) && *state == '0';
}

static struct kernel_switch kernel_switch_new(int inotify, const char *path)
{
	struct watched_file file = watched_file_new(inotify, path);

	return (struct kernel_switch){ .file = file, .was_off = switch_is_off(path) };
}

/*
 * The kernel logs each change of the kprobes switch, which shows it even where debugfs is not
 * mounted. Reads the log to its end. Gives whether the last change turned kprobes off, and sets
 * *ever if any did.
 */
static bool kmsg_turns_kprobes_off(int kmsg, bool *ever)
{
	g_autofree char *record = g_malloc(KMSG_RECORD_SIZE + 1);
	bool off = false;

	for (ssize_t size; (size = read(kmsg, record, KMSG_RECORD_SIZE)) > 0 ||
			   (size < 0 && errno == EPIPE /* older records were overwritten */);) {
		record[MAX(size, 0)] = '\0';
		if (strstr(record, "Kprobes globally "))
			off = strstr(record, "Kprobes globally disabled") != NULL;
		*ever |= off;
	}
	return off;
}

static void monitor_open_kmsg(struct probe_monitor *monitor)
{
	bool ever = false;

	monitor->kmsg = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (monitor->kmsg < 0)
		return;
	if (monitor->kprobes.file.pin >= 0)
		lseek(monitor->kmsg, 0, SEEK_END);
	else
		monitor->kprobes.was_off = kmsg_turns_kprobes_off(monitor->kmsg, &ever);
}

/* sysfs gives a module's directory a new inode number each time that the module is loaded. */
static bool object_stat(const struct map_object *object, struct stat *status)
{
	if (object->kind == OBJECT_USER)
		return stat(object->path, status) == 0;

	g_autofree char *name = g_strdelimit(g_strdup(object->name), "-", '_');
	g_autofree char *path = g_strconcat("/sys/module/", name, NULL);

	return object->kind != OBJECT_KERNEL && stat(path, status) == 0;
}

/*
 * A file of the same name counts as a copy in a process that the user chose. Across the system,
 * such files are other programs, or other containers' own, unless they were at the same path.
 */
static bool mapping_is_copy(const struct process_mapping *mapping, const struct map_object *object,
			    bool chosen)
{
	if (chosen)
		return program_names_agree(mapping->path, object->name);

	g_autofree char *directory = mapping->deleted ? g_path_get_dirname(object->path) : NULL;
	g_autofree char *its_directory =
		mapping->deleted ? g_path_get_dirname(mapping->path) : NULL;

	return directory && g_str_equal(directory, its_directory) &&
	       program_names_agree(mapping->path, object->path);
}

/* A process that has loaded both the probed file and another version of it is no gap. */
static void monitored_object_inspect(struct monitored_object *monitored,
				     const struct map_object *object, pid_t process,
				     const GArray *mappings, bool chosen)
{
	const struct process_mapping *copy = NULL;
	bool maps_probed_file = false;

	array_each (struct process_mapping, mapping, mappings) {
		/* Comparing files takes two stat() calls, too many for a whole system. */
		if (!chosen && !program_names_agree(mapping->path, object->name) &&
		    mapping->inode != monitored->identity.st_ino)
			continue;
		if (process_mapping_is_of(mapping, object->path))
			maps_probed_file = true;
		else if (mapping_is_copy(mapping, object, chosen))
			copy = mapping;
	}
	if (maps_probed_file)
		monitored->open_wd = -1;
	else if (copy && !monitored->unprobed_copy)
		monitored->unprobed_copy = g_strdup_printf(
			"process %d runs %s copy of %s, which has no probes (-x %s names it)",
			process, copy->deleted ? "an older" : "another", object->name, copy->link);
}

static void monitor_inspect_process(struct probe_monitor *monitor, pid_t process, bool chosen)
{
	g_autoptr(GArray) mappings = process_maps_read(process);

	map_each (object, monitor->map)
		if (object->kind == OBJECT_USER)
			monitored_object_inspect(
				&monitor->objects[map_object_index(monitor->map, object)], object,
				process, mappings, chosen);
}

/* execve() and the dynamic linker both open the file. */
static struct monitored_object monitored_object_new(int inotify, const struct map_object *object)
{
	struct monitored_object monitored = { .open_wd = -1 };

	monitored.existed = object_stat(object, &monitored.identity);
	if (object->kind == OBJECT_USER && monitored.existed)
		monitored.open_wd = inotify_add_watch(inotify, object->path, IN_OPEN | IN_ONESHOT);
	return monitored;
}

static void monitor_add_objects(struct probe_monitor *monitor, const struct scope_options *scope)
{
	bool any_program = false;

	map_each (object, monitor->map) {
		monitor->objects[map_object_index(monitor->map, object)] =
			monitored_object_new(monitor->inotify, object);
		any_program |= object->kind == OBJECT_USER;
	}
	if (any_program && scope_task(scope))
		monitor_inspect_process(monitor, scope_task(scope), true);
	if (!any_program || scope_kind(scope) != SCOPE_SYSTEM)
		return;

	g_autoptr(GArray) processes = processes_list();

	array_each (pid_t, process, processes)
		if (*process != getpid())
			monitor_inspect_process(monitor, *process, false);
}

struct probe_monitor *probe_monitor_new(const struct map *map, const struct scope_options *scope,
					struct module_gate *gate)
{
	struct probe_monitor *monitor = g_new(struct probe_monitor, 1);
	int inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

	if (inotify < 0)
		log_notice(
			"cannot use inotify (%s), so another tool could turn the probes off unnoticed",
			g_strerror(errno));
	*monitor = (struct probe_monitor){
		.map = map,
		.gate = gate,
		.inotify = inotify,
		.files = array_new(struct watched_file),
		.kprobes = kernel_switch_new(inotify, KPROBES_SWITCH),
		.ftrace = kernel_switch_new(inotify, FTRACE_SWITCH),
		.objects = g_new(struct monitored_object, map->objects->len),
		.gaps = array_new(struct probe_gap),
	};
	g_array_set_clear_func(monitor->files, watched_file_clear);
	g_array_set_clear_func(monitor->gaps, probe_gap_clear);
	monitor_open_kmsg(monitor);
	monitor_add_objects(monitor, scope);
	return monitor;
}

void probe_monitor_free(struct probe_monitor *monitor)
{
	if (!monitor)
		return;
	if (monitor->inotify >= 0)
		close(monitor->inotify);
	if (monitor->kmsg >= 0)
		close(monitor->kmsg);
	watched_file_clear(&monitor->kprobes.file);
	watched_file_clear(&monitor->ftrace.file);
	g_array_unref(monitor->files);
	g_array_unref(monitor->gaps);
	for (uint32_t i = 0; i < monitor->map->objects->len; i++)
		g_free(monitor->objects[i].unprobed_copy);
	g_free(monitor->objects);
	g_free(monitor);
}

void probe_monitor_watch_file(struct probe_monitor *monitor, const struct monitored_file *file)
{
	char *path = control_path(file->instance, file->file);
	struct watched_file watched = watched_file_new(monitor->inotify, path);

	watched.path = path;
	watched.sites = file->sites;
	watched.limits_scope = file->limits_scope;
	g_array_append_val(monitor->files, watched);
}

static void watched_file_take_event(struct watched_file *file, const struct inotify_event *event)
{
	/* inotify merges equal events, so its queue overflows only after writes to several files.
	 */
	file->written |=
		event->mask & IN_Q_OVERFLOW || (event->wd == file->wd && event->mask & IN_MODIFY);
}

static void monitor_take_event(struct probe_monitor *monitor, const struct inotify_event *event)
{
	watched_file_take_event(&monitor->kprobes.file, event);
	watched_file_take_event(&monitor->ftrace.file, event);
	array_each (struct watched_file, file, monitor->files)
		watched_file_take_event(file, event);
	for (uint32_t i = 0; i < monitor->map->objects->len; i++)
		if (event->mask & IN_Q_OVERFLOW ||
		    (event->wd == monitor->objects[i].open_wd && event->mask & IN_OPEN))
			monitor->objects[i].open_wd = -1;
}

/* The names of our instances and events differ from run to run, and would tell the reader nothing.
 */
static void monitor_add_file_gap(struct probe_monitor *monitor, const struct watched_file *file)
{
	g_autofree char *reason = g_strdup_printf(
		"something else wrote to the probes' `%s` file in tracefs during the run",
		strrchr(file->path, '/') + 1);
	struct probe_gap *gap = probe_gaps_add(monitor->gaps, monitor->map, reason);

	gap->overcounts |= file->limits_scope;
	if (!file->sites)
		memset(gap->sites, true, monitor->map->sites->len);
	else
		array_each (uint32_t, site, file->sites)
			gap->sites[*site] = true;
}

static void monitor_check_files(struct probe_monitor *monitor)
{
	struct inotify_event event; /* it has no name, since no directory is watched */

	while (read(monitor->inotify, &event, sizeof(event)) == sizeof(event))
		monitor_take_event(monitor, &event);
	array_each (struct watched_file, file, monitor->files)
		if (file->written)
			monitor_add_file_gap(monitor, file);
}

/* inotify has one watch for a file, however often it is added. */
static bool monitor_uses_watch(const struct probe_monitor *monitor, int wd)
{
	array_each (struct watched_file, file, monitor->files)
		if (file->wd == wd)
			return true;
	return false;
}

void probe_monitor_unwatch(struct probe_monitor *monitor, const GArray *sites)
{
	monitor_check_files(monitor);
	for (guint i = monitor->files->len; i-- > 0;) {
		struct watched_file file = g_array_index(monitor->files, struct watched_file, i);

		if (file.sites != sites)
			continue;
		g_array_remove_index_fast(monitor->files, i);
		if (!monitor_uses_watch(monitor, file.wd))
			inotify_rm_watch(monitor->inotify, file.wd);
	}
}

typedef bool site_test(const struct map *map, const struct map_site *site, const void *context);

static bool site_is_kprobe(const struct map *map, const struct map_site *site,
			   const void *context G_GNUC_UNUSED)
{
	return map_site_object(map, site)->kind != OBJECT_USER;
}

/*
 * ftrace serves a kprobe on a function's ftrace call, and so every return probe. That call is the
 * first instruction or follows an endbr64; on arm64 it is one instruction later.
 */
static bool site_needs_ftrace(const struct map *map, const struct map_site *site,
			      const void *context)
{
	const struct map_machine_function *machine_function =
		map_machine_function(map, map_block(map, site->block)->machine_function);
	uint64_t offset = site->address - map_block(map, machine_function->blocks.first)->address;
	bool arm64 = map_site_object(map, site)->machine == EM_AARCH64;

	return site_is_kprobe(map, site, context) &&
	       (site->kind == SITE_RETURN || offset <= (arm64 ? 8 : 4));
}

static bool site_is_in_object(const struct map *map, const struct map_site *site,
			      const void *object)
{
	return map_site_object(map, site) == object;
}

/* Adds nothing if no site passes the test. */
static void monitor_add_gap(struct probe_monitor *monitor, const char *reason, site_test *affects,
			    const void *context)
{
	const struct map *map = monitor->map;
	struct probe_gap *gap = NULL;

	map_each (site, map) {
		if (!affects(map, site, context))
			continue;
		gap = gap ?: probe_gaps_add(monitor->gaps, map, reason);
		gap->sites[map_site_index(map, site)] = true;
	}
}

static void monitor_check_switches(struct probe_monitor *monitor)
{
	if (monitor->kmsg >= 0)
		kmsg_turns_kprobes_off(monitor->kmsg, &monitor->kprobes.was_off);
	if (monitor->kprobes.was_off || switch_is_off(KPROBES_SWITCH))
		monitor_add_gap(monitor,
				"kprobes were switched off during the run (" KPROBES_SWITCH ")",
				site_is_kprobe, NULL);
	else if (monitor->kprobes.file.written)
		monitor_add_gap(monitor,
				"kprobes may have been switched off during the run (" KPROBES_SWITCH
				" was written)",
				site_is_kprobe, NULL);
	if (monitor->ftrace.was_off || monitor->ftrace.file.written || switch_is_off(FTRACE_SWITCH))
		monitor_add_gap(
			monitor,
			"kernel.ftrace_enabled was 0 or was changed during the run, and probes on a function's entry or return need it",
			site_needs_ftrace, NULL);
}

/*
 * A module that is gone may have been loaded again meanwhile, perhaps as another build. A program
 * that is gone keeps its probes in the processes that run it, but a new file of its name has none.
 */
static void monitor_check_object(struct probe_monitor *monitor, const struct map_object *object)
{
	const struct monitored_object *monitored =
		&monitor->objects[map_object_index(monitor->map, object)];
	bool user = object->kind == OBJECT_USER;
	const char *ungated = module_gate_gap(monitor->gate, object);
	struct stat now;

	if (ungated)
		monitor_add_gap(monitor, ungated, site_is_in_object, object);
	if (module_gate_has(monitor->gate, object))
		return;
	if (monitored->unprobed_copy)
		monitor_add_gap(monitor, monitored->unprobed_copy, site_is_in_object, object);
	if (!monitored->existed ||
	    (object_stat(object, &now) ? inode_is_same(&now, &monitored->identity) : user))
		return;

	g_autofree char *reason =
		user ? g_strdup_printf(
			       "%s was replaced during the run, and the new file has no probes",
			       object->path)
		     : g_strdup_printf("module %s was unloaded during the run", object->name);

	monitor_add_gap(monitor, reason, site_is_in_object, object);
}

GArray *probe_monitor_check(struct probe_monitor *monitor)
{
	monitor_check_files(monitor);
	monitor_check_switches(monitor);
	map_each (object, monitor->map)
		monitor_check_object(monitor, object);
	return monitor->gaps;
}

bool probe_monitor_never_ran(const struct probe_monitor *monitor, uint32_t object)
{
	return monitor->objects[object].open_wd >= 0 ||
	       module_gate_saw_no_load(monitor->gate, map_object(monitor->map, object));
}
