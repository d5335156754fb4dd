/* The one pass over an object's DWARF that finds every copy of every function. */
#include <dwarf.h>
#include <elfutils/version.h>
#include <string.h>
#include <sys/mman.h>

#include "debuginfo/assembly_labels.h"
#include "debuginfo/declaration.h"
#include "debuginfo/die_scanner.h"
#include "debuginfo/index_build.h"
#include "debuginfo/names.h"
#include "debuginfo/object_private.h"
#include "lib/util/path.h"
#include "lib/util/progress.h"

#define MAX_DEPTH 256

struct scan {
	struct index_builder *builder;
	struct object *object;
	GHashTable *strings;   /* to their offsets */
	GHashTable *files;     /* full path to row + 1 */
	GHashTable *functions; /* struct index_function to row + 1 */
	GHashTable *origins;   /* address of an entry to its function's row + 1 */
	GHashTable *entries;   /* the addresses at which subprograms start */
	GArray *copies;
	Dwarf_Die unit; /* the skeleton, if it is split */
	struct skim *skim;
	bool plain_c;
	char *sources, *outputs; /* the directories that hold all units, and all compilations */
};

static uint32_t scan_string(struct scan *scan, const char *string)
{
	void *offset;

	if (!g_hash_table_lookup_extended(scan->strings, string, NULL, &offset)) {
		offset = GUINT_TO_POINTER(index_add_string(scan->builder, string, strlen(string)));
		g_hash_table_insert(scan->strings, g_strdup(string), offset);
	}
	return GPOINTER_TO_UINT(offset);
}

static uint32_t scan_file(struct scan *scan, struct file_table *table, const char *name)
{
	g_autofree char *path = file_table_full_path(table, name);
	GArray *files = scan->builder->tables[INDEX_FILES];
	uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(scan->files, path));

	if (known)
		return known - 1;
	(void)array_add(struct index_file, files, .path = scan_string(scan, path));
	g_hash_table_insert(scan->files, g_steal_pointer(&path), GUINT_TO_POINTER(files->len));
	return files->len - 1;
}

static uint32_t scan_declaring_file(struct scan *scan, Dwarf_Die *die, struct declaration declared)
{
	struct file_entry *entry = declared.file;

	/* The assembler names functions, and gives them no file. */
	if (!entry)
		return scan_file(scan, file_table_of(scan->object, die),
				 dwarf_diename(&scan->unit) ?: "");
	if (entry->row == MAP_NONE) {
		g_autofree char *name = file_entry_name(entry);

		entry->row = scan_file(scan, declared.table, name);
	}
	return entry->row;
}

static guint function_hash(const void *key)
{
	const struct index_function *function = key;

	return function->name * 31 + function->linkage * 17 + function->line;
}

static gboolean function_equal(const void *a, const void *b)
{
	return !memcmp(a, b, sizeof(struct index_function));
}

static uint32_t scan_new_origin(struct scan *scan, Dwarf_Die *die, Dwarf_Die *copy)
{
	GArray *functions = scan->builder->tables[INDEX_FUNCTIONS];
	g_autofree char *name = name_of_function(scan->object, die);
	g_autofree char *key = name_key(name);
	struct declaration declared = declaration_of(
		scan->object, !scan->plain_c && declaration_is_go(copy) ? copy : die);
	struct index_function function = { .line = declared.line };

	function.name = scan_string(scan, name);
	function.key = g_str_equal(key, name) ? function.name : scan_string(scan, key);
	function.linkage = scan_string(scan, name_linkage(die) ?: "");
	function.file = scan_declaring_file(scan, die, declared);

	uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(scan->functions, &function));

	if (known)
		return known - 1;
	g_array_append_val(functions, function);
	g_hash_table_insert(scan->functions, g_memdup2(&function, sizeof(function)),
			    GUINT_TO_POINTER(functions->len));
	return functions->len - 1;
}

/* The row of the function that `die` is a copy of. */
static uint32_t scan_function(struct scan *scan, struct skim_entry *entry)
{
	Dwarf_Die origin = { .addr = entry->origin, .cu = entry->die.cu };
	Dwarf_Attribute attribute;

	if (!origin.addr &&
	    !dwarf_formref_die(dwarf_attr(&entry->die, DW_AT_abstract_origin, &attribute), &origin))
		return scan_new_origin(scan, &entry->die, &entry->die);

	uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(scan->origins, origin.addr));

	if (!known) {
		known = scan_new_origin(scan, &origin, &entry->die) + 1;
		g_hash_table_insert(scan->origins, origin.addr, GUINT_TO_POINTER(known));
	}
	return known - 1;
}

/*
 * The DWARF of code that the linker dropped stays behind. It points at 0, 1 or -1, or, for one
 * of several instances of an inline function, at the instance that was kept.
 */
static bool scan_ranges(struct scan *scan, Dwarf_Die *die, uint32_t subprogram)
{
	Dwarf_Addr base, start, end;
	bool live = false;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
		const struct section *section = object_section_at(scan->object, start);

		if (start <= 1 || end <= start || !section || !section->executable ||
		    end - section->address > section->size ||
		    !g_hash_table_add(scan->entries, GSIZE_TO_POINTER(start)))
			continue;
		(void)array_add(struct index_range, scan->builder->tables[INDEX_RANGES], start,
				end - start, subprogram);
		live = true;
	}
	return live;
}

static uint32_t scan_subprogram(struct scan *scan, struct skim_entry *entry)
{
	GArray *subprograms = scan->builder->tables[INDEX_SUBPROGRAMS];

	if (!entry->has_code || !scan_ranges(scan, &entry->die, subprograms->len))
		return MAP_NONE;

	uint32_t function = scan_function(scan, entry);

	/* Go marks the wrappers that it generates. They are in no source, but inline what is. */
	if (scan->plain_c || !dwarf_hasattr(&entry->die, DW_AT_trampoline))
		array_add(struct found_copy, scan->copies, function, { subprograms->len, 0 });
	return array_add(struct index_subprogram, subprograms, dwarf_dieoffset(&scan->unit),
			 dwarf_dieoffset(&entry->die), function, 0);
}

static void scan_label(struct scan *scan, Dwarf_Die *unit, const struct assembly_label *label)
{
	GArray **tables = scan->builder->tables;
	g_autofree char *name = g_strdup(index_built_string(
		scan->builder,
		g_array_index(tables[INDEX_SYMBOLS], struct index_symbol, label->symbol).name));
	uint32_t function = array_add(
		struct index_function, tables[INDEX_FUNCTIONS], .key = scan_string(scan, name),
		.name = scan_string(scan, name), .linkage = scan_string(scan, ""),
		.file = scan_declaring_file(scan, unit, (struct declaration){ 0 }));
	uint32_t subprogram = array_add(struct index_subprogram, tables[INDEX_SUBPROGRAMS],
					.unit = dwarf_dieoffset(unit), .die = dwarf_dieoffset(unit),
					.function = function, .label = label->symbol + 1);

	array_add(struct index_range, tables[INDEX_RANGES], label->address,
		  label->end - label->address, subprogram);
	array_add(struct found_copy, scan->copies, function, { subprogram, 0 });
}

/* The assembler describes only the functions that have a .type and a .size. */
static void scan_labels(struct scan *scan, Dwarf_Die *unit)
{
	if (scan->object->kind != OBJECT_USER || dwarf_srclang(unit) != DW_LANG_Mips_Assembler)
		return;

	g_autoptr(GArray) labels = assembly_labels(unit, scan->builder->tables[INDEX_SYMBOLS]);

	array_each (struct assembly_label, label, labels)
		if (g_hash_table_add(scan->entries, GSIZE_TO_POINTER(label->address)))
			scan_label(scan, unit, label);
}

static void scan_inlined(struct scan *scan, struct skim_entry *entry, uint32_t subprogram)
{
	GArray *subprograms = scan->builder->tables[INDEX_SUBPROGRAMS];
	uint64_t start = g_array_index(subprograms, struct index_subprogram, subprogram).die;

	array_add(struct found_copy, scan->copies, scan_function(scan, entry),
		  { subprogram, dwarf_dieoffset(&entry->die) - start });
}

static void scan_problem(struct scan *scan, char *problem)
{
	if (!scan->builder->header.problem)
		scan->builder->header.problem = scan_string(scan, problem);
	g_free(problem);
}

static void scan_damage(struct scan *scan)
{
	scan_problem(scan, g_strdup_printf("the DWARF of %s is damaged: %s",
					   scan->object->private->debug->path,
					   dwarf_errmsg(0) ?: "an entry cannot be read"));
}

/* Says whether functions may be inside the entry, and updates `subprogram` for them. */
static bool scan_entry(struct scan *scan, struct skim_entry *entry, uint32_t *subprogram)
{
	switch (entry->tag) {
	case DW_TAG_subprogram:
		*subprogram = scan_subprogram(scan, entry);
		/* A lambda's code can be described inside a function that has none of its own. */
		return *subprogram != MAP_NONE || !scan->plain_c;
	case DW_TAG_inlined_subroutine:
		if (*subprogram != MAP_NONE)
			scan_inlined(scan, entry, *subprogram);
		return true;
	case DW_TAG_class_type:
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
		return !scan->plain_c;
	case DW_TAG_compile_unit:
	case DW_TAG_lexical_block:
	case DW_TAG_try_block:
	case DW_TAG_catch_block:
	case DW_TAG_namespace:
	case DW_TAG_module:
		return true;
	default:
		return false;
	}
}

static void scan_entries(struct scan *scan, uint32_t subprogram, int depth)
{
	struct skim_entry entry;

	while (skim_next(scan->skim, &entry)) {
		uint32_t inner = subprogram;

		if (!scan_entry(scan, &entry, &inner) || depth >= MAX_DEPTH)
			skim_past_children(scan->skim, &entry);
		else if (entry.has_children)
			scan_entries(scan, inner, depth + 1);
	}
}

/* Narrows `*common` to hold `directory`. One from far away is a library's, and is passed over. */
static void keep_common(char **common, const char *directory)
{
	if (*directory != '/')
		return;
	if (!*common)
		*common = g_strdup(directory);
	else if (path_common_length(*common, directory))
		(*common)[path_common_length(*common, directory)] = '\0';
}

static void scan_note_directories(struct scan *scan, Dwarf_Die *unit)
{
	const char *name = dwarf_diename(unit);

	if (!name || *name == '<' || scan->object->kind == OBJECT_KERNEL)
		return;

	struct file_table *table = file_table_of(scan->object, unit);
	g_autofree char *path = file_table_full_path(table, name);
	g_autofree char *directory = g_path_get_dirname(path);
	g_autofree char *output = path_normalise(table->directory);

	keep_common(&scan->sources, directory);
	/* A module from outside the tree is compiled in the kernel's directory, not its own. */
	if (scan->object->kind == OBJECT_USER)
		keep_common(&scan->outputs, output);
}

/* A project's top holds its sources and where they were compiled, unless that is far off. */
static uint32_t scan_root(struct scan *scan)
{
	if (!scan->sources)
		return 0;

	size_t common = scan->outputs ? path_common_length(scan->sources, scan->outputs) : 0;

	if (common && (!scan->outputs[common] || memchr(scan->sources + 1, '/', common - 1)))
		scan->sources[common] = '\0';
	return scan_string(scan, scan->sources);
}

static void scan_missing_split_unit(struct scan *scan)
{
	Dwarf_Attribute attribute;
	const char *name = dwarf_formstring(
		dwarf_attr(&scan->unit, DW_AT_dwo_name, &attribute)
			?: dwarf_attr(&scan->unit, DW_AT_GNU_dwo_name, &attribute));

#if !_ELFUTILS_PREREQ(0, 191)
	g_autofree char *package = g_strconcat(scan->object->path, ".dwp", NULL);

	if (g_file_test(package, G_FILE_TEST_EXISTS)) {
		scan_problem(scan,
			     g_strdup_printf("%s cannot be read without elfutils 0.191 or later\n"
					     "  keep the .dwo files beside the program",
					     package));
		return;
	}
#endif
	scan_problem(scan, g_strdup_printf("%s, with part of the DWARF of %s, is missing or stale\n"
					   "  put it where it was compiled, or beside the program",
					   name ?: "a .dwo file", scan->object->name));
}

static void scan_units(struct scan *scan)
{
	struct object *object = scan->object;
	g_autofree char *doing = g_strconcat("indexing ", object->name, NULL);
	g_auto(Progress) progress =
		progress_begin(doing, elf_file_data(object->private->debug, ".debug_info")->d_size);
	const void *done = NULL;
	Dwarf_CU *unit = NULL;
	Dwarf_Die full;
	uint8_t type;
	int status;

	while (!(status = dwarf_get_units(object->dwarf, unit, &unit, NULL, &type, &scan->unit,
					  NULL))) {
		if (type != DW_UT_compile && type != DW_UT_skeleton)
			continue;
		if (!object_full_unit(object, unit, &full)) {
			scan_missing_split_unit(scan);
			continue;
		}
		scan->plain_c = name_unit_is_c(&full);
		scan_note_directories(scan, &full);
		skim_begin(scan->skim, &full);
		scan_entries(scan, MAP_NONE, 0);
		if (skim_failed(scan->skim))
			scan_damage(scan);
		scan_labels(scan, &full);
		progress_update(&progress, dwarf_dieoffset(&scan->unit));
		elf_file_advise(object->private->debug, done, scan->unit.addr, MADV_DONTNEED);
		done = scan->unit.addr;
		g_hash_table_remove_all(scan->origins);
		g_hash_table_remove_all(object->private->file_tables);
	}
	if (status < 0)
		scan_damage(scan);
}

void index_add_functions(struct index_builder *builder)
{
	g_autoptr(GHashTable) strings =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) functions =
		g_hash_table_new_full(function_hash, function_equal, g_free, NULL);
	g_autoptr(GHashTable) origins = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) entries = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) copies = array_new(struct found_copy);
	g_autoptr(Skim) skim = skim_new();
	struct scan scan = { builder, builder->object, strings,		 files,	      functions,
			     origins, entries,	       .copies = copies, .skim = skim };

	/*
	 * A damaged cache is rebuilt in the middle of a query, which may hold one of these tables.
	 */
	struct object_private *private = builder->object->private;
	GHashTable *in_use = private->file_tables;

	private->file_tables =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)file_table_free);
	scan_units(&scan);
	g_hash_table_unref(private->file_tables);
	private->file_tables = in_use;
	index_arrange(builder, copies);
	builder->header.root = scan_root(&scan);
	g_free(scan.sources);
	g_free(scan.outputs);
}
