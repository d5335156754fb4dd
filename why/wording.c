#include "why/wording.h"

#include <errno.h>
#include <string.h>

#include "preprocess/lines/tokens.h"
#include "why/names.h"
#include "why/state.h"

#define ANY_ERRNO 0
/* A test's `return -E...` is at most this many lines below it. */
#define RETURN_REACH 2
/* How far below an assignment its test is looked for. */
#define TEST_REACH 12

struct location location_of(const struct routine *routine, struct place place)
{
	return (struct location){ body_scope_name(routine->body, place.scope), place.file,
				  place.file ? place.line : 0 };
}

const char *location_text(const struct location *location, int lines_on)
{
	const struct source_file *file = location->file;
	uint32_t index = location->line + lines_on - 1;

	if (!file || !file->lines || !location->line || index >= file->lines->len)
		return NULL;
	return file->lines->pdata[index];
}

static struct place place_caller(const struct routine *routine, struct place place)
{
	return body_scope(routine->body, place.scope)->call;
}

static void place_list_files(const struct routine *routine, struct place place, GPtrArray *files)
{
	for (; place.scope != MAP_NONE; place = place_caller(routine, place)) {
		if (place.file && !g_ptr_array_find(files, place.file, NULL))
			g_ptr_array_add(files, place.file);
	}
}

void wording_list_files(const struct finding *finding, GPtrArray *files)
{
	for (; finding; finding = finding->inner) {
		const struct routine *routine = finding->frame->routine;

		place_list_files(routine, routine_place(routine, finding->instruction), files);
		if (finding->made != MAP_NONE)
			place_list_files(routine, routine_place(routine, finding->made), files);
	}
}

static bool lines_are_compiled(const void *context, uint32_t first, uint32_t last)
{
	const struct place *place = context;

	return place->line >= first && place->line <= last;
}

/* The body of the function that `place` is in, or NULL. */
static GArray *function_tokens(const struct routine *routine, struct place place)
{
	const struct place *declared = &body_scope(routine->body, place.scope)->declared;

	if (!declared->file || declared->file != place.file || !place.file->lines ||
	    place.file->suspect)
		return NULL;
	return tokens_read(declared->file, declared->line, declared->column, lines_are_compiled,
			   &place);
}

static const struct token *token_at(const GArray *tokens, guint index)
{
	return &g_array_index(tokens, struct token, index);
}

/* Whether the token makes the errno, as opposed to comparing with it. */
static bool token_makes(const GArray *tokens, guint index, int error)
{
	const struct token *token = token_at(tokens, index);

	/* The mount options' way of saying -EINVAL. */
	if (token_is(token, "invalf") || token_is(token, "invalfc") ||
	    token_is(token, "inval_plog"))
		return error == EINVAL || error == ANY_ERRNO;
	if (index < 3 || *token->text != 'E' || !token_is(token - 1, "-") ||
	    token_is(token - 2, "case") ||
	    (token_is(token - 2, "=") && (token_is(token - 3, "=") || token_is(token - 3, "!"))))
		return false;

	g_autofree char *name = g_strndup(token->text, token->length);
	int named = errno_parse(name);

	return named && (named == error || error == ANY_ERRNO);
}

/* The first of the lines `first` to `last` that makes the errno, or 0. */
static uint32_t tokens_find_errno(const GArray *tokens, int error, uint32_t first, uint32_t last)
{
	for (guint i = 0; tokens && i < tokens->len; i++)
		if (token_at(tokens, i)->line >= first && token_at(tokens, i)->line <= last &&
		    token_makes(tokens, i, error))
			return token_at(tokens, i)->line;
	return 0;
}

bool wording_names(const struct routine *routine, struct place place, int error)
{
	g_autoptr(GArray) tokens = function_tokens(routine, place);

	return tokens_find_errno(tokens, error, 0, UINT32_MAX);
}

static bool place_is_in_header(struct place place)
{
	return !place.file || g_str_has_suffix(place.file->path, ".h");
}

struct place place_outside_headers(const struct routine *routine, struct place place)
{
	while (place.scope && place_is_in_header(place))
		place = place_caller(routine, place);
	return place;
}

bool place_is_reduced_to_truth(const struct routine *routine, struct place place, uint32_t scope)
{
	for (; place.scope > scope; place = place_caller(routine, place))
		if (scope_result(routine->body, place.scope).kind == RESULT_TRUTH)
			return true;
	return false;
}

/*
 * Whether the error's constant was put in place within `scope`. An instruction that several
 * returns share can have any line, so the text has to bear it out, if there is any.
 */
static bool scope_holds_constant(const struct finding *finding, uint32_t scope)
{
	const struct routine *routine = finding->frame->routine;
	struct place made = routine_place(routine, finding->made), projected = made;

	if (!body_project(routine->body, &projected, scope))
		return false;
	if (!projected.file || !projected.file->lines || projected.file->suspect)
		return !place_is_in_header(projected);
	for (; made.scope > scope; made = place_caller(routine, made))
		if (wording_names(routine, made, (int)-finding->number))
			return true;
	return false;
}

static bool scope_made_error(const struct finding *finding, struct place place)
{
	const struct routine *routine = finding->frame->routine;
	enum result_kind kind = scope_result(routine->body, place.scope).kind;
	g_autoptr(GArray) tokens = function_tokens(routine, place);

	if (tokens_find_errno(tokens, (int)-finding->number, 0, UINT32_MAX))
		return true;
	if (kind != RESULT_NUMBER && kind != RESULT_POINTER)
		return false;
	/* The compiler leaves no trace of an errno that the caller replaces. */
	return tokens_find_errno(tokens, ANY_ERRNO, place.line, place.line + RETURN_REACH) ||
	       (finding->made != MAP_NONE && scope_holds_constant(finding, place.scope));
}

static bool token_ends_statement(const struct token *token)
{
	return token_is(token, ";") || token_is(token, "{") || token_is(token, "}");
}

/* The index of X in the statement `X = ...` that holds `place`, or 0. */
static guint tokens_find_assigned(const GArray *tokens, struct place place)
{
	guint at = 0, assigned = 0;
	int depth = 0;

	while (at + 1 < tokens->len && (token_at(tokens, at)->line < place.line ||
					(token_at(tokens, at)->line == place.line &&
					 token_at(tokens, at)->column < place.column)))
		at++;
	for (; at > 1 && !token_ends_statement(token_at(tokens, at - 1)); at--) {
		const struct token *token = token_at(tokens, at - 1);

		depth += token_is(token, ")") - token_is(token, "(");
		if (token_is(token, "if") || token_is(token, "while") || token_is(token, "for"))
			if (assigned == 0 || depth < 0)
				return 0;
		if (token_is(token, "=") && token_is_name(token - 1) && !token_is(token + 1, "="))
			assigned = at - 2;
	}
	return assigned;
}

/*
 * In `p = find(x); if (!p) return -ENOENT;` the compiler jumps from inside an inlined find()
 * straight to the error, and leaves the `if` no code. Gives the line of that `if`: the next use of
 * `p`.
 */
static uint32_t line_of_test(const GArray *tokens, struct place call)
{
	guint assigned = tokens ? tokens_find_assigned(tokens, call) : 0;
	const struct token *statement = NULL;

	for (guint i = assigned + 1; assigned && i < tokens->len; i++) {
		const struct token *token = token_at(tokens, i), *name = token_at(tokens, assigned);

		if (token->line > call.line + TEST_REACH || token_is(token, "}") ||
		    token_is(token, "goto"))
			break;
		if (token_ends_statement(token - 1))
			statement = token;
		if (statement && token->length == name->length &&
		    memcmp(token->text, name->text, name->length) == 0)
			return token_is(statement, "if") ? token->line : call.line;
	}
	return call.line;
}

static struct place place_of_test(const struct finding *finding, struct place place)
{
	const struct routine *routine = finding->frame->routine;
	bool is_errno = finding->number < 0 && finding->number >= -MAX_ERRNO;
	uint32_t helper = MAP_NONE;

	/* A system call's body is inlined in wrappers that are declared on its first line. */
	while (place.scope &&
	       !body_scope(routine->body, place_caller(routine, place).scope)->wraps &&
	       !body_scope_is_split_tail(routine->body, place.scope) &&
	       !(is_errno && scope_made_error(finding, place))) {
		helper = place.scope;
		place = place_caller(routine, place);
	}
	if (helper == MAP_NONE)
		return place;

	g_autoptr(GArray) tokens = function_tokens(routine, place);
	uint32_t line = line_of_test(tokens, place);

	/* `if (err) return err;` only passes on what the helper has decided. */
	if (scope_result(routine->body, helper).kind != RESULT_NUMBER ||
	    tokens_find_errno(tokens, ANY_ERRNO, line, line + RETURN_REACH))
		place.line = line;
	return place;
}

/* The constant of a function that has no test is often put down to its closing brace. */
static struct place place_of_return(const struct finding *finding, struct place place)
{
	const struct routine *routine = finding->frame->routine;
	int error = (int)-finding->number;

	place = place_of_test(finding, place);

	g_autoptr(GArray) tokens = function_tokens(routine, place);
	uint32_t line = error > 0 ? tokens_find_errno(tokens, error, 0, UINT32_MAX) : 0;

	if (line && !tokens_find_errno(tokens, error, line + 1, UINT32_MAX))
		place.line = line;
	return place;
}

struct place wording_place(const struct finding *finding)
{
	const struct routine *routine = finding->frame->routine;
	struct place place = routine_place(routine, finding->instruction);

	if (finding->unconditional)
		return place_of_return(finding, place);
	return finding->doubt ? place_outside_headers(routine, place)
			      : place_of_test(finding, place);
}
