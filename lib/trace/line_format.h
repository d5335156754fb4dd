/* An executed line as text, the same in the plugin, `stream`, `why` and `annotate --timeline`. */
#pragma once

#include "lib/trace/stack.h"

struct line_style {
	bool no_source;
	bool colour;
	bool implicit;	       /* show the entries and returns that no SPEC asked for */
	struct stacks *stacks; /* to show the callers of sites that want that, or NULL */
};

/*
 * Appends "PATH:LINE:COLUMN FUNCTION: TEXT", and where a helper was inlined. It adds no newline,
 * and nothing that could act on a terminal but its own colours. Code without lines shows as
 * "OBJECT:0xADDRESS FUNCTION".
 */
void line_format_place(GString *out, const struct line_style *style, const struct map *map,
		       const struct map_statement *statement);

/* Appends the values of one of the reading's lines as " name=value". */
void line_format_values(GString *out, const struct line_style *style, const struct reading *reading,
			const struct map_statement *statement);

/* The same without the value `shown`, which may be NULL. */
void line_format_other_values(GString *out, const struct line_style *style,
			      const struct reading *reading, const struct map_statement *statement,
			      const struct map_value *shown);

/* The same as "(name=value, ...)". */
void line_format_arguments(GString *out, const struct line_style *style,
			   const struct reading *reading, const struct map_statement *statement);

/* Appends one of the reading's lines with its values, or the entry or return that it stands for. */
void line_format_statement(GString *out, const struct line_style *style,
			   const struct reading *reading, const struct map_statement *statement);

/* path_tracker_lines() or path_tracker_all_lines(), as the style asks. */
const GPtrArray *line_format_select(const struct line_style *style, const struct reading *reading,
				    int depth);

/* Whether it is the prototype or the opening brace of its function, and nothing more. */
bool statement_is_heading(const struct map *map, const struct map_statement *statement);

/*
 * Appends all the lines of the reading down to `depth` (see path_tracker_lines()), with `separator`
 * between them, each with its values, then the callers that the hit itself shows. Gives the number
 * of lines, which may be 0.
 */
unsigned int line_format(GString *out, const struct line_style *style,
			 const struct reading *reading, int depth, const char *separator);

/*
 * Appends "PATH:LINE FUNCTION -> PATH:LINE taken" (or "not taken") if the step came by a
 * conditional branch, and tells whether it did.
 */
bool line_format_branch(GString *out, const struct map *map, const struct step *step);

/*
 * For a hit that adds no line, appends "PATH:LINE FUNCTION: " and which way a condition went, or
 * else that the line goes on. `conditions` is a table with direct keys, for it to cache in.
 */
void line_format_continuation(GString *out, const struct line_style *style,
			      const struct reading *reading, GHashTable *conditions);

/* Where an edge leads: the first line that runs after it. `file` is MAP_NONE if there is none. */
struct map_place line_after_edge(const struct map *map, uint32_t edge);

/* Reads a depth as users give it: "file", "all" or a number. Fails with ERROR_USAGE. */
bool line_parse_depth(const char *text, int *depth, GError **error);

/* Appends "COMM-PID [CPU] SECONDS: ", as trace-cmd begins a line. */
void line_format_task(GString *out, const char *comm, const struct hit *hit);
