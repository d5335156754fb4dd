#include "debuginfo/kernel.h"

#include <string.h>

#include "debuginfo/debug_file.h"
#include "debuginfo/index.h"
#include "debuginfo/kernel_memory.h"
#include "debuginfo/package_names.h"
#include "lib/util/error.h"

#if defined(__x86_64__)
#define OUR_MACHINE EM_X86_64
#elif defined(__aarch64__)
#define OUR_MACHINE EM_AARCH64
#elif defined(__s390x__)
#define OUR_MACHINE EM_S390
#else
#define OUR_MACHINE EM_NONE
#endif

#define BANNER "Linux version "
#define MAX_RELEASE 64

bool kernel_is_running(const struct object *kernel, const struct kernel_layout *running)
{
	return *running->build_id ? g_str_equal(running->build_id, kernel->build_id)
				  : !g_strcmp0(running->release, kernel->release);
}

static char *kernel_read_release(struct object *kernel)
{
	const struct symbol *banner = object_symbol_named(kernel, "linux_banner");
	const struct section *section = banner ? object_section_at(kernel, banner->address) : NULL;

	if (!section || !section->bytes)
		return NULL;

	uint64_t offset = banner->address - section->address;
	g_autofree char *text =
		g_strndup((const char *)section->bytes + offset,
			  MIN(section->size - offset, sizeof(BANNER) + MAX_RELEASE));

	if (!g_str_has_prefix(text, BANNER))
		return NULL;
	return g_strndup(text + strlen(BANNER), strcspn(text + strlen(BANNER), " /"));
}

static void kernel_find_debuginfo(struct debuginfo_search *search, const char *release)
{
	g_auto(GStrv) directories = debuginfo_directories("");

	for (char **top = directories; *top; top++) {
		debuginfo_try(search, "%s/boot/vmlinux-%s", *top, release); /* Debian, Ubuntu */
		debuginfo_try(search, "%s/lib/modules/%s/vmlinux", *top, release); /* Fedora */
		debuginfo_try(search, "%s/boot/vmlinux-%s.debug", *top, release);  /* SUSE */
		debuginfo_try(search, "%s/usr/lib/modules/%s/vmlinux.debug", *top, release);
		debuginfo_try(search, "%s/lib/modules/%s/vmlinux.debug", *top, release);
	}
	debuginfo_try_build_id(search);
	debuginfo_try(search, "/lib/modules/%s/build/vmlinux", release);
	debuginfo_try(search, "/lib/modules/%s/vmlinux", release);
	debuginfo_try(search, "/boot/vmlinux-%s", release);
	debuginfo_try_servers(search);
}

/* With no build id, neither the build-id directories nor the servers are asked. */
char *kernel_find_release(const char *release)
{
	g_auto(DebuginfoSearch) search = { .build_id = "" };

	if (*release && !strchr(release, '/'))
		kernel_find_debuginfo(&search, release);
	return search.found ? g_strdup(search.found->path) : NULL;
}

/* SUSE's debug file has no code. That is in a compressed vmlinux, beside the boot image. */
static struct elf_file *kernel_find_code(const struct elf_file *debug, const char *release)
{
	static const char *const suffixes[] = { "", ".xz", ".gz", ".zst" };
	g_auto(DebuginfoSearch) search = { .build_id = debug->build_id, .for_code = true };
	int stem = (int)(strlen(debug->path) - (g_str_has_suffix(debug->path, ".debug") ? 6 : 0));

	for (size_t i = 0; i < G_N_ELEMENTS(suffixes) && *debug->build_id; i++) {
		debuginfo_try(&search, "%.*s%s", stem, debug->path, suffixes[i]);
		debuginfo_try(&search, "/boot/vmlinux-%s%s", release, suffixes[i]);
		debuginfo_try(&search, "/lib/modules/%s/vmlinux%s", release, suffixes[i]);
	}
	debuginfo_try_build_id(&search);
	debuginfo_try_servers(&search);
	return g_steal_pointer(&search.found);
}

static bool kernel_check(const struct elf_file *file, GError **error)
{
	if (file->header.e_type == ET_REL && elf_file_section(file, ".modinfo"))
		return fail(error, "%s is a module, not a kernel\n  give it to --kmod", file->path);
	if (file->header.e_type != ET_EXEC && file->header.e_type != ET_DYN)
		return fail(error, "%s is not a linked kernel", file->path);
	return true;
}

static bool kernel_check_symbols(struct object *kernel, GError **error)
{
	if (!elf_file_section_of_type(object_symbol_file(kernel), SHT_SYMTAB))
		return fail(error,
			    "%s has no symbols: it is stripped, or not a kernel\n"
			    "  pass the vmlinux of the kernel's debug package, or a program to -x",
			    kernel->path);
	if (!object_symbol_named(kernel, "_stext") && !object_symbol_named(kernel, "_text"))
		return fail(error, "%s is not a Linux kernel\n  name a program or library with -x",
			    kernel->path);
	return true;
}

/* It takes over `file`. */
static struct object *kernel_load(struct elf_file *file, const char *release, GError **error)
{
	g_autofree char *path = g_canonicalize_filename(file->path, NULL);
	g_autoptr(Object) kernel = object_new(OBJECT_KERNEL, "vmlinux", path);
	struct elf_file *code = elf_file_has_code(file) ? file : kernel_find_code(file, release);

	if (!object_load(kernel, code, file, error) || !kernel_check(file, error) ||
	    !kernel_check_symbols(kernel, error))
		return NULL;
	if (!code) {
		(void)fail(error,
			   "%s has no code, and no probe is set without decoding it\n"
			   "  put the vmlinux of the same build beside it, named without .debug",
			   path);
		return NULL;
	}
	kernel->release = kernel_read_release(kernel);
	if (!kernel->dwarf && !kernel->no_dwarf)
		kernel->no_dwarf = g_strdup_printf(
			"no debuginfo in %s\n  pass the vmlinux of the kernel's debug package",
			path);
	return g_steal_pointer(&kernel);
}

static struct object *kernel_from_kallsyms(const struct debuginfo_search *search,
					   const struct kernel_layout *running, bool with_memory,
					   GError **error)
{
	const char *release = running->release;
	g_autoptr(Object) kernel = object_new(OBJECT_KERNEL, "vmlinux", "/proc/kallsyms");
	g_autofree char *advice = package_advice_for_kernel(release);
	g_autofree char *what = g_strconcat("kernel ", release, NULL);
	struct object_private *private = kernel->private;

	kernel->machine = OUR_MACHINE;
	kernel->big_endian = G_BYTE_ORDER == G_BIG_ENDIAN;
	kernel->build_id = g_strdup(search->build_id);
	kernel->no_dwarf = debuginfo_explain(search, what, advice, "pass --vmlinux FILE");
	kernel->release = g_strdup(release);
	private->kallsyms = running->read_symbols ? running->read_symbols() : NULL;
	if (!private->kallsyms) {
		(void)fail(error, "%s", kernel->no_dwarf);
		return NULL;
	}
	if (!with_memory) {
		(void)array_add(struct section, private->sections, ".text", KALLSYMS_BASE,
				UINT64_MAX - KALLSYMS_BASE, NULL, true);
	} else if (!kernel_memory_copy(kernel, running, error)) {
		g_prefix_error(error, "%s\n  the running code cannot be used in its place: ",
			       kernel->no_dwarf);
		return NULL;
	}
	kernel->index = index_open(kernel);
	return g_steal_pointer(&kernel);
}

struct object *kernel_open(const char *vmlinux, const struct kernel_layout *running,
			   bool with_memory, GError **error)
{
	if (vmlinux) {
		struct elf_file *file = elf_file_open(vmlinux, error);

		return file ? kernel_load(file, running ? running->release : "", error) : NULL;
	}
	if (!running) {
		(void)fail(error, "no kernel is named\n  pass --vmlinux FILE");
		return NULL;
	}

	g_auto(DebuginfoSearch) search = { .build_id = running->build_id };

	kernel_find_debuginfo(&search, running->release);
	if (search.found)
		return kernel_load(g_steal_pointer(&search.found), running->release, error);
	return kernel_from_kallsyms(&search, running, with_memory, error);
}
