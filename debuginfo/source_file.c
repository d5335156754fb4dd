#include "debuginfo/source_file.h"

#include <string.h>
#include <unistd.h>

#include "debuginfo/index.h"

struct source_files {
	GHashTable *by_path;	 /* "OBJECT FULL_PATH" to struct source_file */
	GHashTable *by_spelling; /* "UNIT NAME" to the same */
};

static void source_file_free(struct source_file *file)
{
	g_free(file->provenance.build_path);
	g_free(file->provenance.relative_path);
	g_free(file->provenance.found_at);
	g_free(file->provenance.refusal);
	g_clear_pointer(&file->lines, g_ptr_array_unref);
	g_free(file->path);
	g_free(file->full_path);
	g_free(file->location);
	g_free(file);
}

struct source_files *source_files_new(void)
{
	struct source_files *files = g_new(struct source_files, 1);

	files->by_path = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
					       (GDestroyNotify)source_file_free);
	files->by_spelling = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	return files;
}

void source_files_free(struct source_files *files)
{
	g_hash_table_unref(files->by_spelling);
	g_hash_table_unref(files->by_path);
	g_free(files);
}

char *source_locate(const char *path)
{
	g_autofree char *directory = g_path_get_dirname(path);
	g_autofree char *name = g_path_get_basename(path);
	g_autofree char *real = access(path, F_OK) ? NULL : realpath(directory, NULL);
	g_autofree char *joined = real ? g_build_filename(real, name, NULL) : NULL;

	return joined ? g_utf8_make_valid(joined, -1) : NULL;
}

/* The end of `path` that has as many components as `like`. */
static const char *path_tail_like(const char *path, const char *like)
{
	const char *tail = path + strlen(path);

	if (*like == '/')
		return path;
	for (const char *part = like; part && tail > path; part = strchr(part + 1, '/'))
		for (tail--; tail > path && tail[-1] != '/';)
			tail--;
	return tail;
}

static void source_file_note_entry(struct source_file *file, const struct file_table *table,
				   const char *name)
{
	array_each (struct file_entry, entry, table->entries) {
		if ((!entry->md5 && !entry->size && !entry->modified) ||
		    !g_str_has_suffix(name, entry->name))
			continue;

		g_autofree char *spelled = file_entry_name(entry);

		if (g_str_equal(spelled, name))
			file->provenance.entry = *entry;
	}
}

static struct source_file *source_file_new(struct file_table *table, const char *name,
					   const char *full_path)
{
	struct source_file *file = g_new0(struct source_file, 1);
	struct source_provenance *provenance = &file->provenance;

	file->full_path = g_strdup(full_path);
	file->path = g_strdup(index_short_path(table->object->index, full_path));
	provenance->object = table->object;
	provenance->table = table;
	provenance->build_path = file_table_build_path(table, name);
	provenance->relative_path = g_strdup(path_tail_like(provenance->build_path, file->path));
	if (*full_path == '/' && table->object->kind != OBJECT_KERNEL)
		file->location = source_locate(provenance->build_path) ?: g_strdup(full_path);
	source_file_note_entry(file, table, name);
	return file;
}

struct source_file *source_files_get(struct source_files *files, struct object *object,
				     Dwarf_Die *unit, const char *name)
{
	g_autofree char *spelling = g_strdup_printf("%p %s", (void *)unit->cu, name);
	struct source_file *file = g_hash_table_lookup(files->by_spelling, spelling);

	if (file)
		return file;

	struct file_table *table = file_table_of(object, unit);
	g_autofree char *full_path = file_table_full_path(table, name);
	g_autofree char *key = g_strdup_printf("%p %s", (void *)object, full_path);

	file = g_hash_table_lookup(files->by_path, key);
	if (!file) {
		file = source_file_new(table, name, full_path);
		g_hash_table_insert(files->by_path, g_steal_pointer(&key), file);
	}
	g_hash_table_insert(files->by_spelling, g_steal_pointer(&spelling), file);
	return file;
}
