#include "preprocess/values/expression.h"

#include <errno.h>
#include <string.h>

#define MAX_NESTING 16
#define MAX_ARRAY 64
#define MAX_STACK_WORD 2048
#define MAX_ARGUMENT 64

struct parser {
	struct expression *expression;
	const char *at, *end;
	GError **error;
};

#define parser_fail(parser, where, ...) \
	caret_fail((parser)->error, ERROR_USAGE, (parser)->expression->text, where, __VA_ARGS__)

static char parser_peek(const struct parser *parser)
{
	return parser->at < parser->end ? *parser->at : '\0';
}

static bool parser_take(struct parser *parser, const char *token)
{
	if ((size_t)(parser->end - parser->at) < strlen(token) ||
	    !g_str_has_prefix(parser->at, token))
		return false;
	parser->at += strlen(token);
	return true;
}

static bool parser_expect(struct parser *parser, const char *token)
{
	return parser_take(parser, token) ||
	       parser_fail(parser, parser->at, "expected '%s'", token);
}

/* A name, which may hold the characters of `more` too, or NULL. */
static char *parse_name(struct parser *parser, const char *more)
{
	const char *start = parser->at;

	if (g_ascii_isdigit(parser_peek(parser)))
		return NULL;
	for (char next; (next = parser_peek(parser)); parser->at++)
		if (!g_ascii_isalnum(next) && next != '_' && !(next & 0x80) && !strchr(more, next))
			break;
	return parser->at > start ? g_strndup(start, parser->at - start) : NULL;
}

static bool parse_number(struct parser *parser, uint64_t *number)
{
	char *end;

	if (!g_ascii_isdigit(parser_peek(parser)))
		return parser_fail(parser, parser->at, "expected a number");
	errno = 0;
	*number = g_ascii_strtoull(parser->at, &end, 0);
	if (errno == ERANGE)
		return parser_fail(parser, parser->at, "a number has at most 64 bits");
	parser->at = end;
	return true;
}

static bool parse_signed(struct parser *parser, uint64_t *number)
{
	bool negative = !parser_take(parser, "+") && parser_take(parser, "-");

	if (!parse_number(parser, number))
		return false;
	*number = negative ? -*number : *number;
	return true;
}

static bool parse_bounded(struct parser *parser, unsigned int low, unsigned int high,
			  unsigned int *result)
{
	const char *start = parser->at;
	uint64_t number;

	if (!parse_number(parser, &number))
		return false;
	*result = number;
	return (number >= low && number <= high) ||
	       parser_fail(parser, start, "expected a number from %u to %u", low, high);
}

static bool name_is_numbered(const char *name, const char *stem, uint64_t low, uint64_t high,
			     uint64_t *number)
{
	return g_str_has_prefix(name, stem) &&
	       g_ascii_string_to_unsigned(name + strlen(stem), 10, low, high, number, NULL);
}

static bool parse_dollar(struct parser *parser, struct expression *expression)
{
	static const struct {
		const char *name;
		enum root_kind root;
	} roots[] = {
		{ "$current", ROOT_VARIABLE }, { "$params", ROOT_PARAMETERS },
		{ "$arg*", ROOT_PARAMETERS },  { "$locals", ROOT_LOCALS },
		{ "$vars", ROOT_VARIABLES },   { "$retval", ROOT_RESULT },
		{ "$comm", ROOT_TEXT },	       { "$COMM", ROOT_TEXT },
		{ "$stack", ROOT_STACK },
	};

	expression->root_name = parse_name(parser, "$*");

	const char *name = expression->root_name ?: "";

	for (size_t i = 0; i < G_N_ELEMENTS(roots); i++) {
		expression->root = roots[i].root;
		if (g_str_equal(name, roots[i].name))
			return true;
	}
	if (name_is_numbered(name, "$stack", 0, MAX_STACK_WORD, &expression->root_number))
		return true;
	expression->root = ROOT_ARGUMENT;
	if (name_is_numbered(name, "$arg", 1, MAX_ARGUMENT, &expression->root_number))
		return true;
	(void)parser_fail(parser, expression->root_at, "there is no %s", name);
	caret_advise(parser->error,
		     "there are: $params, $locals, $vars, $retval, $comm, $stack, "
		     "$stack0 to $stack%d, $arg1 to $arg%d",
		     MAX_STACK_WORD, MAX_ARGUMENT);
	return false;
}

static bool parse_memory(struct parser *parser, struct expression *expression)
{
	expression->root = parser_take(parser, "+") ? ROOT_FILE_OFFSET : ROOT_MEMORY;
	if (expression->root == ROOT_FILE_OFFSET ||
	    !(expression->root_name = parse_name(parser, ".")))
		return parse_number(parser, &expression->root_number);
	expression->root = ROOT_SYMBOL;
	return (parser_peek(parser) != '+' && parser_peek(parser) != '-') ||
	       parse_signed(parser, &expression->root_number);
}

static bool parse_text(struct parser *parser, struct expression *expression)
{
	/* The kernel splits a definition at spaces and colons, and # starts a comment. */
	while (g_ascii_isgraph(parser_peek(parser)) && !strchr("\"#:=", parser_peek(parser)))
		parser->at++;
	if (!parser_take(parser, "\""))
		return parser_fail(parser, parser->at, "the kernel cannot take this in a string");
	expression->root = ROOT_TEXT;
	expression->root_name = g_strndup(expression->root_at, parser->at - expression->root_at);
	return true;
}

static bool parse_variable(struct parser *parser, struct expression *expression)
{
	parser_take(parser, "::");
	do {
		g_autofree char *part = parse_name(parser, "");

		if (!part)
			return parser_fail(
				parser, parser->at,
				"expected a variable, %%REGISTER, $retval or +OFFSET(...)");
	} while (parser_take(parser, "::"));
	expression->root = ROOT_VARIABLE;
	expression->root_name = g_strndup(expression->root_at, parser->at - expression->root_at);
	return true;
}

static bool parse_root(struct parser *parser, struct expression *expression)
{
	expression->root_at = parser->at;
	if (parser_peek(parser) == '$')
		return parse_dollar(parser, expression);
	if (parser_take(parser, "@"))
		return parse_memory(parser, expression);
	if (parser_take(parser, "\\\""))
		return parse_text(parser, expression);
	if (parser_take(parser, "\\")) {
		expression->root = ROOT_NUMBER;
		return parse_signed(parser, &expression->root_number);
	}
	if (parser_peek(parser) != '%')
		return parse_variable(parser, expression);
	expression->root = ROOT_REGISTER;
	expression->root_name = parse_name(parser, "%");
	return true;
}

static bool parse_index(struct parser *parser, struct path_step *step)
{
	if (g_ascii_isalpha(parser_peek(parser)))
		return parser_fail(
			parser, parser->at,
			"an index must be a number: a probe cannot add one value to another");
	return parse_signed(parser, &step->number) && parser_expect(parser, "]");
}

static bool parse_suffixes(struct parser *parser)
{
	for (;;) {
		struct path_step step = { .kind = STEP_INDEX, .at = parser->at };

		if (parser_take(parser, "->") || parser_take(parser, ".")) {
			step = (struct path_step){ .kind = STEP_MEMBER, .at = parser->at };
			if (!(step.name = parse_name(parser, "")))
				return parser_fail(parser, parser->at, "expected a member's name");
		} else if (!parser_take(parser, "[")) {
			return true;
		} else if (!parse_index(parser, &step)) {
			return false;
		}
		g_array_append_val(parser->expression->steps, step);
	}
}

/* Takes "(struct sock *)" and the like, if a value follows it. */
static bool parse_type_in_parentheses(struct parser *parser, struct path_step *step)
{
	const char *close = memchr(parser->at, ')', parser->end - parser->at);
	g_autofree char *text = close ? g_strndup(parser->at, close - parser->at) : NULL;

	if (!text || !g_regex_match_simple("^\\( *[A-Za-z_][\\w ]*[* ]*$", text, G_REGEX_RAW, 0) ||
	    close + 1 == parser->end || strchr(")[.:", close[1]) ||
	    g_str_has_prefix(close + 1, "->") || g_str_has_prefix(close + 1, "@user"))
		return false;
	for (const char *star = text; (star = strchr(star, '*')); star++)
		step->number++;

	g_auto(GStrv) words = g_strsplit_set(text, "( *", -1);
	GString *name = g_string_new(NULL);

	for (char **word = words; *word; word++)
		if (**word && !g_str_equal(*word, "const") && !g_str_equal(*word, "volatile"))
			g_string_append_printf(name, "%s%s", name->len ? " " : "", *word);
	step->kind = STEP_CAST;
	step->name = g_string_free(name, FALSE);
	parser->at = close + 1;
	return true;
}

static bool parse_body(struct parser *parser, int nesting)
{
	struct path_step step = { .at = parser->at };
	char first = parser_peek(parser);

	if (nesting > MAX_NESTING)
		return parser_fail(parser, parser->at, "a value nests at most %d deep",
				   MAX_NESTING);
	if (parse_type_in_parentheses(parser, &step)) {
		bool parsed = parse_body(parser, nesting + 1);

		g_array_append_val(parser->expression->steps, step);
		return parsed;
	}
	if (parser_take(parser, "("))
		return parse_body(parser, nesting + 1) && parser_expect(parser, ")") &&
		       parse_suffixes(parser);
	if (parser_take(parser, "*") || parser_take(parser, "&")) {
		step.kind = first == '*' ? STEP_POINTEE : STEP_ADDRESS;
		if (!parse_body(parser, nesting + 1))
			return false;
	} else if (parser_take(parser, "+") || parser_take(parser, "-")) {
		step.kind = STEP_OFFSET;
		step.user = parser_take(parser, "u");
		if (!parse_number(parser, &step.number) || !parser_expect(parser, "(") ||
		    !parse_body(parser, nesting + 1) || !parser_expect(parser, ")"))
			return false;
		step.number = first == '-' ? -step.number : step.number;
	} else {
		return parse_root(parser, parser->expression) && parse_suffixes(parser);
	}
	g_array_append_val(parser->expression->steps, step);
	return true;
}

static bool is_size(uint64_t bits)
{
	return bits == 8 || bits == 16 || bits == 32 || bits == 64;
}

static bool parse_bit_field(struct parser *parser, struct cast *cast)
{
	cast->kind = CAST_BITS;
	cast->style = 'u';
	if (!parse_bounded(parser, 1, 64, &cast->width) || !parser_expect(parser, "@") ||
	    !parse_bounded(parser, 0, 63, &cast->shift) || !parser_expect(parser, "/") ||
	    !parse_bounded(parser, 8, 64, &cast->bits))
		return false;
	return (is_size(cast->bits) && cast->shift + cast->width <= cast->bits) ||
	       parser_fail(parser, cast->at,
			   "in bWIDTH@OFFSET/SIZE the field must lie within 8, 16, 32 or 64 bits");
}

static bool cast_read(struct expression *expression, const char *name)
{
	struct cast *cast = &expression->cast;
	uint64_t bits = 0;

	if (g_str_equal(name, "string") || g_str_equal(name, "ustring")) {
		cast->kind = CAST_STRING;
		expression->user = *name == 'u';
	} else if (g_str_equal(name, "symbol") || g_str_equal(name, "symstr")) {
		cast->kind = g_str_equal(name, "symbol") ? CAST_SYMBOL : CAST_SYMBOL_NAME;
	} else if (g_str_equal(name, "ipv4") || g_str_equal(name, "ipv6")) {
		cast->kind = g_str_equal(name, "ipv4") ? CAST_IPV4 : CAST_IPV6;
	} else if (g_str_equal(name, "path")) {
		cast->kind = CAST_PATH;
	} else if (g_str_equal(name, "char")) {
		*cast = (struct cast){ CAST_NUMBER, cast->at, .style = 'c', .bits = 8 };
	} else if (strchr("usxo", *name) &&
		   (!name[1] || (name_is_numbered(name + 1, "", 8, 64, &bits) && is_size(bits)))) {
		*cast = (struct cast){ CAST_NUMBER, cast->at, .style = *name, .bits = bits };
	}
	return cast->kind != CAST_NONE;
}

static bool parse_cast(struct parser *parser, struct cast *cast)
{
	cast->at = parser->at;
	if (parser_peek(parser) == 'b' && g_ascii_isdigit(parser->at[1]) &&
	    parser_take(parser, "b"))
		return parse_bit_field(parser, cast);

	g_autofree char *name = parse_name(parser, "");

	if (!name || !cast_read(parser->expression, name)) {
		(void)parser_fail(parser, cast->at, "this is not a type that can be fetched");
		caret_advise(
			parser->error,
			"there are: u8 to u64, s8 to s64, x8 to x64, u, s, x, o, char, string, "
			"ustring, symbol, symstr, ipv4, ipv6, path, bWIDTH@OFFSET/SIZE");
		return false;
	}
	if (parser_peek(parser) == '[' && !cast->bits)
		return parser_fail(
			parser, parser->at,
			"only sized numbers make arrays: name each element, as in argv[1]");
	return !parser_take(parser, "[") ||
	       (parse_bounded(parser, 1, MAX_ARRAY, &cast->length) && parser_expect(parser, "]"));
}

static bool expression_check(struct parser *parser, const struct expression *expression)
{
	bool is_plain = !expression->steps->len &&
			(!expression->cast.kind || expression->cast.kind == CAST_STRING);

	if (parser->at < parser->end)
		return parser_fail(parser, parser->at, "expected a space or the end of the SPEC");
	if (expression_is_wildcard(expression) &&
	    (expression->steps->len || expression->cast.kind || expression->alias))
		return parser_fail(parser, expression->root_at,
				   "%s stands alone, with no name, member or type",
				   expression->root_name);
	if (expression->root == ROOT_TEXT && !is_plain)
		return parser_fail(parser, expression->root_at, "%s can only be a string",
				   expression->root_name);
	return true;
}

static void step_clear(void *step)
{
	g_free(((struct path_step *)step)->name);
}

struct expression *expression_parse(const char *text, const char *word, size_t length,
				    GError **error)
{
	g_autoptr(Expression) expression = g_new0(struct expression, 1);
	struct parser parser = { expression, word, word + length, error };

	expression->text = text;
	expression->at = word;
	expression->steps = array_new(struct path_step);
	g_array_set_clear_func(expression->steps, step_clear);
	expression->alias = parse_name(&parser, "");
	if (!expression->alias || !parser_take(&parser, "=")) {
		g_clear_pointer(&expression->alias, g_free);
		parser.at = word;
	}

	const char *body = parser.at;

	if (!parse_body(&parser, 0))
		return NULL;
	expression->body = g_strndup(body, parser.at - body);
	if (parser_take(&parser, ":") && !parse_cast(&parser, &expression->cast))
		return NULL;
	expression->user |= parser_take(&parser, "@user");
	return expression_check(&parser, expression) ? g_steal_pointer(&expression) : NULL;
}

void expression_free(struct expression *expression)
{
	if (!expression)
		return;
	g_free(expression->alias);
	g_free(expression->body);
	g_free(expression->root_name);
	g_array_unref(expression->steps);
	g_free(expression);
}

const char *expression_name(const struct expression *expression)
{
	const char *name = expression->root == ROOT_VARIABLE ? expression->root_name : NULL;

	array_each (struct path_step, step, expression->steps) {
		if (step->kind == STEP_MEMBER)
			name = step->name;
		else if (step->kind == STEP_OFFSET)
			name = NULL;
		else if (step->kind != STEP_INDEX && step->kind != STEP_CAST)
			name = expression->body;
	}
	return expression->alias ?: name;
}
