#include "debuginfo/module_layout.h"

#include "arch/arch.h"
#include "debuginfo/object_private.h"
#include "lib/util/error.h"

/* 0 marks dropped code in DWARF, and an offset that nm prints must not pass for an address. */
#define FIRST_ADDRESS 0x40000000
/* A gap after each section keeps its end apart from the start of the next. */
#define SECTION_STEP 0x1000

struct relocator {
	const struct elf_file *file;
	GArray *layout;
	Elf_Data *entries, *symbols;
	size_t names;	  /* the section of the symbols' names */
	size_t section;	  /* the one that is filled in */
	GElf_Shdr header; /* of that */
};

GArray *module_layout(const struct elf_file *file)
{
	uint64_t next = FIRST_ADDRESS;
	size_t count;

	if (file->header.e_type != ET_REL || elf_getshdrnum(file->elf, &count))
		return NULL;

	GArray *layout = g_array_set_size(array_new(uint64_t), count);

	for (int code = 1; code >= 0; code--) {
		for (size_t i = 1; i < count; i++) {
			GElf_Shdr header;

			if (!gelf_getshdr(elf_getscn(file->elf, i), &header) ||
			    !(header.sh_flags & SHF_ALLOC) ||
			    !!(header.sh_flags & SHF_EXECINSTR) != code)
				continue;
			g_array_index(layout, uint64_t, i) = next;
			next += (header.sh_size / SECTION_STEP + 1) * SECTION_STEP;
		}
	}
	return layout;
}

uint64_t module_section_base(const GArray *layout, size_t section)
{
	return layout && section < layout->len ? g_array_index(layout, uint64_t, section) : 0;
}

/* The kernel packs the sections of each kind in the order of their headers. */
GArray *module_text_sections(const struct object *module)
{
	const struct elf_file *file = object_symbol_file(module);
	GArray *sections = array_new(struct text_section);
	uint64_t ends[2] = { 0 };
	GElf_Shdr header;

	for (Elf_Scn *at = NULL; (at = elf_nextscn(file->elf, at)) && gelf_getshdr(at, &header);) {
		if (!(header.sh_flags & SHF_ALLOC) || !(header.sh_flags & SHF_EXECINSTR))
			continue;

		const char *name = elf_file_section_name(file, &header);
		bool is_init = g_str_has_prefix(name, ".init");
		uint64_t offset = ends[is_init] + -ends[is_init] % MAX(header.sh_addralign, 1);

		array_add(struct text_section, sections, .index = elf_ndxscn(at), .name = name,
			  .offset = offset, .size = header.sh_size, .is_init = is_init);
		ends[is_init] = offset + header.sh_size;
	}
	return sections;
}

/* Points the relocator at `section`, if that holds relocations. */
static bool relocator_begin(struct relocator *relocator, Elf_Scn *section)
{
	Elf *elf = relocator->file->elf;
	GElf_Shdr header, symbols;

	if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA ||
	    !gelf_getshdr(elf_getscn(elf, header.sh_info), &relocator->header) ||
	    !gelf_getshdr(elf_getscn(elf, header.sh_link), &symbols))
		return false;
	relocator->section = header.sh_info;
	relocator->names = symbols.sh_link;
	relocator->symbols = elf_getdata(elf_getscn(elf, header.sh_link), NULL);
	relocator->entries = elf_getdata(section, NULL);
	return relocator->symbols && relocator->entries;
}

static bool relocator_read(const struct relocator *relocator, int number, struct relocation *out,
			   uint32_t *type)
{
	GElf_Rela entry;
	GElf_Sym symbol;

	if (!gelf_getrela(relocator->entries, number, &entry) ||
	    !gelf_getsym(relocator->symbols, (int)GELF_R_SYM(entry.r_info), &symbol))
		return false;
	*type = GELF_R_TYPE(entry.r_info);
	*out = (struct relocation){
		.address =
			module_section_base(relocator->layout, relocator->section) + entry.r_offset,
		.target = module_section_base(relocator->layout, symbol.st_shndx) +
			  symbol.st_value + entry.r_addend,
	};
	if (symbol.st_shndx == SHN_UNDEF)
		out->undefined =
			elf_strptr(relocator->file->elf, relocator->names, symbol.st_name) ?: "";
	return true;
}

/* The width of an absolute relocation, or 0. DWARF needs no other kind. */
static size_t relocation_width(uint32_t machine, uint32_t type)
{
	const struct arch *arch = arch_find(machine);

	if (!arch)
		return 0;
	if (type == arch->relocations.absolute64)
		return 8;
	return type == arch->relocations.absolute32 || type == arch->relocations.absolute32_signed
		       ? 4
		       : 0;
}

static bool relocator_apply(const struct relocator *relocator, Elf_Data *data)
{
	const GElf_Ehdr *header = &relocator->file->header;
	bool big_endian = header->e_ident[EI_DATA] == ELFDATA2MSB;
	size_t count = relocator->entries->d_size / sizeof(Elf64_Rela);
	struct relocation relocation;
	uint32_t type;

	for (size_t i = 0; i < count; i++) {
		if (!relocator_read(relocator, (int)i, &relocation, &type))
			return false;

		size_t width = relocation_width(header->e_machine, type);

		if (width > data->d_size || relocation.address > data->d_size - width)
			return false;

		uint8_t *field = (uint8_t *)data->d_buf + relocation.address;

		for (size_t byte = 0; byte < width; byte++)
			field[big_endian ? width - 1 - byte : byte] = relocation.target >> 8 * byte;
	}
	return true;
}

bool module_relocate_dwarf(struct elf_file *file, GError **error)
{
	g_autoptr(GArray) layout = module_layout(file);
	struct relocator relocator = { .file = file, .layout = layout };

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (!relocator_begin(&relocator, section) || relocator.header.sh_flags & SHF_ALLOC)
			continue;

		const char *name = elf_file_section_name(file, &relocator.header);
		g_autofree char *plain = g_str_has_prefix(name, ".zdebug_")
						 ? g_strconcat(".", name + 2, NULL)
						 : g_strdup(name);

		if (!g_str_has_prefix(plain, ".debug_") || !relocator.header.sh_size)
			continue;

		Elf_Data *data = elf_file_data(file, plain);

		if (!data || !relocator_apply(&relocator, data))
			return fail(error, "%s is damaged: %s cannot be relocated", file->path,
				    name);
	}
	return true;
}

static int relocation_compare(const void *a, const void *b)
{
	return COMPARE(((const struct relocation *)a)->address,
		       ((const struct relocation *)b)->address);
}

void module_read_relocations(const struct elf_file *file, GArray *relocations)
{
	g_autoptr(GArray) layout = module_layout(file);
	struct relocator relocator = { .file = file, .layout = layout };
	struct relocation relocation;
	uint32_t type;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (!relocator_begin(&relocator, section) ||
		    !(relocator.header.sh_flags & SHF_ALLOC))
			continue;
		for (int i = 0; relocator_read(&relocator, i, &relocation, &type); i++)
			if (type)
				g_array_append_val(relocations, relocation);
	}
	g_array_sort(relocations, relocation_compare);
}
