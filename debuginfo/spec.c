#include "debuginfo/spec.h"

#include <fnmatch.h>
#include <string.h>

#include "debuginfo/source_file.h"
#include "lib/map/map.h"
#include "lib/util/error.h"
#include "lib/util/path.h"

struct parser {
	const char *text, *at;
	GError **error;
};

static bool G_GNUC_PRINTF(3, 4)
	parser_fail(const struct parser *parser, const char *where, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *reason = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	g_autofree char *shown = g_strdelimit(g_strdup(parser->text), "\t\n\r\v\f", ' ');
	g_autofree char *before = g_utf8_make_valid(parser->text, where - parser->text);

	return fail_usage(parser->error, "%s\n  %s\n  %*s^", reason, shown,
			  (int)g_utf8_strlen(before, -1), "");
}

static bool ends_word(char character)
{
	return !character || g_ascii_isspace(character);
}

static void parser_skip_spaces(struct parser *parser)
{
	while (g_ascii_isspace(*parser->at))
		parser->at++;
}

/* Gives the quote that closes the one at `parser->at`. */
static const char *parser_closing_quote(const struct parser *parser)
{
	const char *close = strchr(parser->at + 1, '"');

	if (!close)
		(void)parser_fail(parser, parser->at, "this quote is not closed");
	return close;
}

/* How many bytes the bracket at `at` and its partner span, or 1 if it has none. */
static size_t bracketed_length(const char *at, char close)
{
	int depth = 0;

	for (const char *end = at; *end; end++) {
		depth += (*end == *at) - (*end == close && !(close == '>' && end[-1] == '-'));
		if (!depth)
			return end + 1 - at;
	}
	return 1;
}

/*
 * A name ends at a space, "@", "%", ";" or a lone ":", unless that is quoted, in a glob's brackets,
 * or in Rust's `<Type as Trait>`.
 */
static char *parse_name(struct parser *parser, const char *what)
{
	g_autoptr(GString) name = g_string_new(NULL);
	const char *start = parser->at;

	while (!ends_word(*parser->at)) {
		const char *at = parser->at;
		size_t length = g_str_has_prefix(at, "::") ? 2 : 1;

		if (*at == '"') {
			const char *close = parser_closing_quote(parser);

			if (!close)
				return NULL;
			g_string_append_len(name, at + 1, close - at - 1);
			parser->at = close + 1;
			continue;
		}
		if (g_str_has_prefix(at, "[:") && strstr(at, ":]"))
			length = strstr(at, ":]") + 2 - at;
		if (at == start && *at == '<')
			length = bracketed_length(at, '>');
		if (length == 1 && strchr("@%:;", *at))
			break;
		g_string_append_len(name, at, (gssize)length);
		parser->at += length;
	}
	if (!name->len) {
		(void)parser_fail(parser, start, "expected %s", what);
		return NULL;
	}
	return g_string_free(g_steal_pointer(&name), FALSE);
}

static bool parse_line(struct parser *parser, uint32_t *line)
{
	char *end;

	if (!g_ascii_isdigit(*parser->at))
		return parser_fail(parser, parser->at, "expected a line number");

	guint64 number = g_ascii_strtoull(parser->at, &end, 10);

	if (number > MAP_MAX_LINE)
		return parser_fail(parser, parser->at, "a line number is at most %d", MAP_MAX_LINE);
	*line = number;
	parser->at = end;
	return true;
}

/* N, N-M, or perf's N+COUNT. */
static bool parse_lines(struct parser *parser, struct spec *spec)
{
	const char *start = ++parser->at;

	if (!parse_line(parser, &spec->first_line))
		return false;
	spec->has_lines = true;
	spec->last_line = spec->first_line;
	if (spec->kind == SPEC_PATH && !spec->first_line)
		return parser_fail(parser, start, "the lines of a file are counted from 1");
	if (*parser->at != '-' && *parser->at != '+')
		return true;

	bool counted = *parser->at++ == '+';

	start = parser->at;
	if (!parse_line(parser, &spec->last_line))
		return false;
	if (counted && spec->last_line)
		spec->last_line = MIN(spec->first_line + spec->last_line - 1, MAP_MAX_LINE);
	if (spec->last_line < spec->first_line)
		return parser_fail(parser, start, "this range ends before it starts");
	return true;
}

static bool parse_file(struct parser *parser, struct spec *spec)
{
	if (spec->kind != SPEC_FUNCTION)
		return parser_fail(parser, parser->at, "only a function takes @FILE");
	parser->at++;
	spec->file = parse_name(parser, "a file after '@'");
	return spec->file;
}

static bool parse_return(struct parser *parser, struct spec *spec)
{
	if (!g_str_has_prefix(parser->at, "%return"))
		return parser_fail(parser, parser->at, "expected %%return");
	if (spec->kind == SPEC_PATH)
		return parser_fail(parser, parser->at, "a path has no %%return: name a function");
	parser->at += strlen("%return");
	spec->returns = true;
	return true;
}

/* What follows the place, in any order: perf has FUNC:3@FILE, and FUNC@FILE:3 reads better. */
static bool parse_suffix(struct parser *parser, struct spec *spec)
{
	const char *at = parser->at;

	if ((*at == ':' && spec->returns) || (*at == '%' && spec->has_lines))
		return parser_fail(parser, at, "give lines or %%return, not both");
	if (*at == ':' && spec->kind == SPEC_ADDRESS)
		return parser_fail(parser, at, "an address has no lines");
	if (*at == ':' && !spec->has_lines)
		return parse_lines(parser, spec);
	if (*at == '@' && !spec->file)
		return parse_file(parser, spec);
	if (*at == '%' && !spec->returns)
		return parse_return(parser, spec);
	if (*at == ';')
		return parser_fail(
			parser, at,
			"perf's ;PATTERN is not taken: a bare function means all its lines");
	return parser_fail(parser, at, "expected a space or the end of the SPEC");
}

bool spec_has_source_suffix(const char *path)
{
	static const char *const suffixes[] = { ".c",	".h",	".S",	".s",	".cc",	".cpp",
						".cxx", ".c++", ".C",	".hh",	".hpp", ".hxx",
						".h++", ".H",	".tcc", ".ipp", ".inl", ".inc",
						".def", ".rs",	".go",	".f90", ".F90", ".f95",
						".f03", ".f08", ".y",	".l",	".asm", ".[ch]",
						NULL };
	const char *dot = strrchr(path, '.');

	return dot && g_strv_contains(suffixes, dot);
}

bool spec_place_is_ambiguous(const char *place)
{
	const char *dot = strrchr(place, '.');

	return dot && dot[1] && !strchr(dot, '/') && !strstr(place, "::");
}

static bool place_is_path(const char *place)
{
	const char *slash = strchr(place, '/');

	if (slash && g_str_has_suffix(place, "operator/"))
		return false;
	return (slash && !strstr(place, "operator/=")) || spec_has_source_suffix(place);
}

/* `net/http.Get` may be a path until what follows it rules that out. */
static bool suffix_needs_function(const char *suffix, const char *place)
{
	return spec_place_is_ambiguous(place) && !spec_has_source_suffix(place) &&
	       (*suffix == '%' || g_str_has_prefix(suffix, ":0") ||
		suffix[strcspn(suffix, "@ \t")] == '@');
}

static bool parse_address(struct parser *parser, const char *start, struct spec *spec)
{
	const char *digits = spec->place + 2;
	size_t length = strspn(digits, "0123456789abcdefABCDEF");

	spec->kind = SPEC_ADDRESS;
	if (!length || digits[length])
		return parser_fail(parser, start + 2 + length, "expected a hexadecimal digit");
	if (!g_ascii_string_to_unsigned(digits, 16, 0, UINT64_MAX, &spec->address, NULL))
		return parser_fail(parser, start, "an address has at most 64 bits");
	return true;
}

static bool parse_place(struct parser *parser, struct spec *spec)
{
	const char *start = parser->at;

	spec->place = parse_name(parser, "a function, a path or an address");
	if (!spec->place)
		return false;
	if (place_is_path(spec->place) && !suffix_needs_function(parser->at, spec->place)) {
		spec->kind = SPEC_PATH;
		return true;
	}
	if (!g_ascii_strncasecmp(spec->place, "0x", 2))
		return parse_address(parser, start, spec);
	if (g_ascii_isdigit(*spec->place))
		return parser_fail(parser, start,
				   "an address starts with 0x, and a line is given as FILE:LINE");

	const char *plus = memchr(start, '+', parser->at - start);

	if (plus && g_ascii_isdigit(plus[1]))
		return parser_fail(parser, plus,
				   "byte offsets are not taken: give FUNC:LINE or an address");
	spec->kind = SPEC_FUNCTION;
	return true;
}

/*
 * Quotes and the parentheses of a cast keep spaces in a word. Quotes stay in it: the kernel's
 * immediate strings need them.
 */
static bool parse_values(struct parser *parser, struct spec *spec)
{
	g_autoptr(GStrvBuilder) words = g_strv_builder_new();

	for (parser_skip_spaces(parser); *parser->at; parser_skip_spaces(parser)) {
		const char *start = parser->at;

		for (; !ends_word(*parser->at); parser->at++)
			if (*parser->at == '(')
				parser->at += bracketed_length(parser->at, ')') - 1;
			else if (*parser->at == '"' && !(parser->at = parser_closing_quote(parser)))
				return false;

		g_autofree char *word = g_strndup(start, parser->at - start);

		g_strv_builder_add(words, word);
	}
	spec->values = g_strv_builder_end(words);
	return true;
}

struct spec *spec_parse(const char *text, GError **error)
{
	struct parser parser = { text, text, error };
	g_autoptr(Spec) spec = g_new0(struct spec, 1);

	if (strnlen(text, SPEC_MAX_LENGTH + 1) > SPEC_MAX_LENGTH) {
		(void)fail_usage(error, "a SPEC is at most %d bytes long", SPEC_MAX_LENGTH);
		return NULL;
	}
	spec->text = g_strdup(text);
	parser_skip_spaces(&parser);
	if (!parse_place(&parser, spec))
		return NULL;
	while (!ends_word(*parser.at))
		if (!parse_suffix(&parser, spec))
			return NULL;
	return parse_values(&parser, spec) ? g_steal_pointer(&spec) : NULL;
}

void spec_free(struct spec *spec)
{
	if (!spec)
		return;
	g_free(spec->text);
	g_free(spec->program);
	g_free(spec->filter);
	g_free(spec->module);
	g_free(spec->place);
	g_free(spec->file);
	g_free(spec->within);
	g_strfreev(spec->values);
	g_free(spec);
}

bool spec_is_glob(const char *place)
{
	return strpbrk(place, "*?[");
}

/* The components that say something: not "", "." or what ".." takes back. */
static GStrv path_components(const char *path)
{
	GStrv parts = g_strsplit(path, "/", -1);
	size_t kept = 0;

	for (char **part = parts; *part; part++) {
		bool up = g_str_equal(*part, "..");

		if (up && kept)
			g_free(parts[--kept]);
		if (up || !**part || g_str_equal(*part, "."))
			g_free(*part);
		else
			parts[kept++] = *part;
	}
	parts[kept] = NULL;
	return parts;
}

/* Whether the pattern's first `wanted` components end like the path's first `have`. */
static bool components_match(char **pattern, size_t wanted, char **path, size_t have)
{
	while (wanted && have) {
		const char *glob = pattern[--wanted], *name = path[--have];

		if (!g_str_equal(glob, name) && fnmatch(glob, name, 0))
			return false;
	}
	return true;
}

bool spec_path_matches(const char *pattern, const char *path)
{
	g_auto(GStrv) globs = path_components(pattern);
	g_auto(GStrv) names = path_components(path);
	size_t wanted = g_strv_length(globs), length = g_strv_length(names);
	bool directory = g_str_has_suffix(pattern, "/");
	/* `net/ipv4` is a directory too, but a "*" at the end must not reach below itself. */
	bool may_be_directory = directory || (wanted && !spec_is_glob(globs[wanted - 1]));

	for (size_t have = length - (directory && length); have; have--) {
		/* A relative path may lie under any root that an absolute pattern spells out. */
		bool fits = *pattern == '/' ? *path != '/' ? have < wanted : have == wanted
					    : have >= wanted;

		if (fits && components_match(globs, wanted, names, have))
			return true;
		if (!may_be_directory)
			break;
	}
	return !wanted;
}

/* The compiler may have seen the project through a link, or have been told to leave its top out. */
static bool project_has_file(const char *root, const char *path)
{
	g_autofree char *absolute = g_canonicalize_filename(path, root);
	g_autofree char *location = source_locate(absolute);

	return (location && path_is_within(location, root)) ||
	       (*path == '/' && path_is_within(absolute, root));
}

bool spec_names_file(const struct spec *spec, const char *path)
{
	if (spec->whole_project)
		return project_has_file(spec->within, path);
	if (spec->within && *path == '/' && !(path = path_below(path, spec->within)))
		return false;
	return spec_path_matches(spec->place, path);
}
