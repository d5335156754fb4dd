#include "preprocess/values/global.h"

#include <dwarf.h>
#include <gelf.h>
#include <string.h>

struct symbol_table {
	Elf *elf;
	Elf_Data *symbols;
	size_t names;
};

#include "arch/arch.h"

/* Empty for an object that is no module. */
static struct symbol_table module_symbols(struct object *object)
{
	Elf *elf = object->kind == OBJECT_MODULE
			   ? object_debug_elf(object) ?: object_code_elf(object)
			   : NULL;
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_SYMTAB)
			return (struct symbol_table){ elf, elf_getdata(section, NULL),
						      header.sh_link };
	return (struct symbol_table){ 0 };
}

/* Gives its name, or NULL past the last. */
static const char *symbol_read(const struct symbol_table *table, int index, GElf_Sym *symbol)
{
	if (!gelf_getsym(table->symbols, index, symbol))
		return NULL;
	return elf_strptr(table->elf, table->names, symbol->st_name) ?: "";
}

static bool name_is_unique(const struct symbol_table *table, const char *name)
{
	unsigned int count = 0;
	GElf_Sym symbol;
	const char *own;

	for (int i = 0; (own = symbol_read(table, i, &symbol)); i++)
		count += g_str_equal(own, name);
	return count == 1;
}

/*
 * The kernel takes the first symbol of a name, whichever module has it, and many have a `debug`.
 * So the way leads from one in the same section that is global or has this module's name in it.
 */
static const struct term *global_in_module(struct object *module, GPtrArray *pool, uint64_t address)
{
	const struct section *section = object_section_at(module, address);
	g_autofree char *prefix = g_strdelimit(g_strconcat(module->name, "_", NULL), "-", '_');
	struct symbol_table table = module_symbols(module);
	GElf_Sym entry;
	const char *name;

	for (int i = 0; section && (name = symbol_read(&table, i, &entry)); i++) {
		if (GELF_ST_TYPE(entry.st_info) != STT_OBJECT || strchr(name, '.') ||
		    (!g_str_has_prefix(name, prefix) &&
		     (GELF_ST_BIND(entry.st_info) != STB_GLOBAL || *name == '_')))
			continue;

		const struct symbol *anchor = object_symbol_named(module, name);

		if (anchor && anchor->address - section->address < section->size &&
		    name_is_unique(&table, name))
			return term_add(term_address(pool, 0, name), address - anchor->address);
	}
	return term_absent(pool, ABSENT_UNREACHABLE);
}

const struct term *global_at(struct object *object, GPtrArray *pool, uint64_t address)
{
	const struct section *section = object_section_at(object, address);

	/* The linker leaves 0 for a variable that it has dropped. */
	if (object->kind == OBJECT_USER && address == 0)
		return term_absent(pool, ABSENT_OPTIMISED);
	if (section && object->kind != OBJECT_USER &&
	    g_str_has_prefix(section->name, ".data..percpu"))
		return term_absent(pool, ABSENT_CPU);
	if (section && object->kind != OBJECT_USER && g_str_has_prefix(section->name, ".init"))
		return term_absent(pool, "freed after start-up");
	return object->kind == OBJECT_MODULE ? global_in_module(object, pool, address)
					     : term_address(pool, address, NULL);
}

static uint64_t slot_in(struct object *object, Elf_Scn *section, const GElf_Shdr *header,
			const char *name)
{
	Elf *elf = object_code_elf(object);
	Elf_Scn *symbols = elf_getscn(elf, header->sh_link);
	GElf_Shdr symbols_header;
	GElf_Rela entry;
	GElf_Sym symbol;

	if (!gelf_getshdr(symbols, &symbols_header))
		return 0;
	for (int i = 0; gelf_getrela(elf_getdata(section, NULL), i, &entry); i++)
		if (GELF_R_TYPE(entry.r_info) ==
			    arch_find(object->machine)->relocations.global_data &&
		    gelf_getsym(elf_getdata(symbols, NULL), (int)GELF_R_SYM(entry.r_info),
				&symbol) &&
		    !g_strcmp0(elf_strptr(elf, symbols_header.sh_link, symbol.st_name), name))
			return entry.r_offset;
	return 0;
}

/*
 * A program that uses a library's variable, such as optind, gets a copy, and the library's own is
 * then dead. The slot that the loader fills in for the library's code has the live one.
 */
static const struct term *global_through_loader(struct object *object, GPtrArray *pool,
						const char *name)
{
	Elf *elf = object->kind == OBJECT_USER ? object_code_elf(object) : NULL;
	GElf_Shdr header;
	uint64_t slot = 0;

	for (Elf_Scn *section = NULL; !slot && (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_RELA &&
		    header.sh_flags & SHF_ALLOC)
			slot = slot_in(object, section, &header, name);
	return slot ? term_load(term_address(pool, slot, NULL), 64, 0) : NULL;
}

static const struct term *global_imported(struct object *object, GPtrArray *pool, const char *name)
{
	struct symbol_table table = module_symbols(object);
	GElf_Sym symbol;
	const char *own;

	for (int i = 0; (own = symbol_read(&table, i, &symbol)); i++)
		if (symbol.st_shndx == SHN_UNDEF && g_str_equal(own, name))
			return term_address(pool, 0, own);
	return NULL;
}

const struct term *global_named(struct object *object, GPtrArray *pool, const char *name)
{
	const struct symbol *symbol = object_symbol_named(object, name);

	return global_through_loader(object, pool, name)
		       ?: symbol ? global_at(object, pool, symbol->address)
				 : global_imported(object, pool, name);
}

const struct term *global_address(struct object *object, GPtrArray *pool, Dwarf_Die *variable,
				  bool has_location)
{
	Dwarf_Attribute attribute;
	const char *name =
		dwarf_formstring(dwarf_attr_integrate(variable, DW_AT_linkage_name, &attribute))
			?: dwarf_diename(variable);

	if (!dwarf_hasattr_integrate(variable, DW_AT_external))
		return NULL;
	if (has_location)
		return global_through_loader(object, pool, name);
	return global_named(object, pool, name) ?: term_absent(pool, ABSENT_UNREACHABLE);
}
