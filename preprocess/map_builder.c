#include "preprocess/map_builder.h"

#include <string.h>

#include "preprocess/map_files.h"

struct listed_file {
	struct source_file *source;
	GByteArray *wanted; /* a flag for each line number */
};

struct map_builder {
	struct map *map;
	GPtrArray *objects; /* by index in the map */
	GArray *files;	    /* struct listed_file, by index in the map */
	GHashTable *file_indexes, *function_indexes, *origins; /* each holds the index plus 1 */
	const struct function_info *debuginfo;
	uint32_t object;
	uint32_t *scopes; /* the map's index for each of the body's, or MAP_NONE */
};

struct map_builder *map_builder_new(struct map *map)
{
	struct map_builder *builder = g_new(struct map_builder, 1);

	*builder = (struct map_builder){
		.map = map,
		.objects = g_ptr_array_new(),
		.files = array_new(struct listed_file),
		.file_indexes = g_hash_table_new(NULL, NULL),
		.function_indexes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.origins = g_hash_table_new(NULL, NULL),
	};
	return builder;
}

void map_builder_free(struct map_builder *builder)
{
	array_each (struct listed_file, file, builder->files)
		g_byte_array_unref(file->wanted);
	g_array_unref(builder->files);
	g_ptr_array_unref(builder->objects);
	g_hash_table_unref(builder->file_indexes);
	g_hash_table_unref(builder->function_indexes);
	g_hash_table_unref(builder->origins);
	g_free(builder->scopes);
	g_free(builder);
}

static uint32_t object_index(struct map_builder *builder, struct object *object)
{
	struct map *map = builder->map;
	guint index;

	if (g_ptr_array_find(builder->objects, object, &index))
		return index;
	g_ptr_array_add(builder->objects, object);
	return map_add(object, map, .kind = object->kind, .machine = object->machine,
		       .name = map_intern(map, object->name), .path = map_intern(map, object->path),
		       .build_id = map_intern(map, object->build_id));
}

static uint32_t file_index(struct map_builder *builder, struct source_file *source)
{
	uint32_t index = GPOINTER_TO_UINT(g_hash_table_lookup(builder->file_indexes, source)) - 1;

	if (index != MAP_NONE || !source)
		return index;
	index = map_add(file, builder->map, .path = map_intern_text(builder->map, source->path),
			.location = "", .digest = "");
	array_add(struct listed_file, builder->files, source, g_byte_array_new());
	g_hash_table_insert(builder->file_indexes, source, GUINT_TO_POINTER(index + 1));
	return index;
}

static void want_lines(struct map_builder *builder, struct source_file *source, uint32_t first,
		       uint32_t last)
{
	if (!source || !source->lines || first > MIN(last, source->lines->len))
		return;

	uint32_t index = file_index(builder, source);
	GByteArray *wanted = g_array_index(builder->files, struct listed_file, index).wanted;

	if (!wanted->len)
		memset(g_byte_array_set_size(wanted, source->lines->len + 1)->data, 0,
		       source->lines->len + 1);
	memset(wanted->data + first, 1, MIN(last, source->lines->len) - first + 1);
}

static uint32_t function_index_by_name(struct map_builder *builder, const char *name,
				       struct place declared)
{
	uint32_t file = file_index(builder, declared.file);
	g_autofree char *key =
		g_strdup_printf("%u %u %u %s", builder->object, file, declared.line, name);
	uint32_t index = GPOINTER_TO_UINT(g_hash_table_lookup(builder->function_indexes, key)) - 1;

	if (index != MAP_NONE)
		return index;
	index = map_add(function, builder->map, .name = map_intern_text(builder->map, name),
			.object = builder->object, .file = file, .first_line = declared.line,
			.last_line = declared.line);
	g_hash_table_insert(builder->function_indexes, g_steal_pointer(&key),
			    GUINT_TO_POINTER(index + 1));
	return index;
}

static uint32_t function_index_in(struct map_builder *builder,
				  const struct function_info *debuginfo, uint32_t scope)
{
	return function_index_by_name(builder, function_info_scope_name(debuginfo, scope),
				      function_info_scope(debuginfo, scope)->declared);
}

static uint32_t removed_function_index(struct map_builder *builder,
				       const struct parsed_function *function)
{
	struct place declared = { .file = function->file,
				  .line = function->facts[SYNTAX_ENTRY_NODE].position.line };
	uint32_t index = function_index_by_name(builder, function->name, declared);

	map_function(builder->map, index)->last_line = function->graph->last_line;
	want_lines(builder, function->file, declared.line, function->graph->last_line);
	return index;
}

static uint32_t function_index(struct map_builder *builder, uint32_t scope)
{
	void *origin = (void *)function_info_scope(builder->debuginfo, scope)->origin;
	uint32_t index = GPOINTER_TO_UINT(g_hash_table_lookup(builder->origins, origin)) - 1;

	if (index != MAP_NONE)
		return index;
	index = function_index_in(builder, builder->debuginfo, scope);
	if (origin)
		g_hash_table_insert(builder->origins, origin, GUINT_TO_POINTER(index + 1));
	return index;
}

static uint32_t scope_index(struct map_builder *builder, uint32_t scope)
{
	if (scope == MAP_NONE)
		return MAP_NONE;
	if (builder->scopes[scope] == MAP_NONE) {
		struct map_place call = map_builder_place(
			builder, function_info_scope(builder->debuginfo, scope)->call);
		uint32_t function = function_index(builder, scope);

		builder->scopes[scope] = map_add(scope, builder->map, function, call);
	}
	return builder->scopes[scope];
}

uint32_t map_builder_begin_function(struct map_builder *builder,
				    const struct function_info *debuginfo)
{
	builder->debuginfo = debuginfo;
	builder->object = object_index(builder, debuginfo->object);
	builder->scopes = g_renew(uint32_t, builder->scopes, debuginfo->scopes->len);
	memset(builder->scopes, 0xff, debuginfo->scopes->len * sizeof(*builder->scopes));
	return map_add(machine_function, builder->map,
		       .symbol = map_intern_text(builder->map, debuginfo->symbol),
		       .object = builder->object, .scope = scope_index(builder, 0));
}

struct map_place map_builder_place(struct map_builder *builder, struct place place)
{
	uint32_t file = file_index(builder, place.file);

	want_lines(builder, place.file, place.line, place.line);
	return (struct map_place){ file, place.line, place.column,
				   scope_index(builder, place.scope) };
}

struct map_place map_builder_place_in_callee(struct map_builder *builder, struct place place,
					     const struct parsed_function *callee,
					     struct place call)
{
	struct map_scope wanted = {
		.function = callee->scope == MAP_NONE
				    ? removed_function_index(builder, callee)
				    : function_index_in(builder, callee->debuginfo, callee->scope),
		.call = map_builder_place(builder, call)
	};
	struct map_place added = map_builder_place(builder, place);

	/* The statements of one call come one after another. */
	added.scope = builder->map->scopes->len - 1;
	if (memcmp(map_scope(builder->map, added.scope), &wanted, sizeof(wanted)) != 0)
		added.scope = map_add(scope, builder->map, .function = wanted.function,
				      .call = wanted.call);
	return added;
}

void map_builder_want_function(struct map_builder *builder, struct place place, uint32_t last_line)
{
	struct place declared = function_info_scope(builder->debuginfo, place.scope)->declared;
	uint32_t scope = scope_index(builder, place.scope);
	struct map_function *function =
		map_function(builder->map, map_scope(builder->map, scope)->function);

	if (place.file != declared.file || last_line <= function->last_line)
		return;
	want_lines(builder, declared.file, function->last_line, last_line);
	function->last_line = last_line;
}

static bool file_is_named_whole(const struct source_file *file, GPtrArray *specs)
{
	for (guint i = 0; i < specs->len; i++) {
		const struct spec *spec = specs->pdata[i];

		if (spec->kind == SPEC_PATH && !spec->has_lines &&
		    spec_names_file(spec, file->full_path))
			return true;
	}
	return false;
}

void map_builder_add_texts(struct map_builder *builder, GPtrArray *specs)
{
	struct map *map = builder->map;

	map_each (file, map) {
		const struct listed_file *entry = &g_array_index(builder->files, struct listed_file,
								 map_file_index(map, file));

		if (file_is_named_whole(entry->source, specs))
			want_lines(builder, entry->source, 1, UINT32_MAX);
		file->texts.first = map->texts->len;
		for (uint32_t line = 1; line < entry->wanted->len && line <= MAP_MAX_LINE; line++)
			if (entry->wanted->data[line])
				map_add(text, map, line,
					map_intern_text(map,
							entry->source->lines->pdata[line - 1]));
		file->texts.count = map->texts->len - file->texts.first;
	}
}

void map_builder_describe_files(struct map_builder *builder, const struct source_filter *filter)
{
	for (guint i = 0; i < builder->files->len; i++)
		map_file_describe(builder->map, i,
				  g_array_index(builder->files, struct listed_file, i).source);
	map_files_name(builder->map, filter);
}
