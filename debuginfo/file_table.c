#include "debuginfo/file_table.h"

#include <dwarf.h>
#include <string.h>

#include "debuginfo/byte_reader.h"
#include "debuginfo/object_private.h"
#include "lib/util/path.h"

#define MAX_COLUMNS 16

struct header {
	struct reader reader;
	size_t offset_size;
	const Elf_Data *strings, *line_strings;
};

struct column {
	uint64_t content, form;
};

static const char *read_string_in(struct header *header, const Elf_Data *strings)
{
	struct reader *reader = &header->reader;
	uint64_t offset = read_number(reader, header->offset_size);

	if (strings && offset < strings->d_size &&
	    !((const char *)strings->d_buf)[strings->d_size - 1])
		return (const char *)strings->d_buf + offset;
	reader->failed = true;
	return "";
}

static uint64_t read_constant(struct reader *reader, uint64_t form)
{
	switch (form) {
	case DW_FORM_udata:
		return read_leb128(reader);
	case DW_FORM_data1:
		return read_number(reader, 1);
	case DW_FORM_data2:
		return read_number(reader, 2);
	case DW_FORM_data4:
		return read_number(reader, 4);
	case DW_FORM_data8:
		return read_number(reader, 8);
	case DW_FORM_block:
		read_bytes(reader, read_leb128(reader));
		return 0;
	default:
		reader->failed = true;
		return 0;
	}
}

static const char *directory_at(const GArray *directories, uint64_t number)
{
	return number < directories->len
		       ? g_array_index(directories, struct file_entry, number).name
		       : "";
}

static void read_column(struct header *header, const struct column *column,
			const GArray *directories, struct file_entry *entry)
{
	struct reader *reader = &header->reader;
	const void *bytes = NULL;
	const char *string = "";
	uint64_t number = 0;

	if (column->form == DW_FORM_line_strp)
		string = read_string_in(header, header->line_strings);
	else if (column->form == DW_FORM_strp)
		string = read_string_in(header, header->strings);
	else if (column->form == DW_FORM_string)
		string = read_string(reader);
	else if (column->form == DW_FORM_data16)
		bytes = read_bytes(reader, MD5_SIZE);
	else
		number = read_constant(reader, column->form);

	if (column->content == DW_LNCT_path)
		entry->name = string;
	else if (column->content == DW_LNCT_directory_index)
		entry->directory = directory_at(directories, number);
	else if (column->content == DW_LNCT_timestamp)
		entry->modified = number;
	else if (column->content == DW_LNCT_size)
		entry->size = number;
	else if (column->content == DW_LNCT_MD5)
		entry->md5 = bytes;
}

static const struct file_entry no_entry = { .directory = "", .name = "", .row = MAP_NONE };

/* DWARF 5 describes the columns of its two tables, and then lists their rows. */
static void read_described_entries(struct header *header, const GArray *directories, GArray *out)
{
	struct reader *reader = &header->reader;
	struct column columns[MAX_COLUMNS];
	size_t width = read_number(reader, 1);

	if (!width || width > MAX_COLUMNS) {
		reader->failed = true;
		return;
	}
	for (size_t i = 0; i < width; i++) {
		columns[i].content = read_leb128(reader);
		columns[i].form = read_leb128(reader);
	}
	for (uint64_t left = read_leb128(reader); left && !reader->failed; left--) {
		struct file_entry entry = no_entry;

		for (size_t i = 0; i < width; i++)
			read_column(header, &columns[i], directories, &entry);
		g_array_append_val(out, entry);
	}
}

/* Before DWARF 5, directory 0 is the compiler's and there is no file 0. */
static void read_plain_entries(struct reader *reader, GArray *directories, struct file_table *table)
{
	struct file_entry entry = no_entry;

	(void)array_add(struct file_entry, directories, .name = table->directory);
	while (*(entry.name = read_string(reader)))
		g_array_append_val(directories, entry);
	g_array_append_val(table->entries, no_entry);
	while (*(entry.name = read_string(reader))) {
		entry.directory = directory_at(directories, read_leb128(reader));
		entry.modified = read_leb128(reader);
		entry.size = read_leb128(reader);
		g_array_append_val(table->entries, entry);
	}
}

static void file_table_read(struct file_table *table, uint64_t offset)
{
	const struct object_private *private = table->object->private;
	bool shared = dwarf_cu_getdwarf(table->unit.cu) == private->shared_dwarf;
	const struct elf_file *file = shared ? private->shared : private->debug;
	const Elf_Data *lines = elf_file_data(file, ".debug_line");

	if (!lines || offset >= lines->d_size)
		return;

	g_autoptr(GArray) directories = array_new(struct file_entry);
	const uint8_t *bytes = lines->d_buf;
	struct header header = {
		.reader = { bytes + offset, bytes + lines->d_size, table->object->big_endian,
			    false },
		.strings = elf_file_data(file, ".debug_str"),
		.line_strings = elf_file_data(file, ".debug_line_str"),
	};
	struct reader *reader = &header.reader;

	uint64_t length = read_number(reader, 4);

	header.offset_size = length == UINT32_MAX ? 8 : 4;
	if (length == UINT32_MAX)
		length = read_number(reader, 8);
	reader->end = reader->at + MIN(length, (size_t)(reader->end - reader->at));

	uint64_t version = read_number(reader, 2);

	read_bytes(reader, version >= 5 ? 2 : 0); /* the sizes of addresses and segments */
	length = read_number(reader, header.offset_size);
	table->program.code = *reader;
	read_bytes(&table->program.code, length);
	line_program_init(&table->program, reader, version);
	if (version >= 5) {
		read_described_entries(&header, directories, directories);
		read_described_entries(&header, directories, table->entries);
	} else {
		read_plain_entries(reader, directories, table);
	}
	if (!*table->directory)
		table->directory = directory_at(directories, 0);
	table->program.code.failed |= reader->failed;
	if (reader->failed)
		g_array_set_size(table->entries, 0);
}

struct file_table *file_table_of(struct object *object, Dwarf_Die *die)
{
	struct file_table *table = g_hash_table_lookup(object->private->file_tables, die->cu);
	Dwarf_Attribute attribute;
	Dwarf_Word offset;

	if (table)
		return table;
	table = g_new0(struct file_table, 1);
	table->object = object;
	table->entries = array_new(struct file_entry);
	table->directory = "";
	g_hash_table_insert(object->private->file_tables, die->cu, table);
	if (!object_line_unit(object, die, &table->unit))
		return table;
	table->directory =
		dwarf_formstring(dwarf_attr(&table->unit, DW_AT_comp_dir, &attribute)) ?: "";
	if (!dwarf_formudata(dwarf_attr(&table->unit, DW_AT_stmt_list, &attribute), &offset))
		file_table_read(table, offset);
	return table;
}

void file_table_free(struct file_table *table)
{
	g_array_unref(table->entries);
	line_program_clear(&table->program);
	g_free(table->root);
	g_free(table);
}

struct file_entry *file_table_entry(const struct file_table *table, uint64_t number)
{
	if (number >= table->entries->len)
		return NULL;

	struct file_entry *entry = &g_array_index(table->entries, struct file_entry, number);

	return *entry->name ? entry : NULL;
}

struct file_entry *file_table_entry_of(struct object *object, Dwarf_Die *die,
				       unsigned int attribute, struct file_table **table)
{
	Dwarf_Attribute found;
	Dwarf_Word number;

	if (dwarf_formudata(dwarf_attr_integrate(die, attribute, &found), &number))
		return NULL;
	*table = file_table_of(object, &(Dwarf_Die){ .cu = found.cu });
	return file_table_entry(*table, number);
}

char *file_entry_name(const struct file_entry *entry)
{
	if (*entry->name == '/' || !*entry->directory)
		return g_strdup(entry->name);
	return g_strconcat(entry->directory, "/", entry->name, NULL);
}

char *file_table_build_path(const struct file_table *table, const char *name)
{
	/* libdw has put the compiler's directory before some names and not before others. */
	if (*name == '/' || !*table->directory || path_below(name, table->directory))
		return path_normalise(name);

	g_autofree char *joined = g_strconcat(table->directory, "/", name, NULL);

	return path_normalise(joined);
}

/* The top of the source tree is where include/linux is. */
static char *file_table_find_kernel_root(const struct file_table *table)
{
	array_each (struct file_entry, entry, table->entries) {
		if (!strstr(entry->directory, "include/linux") &&
		    !strstr(entry->name, "include/linux"))
			continue;

		g_autofree char *name = file_entry_name(entry);
		g_autofree char *path = file_table_build_path(table, name);
		const char *top = g_strrstr(path, "/include/linux/");

		if (top)
			return g_strndup(path, top - path);
	}
	return g_strdup("");
}

static const char *kernel_relative(struct file_table *table, const char *path)
{
	g_autofree char *output = path_normalise(table->directory);

	if (!table->root)
		table->root = file_table_find_kernel_root(table);

	/* Generated files are in the output directory, which may be in the tree or around it. */
	const char *source = path_below(path, table->root);
	const char *generated = path_below(path, output);

	if (source || generated)
		return !source || (generated && generated > source) ? generated : source;
	if (table->object->kind == OBJECT_MODULE && *table->root)
		return path;

	/* Assembly includes no header that would show the top. */
	size_t common = path_common_length(path, output);

	return path[common] == '/' && common ? path + common + 1 : path;
}

/*
 * -ffile-prefix-map does not reach the units that gcc makes while linking with LTO, so these spell
 * in full the files that the other units call "./src/a.c". Their origins show what was hidden.
 */
static char *file_table_find_hidden_root(struct file_table *table)
{
	Dwarf_Attribute attribute;
	Dwarf_Die die, origin;

	if (*table->directory != '/' || g_strcmp0(dwarf_diename(&table->unit), "<artificial>") ||
	    dwarf_child(&table->unit, &die))
		return g_strdup("");
	do {
		if (!dwarf_formref_die(dwarf_attr(&die, DW_AT_abstract_origin, &attribute),
				       &origin))
			continue;

		const char *spelled = file_table_of(table->object, &origin)->directory;
		g_autofree char *relative = path_normalise(spelled);
		g_autofree char *end = g_strconcat(*relative ? "/" : "", relative, NULL);

		if (*spelled == '/')
			break;
		if (*spelled && g_str_has_suffix(table->directory, end))
			return g_strndup(table->directory, strlen(table->directory) - strlen(end));
	} while (!dwarf_siblingof(&die, &die));
	return g_strdup("");
}

static const char *program_relative(struct file_table *table, const char *path)
{
	if (!table->root)
		table->root = file_table_find_hidden_root(table);
	return path_below(path, table->root) ?: path;
}

char *file_table_full_path(struct file_table *table, const char *name)
{
	g_autofree char *path = file_table_build_path(table, name);

	return g_utf8_make_valid(table->object->kind == OBJECT_USER ? program_relative(table, path)
								    : kernel_relative(table, path),
				 -1);
}
