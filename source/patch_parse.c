/* Parses a unified diff. Whatever lies between its files, such as a commit message, is skipped. */
#include <stdlib.h>
#include <string.h>

#include "lib/map/map.h"
#include "lib/util/error.h"
#include "lib/util/path.h"
#include "source/patch.h"
#include "source/source_text.h"

#define NO_FILE "/dev/null"

struct patch_parser {
	struct patch *patch;
	guint next;	    /* the index of the next line of the diff */
	GHashTable *files;  /* struct patch_file, by path */
	bool has_prefixes;  /* the latest "diff --git" line put one before each path */
	bool is_git;	    /* there was such a line */
	bool found_headers; /* anything showed that this is a diff */
	GError **error;
};

/* Carries a file's lines from earlier patches of a series through the hunks of one more. */
struct file_update {
	GArray *before, *after; /* struct patch_line */
	guint carried;		/* how many of `before` have been passed */
	int64_t old_line, new_line;
};

static const char *parser_peek(const struct patch_parser *parser, guint ahead)
{
	const GPtrArray *text = parser->patch->text;

	return parser->next + ahead < text->len ? text->pdata[parser->next + ahead] : NULL;
}

static bool parser_sees(const struct patch_parser *parser, guint ahead, const char *prefix)
{
	return g_str_has_prefix(parser_peek(parser, ahead) ?: "", prefix);
}

static bool parser_fail(const struct patch_parser *parser, const char *reason)
{
	return fail(parser->error, "%s:%u: %s", parser->patch->name,
		    MIN(parser->next + 1, parser->patch->text->len), reason);
}

/* diff puts a tab and a time after a name. Both it and git quote odd names as C does. */
static char *name_parse(const char *text)
{
	const char *quote = *text == '"' ? strrchr(text + 1, '"') : NULL;

	if (!quote)
		return g_strchomp(g_strndup(text, strcspn(text, "\t")));

	g_autofree char *quoted = g_strndup(text + 1, quote - text - 1);

	/* g_strcompress() warns of a backslash at the end. */
	return g_str_has_suffix(quoted, "\\") ? g_steal_pointer(&quoted) : g_strcompress(quoted);
}

static const char *without_first_component(const char *path)
{
	const char *slash = strchr(path, '/');

	return slash && slash > path ? slash + 1 : path;
}

/* git's prefixes are a letter each, and differ. Under --no-prefix there are none. */
static bool git_header_has_prefixes(const char *names)
{
	g_autofree char *pattern = NULL;

	names += *names == '"';
	if (!*names || names[1] != '/')
		return false;
	pattern = g_strdup_printf(" \"?[^%c]/", g_ascii_isalnum(*names) ? *names : '/');
	return g_regex_match_simple(pattern, names, G_REGEX_RAW, 0);
}

/* Without git's header, `diff -r old new` shows in two names that differ in their start alone. */
static bool names_have_prefixes(const struct patch_parser *parser, const char *old, const char *new)
{
	if (parser->is_git)
		return parser->has_prefixes;
	if (g_str_equal(old, NO_FILE) || g_str_equal(new, NO_FILE))
		return g_str_has_prefix(new, "b/") || g_str_has_prefix(old, "a/");
	return !g_str_equal(old, new) &&
	       g_str_equal(without_first_component(old), without_first_component(new));
}

static void patch_file_free(void *data)
{
	struct patch_file *file = data;

	g_free(file->path);
	g_free(file->location);
	g_array_unref(file->lines);
	g_free(file);
}

static char *path_from_name(const char *name)
{
	g_autofree char *valid = g_utf8_make_valid(name, -1);

	return path_normalise(valid);
}

/* Removes the file of that name, and gives the lines that earlier patches left in it. */
static GArray *parser_take_lines(struct patch_parser *parser, const char *name)
{
	g_autofree char *path = path_from_name(name);
	struct patch_file *file = g_hash_table_lookup(parser->files, path);
	GArray *lines = file ? g_array_ref(file->lines) : array_new(struct patch_line);

	g_hash_table_remove(parser->files, path);
	return lines;
}

static void parser_put_lines(struct patch_parser *parser, const char *name, GArray *lines)
{
	struct patch_file *file = g_new(struct patch_file, 1);

	*file = (struct patch_file){ .path = path_from_name(name), .lines = g_array_ref(lines) };
	g_hash_table_replace(parser->files, file->path, file);
}

/* Moves past the lines before `old_line`, which no hunk touches. */
static void update_skip_to(struct file_update *update, int64_t old_line)
{
	int64_t shift = update->new_line - update->old_line;

	for (; update->carried < update->before->len; update->carried++) {
		struct patch_line line =
			g_array_index(update->before, struct patch_line, update->carried);

		if (line.line >= old_line)
			break;
		line.line += shift;
		g_array_append_val(update->after, line);
	}
	update->new_line = old_line + shift;
	update->old_line = old_line;
}

/* Moves past one line of the old file, and says whether an earlier patch changed it. */
static bool update_pass_old_line(struct file_update *update)
{
	const struct patch_line *line =
		update->carried < update->before->len
			? &g_array_index(update->before, struct patch_line, update->carried)
			: NULL;

	if (!line || line->line != update->old_line) {
		update->old_line++;
		return false;
	}
	update->old_line++;
	update->carried++;
	return line->changed;
}

/* Reads "START" or "START,COUNT". An empty range is written with the line before it. */
static const char *range_parse(const char *text, int64_t *start, int64_t *count)
{
	char *end = NULL;

	if (!g_ascii_isdigit(*text))
		return NULL;
	*start = strtoll(text, &end, 10);
	*count = *end == ',' && g_ascii_isdigit(end[1]) ? strtoll(end + 1, &end, 10) : 1;
	if (*start > MAP_MAX_LINE || *count > MAP_MAX_LINE)
		return NULL;
	*start += *count == 0;
	return *start ? end : NULL;
}

static bool hunk_parse(struct patch_parser *parser, struct file_update *update)
{
	int64_t old_start = 0, old_count = 0, new_start = 0, new_count = 0;
	const char *at =
		range_parse(parser_peek(parser, 0) + strlen("@@ -"), &old_start, &old_count);

	if (!at || !g_str_has_prefix(at, " +") ||
	    !(at = range_parse(at + 2, &new_start, &new_count)) || !g_str_has_prefix(at, " @@"))
		return parser_fail(parser, "this hunk's header is not valid");
	if (old_start < update->old_line)
		return parser_fail(parser, "this hunk starts before the end of the one before it");
	update_skip_to(update, old_start);
	if (update->after->len &&
	    new_start <=
		    g_array_index(update->after, struct patch_line, update->after->len - 1).line)
		return parser_fail(parser,
				   "this hunk's line numbers do not follow the earlier ones");
	update->new_line = new_start;
	for (parser->next++; old_count || new_count; parser->next++) {
		const char *text = parser_peek(parser, 0);

		if (!text)
			return parser_fail(parser, "the diff is cut short: it ends inside a hunk");
		if (*text == '\\') /* "\ No newline at end of file" */
			continue;

		/* Mailers and editors strip the space from an empty line of context. */
		bool is_context = *text == ' ' || !*text;
		bool in_old = is_context || *text == '-', in_new = is_context || *text == '+';

		if ((!in_old && !in_new) || (old_count -= in_old) < 0 || (new_count -= in_new) < 0)
			return parser_fail(parser,
					   "this hunk's lines are not what its header says");

		bool changed = !in_old || update_pass_old_line(update);

		if (in_new)
			array_add(struct patch_line, update->after, .line = update->new_line++,
				  .diff_line = parser->next + 1, .changed = changed,
				  .text = text + (*text != '\0'));
	}
	parser->next += parser_sees(parser, 0, "\\");
	return true;
}

static bool file_parse(struct patch_parser *parser)
{
	g_autofree char *old = name_parse(parser_peek(parser, 0) + strlen("--- "));
	g_autofree char *new = name_parse(parser_peek(parser, 1) + strlen("+++ "));
	bool has_prefixes = names_have_prefixes(parser, old, new);
	const char *old_path = has_prefixes ? without_first_component(old) : old;
	const char *new_path = has_prefixes ? without_first_component(new) : new;
	bool is_deleted = g_str_equal(new, NO_FILE);
	/* A file that was renamed has its new name by now, and one that was copied keeps its old.
	 */
	g_autoptr(GArray) before = parser_take_lines(parser, is_deleted ? old_path : new_path);
	g_autoptr(GArray) after = array_new(struct patch_line);
	struct file_update update = {
		.before = before, .after = after, .old_line = 1, .new_line = 1
	};

	for (parser->next += 2; parser_sees(parser, 0, "@@ -");)
		if (!hunk_parse(parser, &update))
			return false;
	update_skip_to(&update, UINT32_MAX);
	if (!is_deleted)
		parser_put_lines(parser, new_path, after);
	parser->is_git = false;
	return true;
}

static void rename_parse(struct patch_parser *parser)
{
	g_autofree char *old = name_parse(parser_peek(parser, 0) + strlen("rename from "));
	g_autofree char *new = name_parse(parser_peek(parser, 1) + strlen("rename to "));
	g_autoptr(GArray) lines = parser_take_lines(parser, old);

	parser_put_lines(parser, new, lines);
}

static bool line_parse(struct patch_parser *parser)
{
	if (parser_sees(parser, 0, "--- ") && parser_sees(parser, 1, "+++ ")) {
		parser->found_headers = true;
		if (parser_sees(parser, 2, "@@@"))
			return parser_fail(
				parser,
				"this is the combined diff of a merge\n"
				"  give the diff against one parent, as from `git diff main`");
		if (parser_sees(parser, 2, "@@ -"))
			return file_parse(parser);
		return parser_fail(parser, "no hunk follows this file's header");
	}
	if (parser_sees(parser, 0, "@@ -") && parser->found_headers)
		return parser_fail(parser, "this hunk is in no file: the one before it has more "
					   "lines than its header says");
	if (parser_sees(parser, 0, "diff --git ")) {
		parser->is_git = parser->found_headers = true;
		parser->has_prefixes =
			git_header_has_prefixes(parser_peek(parser, 0) + strlen("diff --git "));
	} else if (parser->is_git && parser_sees(parser, 0, "rename from ") &&
		   parser_sees(parser, 1, "rename to ")) {
		rename_parse(parser);
	}
	parser->found_headers |=
		parser_sees(parser, 0, "Binary files ") || parser_sees(parser, 0, "Only in ");
	parser->next++;
	return true;
}

static int file_compare(const void *a, const void *b)
{
	return strcmp((*(struct patch_file *const *)a)->path,
		      (*(struct patch_file *const *)b)->path);
}

static gboolean file_keep_unless_empty(void *path G_GNUC_UNUSED, void *file, void *files)
{
	if (!((const struct patch_file *)file)->lines->len)
		return FALSE;
	g_ptr_array_add(files, file);
	return TRUE;
}

struct patch *patch_parse(const char *name, GBytes *diff, GError **error)
{
	g_autoptr(Patch) patch = g_new0(struct patch, 1);
	g_autoptr(GHashTable) files =
		g_hash_table_new_full(g_str_hash, g_str_equal, NULL, patch_file_free);
	struct patch_parser parser = { .patch = patch, .files = files, .error = error };
	bool is_blank = true, has_colour = false;

	patch->name = g_strdup(name);
	patch->files = g_ptr_array_new_with_free_func(patch_file_free);
	patch->text = source_split(diff);
	for (const char *text; (text = parser_peek(&parser, 0));) {
		is_blank &= !text[strspn(text, " \t")];
		has_colour |= *text == '\033';
		if (!line_parse(&parser))
			return NULL;
	}
	if (!is_blank && !parser.found_headers) {
		(void)fail(error, "%s is not a unified diff\n  make one with %s", name,
			   has_colour ? "`git diff --no-color`" : "`git diff` or `diff -u`");
		return NULL;
	}
	g_hash_table_foreach_steal(files, file_keep_unless_empty, patch->files);
	g_ptr_array_sort(patch->files, file_compare);
	return g_steal_pointer(&patch);
}

void patch_free(struct patch *patch)
{
	if (!patch)
		return;
	g_free(patch->name);
	g_ptr_array_unref(patch->files);
	g_ptr_array_unref(patch->text);
	g_free(patch);
}
