#include "debuginfo/elf_file.h"

#include <archive.h>
#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/util/error.h"

#define MAX_UNPACKED_GIB 2
#define MAX_BUILD_ID 64

char *build_id_format(const void *bytes, size_t size)
{
	GString *text = g_string_new(NULL);

	for (size_t i = 0; i < MIN(size, MAX_BUILD_ID); i++)
		g_string_append_printf(text, "%02x", ((const uint8_t *)bytes)[i]);
	return g_string_free(text, FALSE);
}

static char *build_id_of(Elf *elf)
{
	const void *id = NULL;
	ssize_t size = elf_kind(elf) == ELF_K_ELF ? dwelf_elf_gnu_build_id(elf, &id) : 0;

	return build_id_format(id, MAX(size, 0));
}

char *build_id_read(int fd)
{
	elf_version(EV_CURRENT);

	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	char *id = build_id_of(elf);

	elf_end(elf);
	return id;
}

static bool fail_not_elf(const struct elf_file *file, const char *start, GError **error)
{
	if (!file->size)
		return fail(error, "%s is empty", file->path);
	if (g_str_has_prefix(start, "#!"))
		return fail(error, "%s is a script, not an ELF file\n  name its interpreter",
			    file->path);
	if (g_str_has_prefix(start, "!<arch>"))
		return fail(
			error,
			"%s is an archive, not an ELF file\n  name a program that is linked with it",
			file->path);
	if (g_str_has_prefix(start, "MZ"))
		return fail(error,
			    "%s is a boot image or a Windows program, not an ELF file\n"
			    "  a kernel's debuginfo is in its vmlinux, not its vmlinuz",
			    file->path);
	return fail(error, "%s is not an ELF file", file->path);
}

static bool unpack_stream(struct elf_file *file, struct archive *stream, GError **error)
{
	uint8_t buffer[1 << 16];
	la_ssize_t size;

	file->image = g_byte_array_new();
	while ((size = archive_read_data(stream, buffer, sizeof(buffer))) > 0) {
		g_byte_array_append(file->image, buffer, size);
		if (file->image->len >= SELFMAG && memcmp(file->image->data, ELFMAG, SELFMAG) != 0)
			break;
		if (file->image->len >> 30 >= MAX_UNPACKED_GIB)
			return fail(error, "%s unpacks to more than %d GiB\n  unpack it first",
				    file->path, MAX_UNPACKED_GIB);
	}
	if (size < 0)
		return fail(error, "%s is damaged: it cannot be unpacked", file->path);
	if (size || file->image->len < SELFMAG)
		return fail(error, "%s is compressed, but is not an ELF file", file->path);
	file->elf = elf_memory((char *)file->image->data, file->image->len);
	return true;
}

static bool elf_file_unpack(struct elf_file *file, const char *start, GError **error)
{
	struct archive *stream = archive_read_new();
	struct archive_entry *entry;
	bool unpacked;

	archive_read_support_filter_gzip(stream);
	archive_read_support_filter_xz(stream);
	archive_read_support_filter_zstd(stream);
	archive_read_support_format_raw(stream);
	if (archive_read_open_fd(stream, file->fd, 1 << 16) != ARCHIVE_OK ||
	    archive_read_next_header(stream, &entry) != ARCHIVE_OK)
		unpacked = file->size
				   ? fail(error, "%s is damaged: it cannot be unpacked", file->path)
				   : fail_not_elf(file, start, error);
	else if (archive_filter_code(stream, 0) == ARCHIVE_FILTER_NONE)
		unpacked = fail_not_elf(file, start, error);
	else
		unpacked = unpack_stream(file, stream, error);
	archive_read_free(stream);
	return unpacked;
}

static bool elf_file_begin(struct elf_file *file, GError **error)
{
	char start[EI_NIDENT] = "";
	struct stat status;

	if (fstat(file->fd, &status) || pread(file->fd, start, sizeof(start) - 1, 0) < 0)
		return fail(error, "cannot read %s: %s", file->path, g_strerror(errno));
	file->size = status.st_size;
	file->modified = status.st_mtime;
	file->owner = status.st_uid;
	elf_version(EV_CURRENT);
	if (!g_str_has_prefix(start, ELFMAG))
		return elf_file_unpack(file, start, error);

	/*
	 * The mapping is writable because the kernel plants the int3 of every enabled uprobe in one
	 * that is not, and we would decode that. A module's DWARF is also relocated in place.
	 */
	file->elf = elf_begin(file->fd, ELF_C_READ_MMAP_PRIVATE, NULL);
	return true;
}

static bool fits(uint64_t offset, uint64_t length, uint64_t size)
{
	return offset <= size && length <= size - offset;
}

static bool elf_file_check(struct elf_file *file, GError **error)
{
	const GElf_Ehdr *header = &file->header;
	size_t size = 0;

	if (!file->elf || !gelf_getehdr(file->elf, &file->header) || !elf_rawfile(file->elf, &size))
		return fail(error, "%s is damaged or cut short: its ELF header cannot be read",
			    file->path);
	if (!fits(header->e_shoff, (uint64_t)header->e_shnum * header->e_shentsize, size))
		return fail(error, "%s is cut short: its section table lies past its %zu bytes",
			    file->path, size);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		GElf_Shdr found;

		if (!gelf_getshdr(section, &found))
			return fail(error, "%s is damaged: %s", file->path, elf_errmsg(-1));
		if (found.sh_type != SHT_NOBITS && !fits(found.sh_offset, found.sh_size, size))
			return fail(error,
				    "%s is damaged or cut short: section %zu lies past its end",
				    file->path, elf_ndxscn(section));
	}
	return true;
}

struct elf_file *elf_file_open_fd(int fd, const char *path, GError **error)
{
	g_autoptr(ElfFile) file = g_new0(struct elf_file, 1);

	file->fd = fd;
	file->path = g_strdup(path);
	if (!elf_file_begin(file, error) || !elf_file_check(file, error))
		return NULL;
	file->build_id = build_id_of(file->elf);
	return g_steal_pointer(&file);
}

struct elf_file *elf_file_open_mini_debuginfo(const struct elf_file *outer)
{
	const Elf_Data *packed = elf_file_data(outer, ".gnu_debugdata");

	if (!packed)
		return NULL;

	g_autoptr(ElfFile) file = g_new(struct elf_file, 1);
	struct archive *stream = archive_read_new();
	struct archive_entry *entry;

	*file = (struct elf_file){ .path = g_strdup(outer->path), .fd = -1 };
	archive_read_support_filter_xz(stream);
	archive_read_support_format_raw(stream);

	bool unpacked =
		archive_read_open_memory(stream, packed->d_buf, packed->d_size) == ARCHIVE_OK &&
		archive_read_next_header(stream, &entry) == ARCHIVE_OK &&
		unpack_stream(file, stream, NULL);

	archive_read_free(stream);
	return unpacked && elf_file_check(file, NULL) ? g_steal_pointer(&file) : NULL;
}

static bool path_check_regular(const char *path, GError **error)
{
	struct stat status;

	if (stat(path, &status))
		return fail(error, "cannot open %s: %s", path, g_strerror(errno));
	return S_ISREG(status.st_mode) ||
	       fail(error, "%s is %s", path,
		    S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");
}

struct elf_file *elf_file_open(const char *path, GError **error)
{
	/* Opening a device can have effects, and opening a FIFO waits. */
	if (!path_check_regular(path, error))
		return NULL;

	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	if (fd >= 0)
		return elf_file_open_fd(fd, path, error);
	(void)fail(error, "cannot read %s: %s", path, g_strerror(errno));
	return NULL;
}

void elf_file_free(struct elf_file *file)
{
	if (!file)
		return;
	elf_end(file->elf);
	if (file->fd >= 0)
		close(file->fd);
	if (file->image)
		g_byte_array_unref(file->image);
	g_free(file->build_id);
	g_free(file->path);
	g_free(file);
}

void elf_file_detach(struct elf_file *file)
{
	if (!file || file->fd < 0 || (!file->image && elf_cntl(file->elf, ELF_C_FDREAD)))
		return;
	close(file->fd);
	file->fd = -1;
}

const char *elf_file_section_name(const struct elf_file *file, const GElf_Shdr *header)
{
	size_t strings;

	if (elf_getshdrstrndx(file->elf, &strings))
		return "";
	return elf_strptr(file->elf, strings, header->sh_name) ?: "";
}

Elf_Scn *elf_file_section(const struct elf_file *file, const char *name)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS &&
		    g_str_equal(elf_file_section_name(file, &header), name))
			return section;
	return NULL;
}

Elf_Scn *elf_file_section_of_type(const struct elf_file *file, uint32_t type)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_type == type)
			return section;
	return NULL;
}

static Elf_Scn *elf_file_gnu_packed_section(const struct elf_file *file, const char *name)
{
	g_autofree char *packed = g_strconcat(".z", name + 1, NULL);

	return elf_file_section(file, packed);
}

Elf_Data *elf_file_data(const struct elf_file *file, const char *name)
{
	Elf_Scn *section = elf_file_section(file, name);
	GElf_Shdr header;

	/* This fails harmlessly on a section that has been unpacked already. */
	if (!section && (section = elf_file_gnu_packed_section(file, name)))
		elf_compress_gnu(section, 0, 0);
	if (!section || !gelf_getshdr(section, &header))
		return NULL;
	if (header.sh_flags & SHF_COMPRESSED && elf_compress(section, 0, 0) < 0)
		return NULL;

	Elf_Data *data = elf_getdata(section, NULL);

	return data && data->d_buf ? data : NULL;
}

bool elf_file_has_dwarf(const struct elf_file *file)
{
	return elf_file_section(file, ".debug_info") || elf_file_section(file, ".zdebug_info");
}

bool elf_file_has_code(const struct elf_file *file)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR &&
		    header.sh_size)
			return header.sh_type != SHT_NOBITS;
	return true;
}

void elf_file_advise(const struct elf_file *file, const void *from, const void *to, int advice)
{
	size_t size, page = sysconf(_SC_PAGESIZE);
	char *image = elf_rawfile(file->elf, &size);
	size_t start = (uintptr_t)from - (uintptr_t)image, end = (uintptr_t)to - (uintptr_t)image;

	/* Only whole pages within the range, as libelf may have written to what lies around it. */
	start = (start + page - 1) / page * page;
	end = end / page * page;

	/* Where it cannot map a file libelf reads it to the heap, which is not page-aligned. */
	if (!file->image && file->header.e_type != ET_REL && !((uintptr_t)image % page) && start &&
	    start < end && end <= size)
		madvise(image + start, end - start, advice);
}
