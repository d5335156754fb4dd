/* Goes through a file as a listing shows it: every line that has text or code, in order. */
#pragma once

#include "annotate/coverage/coverage.h"

/* Start it as `struct line_iterator rows = { .file = file }`. */
struct line_iterator {
	const struct coverage_file *file;
	guint next_line, next_text;
	uint32_t number;
	bool after_gap;			  /* lines were left out since the row before */
	const struct coverage_line *line; /* or NULL */
	const char *text;		  /* or NULL */
};

static inline bool line_iterator_next(struct line_iterator *rows)
{
	const GArray *lines = rows->file->lines, *texts = rows->file->texts;
	const struct coverage_line *line =
		rows->next_line < lines->len
			? &g_array_index(lines, struct coverage_line, rows->next_line)
			: NULL;
	const struct coverage_text *text =
		rows->next_text < texts->len
			? &g_array_index(texts, struct coverage_text, rows->next_text)
			: NULL;
	uint32_t number = MIN(line ? line->line : UINT32_MAX, text ? text->line : UINT32_MAX);

	rows->after_gap = rows->number && number > rows->number + 1;
	rows->number = number;
	rows->line = line && line->line == number ? line : NULL;
	rows->text = text && text->line == number ? text->text : NULL;
	rows->next_line += rows->line != NULL;
	rows->next_text += rows->text != NULL;
	return line || text;
}
