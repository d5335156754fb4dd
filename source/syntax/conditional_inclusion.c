#include "source/syntax/conditional_inclusion.h"

#include "lib/util/array.h"

#define MAX_IF_NESTING 64 /* the C standard promises 63 */
/* Tokens outside brackets. Past so many, the text is a run of declarations and not a heading. */
#define MAX_HEADING_TOKENS 2048

struct reader {
	struct definition_search *search;
	struct definition *definition;
	int depth;     /* of brackets */
	int left_open; /* how many of those the arms of earlier #ifs opened */
	int if_nesting;
	int heading_tokens;
	bool may_have_more_braces; /* the heading has an initialiser list, a constraint or `try` */
	bool after_braces;
	bool done, failed;
};

/* The text from one directive of an #if to the next. */
struct if_arm {
	const struct source_token *directive;
	const struct source_token *first, *last; /* that are not directives; NULL if it is empty */
	int balance, lowest_balance;		 /* of its brackets */
	bool possible;
};

static void range_read(struct reader *reader, const struct source_token *at,
		       const struct source_token *end, bool undecided);

static bool is_directive(const struct source_token *token)
{
	return token->kind == TOKEN_IF || token->kind == TOKEN_ELSE || token->kind == TOKEN_ENDIF;
}

/* The last directive of the #if, which is its #endif unless the text is broken. */
static const struct source_token *last_directive(const struct source_token *directive)
{
	while (directive->match)
		directive += directive->match;
	return directive;
}

/* 1 or 0 for `#else` and `#if 1` or `#if 0`, and -1 if it depends on macros. */
static int directive_value(const struct source_token *directive)
{
	const char *end = directive->text + directive->length;
	const char *at = directive->text + strspn(directive->text, "elif");

	if (g_str_has_prefix(directive->text, "else"))
		return 1;
	at += strspn(at, " \t");
	return at + 1 == end && (*at == '0' || *at == '1') ? *at - '0' : -1;
}

static void token_keep(struct reader *reader, const struct source_token *token, bool undecided)
{
	if (reader->after_braces && !token_is_one_of(token, ", { ... && || catch")) {
		reader->done = true;
		return;
	}

	struct source_token copy = *token;

	copy.may_be_excluded = undecided;
	g_array_append_val(reader->definition->tokens, copy);
	if (!reader->depth) {
		reader->may_have_more_braces |= token_is_one_of(token, ": requires try");
		/* NAME(...); is a declaration. Other semicolons may be those of K&R parameters. */
		reader->done = ++reader->heading_tokens > MAX_HEADING_TOKENS ||
			       (reader->heading_tokens == 3 && token_equals(token, ";"));
	}
	reader->depth +=
		(token->kind == TOKEN_OPEN) - (token->kind == TOKEN_CLOSE && reader->depth);
	reader->after_braces = !reader->depth && token_equals(token, "}");
	reader->done |= reader->after_braces && !reader->may_have_more_braces;
}

/* An #if inside the arm counts as its first arm. */
static void arm_measure(struct if_arm *arm)
{
	const struct source_token *end = arm->directive + arm->directive->match;

	for (const struct source_token *at = arm->directive + 1; at < end; at++) {
		if (at->kind == TOKEN_ELSE)
			at = last_directive(at);
		if (is_directive(at))
			continue;
		arm->first = arm->first ?: at;
		arm->last = at;
		arm->balance += (at->kind == TOKEN_OPEN) - (at->kind == TOKEN_CLOSE);
		arm->lowest_balance = MIN(arm->lowest_balance, arm->balance);
	}
}

static bool arm_has_code(const struct reader *reader, const struct if_arm *arm)
{
	return query_has_code_on_lines(reader->search->query, arm->directive->end.line + 1,
				       arm->directive[arm->directive->match].start.line - 1);
}

/* Marks the arms that the compiler may have taken, and says whether it may have taken none. */
static bool arms_mark_possible(const struct reader *reader, GArray *arms)
{
	bool any_has_code = false, may_take_none = true;

	array_each (struct if_arm, arm, arms) {
		arm->possible = arm_has_code(reader, arm);
		any_has_code |= arm->possible;
	}
	if (any_has_code)
		return false;
	array_each (struct if_arm, arm, arms) {
		arm->possible = may_take_none && directive_value(arm->directive) != 0;
		may_take_none &= directive_value(arm->directive) != 1;
	}
	return may_take_none;
}

static bool continues_statement(const struct source_token *token)
{
	return token_is_one_of(token, "else catch") ||
	       (token->kind == TOKEN_PUNCTUATOR && !token_is_one_of(token, "* ++ -- ::"));
}

static bool arms_are_whole_statements(const struct reader *reader, GArray *arms,
				      const struct source_token *endif)
{
	const struct source_token *before =
		&g_array_index(reader->definition->tokens, struct source_token,
			       reader->definition->tokens->len - 1);
	const struct source_token *after = endif + 1;

	for (int i = 0; i < MAX_IF_NESTING && is_directive(after); i++)
		after++;
	if (!reader->depth || !(is_directive(before) || token_is_one_of(before, "; { } :")) ||
	    continues_statement(after))
		return false;
	array_each (struct if_arm, arm, arms)
		if (arm->possible && arm->first &&
		    (arm->balance || arm->lowest_balance || continues_statement(arm->first) ||
		     (token_equals(arm->first, "while") && token_equals(before, "}")) ||
		     !token_is_one_of(arm->last, "; } :")))
			return false;
	return true;
}

/* An arm that closes what an earlier #if opened goes with it, though it has no code. */
static const struct if_arm *arm_choose(const struct reader *reader, GArray *arms,
				       bool may_take_none)
{
	const struct if_arm *chosen = NULL;

	array_each (struct if_arm, arm, arms) {
		if (arm->possible && arm->balance < 0 && reader->left_open + arm->balance >= 0)
			return arm;
		if (arm->possible && !may_take_none &&
		    (!chosen || ABS(arm->balance) < ABS(chosen->balance)))
			chosen = arm;
	}
	return chosen;
}

static void directive_keep(struct reader *reader, const struct source_token *directive,
			   uint8_t kind)
{
	array_add(struct source_token, reader->definition->tokens, .text = "#", .length = 1,
		  .start = directive->start, .end = directive->end, .kind = kind);
}

static void if_read(struct reader *reader, const struct source_token *directive, bool undecided)
{
	g_autoptr(GArray) arms = array_new(struct if_arm);
	uint32_t possible = 0, kept = 0;

	for (; directive->match; directive += directive->match)
		array_add(struct if_arm, arms, .directive = directive);

	bool may_take_none = arms_mark_possible(reader, arms);

	array_each (struct if_arm, arm, arms)
		if (arm->possible) {
			arm_measure(arm);
			possible++;
		}

	bool decided = possible + may_take_none == 1;
	bool keeps_all = !decided && arms_are_whole_statements(reader, arms, directive);
	const struct if_arm *chosen = keeps_all ? NULL : arm_choose(reader, arms, may_take_none);

	array_each (struct if_arm, arm, arms) {
		const struct source_token *end = arm->directive + arm->directive->match;
		bool compiled = arm->possible && (decided || arm_has_code(reader, arm));

		array_add(struct conditional_text, reader->definition->conditionals,
			  .first_line = arm->directive->end.line + 1,
			  .last_line = end->start.line - 1,
			  .state = !arm->possible			      ? TEXT_EXCLUDED
				   : compiled && (keeps_all || arm == chosen) ? TEXT_COMPILED
									      : TEXT_UNDECIDED);
		if (keeps_all && arm->possible)
			directive_keep(reader, arm->directive, kept++ ? TOKEN_ELSE : TOKEN_IF);
		if (keeps_all ? arm->possible : arm == chosen)
			range_read(reader, arm->directive + 1, end, undecided || !compiled);
	}
	if (keeps_all && may_take_none)
		directive_keep(reader, directive, TOKEN_ELSE);
	if (keeps_all)
		directive_keep(reader, directive, TOKEN_ENDIF);
}

static void range_read(struct reader *reader, const struct source_token *at,
		       const struct source_token *end, bool undecided)
{
	for (; at < end && !reader->done; at++) {
		if (!is_directive(at)) {
			token_keep(reader, at, undecided);
			continue;
		}

		const struct source_token *last = last_directive(at);
		int depth = reader->depth, left_open = reader->left_open;

		if (last->kind != TOKEN_ENDIF || reader->if_nesting == MAX_IF_NESTING) {
			reader->failed = !reader->after_braces;
			reader->done = true;
		} else if (at->kind == TOKEN_IF) { /* else the heading lay in an arm, which ends */
			reader->if_nesting++;
			if_read(reader, at, undecided);
			reader->if_nesting--;
			reader->left_open = MAX(left_open + reader->depth - depth, 0);
		}
		at = last;
	}
}

bool definition_read_conditionally(struct definition_search *search, struct definition *definition,
				   const struct source_token *first)
{
	struct reader reader = { .search = search, .definition = definition };

	*definition = definition_new();
	range_read(&reader, first, search->file_end, false);
	search->unbalanced |= reader.failed;
	if (reader.failed || !definition_close(search, definition)) {
		definition_clear(definition);
		return false;
	}

	/* Looking for a `catch` may have led into an #if after the body. */
	GArray *conditionals = definition->conditionals;

	while (conditionals->len &&
	       g_array_index(conditionals, struct conditional_text, conditionals->len - 1)
			       .first_line > definition_end(definition)[-1].end.line)
		g_array_set_size(conditionals, conditionals->len - 1);
	return true;
}
