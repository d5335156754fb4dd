#include "preprocess/selection.h"

struct file_selections {
	const struct source_filter *filter;
	uint32_t patch_margin;
	GHashTable *files; /* from struct source_file to struct file_selection */
};

struct file_selection {
	bool selected;
	bool has_function;		  /* some machine function of it is planned */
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

static struct file_selection *file_selection_of(const struct selection *selection,
						struct source_file *file)
{
	const struct source_filter *filter = selection->files->filter;
	struct file_selection *known = g_hash_table_lookup(selection->files->files, file);
	const char *location = file->location ?: "";

	if (known)
		return known;
	known = g_new0(struct file_selection, 1);
	known->changes = filter->patch ? patch_find(filter->patch, file->path, location) : NULL;
	known->selected = (selection->scope != MAP_NONE ||
			   spec_names_file(selection->spec, file->full_path)) &&
			  (!filter->patch || known->changes) &&
			  !source_filter_excludes_file(filter, file->path, location);
	g_hash_table_insert(selection->files->files, file, known);
	return known;
}

bool selection_takes_removed_functions(const struct selection *selection, struct source_file *file)
{
	return selection->kind == SELECT_LINES && selection->scope == MAP_NONE &&
	       selection->spec->program && file_selection_of(selection, file)->selected;
}

static bool selects_line(const struct selection *selection, const struct place *place,
			 uint32_t last_line)
{
	if (selection->scope != MAP_NONE && !source_filter_narrows(selection->files->filter))
		return true;

	const struct file_selection *file = file_selection_of(selection, place->file);

	return file->selected &&
	       (!file->changes ||
		patch_file_changes(file->changes, place->line,
				   MAX(last_line, place->line + selection->files->patch_margin)));
}

static bool selects(const struct selection *selection, const struct function_info *debuginfo,
		    const struct place *place, uint32_t last_line)
{
	const struct spec *spec = selection->spec;
	int64_t base = 0;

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
		base = declared->line;
	}
	if (spec->has_lines &&
	    (last_line - base < spec->first_line || place->line - base > spec->last_line))
		return false;
	return selects_line(selection, place, last_line);
}

uint32_t selection_depth_of_lines(const struct selection *selection,
				  const struct function_info *debuginfo, struct place place,
				  uint32_t last_line)
{
	if (selection->kind > SELECT_FILTERED_LINES ||
	    (selection->scope != MAP_NONE &&
	     !function_info_scope_holds(debuginfo, selection->scope, place.scope)))
		return MAP_NONE;
	for (uint32_t depth = 0; place.scope != MAP_NONE; depth++) {
		if (selects(selection, debuginfo, &place, depth ? place.line : last_line))
			return depth;
		place = function_info_scope(debuginfo, place.scope)->call;
	}
	return MAP_NONE;
}

/* The last statements of an inlined function may have no rows, and its text is not known yet. */
#define LINES_PAST_LAST_ROW 16

void selection_mark_scopes(const struct selection *selection, const struct function_info *debuginfo,
			   bool *selected)
{
	g_autofree uint32_t *last_rows = g_new0(uint32_t, debuginfo->scopes->len);

	if (selection->kind == SELECT_ADDRESS)
		selected[function_info_place_at(debuginfo, selection->spec->address).scope] = true;
	if (selection->kind > SELECT_FILTERED_LINES) {
		selected[selection->scope] |= selection->kind != SELECT_ADDRESS;
		return;
	}
	array_each (struct row, row, debuginfo->rows) {
		uint32_t scope = row->place.scope;

		if (row->place.file == function_info_scope(debuginfo, scope)->declared.file)
			last_rows[scope] = MAX(last_rows[scope], row->place.line);
		else if (!selected[scope])
			selected[scope] = selection_depth(selection, debuginfo, row->place) == 0;
	}
	for (uint32_t i = debuginfo->scopes->len; i-- > 0;) {
		const struct scope *scope = function_info_scope(debuginfo, i);
		struct place first = scope->declared;

		if (i > 0 &&
		    scope->call.file ==
			    function_info_scope(debuginfo, scope->call.scope)->declared.file)
			last_rows[scope->call.scope] =
				MAX(last_rows[scope->call.scope], scope->call.line);
		else if (i > 0 && !selected[scope->call.scope])
			selected[scope->call.scope] =
				selection_depth(selection, debuginfo, scope->call) == 0;
		first.line = MIN(first.line ?: 1, last_rows[i]);
		if (last_rows[i] && !selected[i])
			selected[i] =
				selection_depth_of_lines(selection, debuginfo, first,
							 last_rows[i] + LINES_PAST_LAST_ROW) == 0;
	}
}

bool selection_is_used(const struct selection *selection, const struct function_info *debuginfo)
{
	g_autofree bool *selected = g_new0(bool, debuginfo->scopes->len);

	if (selection->kind > SELECT_FILTERED_LINES)
		return true;
	struct source_file *file = function_info_scope(debuginfo, 0)->declared.file;

	/* A patch may change only a function that has no code, whose lines must go with some other.
	 */
	if (selection->files->filter->patch && file &&
	    selection_takes_removed_functions(selection, file) &&
	    !file_selection_of(selection, file)->has_function)
		return file_selection_of(selection, file)->has_function = true;
	selection_mark_scopes(selection, debuginfo, selected);
	return memchr(selected, true, debuginfo->scopes->len);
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
