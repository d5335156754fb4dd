#include "annotate/calls/place_text.h"

#include <string.h>

#include "lib/util/text.h"

const char *place_path(const struct view_options *view, const struct map *map, uint32_t file)
{
	if (file == MAP_NONE)
		return "?";
	return source_filter_path(view->filter, map_file(map, file)->path,
				  map_file(map, file)->location);
}

const char *place_source(const struct view_options *view, const struct map *map,
			 const struct map_place *place)
{
	const char *text = view->style.no_source || place->file == MAP_NONE
				   ? NULL
				   : map_line_text(map, place->file, place->line);

	return text ? text + strspn(text, " \t\f") : "";
}

bool place_is_excluded(const struct view_options *view, const struct map *map,
		       const struct map_place *place)
{
	if (!view->filter->excludes)
		return false;
	return source_filter_excludes_function(view->filter,
					       map_scope_function(map, place->scope)->name) ||
	       (place->file != MAP_NONE &&
		source_filter_excludes_file(view->filter, map_file(map, place->file)->path,
					    map_file(map, place->file)->location));
}

void place_append(GString *out, const struct view_options *view, const struct map *map,
		  const struct map_place *place)
{
	text_append_printable(out, place_path(view, map, place->file));
	g_string_append_printf(out, ":%u", place->line);
}

void place_append_quickfix(GString *out, const struct view_options *view, const struct map *map,
			   const struct map_place *place)
{
	place_append(out, view, map, place);
	g_string_append_printf(out, ":%u: ", MAX(place->column, 1));
}
