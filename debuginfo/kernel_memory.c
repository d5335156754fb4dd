#include "debuginfo/kernel_memory.h"

#include <errno.h>
#include <gelf.h>
#include <string.h>
#include <unistd.h>

#include "debuginfo/object_private.h"
#include "lib/util/error.h"

#define MAX_REGION_SIZE (256 << 20)

/* kallsyms lists the bounds of tables even in a kernel without CONFIG_KALLSYMS_ALL. */
static const struct region {
	const char *section, *start, *end;
	bool is_freed; /* after boot, so only its presence is known */
} regions[] = {
	{ .section = ".text", .start = "_stext", .end = "_etext" },
	{ .section = "__jump_table",
	  .start = "__start___jump_table",
	  .end = "__stop___jump_table" },
	{ .section = "__ex_table", .start = "__start___ex_table", .end = "__stop___ex_table" },
	{ .section = "__bug_table", .start = "__start___bug_table", .end = "__stop___bug_table" },
	{ .section = "__mcount_loc",
	  .start = "__start_mcount_loc",
	  .end = "__stop_mcount_loc",
	  .is_freed = true },
};

/* 0 if it is not listed, or the addresses are hidden. */
static uint64_t kallsyms_address(const char *kallsyms, const char *name)
{
	g_autofree char *ending = g_strdup_printf(" %s\n", name);
	const char *line = strstr(kallsyms, ending);

	while (line && line > kallsyms && line[-1] != '\n')
		line--;
	return line ? g_ascii_strtoull(line, NULL, 16) : 0;
}

static bool core_read(Elf *core, int fd, uint64_t address, uint8_t *bytes, size_t size)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(core, i, &segment); i++)
		if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz)
			return pread(fd, bytes, size,
				     (off_t)(segment.p_offset + address - segment.p_vaddr)) ==
			       (ssize_t)size;
	return false;
}

static bool regions_copy(struct object *kernel, Elf *core, int fd, GError **error)
{
	struct object_private *private = kernel->private;
	uint64_t base = kallsyms_address(private->kallsyms, "_text")
				?: kallsyms_address(private->kallsyms, "_stext");

	for (size_t i = 0; i < G_N_ELEMENTS(regions); i++) {
		const struct region *region = &regions[i];
		uint64_t start = kallsyms_address(private->kallsyms, region->start);
		uint64_t size = kallsyms_address(private->kallsyms, region->end) - start;

		if (!start || !size || size > MAX_REGION_SIZE)
			return fail(error, "/proc/kallsyms has no address for %s", region->start);

		uint8_t *bytes = region->is_freed ? NULL : g_malloc(size);

		private->copies = g_slist_prepend(private->copies, bytes);
		if (bytes && !core_read(core, fd, start, bytes, size))
			return fail(error, "/proc/kcore lacks the kernel's %s", region->section);
		array_add(struct section, private->sections, .name = region->section,
			  .address = start - base + KALLSYMS_BASE, .size = size, .bytes = bytes,
			  .executable = region == regions);
	}
	return true;
}

bool kernel_memory_copy(struct object *kernel, const struct kernel_layout *running, GError **error)
{
	int fd = running->open_memory();

	if (fd < 0)
		return fail(error, "/proc/kcore cannot be read: %s", g_strerror(errno));
	elf_version(EV_CURRENT);

	Elf *core = elf_begin(fd, ELF_C_READ, NULL);
	bool copied = regions_copy(kernel, core, fd, error);

	if (!copied)
		g_array_set_size(kernel->private->sections, 0);
	elf_end(core);
	close(fd);
	return copied;
}
