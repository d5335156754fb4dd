/* Cobertura's XML, after coverage-04.dtd. A directory is a package, and a file is a class. */
#include <inttypes.h>
#include <string.h>

#include "annotate/formats/writers.h"
#include "lib/util/text.h"

/* XML 1.0 has no way to spell most control characters. */
static void append_attribute(GString *out, const char *name, const char *value)
{
	g_autofree char *printable = text_printable(value);
	g_autofree char *escaped = g_markup_escape_text(printable, -1);

	g_string_append_printf(out, " %s=\"%s\"", name, escaped);
}

static void append_comment(GString *out, const char *label, const char *text)
{
	g_autoptr(GString) comment = g_string_new(label);

	text_append_printable(comment, text);
	while (g_string_replace(comment, "--", "- -", 0))
		continue;
	g_string_append_printf(out, "<!-- %s -->\n", comment->str);
}

static void append_rates(GString *out, const struct totals *totals)
{
	g_string_append_printf(out, " line-rate=\"%.4f\" branch-rate=\"%.4f\" complexity=\"0\"",
			       MAX(totals_percent(totals->lines), 0) / 100,
			       MAX(totals_percent(totals->outcomes), 0) / 100);
}

/* Branches count only on lines that do, so that the totals are those of the elements. */
static void totals_add_judged(struct totals *totals, const struct coverage_file *file,
			      uint32_t first_line, uint32_t last_line)
{
	for (guint i = coverage_seek(file->lines, first_line); i < file->lines->len; i++) {
		const struct coverage_line *line =
			&g_array_index(file->lines, struct coverage_line, i);

		if (line->line > last_line)
			break;
		if (hit_count_is_judged(&line->hits))
			totals_add(totals, file, line->line, line->line);
	}
}

static void cobertura_line(GString *out, const struct coverage_file *file,
			   const struct coverage_line *line)
{
	struct totals totals = { 0 };

	totals_add(&totals, file, line->line, line->line);
	g_string_append_printf(out, "<line number=\"%u\" hits=\"%" PRIu64 "\"", line->line,
			       line->hits.count);
	if (totals_judged(totals.outcomes))
		g_string_append_printf(out,
				       " branch=\"true\" condition-coverage=\"%d%% (%" PRIu64
				       "/%" PRIu64 ")\"/>\n",
				       (int)totals_percent(totals.outcomes),
				       totals.outcomes[STATE_HIT], totals_judged(totals.outcomes));
	else
		g_string_append(out, " branch=\"false\"/>\n");
}

static void cobertura_lines(GString *out, const struct coverage_file *file, uint32_t first_line,
			    uint32_t last_line)
{
	g_string_append(out, "<lines>\n");
	for (guint i = coverage_seek(file->lines, first_line); i < file->lines->len; i++) {
		const struct coverage_line *line =
			&g_array_index(file->lines, struct coverage_line, i);

		if (line->line > last_line)
			break;
		if (hit_count_is_judged(&line->hits))
			cobertura_line(out, file, line);
	}
	g_string_append(out, "</lines>\n");
}

static void cobertura_method(GString *out, const struct coverage_file *file,
			     const struct coverage_function *function)
{
	struct totals totals = { 0 };
	g_autofree char *signature = g_strdup_printf("(line %u)", function->first_line);

	totals_add_judged(&totals, file, function->first_line, function->last_line);
	if (!totals_judged(totals.lines))
		return;
	g_string_append(out, "<method");
	append_attribute(out, "name", function->name);
	append_attribute(out, "signature", signature);
	append_rates(out, &totals);
	g_string_append(out, ">\n");
	cobertura_lines(out, file, function->first_line, function->last_line);
	g_string_append(out, "</method>\n");
}

static void cobertura_class(GString *out, const struct coverage_file *file)
{
	struct totals totals = { 0 };

	totals_add_judged(&totals, file, 0, UINT32_MAX);
	g_string_append(out, "<class");
	append_attribute(out, "name", file->path);
	append_attribute(out, "filename", file->path);
	append_rates(out, &totals);
	g_string_append(out, ">\n<methods>\n");
	array_each (struct coverage_function, function, file->functions)
		cobertura_method(out, file, function);
	g_string_append(out, "</methods>\n");
	cobertura_lines(out, file, 0, UINT32_MAX);
	g_string_append(out, "</class>\n");
}

static gboolean cobertura_package(void *directory, void *members, void *out)
{
	const GPtrArray *files = members;
	struct totals totals = { 0 };

	for (guint i = 0; i < files->len; i++)
		totals_add_judged(&totals, files->pdata[i], 0, UINT32_MAX);
	g_string_append(out, "<package");
	append_attribute(out, "name", directory);
	append_rates(out, &totals);
	g_string_append(out, ">\n<classes>\n");
	for (guint i = 0; i < files->len; i++)
		cobertura_class(out, files->pdata[i]);
	g_string_append(out, "</classes>\n</package>\n");
	return FALSE;
}

static int directory_compare(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
	return strcmp(a, b);
}

void cobertura_write(GString *out, const struct coverage *coverage)
{
	g_autoptr(GTree) packages =
		g_tree_new_full(directory_compare, NULL, g_free, (GDestroyNotify)g_ptr_array_unref);
	g_auto(GStrv) warnings = coverage_warnings(coverage);
	struct totals totals = { 0 };

	array_each (struct coverage_file, file, coverage->files) {
		g_autofree char *directory = g_path_get_dirname(file->path);

		if (!g_tree_lookup(packages, directory))
			g_tree_insert(packages, g_strdup(directory), g_ptr_array_new());
		g_ptr_array_add(g_tree_lookup(packages, directory), file);
		totals_add_judged(&totals, file, 0, UINT32_MAX);
	}
	g_string_append(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
	if (*coverage->scope)
		append_comment(out, "scope: ", coverage->scope);
	for (char **warning = warnings; *warning; warning++)
		append_comment(out, "warning: ", *warning);
	g_string_append(out, "<coverage");
	append_rates(out, &totals);
	g_string_append_printf(
		out,
		" lines-covered=\"%" PRIu64 "\" lines-valid=\"%" PRIu64 "\""
		" branches-covered=\"%" PRIu64 "\" branches-valid=\"%" PRIu64 "\""
		" version=\"linetrace " LINETRACE_VERSION "\" timestamp=\"%" PRId64 "\">\n"
		"<sources>\n<source>.</source>\n</sources>\n<packages>\n",
		totals.lines[STATE_HIT], totals_judged(totals.lines), totals.outcomes[STATE_HIT],
		totals_judged(totals.outcomes), g_get_real_time() / G_USEC_PER_SEC);
	g_tree_foreach(packages, cobertura_package, out);
	g_string_append(out, "</packages>\n</coverage>\n");
}
