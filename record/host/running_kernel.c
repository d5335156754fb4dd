/*
 * libdwfl reads these files too, in dwfl_linux_kernel_report_kernel() and _report_modules(). But it
 * gives its result only as a Dwfl, which cannot be saved in a recording, and to find the kernel's
 * end it reads all of kallsyms, where we need its first lines.
 */
#include "record/host/running_kernel.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "debuginfo/elf_file.h"

#define KALLSYMS "/proc/kallsyms"

static size_t note_padded(size_t size)
{
	return (size + 3) & ~(size_t)3;
}

/* The file holds bare notes, which libelf reads only as part of an ELF file. */
static char *notes_build_id(const char *path)
{
	g_autofree char *notes = NULL;
	Elf64_Nhdr note;
	size_t size = 0;

	g_file_get_contents(path, &notes, &size, NULL);
	for (size_t at = 0; at + sizeof(note) <= size;) {
		memcpy(&note, notes + at, sizeof(note));

		size_t name = at + sizeof(note), value = name + note_padded(note.n_namesz);

		if (value + note.n_descsz > size)
			break;
		if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof(ELF_NOTE_GNU) &&
		    !memcmp(notes + name, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)))
			return build_id_format(notes + value, note.n_descsz);
		at = value + note_padded(note.n_descsz);
	}
	return g_strdup("");
}

char *running_kernel_build_id(const char *module)
{
	if (!module)
		return notes_build_id("/sys/kernel/notes");

	/* Built-in code may have a directory too, but it has no initstate. */
	g_autofree char *state = g_strdup_printf("/sys/module/%s/initstate", module);
	g_autofree char *notes = g_strdup_printf("/sys/module/%s/notes/.note.gnu.build-id", module);

	return access(state, F_OK) == 0 ? notes_build_id(notes) : NULL;
}

char *running_kernel_release(void)
{
	struct utsname system;

	return g_strdup(uname(&system) ? "" : system.release);
}

uint64_t running_kernel_text(void)
{
	FILE *symbols = fopen(KALLSYMS, "re");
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

char *running_kernel_symbols(void)
{
	char *text = NULL;

	g_file_get_contents(KALLSYMS, &text, NULL, NULL);
	return text;
}

static int memory_open(void)
{
	return open("/proc/kcore", O_RDONLY | O_CLOEXEC);
}

static void module_read_sections(struct loaded_module *module)
{
	g_autofree char *directory = g_strdup_printf("/sys/module/%s/sections", module->name);
	g_autoptr(GDir) names = g_dir_open(directory, 0, NULL);

	for (const char *name; names && (name = g_dir_read_name(names));) {
		g_autofree char *path = g_build_filename(directory, name, NULL);
		g_autofree char *text = NULL;

		if (g_file_get_contents(path, &text, NULL, NULL))
			loaded_module_add_section(module, name, g_ascii_strtoull(text, NULL, 16));
	}
}

/* Each line is "NAME SIZE USERS DEPENDENTS STATE BASE". */
static void modules_read(struct kernel_layout *layout, unsigned int flags)
{
	g_autofree char *text = NULL;

	g_file_get_contents("/proc/modules", &text, NULL, NULL);
	for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line;) {
		const char *name = strsep(&line, " ");
		g_autofree char *build_id = running_kernel_build_id(name);
		uint64_t size, base;

		if (!line || sscanf(line, "%" SCNu64 " %*s %*s %*s %" SCNx64, &size, &base) != 2)
			size = base = 0;

		struct loaded_module *module =
			kernel_layout_add_module(layout, name, build_id, base, size);

		if (flags & RUNNING_KERNEL_ADDRESSES)
			module_read_sections(module);
	}
}

struct kernel_layout *running_kernel_read(unsigned int flags)
{
	g_autofree char *release = running_kernel_release();
	g_autofree char *build_id = running_kernel_build_id(NULL);
	struct kernel_layout *layout = kernel_layout_new(
		release, build_id, flags & RUNNING_KERNEL_ADDRESSES ? running_kernel_text() : 0);

	layout->read_symbols = running_kernel_symbols;
	layout->open_memory = memory_open;
	modules_read(layout, flags);
	return layout;
}
