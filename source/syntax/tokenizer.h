/* Splits C, C++, Rust or Go text into tokens. Any bytes will do: what is wrong is a token too. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum source_language {
	LANGUAGE_UNKNOWN,
	LANGUAGE_C,
	LANGUAGE_CXX,
	LANGUAGE_RUST,
	LANGUAGE_GO,
};

/*
 * Both count from 1. As in DWARF, a column counts the file's bytes, but in Rust its characters.
 * Column 0 means anywhere on the line.
 */
struct text_position {
	uint32_t line, column;
};

enum source_token_kind {
	TOKEN_END,
	TOKEN_IDENTIFIER,
	TOKEN_KEYWORD,
	TOKEN_TYPE_KEYWORD, /* in C and C++, one that can only be part of a declaration or a type */
	TOKEN_NUMERAL,
	TOKEN_QUOTED,	/* a string or character literal */
	TOKEN_LIFETIME, /* in Rust; also a label */
	TOKEN_PUNCTUATOR,
	TOKEN_OPEN, /* one of ( [ { */
	TOKEN_CLOSE,
	TOKEN_IF,   /* these three are whole preprocessor lines. Other directives give no token */
	TOKEN_ELSE, /* also #elif */
	TOKEN_ENDIF,
	TOKEN_CUT, /* the rest of a line that was too long to be kept */
};

struct source_token {
	/*
	 * Not terminated. Of a literal that spans lines, the part on the first; of a directive,
	 * what follows the "#". A semicolon that Go inserts has the place of the token before it.
	 */
	const char *text;
	uint32_t length;
	struct text_position start, end; /* of its first and last byte */
	/*
	 * The distance in tokens to the matching bracket, or from a directive to the next of its
	 * #if. It is 0 if there is none.
	 */
	int32_t match;
	uint8_t kind;
	bool has_semicolon;   /* it is a bracket with a semicolon directly inside */
	bool may_be_excluded; /* it is under an #if of which the outcome is not known */
};

/* So many of TOKEN_END stand at each end of an array of tokens, for looking back and ahead. */
#define TOKEN_PADDING 4

void tokens_pad(GArray *tokens);

/*
 * Gives struct source_token, which point into `lines`. Brackets are not matched yet. If the lines
 * are `recoded`, each of their characters was one byte of the file.
 */
GArray *tokenize(const GPtrArray *lines, enum source_language language, bool recoded);

/* Sets `match` for brackets. Within a pair that it matches, all brackets are matched. */
void tokens_match_brackets(GArray *tokens);

static inline bool token_equals(const struct source_token *token, const char *text)
{
	return token->text[0] == text[0] && token->length == strlen(text) &&
	       memcmp(token->text, text, strlen(text)) == 0;
}

/* Whether it is one of `words`, which single spaces divide. */
bool token_is_one_of(const struct source_token *token, const char *words);

static inline bool tokens_equal(const struct source_token *a, const struct source_token *b)
{
	return a->length == b->length && memcmp(a->text, b->text, a->length) == 0;
}

/* Whether it is an identifier with no lower-case letter, as constants are. */
bool token_is_in_capitals(const struct source_token *token);

/* The token after this one, or after its closing bracket if it opens one. */
static inline const struct source_token *token_skip(const struct source_token *token)
{
	return token + 1 + (token->kind == TOKEN_OPEN ? token->match : 0);
}

/* Orders positions as the text does. */
static inline uint64_t text_position_key(struct text_position position)
{
	return (uint64_t)position.line << 32 | position.column;
}
