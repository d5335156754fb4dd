#include "record/host/preflight.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <tracefs.h>
#include <unistd.h>

#include "lib/util/error.h"
#include "record/host/tracefs.h"

#define KPROBES_SWITCH "/sys/kernel/debug/kprobes/enabled"
#define MAX_NOTE_BYTES 65536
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

/* The build id among the notes at `offset` in a file, or NULL. */
static bool site_fetches_whole_string(const struct map *map, const struct map_site *site)
{
	/* Fields whose names begin with "_" are witnesses, which fault and take no room. */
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

static char *notes_build_id(int fd, off_t offset, size_t size, size_t align)
{
	g_autofree uint8_t *notes = g_malloc(MAX_NOTE_BYTES);
	ssize_t got = pread(fd, notes, MIN(size, MAX_NOTE_BYTES), offset);
	ElfW(Nhdr) note;

	for (uint64_t at = 0; got > 0 && at + sizeof(note) <= (size_t)got;) {
		memcpy(&note, notes + at, sizeof(note));

		const uint8_t *name = notes + at + sizeof(note);
		uint64_t start = (at + sizeof(note) + note.n_namesz + align - 1) & -align;
		uint64_t end = start + note.n_descsz;

		if (end <= (size_t)got && note.n_type == NT_GNU_BUILD_ID &&
		    note.n_namesz == sizeof(ELF_NOTE_GNU) &&
		    memcmp(name, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)) == 0) {
			GString *id = g_string_new(NULL);

			while (start < end)
				g_string_append_printf(id, "%02x", notes[start++]);
			return g_string_free(id, FALSE);
		}
		at = (end + align - 1) & -align;
	}
	return NULL;
}

static char *sysfs_build_id(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return NULL;

	char *id = notes_build_id(fd, 0, MAX_NOTE_BYTES, 4);

	close(fd);
	return id;
}

static char *program_build_id(int fd)
{
	ElfW(Ehdr) header;
	ElfW(Phdr) segment;
	char *id = NULL;

	if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return NULL;
	for (unsigned int i = 0; !id && i < header.e_phnum; i++) {
		if (pread(fd, &segment, sizeof(segment),
			  (off_t)(header.e_phoff + i * sizeof(segment))) != sizeof(segment))
			break;
		if (segment.p_type == PT_NOTE)
			id = notes_build_id(fd, (off_t)segment.p_offset, segment.p_filesz,
					    segment.p_align == 8 ? 8 : 4);
	}
	return id;
}

static bool build_id_check(const struct map_object *object, const char *what, const char *actual,
			   GError **error)
{
	return g_str_equal(object->build_id, actual ? actual : "") ||
	       fail(error, "%s has build id %s, but the probes were planned for %s" REPLAN, what,
		    actual ? actual : "none",
		    *object->build_id ? object->build_id : "one with none");
}

bool preflight_kernel_object(const struct map_object *object, GError **error)
{
	if (object->kind == OBJECT_KERNEL) {
		g_autofree char *id = sysfs_build_id("/sys/kernel/notes");
		struct utsname system;

		uname(&system);

		g_autofree char *what = g_strconcat("the running kernel ", system.release, NULL);

		return build_id_check(object, what, id, error);
	}

	g_autofree char *name = g_strdelimit(g_strdup(object->name), "-", '_');
	g_autofree char *state = g_strdup_printf("/sys/module/%s/initstate", name);
	g_autofree char *notes = g_strdup_printf("/sys/module/%s/notes/.note.gnu.build-id", name);
	g_autofree char *what = g_strconcat("the loaded module ", name, NULL);
	g_autofree char *id = sysfs_build_id(notes);

	/*
	 * The kernel would take probes on it unchecked, and set them in whatever build came later.
	 */
	if (access(state, F_OK) != 0)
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

	g_autofree char *id = program_build_id(fd);

	if (build_id_check(object, object->path, id, error))
		return fd;
	close(fd);
	return -1;
}

uint64_t preflight_text_address(void)
{
	FILE *symbols = fopen("/proc/kallsyms", "re");
	uint64_t address = 0;
	char line[1024];

	if (!symbols)
		return 0;
	while (fgets(line, sizeof(line), symbols))
		if (g_str_has_suffix(line, " _stext\n")) {
			address = g_ascii_strtoull(line, NULL, 16);
			break;
		}
	fclose(symbols);
	return address;
}
