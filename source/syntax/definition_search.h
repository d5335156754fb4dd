/* Chooses the text that defines a function, among the candidates on its declaration's line. */
#pragma once

#include "source/syntax/statement_graph.h"

struct definition {
	GArray *tokens; /* padded and matched; the heading starts them and the body ends them */
	GArray *conditionals;	     /* struct conditional_text */
	uint32_t body;		     /* the index of the body's first token */
	struct text_position anchor; /* where a compiler that gives columns declares it */
	bool is_closure;
	bool named_by_macro;
};

struct definition_search {
	const struct function_query *query;
	enum source_language language;
	const struct source_token *first, *end; /* the file's tokens on the declaration's line */
	const struct source_token *file_end;
	GArray *candidates;  /* struct definition */
	const char *refusal; /* why there is no candidate, if the grammar can tell */
	bool unbalanced; /* a candidate was dropped because its brackets or #ifs do not pair up */
	int attempts;
};

/* A definition with no tokens but the leading padding. */
struct definition definition_new(void);
void definition_clear(struct definition *definition);

/* Ends its tokens and matches them. False, with `unbalanced` set, if a bracket stays open. */
bool definition_close(struct definition_search *search, struct definition *definition);

/* A closed copy of some of the file's tokens. */
bool definition_copy(struct definition_search *search, struct definition *definition,
		     const struct source_token *first, const struct source_token *body,
		     const struct source_token *end);

static inline const struct source_token *definition_first(const struct definition *definition)
{
	return &g_array_index(definition->tokens, struct source_token, TOKEN_PADDING);
}

static inline const struct source_token *definition_end(const struct definition *definition)
{
	return &g_array_index(definition->tokens, struct source_token,
			      definition->tokens->len - TOKEN_PADDING);
}

/* Call it before reading a candidate. It is false once the line has had too many. */
bool definition_search_may_try(struct definition_search *search);

/* Takes the definition, and keeps it as a candidate unless the function's code refutes it. */
void definition_search_offer(struct definition_search *search, struct definition *definition);

/* Moves the best candidate to `chosen`, or fails with a SYNTAX_ERROR. */
bool definition_search_choose(struct definition_search *search, struct definition *chosen,
			      GError **error);

bool query_has_code_on_lines(const struct function_query *query, uint32_t first, uint32_t last);

/* Whether the token is the identifier that `name` starts with, as in "f<int>". */
bool token_starts_name(const struct source_token *token, const char *name);
