#include "preprocess/map_builder.h"

#include <string.h>

struct listed_file {
	struct source_file *source;
	GByteArray *wanted; /* a flag for each line number */
};

struct catalogue {
	struct map *map;
	GPtrArray *objects; /* by index in the map */
	GArray *files;	    /* struct listed_file, by index in the map */
	GHashTable *file_indexes, *function_indexes, *origins; /* each holds the index plus 1 */
	const struct body *body;
	uint32_t object;
	uint32_t *scopes; /* the map's index for each of the body's, or MAP_NONE */
};

struct catalogue *catalogue_new(struct map *map)
{
	struct catalogue *catalogue = g_new(struct catalogue, 1);

	*catalogue = (struct catalogue){
		.map = map,
		.objects = g_ptr_array_new(),
		.files = array_new(struct listed_file),
		.file_indexes = g_hash_table_new(NULL, NULL),
		.function_indexes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.origins = g_hash_table_new(NULL, NULL),
	};
	return catalogue;
}

void catalogue_free(struct catalogue *catalogue)
{
	array_each (struct listed_file, file, catalogue->files)
		g_byte_array_unref(file->wanted);
	g_array_unref(catalogue->files);
	g_ptr_array_unref(catalogue->objects);
	g_hash_table_unref(catalogue->file_indexes);
	g_hash_table_unref(catalogue->function_indexes);
	g_hash_table_unref(catalogue->origins);
	g_free(catalogue->scopes);
	g_free(catalogue);
}

static uint32_t object_index(struct catalogue *catalogue, struct object *object)
{
	struct map *map = catalogue->map;
	guint index;

	if (g_ptr_array_find(catalogue->objects, object, &index))
		return index;
	g_ptr_array_add(catalogue->objects, object);
	return map_add(object, map, .kind = object->kind, .machine = object->machine,
		       .name = map_intern(map, object->name), .path = map_intern(map, object->path),
		       .build_id = map_intern(map, object->build_id));
}

static uint32_t file_index(struct catalogue *catalogue, struct source_file *source)
{
	uint32_t index = GPOINTER_TO_UINT(g_hash_table_lookup(catalogue->file_indexes, source)) - 1;

	if (index != MAP_NONE || !source)
		return index;
	index = map_add(file, catalogue->map,
			.path = map_intern_text(catalogue->map, source->path));
	array_add(struct listed_file, catalogue->files, source, g_byte_array_new());
	g_hash_table_insert(catalogue->file_indexes, source, GUINT_TO_POINTER(index + 1));
	return index;
}

static void want_lines(struct catalogue *catalogue, struct source_file *source, uint32_t first,
		       uint32_t last)
{
	if (!source || !source->lines || first > MIN(last, source->lines->len))
		return;

	uint32_t index = file_index(catalogue, source);
	GByteArray *wanted = g_array_index(catalogue->files, struct listed_file, index).wanted;

	if (!wanted->len)
		memset(g_byte_array_set_size(wanted, source->lines->len + 1)->data, 0,
		       source->lines->len + 1);
	memset(wanted->data + first, 1, MIN(last, source->lines->len) - first + 1);
}

static uint32_t function_index_by_name(struct catalogue *catalogue, uint32_t scope)
{
	struct place declared = body_scope(catalogue->body, scope)->declared;
	const char *name = body_scope_name(catalogue->body, scope);
	uint32_t file = file_index(catalogue, declared.file);
	g_autofree char *key =
		g_strdup_printf("%u %u %u %s", catalogue->object, file, declared.line, name);
	uint32_t index =
		GPOINTER_TO_UINT(g_hash_table_lookup(catalogue->function_indexes, key)) - 1;

	if (index != MAP_NONE)
		return index;
	index = map_add(function, catalogue->map, .name = map_intern_text(catalogue->map, name),
			.object = catalogue->object, .file = file, .first_line = declared.line,
			.last_line = declared.line);
	g_hash_table_insert(catalogue->function_indexes, g_steal_pointer(&key),
			    GUINT_TO_POINTER(index + 1));
	return index;
}

static uint32_t function_index(struct catalogue *catalogue, uint32_t scope)
{
	void *origin = (void *)body_scope(catalogue->body, scope)->origin;
	uint32_t index = GPOINTER_TO_UINT(g_hash_table_lookup(catalogue->origins, origin)) - 1;

	if (index != MAP_NONE)
		return index;
	index = function_index_by_name(catalogue, scope);
	if (origin)
		g_hash_table_insert(catalogue->origins, origin, GUINT_TO_POINTER(index + 1));
	return index;
}

static uint32_t scope_index(struct catalogue *catalogue, uint32_t scope)
{
	if (scope == MAP_NONE)
		return MAP_NONE;
	if (catalogue->scopes[scope] == MAP_NONE) {
		struct map_place call =
			catalogue_place(catalogue, body_scope(catalogue->body, scope)->call);
		uint32_t function = function_index(catalogue, scope);

		catalogue->scopes[scope] = map_add(scope, catalogue->map, function, call);
	}
	return catalogue->scopes[scope];
}

uint32_t catalogue_begin_routine(struct catalogue *catalogue, const struct body *body)
{
	catalogue->body = body;
	catalogue->object = object_index(catalogue, body->object);
	catalogue->scopes = g_renew(uint32_t, catalogue->scopes, body->scopes->len);
	memset(catalogue->scopes, 0xff, body->scopes->len * sizeof(*catalogue->scopes));
	return map_add(routine, catalogue->map,
		       .symbol = map_intern_text(catalogue->map, body->symbol),
		       .object = catalogue->object, .scope = scope_index(catalogue, 0));
}

struct map_place catalogue_place(struct catalogue *catalogue, struct place place)
{
	uint32_t file = file_index(catalogue, place.file);

	want_lines(catalogue, place.file, place.line, place.line);
	return (struct map_place){ file, place.line, place.column,
				   scope_index(catalogue, place.scope) };
}

void catalogue_want_function(struct catalogue *catalogue, struct place place, uint32_t last_line)
{
	struct place declared = body_scope(catalogue->body, place.scope)->declared;
	uint32_t scope = scope_index(catalogue, place.scope);
	struct map_function *function =
		map_function(catalogue->map, map_scope(catalogue->map, scope)->function);

	if (place.file != declared.file || last_line <= function->last_line)
		return;
	want_lines(catalogue, declared.file, function->last_line, last_line);
	function->last_line = last_line;
}

static bool file_is_named_whole(const struct source_file *file, GPtrArray *specs)
{
	for (guint i = 0; i < specs->len; i++) {
		const struct spec *spec = specs->pdata[i];

		if (spec->kind == SPEC_PATH && !spec->has_lines &&
		    spec_path_matches(spec->place, file->full_path))
			return true;
	}
	return false;
}

void catalogue_add_texts(struct catalogue *catalogue, GPtrArray *specs)
{
	struct map *map = catalogue->map;

	map_each (file, map) {
		const struct listed_file *entry = &g_array_index(
			catalogue->files, struct listed_file, map_file_index(map, file));

		if (file_is_named_whole(entry->source, specs))
			want_lines(catalogue, entry->source, 1, UINT32_MAX);
		file->texts.first = map->texts->len;
		for (uint32_t line = 1; line < entry->wanted->len && line <= MAP_MAX_LINE; line++)
			if (entry->wanted->data[line])
				map_add(text, map, line,
					map_intern_text(map,
							entry->source->lines->pdata[line - 1]));
		file->texts.count = map->texts->len - file->texts.first;
	}
}
