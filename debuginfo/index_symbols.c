/* Reads an object's symbols into its index, from ELF or from kallsyms. */
#include <stdlib.h>
#include <string.h>

#include "debuginfo/index_build.h"
#include "debuginfo/module_layout.h"
#include "debuginfo/object_private.h"

#define KALLSYMS_STEP 64

static void add_symbol(struct index_builder *builder, const char *name, size_t length,
		       struct index_symbol symbol)
{
	symbol.name = index_add_string(builder, name, length);
	g_array_append_val(builder->tables[INDEX_SYMBOLS], symbol);
}

static uint32_t symbol_flags(struct object *object, const GElf_Sym *symbol, uint64_t address)
{
	int type = GELF_ST_TYPE(symbol->st_info);
	uint32_t flags = GELF_ST_BIND(symbol->st_info) == STB_LOCAL ? 0 : SYMBOL_GLOBAL;

	/* The kernel's assembly that does not follow the C convention has a size but no type. */
	if (type != STT_FUNC && type != STT_GNU_IFUNC && !(type == STT_NOTYPE && symbol->st_size))
		return flags;

	const struct section *section = object_section_at(object, address);

	if (!section || !section->executable)
		return flags;
	return flags | SYMBOL_FUNCTION | (type == STT_GNU_IFUNC ? SYMBOL_INDIRECT : 0);
}

/* Half of a kernel's symbols name padding or a row of some table. "$x" marks code on arm64. */
static bool symbol_is_noise(const char *name)
{
	static const char *const prefixes[] = { "__pfx_",    "__cfi_", "__ksymtab_",
						"__kstrtab", "__crc_", "__UNIQUE_ID_" };

	for (size_t i = 0; *name == '_' && i < G_N_ELEMENTS(prefixes); i++)
		if (g_str_has_prefix(name, prefixes[i]))
			return true;
	return !*name || *name == '$';
}

static void add_elf_symbols(struct index_builder *builder, const struct elf_file *file)
{
	Elf_Scn *table = elf_file_section_of_type(file, SHT_SYMTAB)
				 ?: elf_file_section_of_type(file, SHT_DYNSYM);
	g_autoptr(GArray) layout = module_layout(file);
	Elf_Data *data = elf_getdata(table, NULL);
	GElf_Shdr header;
	GElf_Sym symbol;

	if (!data || !gelf_getshdr(table, &header))
		return;
	for (int i = 1; gelf_getsym(data, i, &symbol); i++) {
		const char *name = elf_strptr(file->elf, header.sh_link, symbol.st_name);
		uint64_t address = symbol.st_value + module_section_base(layout, symbol.st_shndx);

		if (!name || symbol_is_noise(name) || symbol.st_shndx == SHN_UNDEF ||
		    GELF_ST_TYPE(symbol.st_info) == STT_FILE)
			continue;
		add_symbol(
			builder, name, strcspn(name, "@"),
			(struct index_symbol){ address, symbol.st_size, 0,
					       symbol_flags(builder->object, &symbol, address) });
	}
}

/* MiniDebugInfo has the functions that a stripped file's dynamic symbols leave out. */
static void add_file_symbols(struct index_builder *builder, const struct elf_file *file)
{
	g_autoptr(ElfFile) mini = elf_file_section_of_type(file, SHT_SYMTAB)
					  ? NULL
					  : elf_file_open_mini_debuginfo(file);

	add_elf_symbols(builder, file);
	if (mini)
		add_elf_symbols(builder, mini);
}

/* Lines are "ADDRESS TYPE NAME", and "\t[MODULE]" after those that are not the kernel's own. */
static void add_kallsyms(struct index_builder *builder, const char *text)
{
	const char *start = strstr(text, " _text\n") ?: strstr(text, " _stext\n");
	uint64_t made_up = KALLSYMS_BASE;

	while (start && start > text && start[-1] != '\n')
		start--;

	uint64_t base = start ? g_ascii_strtoull(start, NULL, 16) : 0;

	for (const char *line = text, *end; *line; line = end + (*end == '\n')) {
		char *type;
		uint64_t address = g_ascii_strtoull(line, &type, 16);

		end = strchrnul(line, '\n');
		if (end - type < 4 || end[-1] == ']' || !strchr("tTwW", type[1]))
			continue;

		const char *name = type + 3;
		bool marker =
			g_str_has_prefix(name, "_text\n") || g_str_has_prefix(name, "_stext\n");

		/*
		 * Without privilege every address is 0, and then no distance from _text is known.
		 */
		if ((marker && !base) || symbol_is_noise(name))
			continue;
		made_up += KALLSYMS_STEP;
		add_symbol(builder, name, end - name,
			   (struct index_symbol){
				   .address = base ? address - base + KALLSYMS_BASE : made_up,
				   .flags = (marker ? 0 : SYMBOL_FUNCTION) |
					    (g_ascii_isupper(type[1]) ? SYMBOL_GLOBAL : 0) });
	}
}

/* kallsyms lists the bounds of a section, like __sched_text_start, as if they were code. */
static bool name_is_section_bound(const char *name)
{
	return g_str_has_prefix(name, "__") &&
	       (g_str_has_suffix(name, "_start") || g_str_has_suffix(name, "_end"));
}

/* Of several names for one function, users know the global one with the fewest underscores. */
static int symbol_compare(const void *left, const void *right, void *builder)
{
	const struct index_symbol *a = left, *b = right;
	int order = COMPARE(b->flags & SYMBOL_FUNCTION, a->flags & SYMBOL_FUNCTION)
			    ?: COMPARE(a->address, b->address);

	if (order)
		return order;

	const char *a_name = index_built_string(builder, a->name);
	const char *b_name = index_built_string(builder, b->name);

	/* Every module's start-up function has the alias init_module. */
	return COMPARE(!!a->size, !!b->size) ?:
	       COMPARE(name_is_section_bound(b_name), name_is_section_bound(a_name)) ?:
	       COMPARE(g_str_has_suffix(b_name, "_module"), g_str_has_suffix(a_name, "_module")) ?:
	       COMPARE(a->flags & SYMBOL_GLOBAL, b->flags & SYMBOL_GLOBAL) ?:
	       COMPARE(strspn(b_name, "_"), strspn(a_name, "_")) ?:
	       COMPARE(strlen(b_name), strlen(a_name));
}

static int name_compare(const void *left, const void *right, void *context)
{
	const struct index_builder *builder = context;
	const struct index_symbol *symbols = (const void *)builder->tables[INDEX_SYMBOLS]->data;

	return strcmp(index_built_string(builder, symbols[*(const uint32_t *)left].name),
		      index_built_string(builder, symbols[*(const uint32_t *)right].name));
}

/*
 * A function that states no size runs up to the next one, unless it is a label in another. None
 * runs past its section, whatever a damaged file says.
 */
static void fill_in_sizes(struct index_builder *builder)
{
	struct index_symbol *symbols = (void *)builder->tables[INDEX_SYMBOLS]->data;
	uint32_t count = builder->header.function_symbols, next = 0;
	uint64_t covered = 0;

	for (uint32_t i = 0; i < count; i++) {
		struct index_symbol *symbol = &symbols[i];

		const struct section *section = object_section_at(builder->object, symbol->address);
		uint64_t end = section ? section->address + section->size : symbol->address;

		symbol->size = MIN(symbol->size, end - symbol->address);
		if (symbol->size || symbol->address < covered) {
			covered = MAX(covered, symbol->address + symbol->size);
			continue;
		}
		while (next < count && symbols[next].address <= symbol->address)
			next++;
		symbol->size =
			(next < count ? MIN(end, symbols[next].address) : end) - symbol->address;
	}
}

void index_add_symbols(struct index_builder *builder)
{
	struct object *object = builder->object;
	GArray *symbols = builder->tables[INDEX_SYMBOLS];
	GArray *names = builder->tables[INDEX_SYMBOL_NAMES];

	if (object->private->kallsyms)
		add_kallsyms(builder, object->private->kallsyms);
	else
		add_file_symbols(builder, object_symbol_file(object));
	g_array_sort_with_data(symbols, symbol_compare, builder);
	for (uint32_t row = 0; row < symbols->len; row++) {
		g_array_append_val(names, row);
		if (g_array_index(symbols, struct index_symbol, row).flags & SYMBOL_FUNCTION)
			builder->header.function_symbols++;
	}
	g_array_sort_with_data(names, name_compare, builder);
	fill_in_sizes(builder);
}
