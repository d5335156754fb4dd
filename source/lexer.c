#include "source/lexer.h"

#include <string.h>

/* A body that starts later than this is another function's, and ours was made by a macro. */
#define MAX_HEADING_LINES 40

struct scanner {
	GPtrArray *lines;
	uint32_t line;
	const char *at;
	bool in_comment;
	lines_have_code *have_code;
	const void *context;
};

bool token_is(const struct token *token, const char *text)
{
	return token->text[0] == text[0] && strlen(text) == token->length &&
	       memcmp(token->text, text, token->length) == 0;
}

static bool is_name_character(char character)
{
	return g_ascii_isalnum(character) || character == '_' || character == '$' ||
	       character & 0x80;
}

bool token_is_name(const struct token *token)
{
	return is_name_character(*token->text) && !g_ascii_isdigit(*token->text);
}

static const char *skip_space(const char *text)
{
	while (g_ascii_isspace(*text))
		text++;
	return text;
}

static const char *line_text(const struct scanner *scanner, uint32_t line)
{
	return line - 1 < scanner->lines->len ? scanner->lines->pdata[line - 1] : NULL;
}

/* What follows the "#" of a preprocessor line, or "". */
static const char *directive_at(const struct scanner *scanner, uint32_t line)
{
	const char *text = skip_space(line_text(scanner, line) ?: "");

	return *text == '#' ? skip_space(text + 1) : "";
}

/* The line of the #elif, #else or #endif that ends the branch begun at `line`. */
static uint32_t branch_end(const struct scanner *scanner, uint32_t line)
{
	for (int depth = 0; line_text(scanner, ++line);) {
		const char *directive = directive_at(scanner, line);

		if (g_str_has_prefix(directive, "if"))
			depth++;
		else if (g_str_has_prefix(directive, "endif")
				 ? depth-- == 0
				 : depth == 0 && g_str_has_prefix(directive, "el"))
			break;
	}
	return line;
}

/* A sole branch without statements may hold the brace that closes another's, and is harmless. */
static bool branch_is_framework(const struct scanner *scanner, uint32_t end)
{
	for (uint32_t line = scanner->line + 1; line < end; line++)
		if (strchr(line_text(scanner, line), ';'))
			return false;
	return g_str_has_prefix(directive_at(scanner, end), "endif");
}

/* Leaves the scanner on the last line that the directive makes it pass over. */
static void directive_follow(struct scanner *scanner)
{
	bool choosing = g_str_has_prefix(directive_at(scanner, scanner->line), "if");

	while (choosing || g_str_has_prefix(directive_at(scanner, scanner->line), "el")) {
		uint32_t end = branch_end(scanner, scanner->line);

		if (choosing && (scanner->have_code(scanner->context, scanner->line, end) ||
				 branch_is_framework(scanner, end)))
			break;
		scanner->line = end;
		choosing &= g_str_has_prefix(directive_at(scanner, end), "el");
	}
	while (g_str_has_suffix(line_text(scanner, scanner->line) ?: "", "\\"))
		scanner->line++;

	const char *comment = g_strrstr(line_text(scanner, scanner->line) ?: "", "/*");

	scanner->in_comment = comment && !strstr(comment, "*/");
}

static bool line_next(struct scanner *scanner)
{
	for (scanner->line++; !scanner->in_comment && *directive_at(scanner, scanner->line);
	     scanner->line++)
		directive_follow(scanner);
	scanner->at = line_text(scanner, scanner->line);
	return scanner->at;
}

static bool skip_to_token(struct scanner *scanner)
{
	for (;;) {
		const char *at =
			scanner->in_comment ? strstr(scanner->at, "*/") : skip_space(scanner->at);

		if (!at || !*at || (!scanner->in_comment && g_str_has_prefix(at, "//"))) {
			if (!line_next(scanner))
				return false;
		} else if (scanner->in_comment || (at[0] == '/' && at[1] == '*')) {
			scanner->in_comment = !scanner->in_comment;
			scanner->at = at + 2;
		} else {
			scanner->at = at;
			return true;
		}
	}
}

static const char *quotation_end(const char *at, char quote)
{
	while (*at && *at++ != quote)
		at += at[-1] == '\\' && *at;
	return at;
}

static const char *token_end(const char *at)
{
	char first = *at++;

	if (is_name_character(first)) {
		while (is_name_character(*at) || (g_ascii_isdigit(first) && *at == '\''))
			at++;
	} else if (first == '"' || first == '\'') {
		at = quotation_end(at, first);
	} else if (*at == first && strchr(":&|", first)) {
		at++;
	}
	return at;
}

static bool token_next(struct scanner *scanner, struct token *token)
{
	if (!skip_to_token(scanner))
		return false;
	*token = (struct token){ scanner->at, token_end(scanner->at) - scanner->at, scanner->line,
				 scanner->at - line_text(scanner, scanner->line) + 1 };
	scanner->at += token->length;
	/* A string may go on over an escaped line end. */
	while (*token->text == '"' && !*scanner->at &&
	       g_str_has_suffix(line_text(scanner, scanner->line), "\\") &&
	       line_text(scanner, scanner->line + 1))
		scanner->at = quotation_end(line_text(scanner, ++scanner->line), '"');
	return true;
}

static bool find_opening_brace(struct scanner *scanner, struct token *token)
{
	uint32_t last_line = scanner->line + MAX_HEADING_LINES;

	for (int depth = 0; token_next(scanner, token) && token->line <= last_line;) {
		depth += token_is(token, "(") - token_is(token, ")");
		if (depth <= 0 && (token_is(token, "{") || token_is(token, "}")))
			return token_is(token, "{");
	}
	return false;
}

GArray *tokens_read(const struct source_file *file, uint32_t line, uint32_t column,
		    lines_have_code *have_code, const void *context)
{
	struct scanner scanner = { file->lines, line, NULL, false, have_code, context };
	g_autoptr(GArray) tokens = array_new(struct token);
	const char *text = line_text(&scanner, line);
	struct token token;
	int depth = 0;

	if (!text)
		return NULL;
	scanner.at = text + strnlen(text, column ? column - 1 : 0);
	if (!find_opening_brace(&scanner, &token))
		return NULL;
	do {
		g_array_append_val(tokens, token);
		depth += token_is(&token, "{") - token_is(&token, "}");
	} while (depth > 0 && token_next(&scanner, &token));
	return depth == 0 ? g_steal_pointer(&tokens) : NULL;
}
