#include "source/syntax/tokenizer.h"

#include "lib/util/array.h"
#include "source/source_text.h"

/* A power of two, and at least twice the most keywords that a language has. */
#define KEYWORD_SLOTS 256
#define MAX_RAW_DELIMITER 256 /* Rust allows 255 hashes, and C++ 16 characters */

#define C_KEYWORDS                                                                             \
	"if else for while do switch case default break continue return goto sizeof _Alignof " \
	"__alignof__ asm __asm __asm__ __extension__ _Generic"
#define C_TYPE_KEYWORDS                                                                           \
	"void char short int long float double signed unsigned _Bool _Complex __int128 struct "   \
	"union enum const volatile restrict __restrict __restrict__ static extern register auto " \
	"typedef inline _Atomic _Alignas _Thread_local __thread typeof __typeof __typeof__ "      \
	"__auto_type __attribute__ __attribute __label__ _Static_assert static_assert"

static const struct {
	const char *keywords, *type_keywords;
	const char *punctuators; /* of more than one character, the longest first */
	const char *literal_prefixes;
} lexicons[] = {
	[LANGUAGE_C] = { C_KEYWORDS, C_TYPE_KEYWORDS,
			 "... <<= >>= -> == != && || ++ -- << >> <= >= += -= *= /= %= &= |= ^= ::",
			 "L u U u8" },
	[LANGUAGE_CXX] = { C_KEYWORDS " try catch throw new delete operator co_await co_yield "
				      "co_return and or not alignof noexcept requires",
			   C_TYPE_KEYWORDS " bool wchar_t char8_t char16_t char32_t class typename "
					   "using namespace template decltype thread_local alignas "
					   "constexpr constinit",
			   "... <<= >>= <=> :: -> == != && || ++ -- << >> <= >= += -= *= /= %= &= "
			   "|= ^=",
			   "L u U u8 R LR uR UR u8R" },
	[LANGUAGE_RUST] = { "if else match loop while for in break continue return let fn struct "
			    "enum use mod impl trait type static const extern pub unsafe async move "
			    "as mut ref where dyn",
			    "",
			    "... ..= <<= >>= :: -> => .. == != && || << >> <= >= += -= *= /= %= &= "
			    "|= ^=",
			    "b c r br cr" },
	[LANGUAGE_GO] = { "if else for range switch select case default break continue return goto "
			  "fallthrough go defer func var const type struct interface map chan",
			  "",
			  "... <<= >>= &^= := == != && || <- ++ -- << >> <= >= += -= *= /= %= &= |= "
			  "^= &^",
			  "" },
};

struct keyword {
	const char *text;
	uint8_t length, kind;
};

struct tokenizer {
	const GPtrArray *lines;
	enum source_language language;
	uint32_t line;
	const char *line_start, *line_end, *at;
	bool counts_characters;
	const char *counted_to;
	uint32_t uncounted; /* the bytes of the line up to there that take no column */
	GArray *tokens;
	GArray *open_directives; /* for each #if that is open, the index of its latest directive */
	struct keyword keywords[KEYWORD_SLOTS];
};

bool token_is_in_capitals(const struct source_token *token)
{
	for (uint32_t i = 0; i < token->length; i++)
		if (g_ascii_islower(token->text[i]))
			return false;
	return token->kind == TOKEN_IDENTIFIER;
}

bool token_is_one_of(const struct source_token *token, const char *words)
{
	if (!token->length)
		return false;
	for (const char *at = words; (at = strchr(at, token->text[0])); at++)
		if ((at == words || at[-1] == ' ') && strcspn(at, " ") == token->length &&
		    memcmp(at, token->text, token->length) == 0)
			return true;
	return false;
}

/* The slot that holds the word, or else the empty one where it belongs. */
static struct keyword *keyword_slot(struct tokenizer *tokenizer, const char *text, size_t length)
{
	for (size_t hash = (guchar)text[0] * 31 + (guchar)text[length - 1] * 7 + length;; hash++) {
		struct keyword *slot = &tokenizer->keywords[hash % KEYWORD_SLOTS];

		if (!slot->text || (slot->length == length && !memcmp(slot->text, text, length)))
			return slot;
	}
}

static void keywords_add(struct tokenizer *tokenizer, const char *words, uint8_t kind)
{
	while (*words) {
		size_t length = strcspn(words, " ");

		*keyword_slot(tokenizer, words, length) = (struct keyword){ words, length, kind };
		words += length + (words[length] == ' ');
	}
}

static bool has_preprocessor(const struct tokenizer *tokenizer)
{
	return tokenizer->language == LANGUAGE_C || tokenizer->language == LANGUAGE_CXX;
}

static bool is_word_character(char character)
{
	return g_ascii_isalnum(character) || character == '_' || character == '$' ||
	       character & 0x80;
}

static const char *word_end(const char *at)
{
	while (is_word_character(*at))
		at++;
	return at;
}

/* Positions are asked for in order. */
static struct text_position position_of(struct tokenizer *tokenizer, const char *at)
{
	while (tokenizer->counts_characters && tokenizer->counted_to <= at)
		tokenizer->uncounted += (*tokenizer->counted_to++ & 0xc0) == 0x80;
	return (struct text_position){ tokenizer->line,
				       at - tokenizer->line_start + 1 - tokenizer->uncounted };
}

static bool line_is_cut(const struct tokenizer *tokenizer)
{
	return tokenizer->line_end - tokenizer->line_start >= SOURCE_MAX_LINE &&
	       strcmp(tokenizer->line_end - 3, "...") == 0;
}

static bool line_is_spliced(const struct tokenizer *tokenizer)
{
	return has_preprocessor(tokenizer) && tokenizer->line_end > tokenizer->line_start &&
	       tokenizer->line_end[-1] == '\\';
}

/* At the end of the text it is false, and stays at the end of the last line. */
static bool line_next(struct tokenizer *tokenizer)
{
	tokenizer->at = tokenizer->line_end;
	if (tokenizer->line == tokenizer->lines->len)
		return false;
	tokenizer->at = tokenizer->line_start = tokenizer->lines->pdata[tokenizer->line++];
	tokenizer->line_end = tokenizer->at + strlen(tokenizer->at);
	tokenizer->counted_to = tokenizer->at;
	tokenizer->uncounted = 0;
	return true;
}

static void skip_past(struct tokenizer *tokenizer, const char *terminator)
{
	const char *found;

	while (!(found = strstr(tokenizer->at, terminator)))
		if (!line_next(tokenizer))
			return;
	tokenizer->at = found + strlen(terminator);
}

static void skip_nesting_comment(struct tokenizer *tokenizer)
{
	for (size_t depth = 1; depth && (*tokenizer->at || line_next(tokenizer));) {
		bool opens = tokenizer->at[0] == '/' && tokenizer->at[1] == '*';
		bool closes = tokenizer->at[0] == '*' && tokenizer->at[1] == '/';

		depth += opens - closes;
		tokenizer->at += opens || closes ? 2 : *tokenizer->at != '\0';
	}
}

/* Passes blanks, comments and escaped line ends. False at the end of a line. */
static bool skip_blanks(struct tokenizer *tokenizer)
{
	for (;;) {
		while (g_ascii_isspace(*tokenizer->at) || *tokenizer->at == '\v')
			tokenizer->at++;

		const char *at = tokenizer->at;

		if (at[0] == '/' && at[1] == '*') {
			tokenizer->at += 2;
			if (tokenizer->language == LANGUAGE_RUST)
				skip_nesting_comment(tokenizer);
			else
				skip_past(tokenizer, "*/");
		} else if (at[0] == '/' && at[1] == '/') {
			while (line_is_spliced(tokenizer) && line_next(tokenizer))
				;
			tokenizer->at = tokenizer->line_end;
		} else if (at[0] == '\\' && !at[1] && has_preprocessor(tokenizer)) {
			line_next(tokenizer);
		} else {
			return *at;
		}
	}
}

/* Where a literal cannot span lines, one that is not closed ends with its line. */
static void skip_quoted(struct tokenizer *tokenizer)
{
	char quote = *tokenizer->at++;
	bool spans_lines = tokenizer->language == LANGUAGE_RUST && quote == '"';

	for (;;) {
		const char *at = tokenizer->at;

		if (!at[0] || (at[0] == '\\' && !at[1])) {
			tokenizer->at = tokenizer->line_end;
			if (!(spans_lines || at[0]) || !line_next(tokenizer))
				return;
			continue;
		}
		tokenizer->at += at[0] == '\\' ? 2 : 1;
		if (at[0] == quote)
			return;
	}
}

/* Passes what follows the R of R"x(...)x", or the r of r#"..."#, if it is such a string. */
static bool skip_raw_string(struct tokenizer *tokenizer)
{
	const char *at = tokenizer->at;
	bool is_rust = tokenizer->language == LANGUAGE_RUST;
	char terminator[MAX_RAW_DELIMITER + 3];

	if (!is_rust && *at++ != '"')
		return false;

	int length = 0;

	while (length < MAX_RAW_DELIMITER && at[length] &&
	       (is_rust ? at[length] == '#' : at[length] != '('))
		length++;
	if (at[length] != (is_rust ? '"' : '('))
		return false;
	g_snprintf(terminator, sizeof(terminator), is_rust ? "\"%.*s" : ")%.*s\"", length, at);
	tokenizer->at = at + length + 1;
	skip_past(tokenizer, terminator);
	return true;
}

static uint8_t read_word(struct tokenizer *tokenizer)
{
	const char *start = tokenizer->at, *end = tokenizer->at = word_end(start);
	struct source_token word = { .text = start, .length = end - start };

	if ((*end == '"' || *end == '\'' || *end == '#') &&
	    token_is_one_of(&word, lexicons[tokenizer->language].literal_prefixes)) {
		if (g_ascii_tolower(end[-1]) == 'r' && skip_raw_string(tokenizer))
			return TOKEN_QUOTED;
		if (*end == '#') { /* Rust's r#match */
			tokenizer->at = word_end(end + 1);
			return TOKEN_IDENTIFIER;
		}
		skip_quoted(tokenizer);
		return TOKEN_QUOTED;
	}
	return keyword_slot(tokenizer, start, word.length)->kind ?: TOKEN_IDENTIFIER;
}

static void skip_numeral(struct tokenizer *tokenizer)
{
	for (;; tokenizer->at++) {
		const char *at = tokenizer->at = word_end(tokenizer->at);
		bool is_separator =
			*at == '\'' && has_preprocessor(tokenizer) && g_ascii_isxdigit(at[1]);
		/* In Rust, 1..2 is a range and 1.max(2) a call. */
		bool is_point = *at == '.' && at[1] != '.' &&
				(tokenizer->language != LANGUAGE_RUST || g_ascii_isdigit(at[1]) ||
				 !is_word_character(at[1]));

		if (!is_separator && !is_point)
			return;
	}
}

static size_t punctuator_length(const struct tokenizer *tokenizer)
{
	const char *at = tokenizer->at;

	if (!at[1] || !strchr("=<>&|+-:.^", at[1]))
		return 1;
	for (const char *word = lexicons[tokenizer->language].punctuators; *word;) {
		size_t length = word[2] == ' ' || !word[2] ? 2 : 3;

		if (word[0] == at[0] && word[1] == at[1] && (length == 2 || word[2] == at[2]))
			return length;
		word += length + (word[length] == ' ');
	}
	return 1;
}

static uint8_t read_token(struct tokenizer *tokenizer)
{
	const char *at = tokenizer->at;

	if (g_ascii_isdigit(*at)) {
		skip_numeral(tokenizer);
		return TOKEN_NUMERAL;
	}
	if (is_word_character(*at))
		return read_word(tokenizer);
	switch (*at) {
	case '(':
	case '[':
	case '{':
		tokenizer->at++;
		return TOKEN_OPEN;
	case ')':
	case ']':
	case '}':
		tokenizer->at++;
		return TOKEN_CLOSE;
	case '\'':
		if (tokenizer->language == LANGUAGE_RUST && is_word_character(at[1]) &&
		    *word_end(at + 1) != '\'') {
			tokenizer->at = word_end(at + 1);
			return TOKEN_LIFETIME;
		}
		/* fall through */
	case '"':
		skip_quoted(tokenizer);
		return TOKEN_QUOTED;
	case '`':
		tokenizer->at++;
		if (tokenizer->language != LANGUAGE_GO)
			return TOKEN_PUNCTUATOR;
		skip_past(tokenizer, "`");
		return TOKEN_QUOTED;
	default:
		tokenizer->at += punctuator_length(tokenizer);
		return TOKEN_PUNCTUATOR;
	}
}

static struct source_token *token_at(const struct tokenizer *tokenizer, uint32_t index)
{
	return &g_array_index(tokenizer->tokens, struct source_token, index);
}

static void token_add(struct tokenizer *tokenizer)
{
	const char *line_end = tokenizer->line_end;
	struct source_token token = { .text = tokenizer->at,
				      .start = position_of(tokenizer, tokenizer->at) };

	token.kind = read_token(tokenizer);
	token.end = position_of(tokenizer, MAX(tokenizer->at, tokenizer->line_start + 1) - 1);
	token.length = (token.end.line == token.start.line ? tokenizer->at : line_end) - token.text;
	g_array_append_val(tokenizer->tokens, token);
}

static void directive_link(struct tokenizer *tokenizer, uint32_t index)
{
	GArray *open = tokenizer->open_directives;
	uint8_t kind = token_at(tokenizer, index)->kind;

	if (kind != TOKEN_IF && open->len) {
		uint32_t previous = g_array_index(open, uint32_t, open->len - 1);

		token_at(tokenizer, previous)->match = index - previous;
		g_array_set_size(open, open->len - 1);
	}
	if (kind != TOKEN_ENDIF)
		g_array_append_val(open, index);
}

static void directive_add(struct tokenizer *tokenizer)
{
	struct source_token token = { .start = position_of(tokenizer, tokenizer->at++) };

	skip_blanks(tokenizer);
	token.text = tokenizer->at;
	token.length = word_end(token.text) - token.text;
	if (token_is_one_of(&token, "if ifdef ifndef"))
		token.kind = TOKEN_IF;
	else if (token_is_one_of(&token, "else elif elifdef elifndef"))
		token.kind = TOKEN_ELSE;
	else if (token_equals(&token, "endif"))
		token.kind = TOKEN_ENDIF;
	for (uint32_t line = tokenizer->line; skip_blanks(tokenizer);) {
		read_token(tokenizer);
		if (tokenizer->line == line)
			token.length = tokenizer->at - token.text;
	}
	token.end = position_of(tokenizer, tokenizer->at);
	if (token.kind)
		directive_link(tokenizer, array_append(tokenizer->tokens, &token));
}

/* Adds a token that is not in the text, in the place of the last byte of the latest token. */
static void marker_add(struct tokenizer *tokenizer, const char *text, uint8_t kind)
{
	struct text_position end = token_at(tokenizer, tokenizer->tokens->len - 1)->end;

	array_add(struct source_token, tokenizer->tokens, .text = text, .length = strlen(text),
		  .start = end, .end = end, .kind = kind);
}

static bool go_inserts_semicolon(const struct source_token *last)
{
	return last->kind == TOKEN_IDENTIFIER || last->kind == TOKEN_NUMERAL ||
	       last->kind == TOKEN_QUOTED || last->kind == TOKEN_CLOSE ||
	       token_is_one_of(last, "++ -- break continue fallthrough return");
}

static void line_tokenize(struct tokenizer *tokenizer)
{
	bool is_go = tokenizer->language == LANGUAGE_GO;

	if (skip_blanks(tokenizer) && *tokenizer->at == '#' && has_preprocessor(tokenizer)) {
		directive_add(tokenizer);
		return;
	}
	for (bool more = *tokenizer->at; more;) {
		token_add(tokenizer);

		const struct source_token *last = token_at(tokenizer, tokenizer->tokens->len - 1);

		more = skip_blanks(tokenizer);
		if (!more && line_is_cut(tokenizer))
			marker_add(tokenizer, "...", TOKEN_CUT);
		else if (is_go && (!more || tokenizer->line != last->end.line) &&
			 go_inserts_semicolon(last))
			marker_add(tokenizer, ";", TOKEN_PUNCTUATOR);
	}
}

void tokens_pad(GArray *tokens)
{
	for (int i = 0; i < TOKEN_PADDING; i++)
		array_add(struct source_token, tokens, .text = "", .kind = TOKEN_END);
}

GArray *tokenize(const GPtrArray *lines, enum source_language language, bool recoded)
{
	g_autoptr(GArray) open_directives = array_new(uint32_t);
	struct tokenizer tokenizer = {
		.lines = lines,
		.language = language,
		.counts_characters = recoded || language == LANGUAGE_RUST,
		.tokens = g_array_new(FALSE, FALSE, sizeof(struct source_token)),
		.open_directives = open_directives,
	};

	tokens_pad(tokenizer.tokens);
	if (language != LANGUAGE_UNKNOWN) {
		keywords_add(&tokenizer, lexicons[language].keywords, TOKEN_KEYWORD);
		keywords_add(&tokenizer, lexicons[language].type_keywords, TOKEN_TYPE_KEYWORD);
		while (line_next(&tokenizer))
			line_tokenize(&tokenizer);
	}
	tokens_pad(tokenizer.tokens);
	return tokenizer.tokens;
}

static bool brackets_pair(const struct source_token *open, const struct source_token *close)
{
	return *close->text == (*open->text == '(' ? ')' : *open->text == '[' ? ']' : '}');
}

void tokens_match_brackets(GArray *tokens)
{
	g_autoptr(GPtrArray) stack = g_ptr_array_new();

	array_each (struct source_token, token, tokens) {
		struct source_token *open = stack->len ? stack->pdata[stack->len - 1] : NULL;

		if (token->kind == TOKEN_OPEN) {
			token->match = 0;
			g_ptr_array_add(stack, token);
		} else if (token->kind == TOKEN_CLOSE && open && brackets_pair(open, token)) {
			open->match = token - open;
			token->match = open - token;
			g_ptr_array_set_size(stack, stack->len - 1);
		} else if (token->kind == TOKEN_CLOSE) {
			token->match = 0;
			g_ptr_array_set_size(stack, 0);
		} else if (open && token_equals(token, ";")) {
			open->has_semicolon = true;
		}
	}
}
