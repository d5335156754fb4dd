#include "source/syntax/constant_expression.h"

#include "lib/util/array.h"
#include "lib/util/errno_names.h"
#include "source/source_text.h"

/* Of operators, brackets and macros together. It also ends macros that refer to each other. */
#define MAX_STEPS 256
/* In bytes. A macro that repeats its argument doubles the text at each step. */
#define MAX_EXPANSION 4096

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

/* The text of the `index`th of the arguments that `open` begins. */
static void argument_append(GString *text, const struct source_token *open, uint32_t index)
{
	uint32_t depth = 0;

	for (const struct source_token *at = open + 1; at < open + open->match; at++) {
		depth += (at->kind == TOKEN_OPEN) - (at->kind == TOKEN_CLOSE);
		if (!depth && token_equals(at, ","))
			index--;
		else if (!index)
			g_string_append_c(g_string_append_len(text, at->text, at->length), ' ');
	}
}

/*
 * The body of a definition, which starts with the macro's name, with the arguments that `open`
 * begins in place of its parameters. NULL if only one of the two has brackets.
 */
static GBytes *definition_expand(GBytes *definition, enum source_language language,
				 const struct source_token *open)
{
	g_autoptr(GPtrArray) lines = source_split(definition);
	g_autoptr(GArray) tokens = tokenize(lines, language, false);
	const struct source_token *name =
		&g_array_index(tokens, struct source_token, TOKEN_PADDING);

	tokens_match_brackets(tokens);
	if (!open == macro_has_parameters(name))
		return NULL;

	const struct source_token *body = open ? token_skip(name + 1) : name + 1;
	GString *text = g_string_new(NULL);

	for (const struct source_token *at = body; at->kind != TOKEN_END; at++) {
		const struct source_token *parameter = name + 2;

		while (parameter < body - 1 && !tokens_equal(parameter, at))
			parameter += 2;
		if (parameter < body - 1)
			argument_append(text, open, (parameter - name) / 2 - 1);
		else
			g_string_append_c(g_string_append_len(text, at->text, at->length), ' ');
	}
	return g_string_free_to_bytes(text);
}

static bool definition_read(const struct evaluator *outer, GBytes *definition,
			    const struct source_token *open, int64_t *value)
{
	enum source_language language = outer->scope->macros->language;
	g_autoptr(GBytes) text = definition_expand(definition, language, open);

	if (!text || g_bytes_get_size(text) > MAX_EXPANSION)
		return false;

	g_autoptr(GPtrArray) lines = source_split(text);
	g_autoptr(GArray) tokens = tokenize(lines, language, false);
	struct evaluator evaluator = *outer;

	tokens_match_brackets(tokens);
	evaluator.at = &g_array_index(tokens, struct source_token, TOKEN_PADDING);
	evaluator.end = &g_array_index(tokens, struct source_token, tokens->len - TOKEN_PADDING);

	/* Without brackets, its operators would mix with those around its use. */
	return expression_read(&evaluator, INT_MAX, value) && evaluator.at == evaluator.end;
}

/* Which #if a definition is under is not known, so all must agree. */
static bool name_read(struct evaluator *evaluator, const char *name, int64_t *value)
{
	const struct constant_scope *scope = evaluator->scope;
	const struct source_token *open = NULL;

	if (evaluator->at < evaluator->end && token_equals(evaluator->at, "(")) {
		open = evaluator->at;
		evaluator->at = token_skip(open);
	} else if (scope->find(scope->context, name, value)) {
		return true;
	} else if (!strpbrk(name, G_CSET_A_2_Z)) {
		return false; /* a variable, as a rule, and not worth a search of the headers */
	}

	g_autoptr(GPtrArray) texts = macro_definitions_find(scope->macros, name);

	for (guint i = 0; i < texts->len; i++) {
		int64_t defined;

		if (!definition_read(evaluator, texts->pdata[i], open, &defined) ||
		    (i && defined != *value))
			return false;
		*value = defined;
	}
	return texts->len;
}

/* Brackets that hold only names, and that an operand follows, are a cast. */
static bool cast_skip(struct evaluator *evaluator)
{
	const struct source_token *at = evaluator->at;

	if (at >= evaluator->end || !token_equals(at, "("))
		return false;
	do
		at++;
	while (at < evaluator->end &&
	       (at->kind == TOKEN_IDENTIFIER || at->kind == TOKEN_TYPE_KEYWORD));
	if (at == evaluator->at + 1 || at + 1 >= evaluator->end || !token_equals(at, ")") ||
	    at[1].kind == TOKEN_PUNCTUATOR || at[1].kind == TOKEN_CLOSE)
		return false;
	evaluator->at = at + 1;
	return true;
}

/*
 * The search for macros is slow, and seldom gets as far as errno.h. Only a negated name is taken
 * for an error code, as a program may have an ELOOP or an EDOM of its own.
 */
static bool error_code_read(struct evaluator *evaluator, int64_t *value)
{
	if (!evaluator->scope->find || evaluator->at >= evaluator->end)
		return false;

	g_autofree char *name = g_strndup(evaluator->at->text, evaluator->at->length);

	*value = errno_by_symbol(name);
	evaluator->at += *value != 0;
	return *value;
}

static bool operand_read(struct evaluator *evaluator, int64_t *value)
{
	enum source_language language = evaluator->scope->macros->language;

	if (++*evaluator->steps > MAX_STEPS)
		return false;
	/* No integer type changes a number that fits in seven bits. */
	if (language != LANGUAGE_GO && cast_skip(evaluator))
		return operand_read(evaluator, value) && *value >= 0 && *value <= INT8_MAX;
	if (evaluator_accept(evaluator, "("))
		return expression_read(evaluator, 0, value) && evaluator_accept(evaluator, ")");
	if (evaluator_accept(evaluator, "- ~")) {
		bool negates = token_equals(evaluator->at - 1, "-");

		if (!(negates && error_code_read(evaluator, value)) &&
		    !operand_read(evaluator, value))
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

	*value = token_equals(token, "true");
	if (token_is_one_of(token, "true false NULL nullptr nil"))
		return true;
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
	static const char *const in_c[] = { "|", "^", "&", "<< >>", "+ -", "*", NULL };
	static const char *const in_go[] = { "+ - | ^", "* << >> &", NULL };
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
	case '>':
		return right < 64 ? left >> right : 0;
	case '^':
		return left ^ right;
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
		/* A negative number shifts by the width and sign of its type. */
		if (!expression_read(evaluator, precedence, &right) || (sign == '>' && *value < 0))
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

bool constant_read(const struct constant_scope *scope, const struct source_token *first,
		   const struct source_token *end, struct value_range *range)
{
	int steps = 0;
	struct evaluator evaluator = { .scope = scope, .at = first, .end = end, .steps = &steps };

	if (expression_read(&evaluator, 0, &range->low) && evaluator.at == end) {
		range->high = range->low;
		return true;
	}
	*range = (struct value_range){ .low = INT32_MIN, .high = -1 };
	return first + 2 == end && token_equals(first, "-") && token_is_in_capitals(first + 1);
}

bool literal_read(const struct source_token *first, const struct source_token *end,
		  enum source_language language, int64_t *value)
{
	struct constant_scope scope = { .macros = &(struct macro_context){ .language = language } };
	int steps = 0;
	struct evaluator evaluator = { .scope = &scope, .at = first, .end = end, .steps = &steps };

	return operand_read(&evaluator, value) && evaluator.at == end;
}
