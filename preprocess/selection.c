#include "preprocess/selection.h"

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
				uint32_t request, uint32_t scope, GHashTable *files)
{
	return (struct selection){ spec, request, kind_of(debuginfo, spec),
				   spec->kind == SPEC_PATH ? MAP_NONE : scope, files };
}

static bool selects_file(const struct selection *selection, struct source_file *file)
{
	void *verdict;

	if (!g_hash_table_lookup_extended(selection->files, file, NULL, &verdict)) {
		verdict = spec_path_matches(selection->spec->place, file->full_path) ? file : NULL;
		g_hash_table_insert(selection->files, file, verdict);
	}
	return verdict;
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
	return selection->scope != MAP_NONE || selects_file(selection, place->file);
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
