#include "debuginfo/object_private.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "debuginfo/debug_file.h"
#include "debuginfo/eh_frame.h"
#include "debuginfo/file_table.h"
#include "debuginfo/index.h"
#include "debuginfo/module_layout.h"
#include "lib/util/error.h"

/* How many symbols back one may start and still cover an address, as around an inner label. */
#define MAX_NESTED_SYMBOLS 16
#define RELEASE_STEP (4L << 20)

struct object *object_new(enum object_kind kind, const char *name, const char *path)
{
	struct object *object = g_new0(struct object, 1);
	struct object_private *private = g_new0(struct object_private, 1);

	object->kind = kind;
	object->name = g_utf8_make_valid(name, -1);
	object->path = g_strdup(path);
	object->private = private;
	object->access = file_access_new("");
	object->directory = g_path_get_dirname(path);
	private->sections = array_new(struct section);
	private->relocations = array_new(struct relocation);
	private->symbols = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	private->made_symbols = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	private->file_tables =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)file_table_free);
	private->skeletons = g_hash_table_new(NULL, NULL);
	private->split_units = g_hash_table_new(NULL, NULL);
	private->names = g_hash_table_new(NULL, NULL);
	private->qualifiers = g_hash_table_new(NULL, NULL);
	private->strings = g_string_chunk_new(4096);
	return object;
}

void object_free(struct object *object)
{
	if (!object)
		return;

	struct object_private *private = object->private;

	index_free(object->index);
	dwarf_end(object->dwarf);
	dwarf_end(private->shared_dwarf);
	elf_file_free(private->shared);
	if (private->debug != private->code)
		elf_file_free(private->debug);
	elf_file_free(private->code);
	g_array_unref(private->sections);
	g_array_unref(private->relocations);
	g_hash_table_unref(private->symbols);
	g_hash_table_unref(private->made_symbols);
	g_hash_table_unref(private->file_tables);
	g_hash_table_unref(private->skeletons);
	g_hash_table_unref(private->split_units);
	g_hash_table_unref(private->names);
	g_hash_table_unref(private->qualifiers);
	g_string_chunk_free(private->strings);
	file_access_free(object->access);
	g_free(object->directory);
	g_free(private->rejected);
	g_free(object->release);
	g_free(private->kallsyms);
	g_slist_free_full(private->copies, g_free);
	g_free(private);
	g_free(object->name);
	g_free(object->path);
	g_free(object->build_id);
	g_free(object->no_dwarf);
	g_free(object);
}

static void object_read_segments(struct object *object, const struct elf_file *file)
{
	size_t size;
	const uint8_t *image = (const uint8_t *)elf_rawfile(file->elf, &size);
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && segment.p_offset <= size &&
		    segment.p_filesz <= size - segment.p_offset)
			(void)array_add(struct section, object->private->sections, "",
					segment.p_vaddr, segment.p_filesz, image + segment.p_offset,
					segment.p_flags & PF_X);
}

static void object_read_sections(struct object *object, const struct elf_file *file)
{
	const uint8_t *image = (const uint8_t *)elf_rawfile(file->elf, NULL);
	g_autoptr(GArray) layout = module_layout(file);
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		/* .tbss takes no room, and so overlaps what follows it. */
		if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_ALLOC) ||
		    (header.sh_flags & SHF_TLS && header.sh_type == SHT_NOBITS))
			continue;
		(void)array_add(struct section, object->private->sections,
				elf_file_section_name(file, &header),
				layout ? module_section_base(layout, elf_ndxscn(section))
				       : header.sh_addr,
				header.sh_size,
				header.sh_type == SHT_NOBITS ? NULL : image + header.sh_offset,
				header.sh_flags & SHF_EXECINSTR);
	}
	if (!object->private->sections->len)
		object_read_segments(object, file);
}

static bool object_open_dwarf(struct object *object, GError **error)
{
	struct elf_file *debug = object->private->debug;

	if (!elf_file_data(debug, ".debug_info"))
		return fail(
			error,
			"the DWARF of %s cannot be unpacked: it is damaged, or this libelf lacks "
			"the method\n  try: objcopy --decompress-debug-sections",
			debug->path);
	if (object->kind == OBJECT_MODULE && !module_relocate_dwarf(debug, error))
		return false;
	object->dwarf = dwarf_begin_elf(debug->elf, DWARF_C_READ, NULL);
	if (!object->dwarf)
		return fail(error, "the DWARF of %s is damaged: %s", debug->path, dwarf_errmsg(-1));
	if (debuginfo_attach_shared(object, error))
		return true;
	dwarf_end(g_steal_pointer(&object->dwarf));
	return false;
}

bool object_load(struct object *object, struct elf_file *code, struct elf_file *debug,
		 GError **error)
{
	const struct elf_file *file = code ?: debug;
	g_autoptr(GError) unusable = NULL;

	object->private->code = code;
	object->private->debug = debug;
	object->machine = file->header.e_machine;
	object->big_endian = file->header.e_ident[EI_DATA] == ELFDATA2MSB;
	object->build_id = g_strdup(file->build_id);
	if (debug) {
		object->modified = debug->modified;
		file_access_add_user(object->access, debug->owner);
	}
	file_access_add_user(object->access, file->owner);
	if (file->header.e_ident[EI_CLASS] != ELFCLASS64)
		return fail(error, "%s is a 32-bit file, and only 64-bit code can be traced",
			    file->path);
	object_read_sections(object, file);
	if (object->kind == OBJECT_MODULE)
		module_read_relocations(file, object->private->relocations);
	if (debug && elf_file_has_dwarf(debug) && !object_open_dwarf(object, &unusable))
		object->no_dwarf = g_strdup(unusable->message);
	elf_file_detach(code);
	elf_file_detach(debug);
	object->index = index_open(object);
	return true;
}

Elf *object_debug_elf(struct object *object)
{
	return object->private->debug ? object->private->debug->elf : NULL;
}

Elf *object_code_elf(struct object *object)
{
	return object->private->code ? object->private->code->elf : NULL;
}

const struct elf_file *object_symbol_file(const struct object *object)
{
	const struct object_private *private = object->private;

	if (private->debug && elf_file_section_of_type(private->debug, SHT_SYMTAB))
		return private->debug;
	return private->code ?: private->debug;
}

const struct section *object_section_at(struct object *object, uint64_t address)
{
	array_each (struct section, section, object->private->sections)
		if (address - section->address < section->size)
			return section;
	return NULL;
}

const struct section *object_section_named(struct object *object, const char *name)
{
	array_each (struct section, section, object->private->sections)
		if (g_str_equal(section->name, name))
			return section;
	return NULL;
}

const struct symbol *object_symbol(struct object *object, uint32_t row)
{
	struct object_private *private = object->private;
	struct symbol *symbol = g_hash_table_lookup(private->symbols, GUINT_TO_POINTER(row));

	if (symbol)
		return symbol;

	const struct index_symbol *found = index_symbol(object->index, row);

	symbol = g_new(struct symbol, 1);
	*symbol = (struct symbol){ index_string(object->index, found->name), found->address,
				   found->size };
	g_hash_table_insert(private->symbols, GUINT_TO_POINTER(row), symbol);
	return symbol;
}

const struct symbol *object_symbol_at(struct object *object, uint64_t address)
{
	struct index *index = object->index;
	uint32_t row = index_symbols_up_to(index, address);

	for (int tries = 0; row-- && tries < MAX_NESTED_SYMBOLS; tries++) {
		const struct index_symbol *symbol = index_symbol(index, row);

		if (address - symbol->address < symbol->size)
			return object_symbol(object, row);
	}
	return NULL;
}

const struct symbol *object_function_at(struct object *object, uint64_t address, const char *name)
{
	struct object_private *private = object->private;
	const struct symbol *symbol = object_symbol_at(object, address);
	struct symbol made;

	if (symbol || !eh_frame_find(object, address, &made))
		return symbol;

	void *key = GSIZE_TO_POINTER(made.address);
	g_autofree char *number = g_strdup_printf("0x%" G_GINT64_MODIFIER "x", made.address);

	made.name = g_string_chunk_insert_const(private->strings, name ?: number);
	if (!g_hash_table_contains(private->made_symbols, key))
		g_hash_table_insert(private->made_symbols, key, g_memdup2(&made, sizeof(made)));
	return g_hash_table_lookup(private->made_symbols, key);
}

const struct symbol *object_symbol_named(struct object *object, const char *name)
{
	struct index *index = object->index;
	struct map_span found = index_symbols_named(index, name, false);

	return found.count ? object_symbol(object, index_symbol_by_name(index, found.first)) : NULL;
}

const struct relocation *object_relocation_in(struct object *object, uint64_t start, uint64_t end)
{
	const GArray *all = object->private->relocations;
	const struct relocation *relocations = (const struct relocation *)all->data;
	size_t low = 0, high = all->len;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (relocations[middle].address < start)
			low = middle + 1;
		else
			high = middle;
	}
	return low < all->len && relocations[low].address < end ? &relocations[low] : NULL;
}

static bool object_file_offset(struct object *object, uint64_t address, uint64_t *offset)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(object->private->code->elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz) {
			*offset = address - segment.p_vaddr + segment.p_offset;
			return true;
		}
	}
	return false;
}

static bool symbol_can_anchor(struct object *object, const struct symbol *symbol)
{
	return index_symbols_named(object->index, symbol->name, false).count == 1 &&
	       !symbol->name[strspn(symbol->name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.")];
}

/* The kernel places each section of a module by itself, so an anchor cannot be in another. */
static const struct symbol *module_anchor(struct object *object, uint64_t address)
{
	const struct section *section = object_section_at(object, address);

	for (uint32_t row = index_symbols_up_to(object->index, address); section && row--;) {
		const struct symbol *symbol = object_symbol(object, row);

		if (symbol->address < section->address)
			break;
		if (symbol_can_anchor(object, symbol))
			return symbol;
	}
	return NULL;
}

static const struct symbol *kernel_anchor(struct object *object, uint64_t address)
{
	const struct symbol *start = object_symbol_named(object, "_text");
	const struct symbol *listed = object_symbol_named(object, "_stext");

	/* kallsyms may hold nothing before _stext, and on arm64 that is where _text is. */
	if (!start || (listed && listed->address != start->address))
		start = listed;
	if (start || !object->private->kallsyms)
		return start;

	/* kallsyms hid the addresses, so ours are made up and only a name will do. */
	const struct symbol *own = object_symbol_at(object, address);

	return own && symbol_can_anchor(object, own) ? own : NULL;
}

bool object_probe_place(struct object *object, uint64_t address, const char **anchor,
			uint64_t *offset)
{
	*anchor = "";
	if (object->kind == OBJECT_USER)
		return object_file_offset(object, address, offset);

	const struct symbol *symbol = object->kind == OBJECT_MODULE
					      ? module_anchor(object, address)
					      : kernel_anchor(object, address);

	if (!symbol || address < symbol->address)
		return false;
	*anchor = symbol->name;
	*offset = address - symbol->address;
	return true;
}

static bool path_is_safe_to_open(const char *directory, const char *name)
{
	g_autofree char *path = g_build_filename(*name == '/' ? "/" : directory, name, NULL);
	struct stat status;

	return stat(path, &status) != 0 || (S_ISREG(status.st_mode) && status.st_size);
}

/* libdw opens whatever a skeleton unit names, be it a FIFO or /dev/watchdog, in two places. */
static bool object_dwo_is_safe(const struct object *object, Dwarf_Die *skeleton)
{
	Dwarf_Attribute attribute;
	const char *name =
		dwarf_formstring(dwarf_attr(skeleton, DW_AT_dwo_name, &attribute)
					 ?: dwarf_attr(skeleton, DW_AT_GNU_dwo_name, &attribute));
	const char *built_in =
		dwarf_formstring(dwarf_attr(skeleton, DW_AT_comp_dir, &attribute)) ?: "";
	g_autofree char *real = realpath(object->private->debug->path, NULL);
	g_autofree char *beside = real ? g_path_get_dirname(real) : g_strdup(object->directory);
	g_autofree char *other = g_build_filename(*built_in == '/' ? "/" : beside, built_in, NULL);

	return name && path_is_safe_to_open(beside, name) && path_is_safe_to_open(other, name);
}

struct split_search {
	Dwarf_CU *skeleton;
	Dwarf_Die split;
};

static void split_search_run(void *context)
{
	struct split_search *search = context;

	dwarf_cu_info(search->skeleton, NULL, NULL, NULL, &search->split, NULL, NULL, NULL);
}

/* libdw looks for the file only the first time. */
static Dwarf_Die object_split_unit(struct object *object, Dwarf_Die *skeleton)
{
	struct split_search search = { .skeleton = skeleton->cu };

	if (g_hash_table_contains(object->private->split_units, skeleton->cu)) {
		split_search_run(&search);
	} else if (object_dwo_is_safe(object, skeleton)) {
		g_hash_table_add(object->private->split_units, skeleton->cu);
		file_access_call(object->access, split_search_run, &search);
	}
	return search.split;
}

bool object_full_unit(struct object *object, Dwarf_CU *unit, Dwarf_Die *die)
{
	uint8_t type;

	if (dwarf_cu_info(unit, NULL, &type, die, NULL, NULL, NULL, NULL))
		return false;
	if (type != DW_UT_skeleton)
		return true;

	Dwarf_Die split = object_split_unit(object, die);

	if (!split.cu)
		return false;
	/* All the units of a .dwp package share one Dwarf. */
	g_hash_table_insert(object->private->skeletons, split.cu, unit);
	g_hash_table_insert(object->private->skeletons, dwarf_cu_getdwarf(split.cu), unit);
	*die = split;
	return true;
}

bool object_line_unit(struct object *object, Dwarf_Die *die, Dwarf_Die *unit)
{
	Dwarf_CU *skeleton = g_hash_table_lookup(object->private->skeletons, die->cu)
				     ?: g_hash_table_lookup(object->private->skeletons,
							    dwarf_cu_getdwarf(die->cu));

	return !dwarf_cu_info(skeleton ?: die->cu, NULL, NULL, unit, NULL, NULL, NULL, NULL);
}

/*
 * To reach a unit libdw reads the header of each one before it. Left to itself the kernel would
 * read ahead and map pages around every header, which comes to all 200 MB of a kernel's entries.
 */
static void object_reach_unit(struct object *object, Dwarf_Off offset)
{
	Dwarf_Die *unit = &object->private->reached;
	Dwarf_CU *next;

	if (!unit->cu && dwarf_get_units(object->dwarf, NULL, &next, NULL, NULL, unit, NULL))
		return;
	if (dwarf_dieoffset(unit) + RELEASE_STEP > offset)
		return;

	const uint8_t *start = unit->addr, *kept = start;
	const uint8_t *end = start + (offset - dwarf_dieoffset(unit));

	elf_file_advise(object->private->debug, start, end, MADV_RANDOM);
	while (dwarf_dieoffset(unit) < offset &&
	       !dwarf_get_units(object->dwarf, unit->cu, &next, NULL, NULL, unit, NULL)) {
		if ((const uint8_t *)unit->addr - kept < RELEASE_STEP)
			continue;
		elf_file_advise(object->private->debug, kept, unit->addr, MADV_DONTNEED);
		kept = unit->addr;
	}
	elf_file_advise(object->private->debug, start, end, MADV_NORMAL);
}

bool object_subprogram_die(struct object *object, uint32_t subprogram, uint32_t distance,
			   Dwarf_Die *die)
{
	const struct index_subprogram *row = index_subprogram(object->index, subprogram);
	Dwarf_Die unit;

	object_reach_unit(object, row->unit);
	return dwarf_offdie(object->dwarf, row->unit, &unit) &&
	       object_full_unit(object, unit.cu, &unit) &&
	       dwarf_offdie(dwarf_cu_getdwarf(unit.cu), row->die + distance, die);
}

struct subprogram_search {
	const struct section *section;
	uint64_t address;
	Dwarf_Die *found;
};

/* A function that the linker dropped has ranges from address 0, outside the section. */
static int subprogram_try(Dwarf_Die *subprogram, void *data)
{
	struct subprogram_search *search = data;
	Dwarf_Addr base, start, end;

	for (ptrdiff_t next = 0; (next = dwarf_ranges(subprogram, next, &base, &start, &end)) > 0;)
		if (start >= search->section->address && start <= search->address &&
		    search->address < end) {
			*search->found = *subprogram;
			return DWARF_CB_ABORT;
		}
	return DWARF_CB_OK;
}

/* Reads one unit. It can miss: clang writes no .debug_aranges, for one. */
static bool object_subprogram_by_aranges(struct object *object, uint64_t address,
					 Dwarf_Die *subprogram)
{
	struct subprogram_search search = { object_section_at(object, address), address,
					    subprogram };
	Dwarf_Aranges *ranges;
	Dwarf_Off offset;
	Dwarf_Die unit;

	if (!search.section || dwarf_getaranges(object->dwarf, &ranges, NULL) ||
	    dwarf_getarangeinfo(dwarf_getarange_addr(ranges, address), NULL, NULL, &offset))
		return false;
	object_reach_unit(object, offset);
	return dwarf_offdie(object->dwarf, offset, &unit) &&
	       object_full_unit(object, unit.cu, &unit) &&
	       dwarf_getfuncs(&unit, subprogram_try, &search, 0) > 0;
}

bool object_subprogram_at(struct object *object, uint64_t address, Dwarf_Die *subprogram)
{
	struct index *index = object->index;

	if (!index_is_whole(index) &&
	    object_subprogram_by_aranges(object, index_past_head(index, address), subprogram))
		return true;

	uint32_t row = index_subprogram_at(index, address);

	return row != MAP_NONE && object_subprogram_die(object, row, 0, subprogram);
}
