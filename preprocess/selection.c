#include "preprocess/selection.h"

struct file_selections {
	const struct source_filter *filter;
	uint32_t patch_margin;
	GHashTable *files; /* from struct source_file to struct file_selection */
};

struct file_selection {
	bool selected;
	const struct patch_file *changes; /* NULL without --patch */
};

struct file_selections *file_selections_new(const struct source_filter *filter,
					    uint32_t patch_margin)
{
	struct file_selections *files = g_new(struct file_selections, 1);

	*files = (struct file_selections){ .filter = filter,
					   .patch_margin = patch_margin,
					   .files = g_hash_table_new_full(NULL, NULL, NULL,
									  g_free) };
	return files;
}

void file_selections_free(struct file_selections *files)
{
	g_hash_table_unref(files->files);
	g_free(files);
}

static enum selection_kind kind_of(const struct function_info *debuginfo, const struct spec *spec)
{
	if (spec->returns)
		return SELECT_RETURN;
	if (spec->kind == SPEC_ADDRESS)
		return SELECT_ADDRESS;
	if (spec->kind == SPEC_FUNCTION &&
	    (spec->has_lines ? spec->last_line == 0 : !debuginfo->rows->len))
		return SELECT_ENTRY;
	return spec->filter ? SELECT_FILTERED_LINES : SELECT_LINES;
}

struct selection selection_make(const struct function_info *debuginfo, const struct spec *spec,
				uint32_t request, uint32_t scope, struct file_selections *files)
{
	return (struct selection){ spec, request, kind_of(debuginfo, spec),
				   spec->kind == SPEC_PATH ? MAP_NONE : scope, files };
}

static const struct file_selection *file_selection_of(const struct selection *selection,
						      struct source_file *file)
{
	const struct source_filter *filter = selection->files->filter;
	struct file_selection *known = g_hash_table_lookup(selection->files->files, file);
	const char *location = file->location ?: "";

	if (known)
		return known;
	known = g_new(struct file_selection, 1);
	known->changes = filter->patch ? patch_find(filter->patch, file->path, location) : NULL;
	known->selected = (selection->scope != MAP_NONE ||
			   spec_names_file(selection->spec, file->full_path)) &&
			  (!filter->patch || known->changes) &&
			  !source_filter_excludes_file(filter, file->path, location);
	g_hash_table_insert(selection->files->files, file, known);
	return known;
}

static bool selects_line(const struct selection *selection, const struct place *place)
{
	if (selection->scope != MAP_NONE && !source_filter_narrows(selection->files->filter))
		return true;

	const struct file_selection *file = file_selection_of(selection, place->file);

	return file->selected &&
	       (!file->changes || patch_file_changes(file->changes, place->line,
						     place->line + selection->files->patch_margin));
}

static bool selects(const struct selection *selection, const struct function_info *debuginfo,
		    const struct place *place)
{
	const struct spec *spec = selection->spec;
	uint32_t line = place->line;

	if (!place->file)
		return false;
	if (selection->scope != MAP_NONE) {
		const struct place *declared =
			&function_info_scope(debuginfo, selection->scope)->declared;
		uint32_t scope = place->scope;

		/* To the reader, the body of a SYSCALL_DEFINE is that of __x64_sys_NAME too. */
		while (scope != selection->scope && function_info_scope(debuginfo, scope)->wrapped)
			scope = function_info_scope(debuginfo, scope)->call.scope;
		if (scope != selection->scope || (spec->has_lines && place->file != declared->file))
			return false;
		line -= declared->line;
	}
	if (spec->has_lines && (line < spec->first_line || line > spec->last_line))
		return false;
	return selects_line(selection, place);
}

uint32_t selection_depth(const struct selection *selection, const struct function_info *debuginfo,
			 struct place place)
{
	if (selection->kind > SELECT_FILTERED_LINES ||
	    (selection->scope != MAP_NONE &&
	     !function_info_scope_holds(debuginfo, selection->scope, place.scope)))
		return MAP_NONE;
	for (uint32_t depth = 0; place.scope != MAP_NONE; depth++) {
		if (selects(selection, debuginfo, &place))
			return depth;
		place = function_info_scope(debuginfo, place.scope)->call;
	}
	return MAP_NONE;
}

bool selection_is_used(const struct selection *selection, const struct function_info *debuginfo)
{
	array_each (struct row, row, debuginfo->rows)
		if (row->begins && selection_depth(selection, debuginfo, row->place) != MAP_NONE)
			return true;
	return selection->kind > SELECT_FILTERED_LINES;
}

void selection_add_cuts(const struct selection *selection, const struct function_info *debuginfo,
			GArray *cuts)
{
	if (selection->kind == SELECT_ADDRESS)
		g_array_append_val(cuts, selection->spec->address);
	if (selection->kind == SELECT_LINES && !*selection->spec->values)
		return;

	struct place before = { 0 };

	array_each (struct row, row, debuginfo->rows) {
		uint32_t depth = selection_depth(selection, debuginfo, row->place);
		struct place own = depth == MAP_NONE ? (struct place){ 0 } : row->place;

		for (uint32_t level = 0; own.file && level < depth; level++)
			own = function_info_scope(debuginfo, own.scope)->call;
		/*
		 * Without markers a line begins at its first instruction, which may be a helper's.
		 */
		if ((row->begins && depth == 0) ||
		    (own.file && !function_info_scope_has_markers(debuginfo, own.scope) &&
		     !place_same_line(&own, &before)))
			g_array_append_val(cuts, row->address);
		before = own;
	}
}
