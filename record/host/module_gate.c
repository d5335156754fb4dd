#include "record/host/module_gate.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "debuginfo/elf_file.h"
#include "lib/util/error.h"
#include "lib/util/inode.h"
#include "record/host/fanotify_holder.h"
#include "record/host/preflight.h"
#include "record/host/running_kernel.h"
#include "record/host/tracefs.h"

#define READ_SIZE 8192 /* /dev/kmsg refuses a buffer that a record does not fit */

struct gated_module {
	char *name, *path, *build_id;
	struct stat file; /* when it was found to be the planned build, else zero */
	bool allowed;
	bool opening; /* some process has just opened that file */
	bool freed;   /* it is on its way out, though sysfs may still show it */
	bool was_loaded;
	char *gap;
};

struct gate_listener {
	void *owner;
	module_gate_listener *call;
};

struct module_gate {
	GArray *modules, *listeners;
	int events, kmsg;
	struct open_holder *holder; /* NULL until the start */
};

static const char *const loaders[] = { "/sbin/insmod", "/sbin/modprobe" };

static char *object_kernel_name(const struct map_object *object)
{
	return g_strdelimit(g_strdup(object->name), "-", '_');
}

bool module_needs_gate(const struct map_object *object)
{
	g_autofree char *name = object_kernel_name(object);
	g_autofree char *path = g_strdup_printf("/sys/module/%s/taint", name);
	g_autofree char *taint = NULL;

	return object->kind == OBJECT_MODULE &&
	       (!g_file_get_contents(path, &taint, NULL, NULL) || strchr(taint, 'O'));
}

static void gated_module_clear(void *data)
{
	struct gated_module *module = data;

	g_free(module->name);
	g_free(module->path);
	g_free(module->build_id);
	g_free(module->gap);
}

/* Debian's kernels set the X taint when anything asks fanotify for permission events. */
static bool kernel_panics_on_taint(void)
{
	g_autofree char *parameters = NULL;

	return g_file_get_contents("/proc/cmdline", &parameters, NULL, NULL) &&
	       strstr(parameters, "panic_on_taint=");
}

struct module_gate *module_gate_new(const char *instance, GError **error)
{
	/* An instance starts with the top level's options, and these would change its text. */
	static const char *const formats[] = { "noraw", "nohex", "nobin" };
	g_autofree char *pipe = control_path(instance, "trace_pipe");

	if (kernel_panics_on_taint()) {
		(void)fail(
			error,
			"watching for a module to load can taint the kernel, and this one has panic_on_taint\n"
			"  trace only modules that are in the kernel's tree and loaded");
		return NULL;
	}

	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
		control_write(instance, "trace_options", formats[i], NULL);
	control_write(instance, "options/fields", "0", NULL);
	if (!control_write(instance, "buffer_percent", "0", error) ||
	    !control_write(instance, "events/module/module_load/enable", "1", error) ||
	    !control_write(instance, "events/module/module_free/enable", "1", error))
		return NULL;

	int events = open(pipe, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (events < 0) {
		(void)fail(error, "cannot open %s: %s", pipe, g_strerror(errno));
		return NULL;
	}

	struct module_gate *gate = g_new(struct module_gate, 1);

	*gate = (struct module_gate){ .modules = array_new(struct gated_module),
				      .listeners = array_new(struct gate_listener),
				      .events = events,
				      .kmsg = open("/dev/kmsg",
						   O_RDONLY | O_NONBLOCK | O_CLOEXEC) };
	g_array_set_clear_func(gate->modules, gated_module_clear);
	lseek(gate->kmsg, 0, SEEK_END);
	return gate;
}

void module_gate_leave_instance(struct module_gate *gate)
{
	if (!gate || gate->events < 0)
		return;
	close(gate->events);
	gate->events = -1;
}

void module_gate_free(struct module_gate *gate)
{
	if (!gate)
		return;
	module_gate_leave_instance(gate);
	if (gate->holder)
		signal(SIGTSTP, SIG_DFL);
	open_holder_free(gate->holder);
	if (gate->kmsg >= 0)
		close(gate->kmsg);
	g_array_unref(gate->modules);
	g_array_unref(gate->listeners);
	g_free(gate);
}

static struct gated_module *gate_find(const struct module_gate *gate,
				      const struct map_object *object)
{
	if (!gate || object->kind != OBJECT_MODULE)
		return NULL;

	g_autofree char *name = object_kernel_name(object);

	array_each (struct gated_module, module, gate->modules)
		if (g_str_equal(module->name, name))
			return module;
	return NULL;
}

static bool object_file_is_planned(const struct map_object *object, struct stat *status)
{
	if (stat(object->path, status) != 0 || !S_ISREG(status->st_mode))
		return false;

	g_autoptr(ElfFile) file = elf_file_open(object->path, NULL);

	return file && *object->build_id && g_str_equal(file->build_id, object->build_id);
}

bool module_gate_add(struct module_gate *gate, const struct map_object *object, GError **error)
{
	if (gate_find(gate, object))
		return true;

	g_autofree char *name = object_kernel_name(object);
	g_autofree char *loaded = running_kernel_build_id(name);
	struct stat file;
	bool planned = object_file_is_planned(object, &file);

	if (loaded && !preflight_kernel_object(object, error))
		return false;
	if (!loaded && !planned)
		return fail(
			error,
			"module %s is not loaded, and %s does not have the build id that the probes were planned for\n"
			"  load it first, or name the file that will be loaded: --kmod FILE",
			name, object->path);
	array_add(struct gated_module, gate->modules, .name = g_steal_pointer(&name),
		  .path = g_strdup(object->path), .build_id = g_strdup(object->build_id),
		  .file = planned ? file : (struct stat){ 0 }, .allowed = loaded != NULL,
		  .was_loaded = loaded != NULL);
	return true;
}

bool module_gate_has(const struct module_gate *gate, const struct map_object *object)
{
	return gate_find(gate, object) != NULL;
}

bool module_gate_allows(const struct module_gate *gate, const struct map_object *object)
{
	const struct gated_module *module = gate_find(gate, object);

	return !module || module->allowed;
}

bool module_gate_saw_no_load(const struct module_gate *gate, const struct map_object *object)
{
	const struct gated_module *module = gate_find(gate, object);

	return module && !module->was_loaded;
}

void module_gate_listen(struct module_gate *gate, void *owner, module_gate_listener *listener)
{
	if (!gate)
		return;
	for (guint i = gate->listeners->len; i-- > 0;)
		if (g_array_index(gate->listeners, struct gate_listener, i).owner == owner)
			g_array_remove_index(gate->listeners, i);
	if (listener)
		array_add(struct gate_listener, gate->listeners, .owner = owner, .call = listener);
}

/* Rows end with "module_load: NAME TAINTS" or "module_free: NAME". */
static void module_take_event(struct gated_module *module, const char *row)
{
	g_autofree char *load = g_strdup_printf("module_load: %s ", module->name);
	g_autofree char *free = g_strdup_printf("module_free: %s", module->name);

	module->freed |= g_str_has_suffix(row, free);
	if (!strstr(row, load))
		return;
	module->freed = false;
	module->was_loaded = true;
	if (!module->allowed && !module->gap)
		module->gap = g_strdup_printf(
			"module %s was loaded from another file than %s, or from another build of it, so its probes were off",
			module->name, module->path);
}

static void gate_read_events(struct module_gate *gate)
{
	g_autoptr(GString) text = g_string_new(NULL);
	char part[READ_SIZE];

	for (ssize_t size; (size = read(gate->events, part, sizeof(part))) > 0;)
		g_string_append_len(text, part, size);
	for (char *rest = text->str, *row; (row = strsep(&rest, "\n"));)
		array_each (struct gated_module, module, gate->modules)
			module_take_event(module, row);
}

/* The kernel tries a waiting probe when its module loads, and only logs that it refused one. */
static void gate_read_refusals(struct module_gate *gate)
{
	char record[READ_SIZE + 1];

	for (ssize_t size; (size = read(gate->kmsg, record, READ_SIZE)) > 0 ||
			   (size < 0 && errno == EPIPE /* older records were overwritten */);) {
		record[MAX(size, 0)] = '\0';
		if (!strstr(record, "Failed to re-register probe "))
			continue;
		array_each (struct gated_module, module, gate->modules) {
			g_autofree char *named = g_strdup_printf(" on %s: ", module->name);

			if (!module->gap && strstr(record, named))
				module->gap = g_strdup_printf(
					"the kernel refused some probes when module %s loaded (see dmesg)",
					module->name);
		}
	}
}

const char *module_gate_gap(struct module_gate *gate, const struct map_object *object)
{
	const struct gated_module *module = gate_find(gate, object);

	if (!module)
		return NULL;
	gate_read_events(gate);
	gate_read_refusals(gate);
	return module->gap;
}

static bool module_may_be_probed(const struct gated_module *module)
{
	g_autofree char *loaded = module->freed ? NULL : running_kernel_build_id(module->name);

	/* sysfs shows a module a moment before its build id. */
	return loaded && *loaded ? g_str_equal(loaded, module->build_id) : module->opening;
}

static void gate_update_probes(struct module_gate *gate)
{
	g_autoptr(GError) error = NULL;
	bool changed = false;

	array_each (struct gated_module, module, gate->modules) {
		bool allowed = module_may_be_probed(module);

		changed |= allowed != module->allowed;
		module->allowed = allowed;
	}
	array_each (struct gate_listener, listener, gate->listeners)
		if (changed)
			listener->call(listener->owner, error ? NULL : &error);
	array_each (struct gated_module, module, gate->modules)
		if (error && !module->gap)
			module->gap =
				g_strdup_printf("the probes of module %s could not be set: %s",
						module->name, error->message);
}

static bool file_is_unchanged(const struct stat *before, const struct stat *now)
{
	return inode_is_same(before, now) && before->st_size == now->st_size &&
	       !memcmp(&before->st_ctim, &now->st_ctim, sizeof(now->st_ctim));
}

/* An event that has come before an open was caused under the state before it. */
void module_gate_serve(struct module_gate *gate)
{
	struct open_event event;

	if (!gate || !gate->holder)
		return;
	while (open_holder_next(gate->holder, &event)) {
		gate_read_events(gate);
		array_each (struct gated_module, module, gate->modules)
			if (event.kind == OPEN_EVENT_EXEC ||
			    inode_is_same(&module->file, &event.file))
				module->opening = event.kind == OPEN_EVENT_OPEN &&
						  file_is_unchanged(&module->file, &event.file);
		gate_update_probes(gate);
		open_holder_release(gate->holder, &event);
	}
	gate_read_events(gate);
	gate_update_probes(gate);
}

bool module_gate_start(struct module_gate *gate, GError **error)
{
	if (!gate || gate->holder)
		return true;
	gate->holder = open_holder_new();
	if (!gate->holder)
		return fail(error,
			    "cannot watch for the loading of modules with fanotify: %s\n"
			    "  the kernel needs CONFIG_FANOTIFY_ACCESS_PERMISSIONS",
			    g_strerror(errno));
	/* A suspended run would hold every modprobe on the machine. */
	signal(SIGTSTP, SIG_IGN);
	for (size_t i = 0; i < G_N_ELEMENTS(loaders); i++)
		open_holder_add_program(gate->holder, loaders[i]);
	array_each (struct gated_module, module, gate->modules)
		if (module->file.st_ino && !open_holder_add_file(gate->holder, module->path))
			return fail(error, "cannot watch %s with fanotify: %s", module->path,
				    g_strerror(errno));
	return true;
}

void module_gate_exempt(struct module_gate *gate, pid_t process)
{
	if (gate)
		open_holder_exempt(gate->holder, process);
}

void module_gate_fds(const struct module_gate *gate, GPollFD fds[MODULE_GATE_FDS])
{
	bool started = gate && gate->holder;

	fds[0] = (GPollFD){ .fd = started ? open_holder_fd(gate->holder) : -1, .events = G_IO_IN };
	fds[1] = (GPollFD){ .fd = started ? gate->events : -1, .events = G_IO_IN };
}
