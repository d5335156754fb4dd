#include "debuginfo/module_text_end.h"

#include <string.h>

#include "debuginfo/module_layout.h"
#include "debuginfo/object_private.h"

static bool dwarf_has_string(const struct object *object, const char *string)
{
	const Elf_Data *strings =
		object->dwarf ? elf_file_data(object->private->debug, ".debug_str") : NULL;

	return strings && memmem(strings->d_buf, strings->d_size, string, strlen(string) + 1);
}

/* With the older struct module, a module's data follows its text in one mapping. */
static bool text_is_followed_by_data(const struct object *object)
{
	return dwarf_has_string(object, "core_layout") &&
	       !dwarf_has_string(object, "module_memory");
}

static bool section_is_text(const struct elf_file *file, size_t index, bool init, GElf_Shdr *header)
{
	return index < SHN_LORESERVE && gelf_getshdr(elf_getscn(file->elf, index), header) &&
	       header->sh_flags & SHF_ALLOC && header->sh_flags & SHF_EXECINSTR &&
	       g_str_has_prefix(elf_file_section_name(file, header), ".init") == init;
}

/* Its st_shndx is 0 if there is none. */
static GElf_Sym last_function(const struct elf_file *file, bool init)
{
	Elf_Data *data = elf_getdata(elf_file_section_of_type(file, SHT_SYMTAB), NULL);
	GElf_Sym symbol, last = { 0 };
	GElf_Shdr header;

	for (int i = 1; data && gelf_getsym(data, i, &symbol); i++)
		if (symbol.st_name && symbol.st_size &&
		    section_is_text(file, symbol.st_shndx, init, &header) &&
		    (COMPARE(symbol.st_shndx, last.st_shndx)
			     ?: COMPARE(symbol.st_value, last.st_value)) > 0)
			last = symbol;
	return last;
}

/* Lays out the sections as the loader does. Each must be followed by an even number of zeros. */
static bool padding_is_even_from(const struct elf_file *file, size_t first, size_t count, bool init)
{
	uint64_t size = 0;
	GElf_Shdr header;

	for (size_t i = 1; i < count; i++) {
		if (!section_is_text(file, i, init, &header))
			continue;

		uint64_t padding = -size % MAX(header.sh_addralign, 1);

		if (i > first && padding % 2)
			return false;
		size += padding + header.sh_size;
	}
	return size % 2 == 0;
}

static struct range unsafe_end(const struct elf_file *file, bool init)
{
	g_autoptr(GArray) layout = module_layout(file);
	GElf_Sym last = last_function(file, init);
	GElf_Shdr header;

	if (!layout || !section_is_text(file, last.st_shndx, init, &header) ||
	    (last.st_value + last.st_size == header.sh_size &&
	     padding_is_even_from(file, last.st_shndx, layout->len, init)))
		return (struct range){ 0 };

	uint64_t base = module_section_base(layout, last.st_shndx);

	return (struct range){ base + last.st_value, base + header.sh_size };
}

struct module_text_ends module_text_ends_find(struct object *object)
{
	if (object->kind != OBJECT_MODULE || object->machine != EM_X86_64 ||
	    text_is_followed_by_data(object))
		return (struct module_text_ends){ 0 };

	const struct elf_file *file = object_symbol_file(object);

	return (struct module_text_ends){ { unsafe_end(file, false), unsafe_end(file, true) } };
}
