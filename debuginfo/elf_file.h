/* Opens ELF files, which may be compressed, cut short or not ELF at all. */
#pragma once

#include <gelf.h>
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct elf_file {
	char *path;
	Elf *elf;
	GElf_Ehdr header;
	char *build_id; /* lower-case hexadecimal, "" if it has none */
	int64_t size, modified;
	uid_t owner;
	int fd;
	GByteArray *image; /* of a compressed file */
};

/* The error names the file and what is wrong with it. All its sections lie within it. */
struct elf_file *elf_file_open(const char *path, GError **error);

/* The same for a regular file that is open already. It takes over `fd`. */
struct elf_file *elf_file_open_fd(int fd, const char *path, GError **error);

/* The file of symbols that is packed in the .gnu_debugdata section (MiniDebugInfo), or NULL. */
struct elf_file *elf_file_open_mini_debuginfo(const struct elf_file *outer);
void elf_file_free(struct elf_file *file);

typedef struct elf_file ElfFile;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ElfFile, elf_file_free)

/* Gives up the descriptor, once libdw has seen where the file is. Modules come by the hundred. */
void elf_file_detach(struct elf_file *file);

/* Never NULL. */
const char *elf_file_section_name(const struct elf_file *file, const GElf_Shdr *header);

/* The section of that name, or NULL if there is none or the file does not hold its bytes. */
Elf_Scn *elf_file_section(const struct elf_file *file, const char *name);
Elf_Scn *elf_file_section_of_type(const struct elf_file *file, uint32_t type);

/* The contents of a section, unpacked, or NULL. For .debug_x, .zdebug_x serves too. */
Elf_Data *elf_file_data(const struct elf_file *file, const char *name);

bool elf_file_has_dwarf(const struct elf_file *file);
bool elf_file_has_code(const struct elf_file *file);

/*
 * madvise() for bytes of the file. It does nothing to those that were unpacked or can be changed.
 */
void elf_file_advise(const struct elf_file *file, const void *from, const void *to, int advice);

/* The build id of an open ELF file, or "". */
char *build_id_read(int fd);

/* In lower-case hexadecimal. */
char *build_id_format(const void *bytes, size_t size);
