/* What the SPECs ask of one machine function. */
#pragma once

#include "debuginfo/function_info.h"
#include "source/source_filter.h"

enum selection_kind {
	SELECT_LINES,	       /* as blocks and paths */
	SELECT_FILTERED_LINES, /* each on its own, since a filter hides the path */
	SELECT_ENTRY,
	SELECT_RETURN,
	SELECT_ADDRESS,
};

/* Remembers which files one SPEC takes in, after --exclude and --patch. Its selections share it. */
struct file_selections *file_selections_new(const struct source_filter *filter,
					    uint32_t patch_margin);
void file_selections_free(struct file_selections *files);

struct selection {
	const struct spec *spec;
	uint32_t request;
	enum selection_kind kind;
	uint32_t scope; /* the copy of the function that it names; MAP_NONE for a path */
	struct file_selections *files;
};

struct selection selection_make(const struct function_info *debuginfo, const struct spec *spec,
				uint32_t request, uint32_t scope, struct file_selections *files);

/* How many levels of inlining the text from `place` to `last_line` is below a line of the
 * selection; MAP_NONE if it is not. */
uint32_t selection_depth_of_lines(const struct selection *selection,
				  const struct function_info *debuginfo, struct place place,
				  uint32_t last_line);

static inline uint32_t selection_depth(const struct selection *selection,
				       const struct function_info *debuginfo, struct place place)
{
	return selection_depth_of_lines(selection, debuginfo, place, place.line);
}

/* Sets `selected` for each scope whose text may have a line of the selection, with or without a
 * row. */
void selection_mark_scopes(const struct selection *selection, const struct function_info *debuginfo,
			   bool *selected);

/* Whether it takes in the functions of the file that have no code: see removed_functions.h. */
bool selection_takes_removed_functions(const struct selection *selection, struct source_file *file);

/* Whether any statement of the machine function may be in it. */
bool selection_is_used(const struct selection *selection, const struct function_info *debuginfo);

/* Appends the addresses where it needs a site of its own, and so the start of a block. */
void selection_add_cuts(const struct selection *selection, const struct function_info *debuginfo,
			GArray *cuts);
