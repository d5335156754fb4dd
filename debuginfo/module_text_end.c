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

static const struct text_section *section_find(const GArray *sections, size_t index, bool init)
{
	array_each (struct text_section, section, sections)
		if (section->index == index && section->is_init == init && index < SHN_LORESERVE)
			return section;
	return NULL;
}

/* Its st_shndx is 0 if there is none. */
static GElf_Sym last_function(const struct elf_file *file, const GArray *sections, bool init)
{
	Elf_Data *data = elf_getdata(elf_file_section_of_type(file, SHT_SYMTAB), NULL);
	GElf_Sym symbol, last = { 0 };

	for (int i = 1; data && gelf_getsym(data, i, &symbol); i++)
		if (symbol.st_name && symbol.st_size &&
		    section_find(sections, symbol.st_shndx, init) &&
		    (COMPARE(symbol.st_shndx, last.st_shndx)
			     ?: COMPARE(symbol.st_value, last.st_value)) > 0)
			last = symbol;
	return last;
}

/* Whether an even number of zeros follows `first`, and each section after it. */
static bool padding_is_even_from(const GArray *sections, const struct text_section *first)
{
	uint64_t end = first->offset + first->size;

	array_each (struct text_section, section, sections) {
		if (section <= first || section->is_init != first->is_init)
			continue;
		if ((section->offset - end) % 2)
			return false;
		end = section->offset + section->size;
	}
	return end % 2 == 0;
}

static struct range unsafe_end(const struct object *module, bool init)
{
	const struct elf_file *file = object_symbol_file(module);
	g_autoptr(GArray) layout = module_layout(file);
	g_autoptr(GArray) sections = module_text_sections(module);
	GElf_Sym last = last_function(file, sections, init);
	const struct text_section *section = section_find(sections, last.st_shndx, init);

	if (!layout || !section ||
	    (last.st_value + last.st_size == section->size &&
	     padding_is_even_from(sections, section)))
		return (struct range){ 0 };

	uint64_t base = module_section_base(layout, last.st_shndx);

	return (struct range){ base + last.st_value, base + section->size };
}

struct module_text_ends module_text_ends_find(struct object *object)
{
	if (object->kind != OBJECT_MODULE || object->machine != EM_X86_64 ||
	    text_is_followed_by_data(object))
		return (struct module_text_ends){ 0 };
	return (struct module_text_ends){ { unsafe_end(object, false), unsafe_end(object, true) } };
}
