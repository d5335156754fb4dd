#include "source/syntax/case_labels.h"

#include "lib/util/array.h"
#include "source/source_text.h"

/* Of operators, brackets and macros together. It also ends macros that refer to each other. */
#define MAX_STEPS 256

struct evaluator {
	const struct constant_scope *scope;
	const struct source_token *at, *end;
	int *steps;
};

static bool evaluator_accept(struct evaluator *evaluator, const char *words)
{
	bool found = evaluator->at < evaluator->end && token_is_one_of(evaluator->at, words);

	evaluator->at += found;
	return found;
}

static bool numeral_read(const char *text, enum source_language language, int64_t *value)
{
	g_auto(GStrv) groups = g_strsplit_set(text, "_'", 0);
	g_autofree char *digits = g_strjoinv("", groups);
	char prefix = digits[0] == '0' ? g_ascii_tolower(digits[1]) : '\0', *suffix;
	unsigned int base = prefix == 'x' ? 16 : prefix == 'b' ? 2 : prefix == 'o' ? 8 : 0;

	*value = (int64_t)g_ascii_strtoull(digits + (base ? 2 : 0), &suffix,
					   base
						   ?: language == LANGUAGE_RUST ? 10
										: 0);
	return !*suffix || strchr("uUlLi", *suffix);
}

static bool character_read(const char *text, int64_t *value)
{
	static const char escapes[] = "abfnrtv\\'\"?", escaped[] = "\a\b\f\n\r\t\v\\'\"?";
	const char *at = strchr(text, '\'');
	char *end;

	if (!at++ || strchr(text, '"') == text || !*at)
		return false;
	if (*at != '\\') {
		*value = g_utf8_get_char_validated(at, -1);
		return g_unichar_validate(*value) && g_str_equal(g_utf8_next_char(at), "'");
	}
	if (*++at && strchr(escapes, *at)) {
		*value = (unsigned char)escaped[strchr(escapes, *at) - escapes];
		return g_str_equal(at + 1, "'");
	}
	*value = g_ascii_strtoll(at + (*at == 'x'), &end, *at == 'x' ? 16 : 8);
	/* Above that, it depends on whether char is signed. */
	return end > at && g_str_equal(end, "'") && *value <= INT8_MAX;
}

static bool expression_read(struct evaluator *evaluator, int least, int64_t *value);

/* `text` starts with the macro's name. */
static bool definition_read(const struct evaluator *outer, GBytes *text, int64_t *value)
{
	g_autoptr(GPtrArray) lines = source_split(text);
	g_autoptr(GArray) tokens = tokenize(lines, outer->scope->macros->language, false);
	struct evaluator evaluator = *outer;

	evaluator.at = &g_array_index(tokens, struct source_token, TOKEN_PADDING + 1);
	evaluator.end = &g_array_index(tokens, struct source_token, tokens->len - TOKEN_PADDING);

	/* Without brackets, its operators would mix with those around its use. */
	return expression_read(&evaluator, INT_MAX, value) && evaluator.at == evaluator.end;
}

/* Which #if a definition is under is not known, so all must agree. */
static bool name_read(const struct evaluator *evaluator, const char *name, int64_t *value)
{
	const struct constant_scope *scope = evaluator->scope;

	if (scope->find(scope->context, name, value))
		return true;

	g_autoptr(GPtrArray) texts = macro_definitions_find(scope->macros, name);

	for (guint i = 0; i < texts->len; i++) {
		int64_t defined;

		if (!definition_read(evaluator, texts->pdata[i], &defined) ||
		    (i && defined != *value))
			return false;
		*value = defined;
	}
	return texts->len;
}

static bool operand_read(struct evaluator *evaluator, int64_t *value)
{
	enum source_language language = evaluator->scope->macros->language;

	if (++*evaluator->steps > MAX_STEPS)
		return false;
	if (evaluator_accept(evaluator, "("))
		return expression_read(evaluator, 0, value) && evaluator_accept(evaluator, ")");
	if (evaluator_accept(evaluator, "- ~")) {
		bool negates = token_equals(evaluator->at - 1, "-");

		if (!operand_read(evaluator, value))
			return false;
		*value = (int64_t)(~(uint64_t)*value + negates);
		return true;
	}
	while (evaluator->at + 2 < evaluator->end && token_equals(evaluator->at + 1, "::"))
		evaluator->at += 2;
	if (evaluator->at >= evaluator->end)
		return false;

	const struct source_token *token = evaluator->at++;
	g_autofree char *text = g_strndup(token->text, token->length);

	if (token->kind == TOKEN_NUMERAL)
		return numeral_read(text, language, value);
	if (token->kind == TOKEN_QUOTED)
		return character_read(text, value);
	/* In Rust a name may bind, and a variant need not be stored as its discriminant. */
	return token->kind == TOKEN_IDENTIFIER && language != LANGUAGE_RUST &&
	       evaluator->scope->find && name_read(evaluator, text, value);
}

/* 0 if the token is no operator. Rust's patterns have none, and its `|` divides alternatives. */
static int operator_precedence(const struct source_token *token, enum source_language language)
{
	static const char *const in_c[] = { "|", "&", "<<", "+ -", "*", NULL };
	static const char *const in_go[] = { "+ - |", "* << &", NULL };
	const char *const *levels = language == LANGUAGE_GO ? in_go : in_c;

	for (int i = 0; levels[i] && language != LANGUAGE_RUST; i++)
		if (token_is_one_of(token, levels[i]))
			return i + 1;
	return 0;
}

static uint64_t operator_apply(char sign, uint64_t left, uint64_t right)
{
	switch (sign) {
	case '|':
		return left | right;
	case '&':
		return left & right;
	case '<':
		return right < 64 ? left << right : 0;
	case '+':
		return left + right;
	case '-':
		return left - right;
	default:
		return left * right;
	}
}

/* Takes the operators whose precedence is above `least`. */
static bool expression_read(struct evaluator *evaluator, int least, int64_t *value)
{
	if (!operand_read(evaluator, value))
		return false;
	while (evaluator->at < evaluator->end) {
		int precedence =
			operator_precedence(evaluator->at, evaluator->scope->macros->language);
		char sign = evaluator->at->text[0];
		int64_t right;

		if (precedence <= least)
			break;
		evaluator->at++;
		if (!expression_read(evaluator, precedence, &right))
			return false;
		*value = (int64_t)operator_apply(sign, *value, right);
	}
	return true;
}

bool case_label_read(const struct constant_scope *scope, const struct source_token *first,
		     const struct source_token *end, GArray *ranges)
{
	bool is_rust = scope->macros->language == LANGUAGE_RUST;
	int steps;
	struct evaluator evaluator = {
		.scope = scope, .at = first, .end = end - !is_rust, .steps = &steps
	};

	if (evaluator_accept(&evaluator, is_rust ? "_" : "default"))
		return evaluator.at == evaluator.end;
	if (!is_rust && !evaluator_accept(&evaluator, "case"))
		return false;
	do {
		struct value_range range;

		steps = 0;
		if (!expression_read(&evaluator, 0, &range.low))
			return false;
		range.high = range.low;
		if (evaluator_accept(&evaluator, "... ..=") &&
		    !expression_read(&evaluator, 0, &range.high))
			return false;
		array_append(ranges, &range);
	} while (evaluator_accept(&evaluator, is_rust ? "|" : ","));
	return evaluator.at == evaluator.end;
}

bool literal_read(const struct source_token *first, const struct source_token *end,
		  enum source_language language, int64_t *value)
{
	struct constant_scope scope = { .macros = &(struct macro_context){ .language = language } };
	int steps = 0;
	struct evaluator evaluator = { .scope = &scope, .at = first, .end = end, .steps = &steps };

	*value = 0;
	return (evaluator_accept(&evaluator, "NULL nullptr nil") ||
		operand_read(&evaluator, value)) &&
	       evaluator.at == end;
}
