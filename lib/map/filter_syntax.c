#include "lib/map/filter_syntax.h"

#include <string.h>

#include "lib/util/caret.h"

#define MAX_LENGTH 2000
#define MAX_STRING 255 /* the kernel's limit */

const char *const relation_signs[RELATIONS] = { "==", "!=", "<", ">=", "<=", ">", "~", "&" };

struct parser {
	struct filter *filter;
	const char *at;
	GError **error;
};

static void *parser_fail(const struct parser *parser, const char *reason)
{
	caret_set(parser->error, ERROR_USAGE, parser->filter->text, parser->at, "in the filter, %s",
		  reason);
	return NULL;
}

static bool parser_take(struct parser *parser, const char *token)
{
	while (g_ascii_isspace(*parser->at))
		parser->at++;
	if (!g_str_has_prefix(parser->at, token))
		return false;
	parser->at += strlen(token);
	return true;
}

static struct node *node_new(struct parser *parser, struct node node)
{
	struct node *copy = g_memdup2(&node, sizeof(node));

	g_ptr_array_add(parser->filter->nodes, copy);
	return copy;
}

static void node_free(void *data)
{
	struct node *node = data;

	g_free(node->name);
	g_free(node->operand);
	g_clear_error(&node->error);
	g_free(node);
}

/* A name, a number, or a value as the SPEC has it: s->a[1], $retval, %di. */
static char *parse_word(struct parser *parser)
{
	const char *start = parser->at;

	while (g_ascii_isalnum(*parser->at) || (*parser->at && strchr("_.$%*:[]-/", *parser->at)))
		parser->at += g_str_has_prefix(parser->at, "->") ? 2 : 1;
	return g_strndup(start, parser->at - start);
}

static bool parse_relation(struct parser *parser, struct node *node)
{
	static const enum relation longest_first[] = { IS_EQUAL,   IS_UNEQUAL, IS_AT_LEAST,
						       IS_AT_MOST, IS_LESS,    IS_GREATER,
						       MATCHES,	   HAS_BITS };

	parser_take(parser, "");
	node->relation_at = parser->at;
	for (size_t i = 0; i < RELATIONS && !g_str_has_prefix(parser->at, "&&"); i++) {
		node->relation = longest_first[i];
		if (parser_take(parser, relation_signs[node->relation]))
			return true;
	}
	return parser_fail(parser, "expected one of == != < <= > >= & ~");
}

static bool parse_operand(struct parser *parser, struct node *node)
{
	parser_take(parser, "");
	node->operand_at = parser->at;
	if (*parser->at != '"' && *parser->at != '\'') {
		node->host_order = parser_take(parser, "htons(") || parser_take(parser, "htonl(");
		node->operand = parse_word(parser);
		if (node->host_order && !parser_take(parser, ")"))
			return parser_fail(parser, "expected a number and )");
		return *node->operand ||
		       parser_fail(parser, "expected a number or a quoted string");
	}

	const char *close = strchr(parser->at + 1, *parser->at);

	if (!close || memchr(parser->at, '\n', close - parser->at))
		return parser_fail(parser, "this quote is not closed");
	if (close - parser->at - 1 > MAX_STRING)
		return parser_fail(parser,
				   "a string is at most " G_STRINGIFY(MAX_STRING) " bytes long");
	node->operand = g_strndup(parser->at, close + 1 - parser->at);
	parser->at = close + 1;
	return true;
}

static struct node *parse_list(struct parser *parser, enum node_kind kind, bool negated);

static struct node *parse_factor(struct parser *parser, bool negated)
{
	struct node *node;

	while (parser_take(parser, "!"))
		negated = !negated;
	if (parser_take(parser, "(")) {
		node = parse_list(parser, NODE_ANY, negated);
		return !node || parser_take(parser, ")") ? node
							 : parser_fail(parser, "expected ')'");
	}
	node = node_new(parser, (struct node){ .kind = NODE_COMPARISON,
					       .negated = negated,
					       .name_at = parser->at });
	node->name = parse_word(parser);
	if (!*node->name)
		return parser_fail(parser, "expected the name of a value");
	return parse_relation(parser, node) && parse_operand(parser, node) ? node : NULL;
}

static struct node *parse_list(struct parser *parser, enum node_kind kind, bool negated)
{
	struct node *left = kind == NODE_ANY ? parse_list(parser, NODE_ALL, negated)
					     : parse_factor(parser, negated);

	if (!left || !parser_take(parser, kind == NODE_ANY ? "||" : "&&"))
		return left;

	struct node *right = parse_list(parser, kind, negated);

	if (!right)
		return NULL;
	return node_new(parser,
			(struct node){ .kind = (kind == NODE_ANY) != negated ? NODE_ANY : NODE_ALL,
				       .left = left,
				       .right = right });
}

struct filter *filter_parse(const char *text, GError **error)
{
	if (strnlen(text, MAX_LENGTH + 1) > MAX_LENGTH) {
		(void)fail_usage(error, "a filter is at most %d bytes long", MAX_LENGTH);
		return NULL;
	}

	struct filter *filter = g_new(struct filter, 1);
	struct parser parser = { filter, text, error };

	*filter =
		(struct filter){ .text = text, .nodes = g_ptr_array_new_with_free_func(node_free) };
	filter->root = parse_list(&parser, NODE_ANY, false);
	if (filter->root && !*parser.at)
		return filter;
	if (filter->root)
		parser_fail(&parser, "expected &&, || or the end");
	filter_free(filter);
	return NULL;
}

void filter_free(struct filter *filter)
{
	if (!filter)
		return;
	g_ptr_array_unref(filter->nodes);
	g_free(filter);
}

char *filter_spell_glob(const char *glob)
{
	return g_ascii_isdigit(*glob) ? g_strdup_printf("[%c]%s", *glob, glob + 1) : g_strdup(glob);
}
