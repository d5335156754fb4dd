#include "source/syntax/macro_definitions.h"

#include "lib/util/array.h"
#include "source/header_search.h"
#include "source/source_text.h"
#include "source/syntax/macro_index.h"

/*
 * A kernel file includes near a thousand headers, and reading them all would double the time to
 * plan a function. Macros that jump are nearly always in a project's own, which are read first.
 */
#define MAX_HEADERS 128
/* Of brackets and of macros within macros, together. */
#define MAX_DEPTH 200

struct macro_table {
	GHashTable *headers; /* a path to its struct macro_index, or to NULL if it is not there */
	GHashTable *scopes;  /* a struct source_file to its struct file_scope */
};

/* The macros that one source file can use. */
struct file_scope {
	const struct source_file *file;
	enum source_language language;
	struct macro_table *table;
	struct macro_index *own;
	GPtrArray *headers; /* struct macro_index; NULL until they are needed */
	GHashTable *jumps;  /* a name to its mask */
	GHashTable *roles;  /* and to its enum macro_role */
	int depth;
};

static void file_scope_free(struct file_scope *scope)
{
	macro_index_free(scope->own);
	g_clear_pointer(&scope->headers, g_ptr_array_unref);
	g_hash_table_unref(scope->jumps);
	g_hash_table_unref(scope->roles);
	g_free(scope);
}

struct macro_table *macro_table_new(void)
{
	struct macro_table *table = g_new(struct macro_table, 1);

	table->headers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
					       (GDestroyNotify)macro_index_free);
	table->scopes = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)file_scope_free);
	return table;
}

void macro_table_free(struct macro_table *table)
{
	if (!table)
		return;
	g_hash_table_unref(table->scopes);
	g_hash_table_unref(table->headers);
	g_free(table);
}

static struct file_scope *file_scope_of(const struct macro_context *context)
{
	struct file_scope *scope = g_hash_table_lookup(context->table->scopes, context->file);

	if (scope)
		return scope;

	const GPtrArray *lines = context->file->lines;
	GString *text = g_string_new(NULL);

	for (guint i = 0; i < lines->len; i++)
		g_string_append_c(g_string_append(text, lines->pdata[i]), '\n');
	scope = g_new(struct file_scope, 1);
	*scope = (struct file_scope){
		.file = context->file,
		.language = context->language,
		.table = context->table,
		.own = macro_index_new(NULL, g_string_free_to_bytes(text),
				       context->language == LANGUAGE_RUST),
		.jumps = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.roles = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
	};
	g_hash_table_insert(context->table->scopes, (void *)context->file, scope);
	return scope;
}

static struct macro_index *header_at(const struct file_scope *scope, const char *directory,
				     const char *name)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);
	void *header = NULL;

	if (g_hash_table_lookup_extended(scope->table->headers, path, NULL, &header))
		return header;

	GBytes *text = header_read(scope->file, path);

	if (text)
		header = macro_index_new(g_path_get_dirname(path), text, scope->own->is_rust);
	g_hash_table_insert(scope->table->headers, g_steal_pointer(&path), header);
	return header;
}

/* Adds the headers that `includer` names in one of the two ways, unless `seen` has their names. */
static void includes_follow(struct file_scope *scope, const GPtrArray *directories,
			    const struct macro_index *includer, bool quoted, GHashTable *seen)
{
	array_each (struct include_line, include, includer->includes) {
		struct macro_index *header = NULL;

		if (scope->headers->len == MAX_HEADERS)
			return;
		if (include->is_quoted != quoted || !g_hash_table_add(seen, include->name))
			continue;
		if (quoted && includer->directory)
			header = header_at(scope, includer->directory, include->name);
		for (guint i = 0; !header && i < directories->len; i++)
			header = header_at(scope, directories->pdata[i], include->name);
		if (header)
			g_ptr_array_add(scope->headers, header);
	}
}

/* Breadth first, and all that "quotes" lead to before the next in <brackets>. */
static void headers_load(struct file_scope *scope)
{
	g_autoptr(GPtrArray) directories = header_directories(scope->file);
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
	GPtrArray *headers = scope->headers = g_ptr_array_new();

	g_ptr_array_add(headers, scope->own);
	for (guint quoted = 0, bracketed = 0; bracketed < headers->len;) {
		bool is_quoted = quoted < headers->len;

		includes_follow(scope, directories,
				headers->pdata[is_quoted ? quoted++ : bracketed++], is_quoted,
				seen);
	}
}

static unsigned int name_jumps(struct file_scope *scope, const char *name, size_t length);

/* The tokens that are searched for jumps. Labels among them are not outside. */
struct macro_body {
	struct file_scope *scope;
	const struct source_token *first, *end;
};

static bool body_has_label(const struct macro_body *body, const struct source_token *label)
{
	for (const struct source_token *at = body->first; at < body->end; at++)
		if (tokens_equal(at, label) && token_equals(at + 1, ":") &&
		    !token_is_one_of(at - 1, "? case"))
			return true;
	return false;
}

static unsigned int token_jumps(const struct macro_body *body, const struct source_token *at)
{
	bool is_rust = body->scope->language == LANGUAGE_RUST;

	if (at->kind == TOKEN_IDENTIFIER && (!is_rust || token_equals(at + 1, "!")))
		return token_is_one_of(at - 1, ". ->")
			       ? 0
			       : name_jumps(body->scope, at->text, at->length) & ~MACRO_DEFINED;
	/* The ? of $(...)? and $(...),? is a repetition. */
	if (is_rust && token_equals(at, "?")) {
		const struct source_token *close = at - 1 - (at[-1].kind == TOKEN_PUNCTUATOR);

		return token_equals(close, ")") && token_equals(close + close->match - 1, "$")
			       ? 0
			       : MACRO_RETURNS;
	}
	if (token_is_one_of(at, "if ? && ||"))
		return MACRO_BRANCHES;
	if (at->kind != TOKEN_KEYWORD)
		return 0;
	if (token_equals(at, "goto") ||
	    (token_is_one_of(at, "break continue") && at[1].kind == TOKEN_LIFETIME))
		return body_has_label(body, at + 1) ? 0 : MACRO_GOTOS;
	return (token_is_one_of(at, "return co_return") ? MACRO_RETURNS : 0) |
	       (token_equals(at, "break") ? MACRO_BREAKS : 0) |
	       (token_equals(at, "continue") ? MACRO_CONTINUES : 0) |
	       (token_equals(at, "throw") ? MACRO_THROWS : 0);
}

static unsigned int range_jumps(const struct macro_body *body, const struct source_token *at,
				const struct source_token *end)
{
	unsigned int jumps = 0;
	unsigned int caught = 0; /* by the loop or switch that has begun */

	if (body->scope->depth == MAX_DEPTH)
		return 0;
	body->scope->depth++;
	for (; at < end; at = token_skip(at)) {
		if (at->kind == TOKEN_OPEN && at->match)
			jumps |= range_jumps(body, at + 1, MIN(at + at->match, end)) & ~caught;
		else
			jumps |= token_jumps(body, at) & ~caught;
		if (token_is_one_of(at, "; {"))
			caught = 0;
		else if (at->kind == TOKEN_KEYWORD && token_is_one_of(at, "do for while loop"))
			caught = MACRO_BREAKS | MACRO_CONTINUES;
		else if (at->kind == TOKEN_KEYWORD && token_equals(at, "switch"))
			caught |= MACRO_BREAKS;
	}
	body->scope->depth--;
	return jumps;
}

static unsigned int definition_jumps(struct file_scope *scope, GBytes *text)
{
	g_autoptr(GPtrArray) lines = source_split(text);
	g_autoptr(GArray) tokens = tokenize(lines, scope->language, false);
	const struct source_token *name =
		&g_array_index(tokens, struct source_token, TOKEN_PADDING);
	struct macro_body body = {
		.scope = scope,
		.first = name + 1,
		.end = &g_array_index(tokens, struct source_token, tokens->len - TOKEN_PADDING),
	};

	tokens_match_brackets(tokens);
	if (scope->language == LANGUAGE_RUST && body.first->match)
		body.end = token_skip(body.first);
	return MACRO_DEFINED | range_jumps(&body, body.first, body.end);
}

static GPtrArray *definitions_find(struct file_scope *scope, const char *name)
{
	GPtrArray *texts = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);

	macro_index_find(scope->own, name, texts);
	if (texts->len)
		return texts;
	if (!scope->headers)
		headers_load(scope);
	for (guint i = 0; i < scope->headers->len; i++)
		macro_index_find(scope->headers->pdata[i], name, texts);
	return texts;
}

static unsigned int name_jumps(struct file_scope *scope, const char *name, size_t length)
{
	g_autofree char *key = g_strndup(name, length);
	void *known;

	if (g_hash_table_lookup_extended(scope->jumps, key, NULL, &known))
		return GPOINTER_TO_UINT(known);

	g_autoptr(GPtrArray) texts = definitions_find(scope, key);
	unsigned int jumps = 0;

	/* Within itself, a macro's name adds nothing. */
	g_hash_table_insert(scope->jumps, g_strdup(key), NULL);
	for (guint i = 0; i < texts->len; i++)
		jumps |= definition_jumps(scope, texts->pdata[i]);
	g_hash_table_insert(scope->jumps, g_steal_pointer(&key), GUINT_TO_POINTER(jumps));
	return jumps;
}

static enum macro_role name_role(struct file_scope *scope, const struct source_token *name);

/* Whether the last of some statements always jumps. It may be a block, or `do {} while (0)`. */
static bool statements_end_in_jump(struct file_scope *scope, const struct source_token *first,
				   const struct source_token *end)
{
	const struct source_token *last = first;

	end -= end > first && token_equals(end - 1, ";");
	for (const struct source_token *at = first; at < end; at = token_skip(at))
		if (token_is_one_of(at, "; {") && token_skip(at) < end &&
		    !token_equals(at - 1, "do"))
			last = token_skip(at);
	if (last >= end || scope->depth == MAX_DEPTH)
		return false;

	const struct source_token *block = last + token_equals(last, "do");
	bool jumps = token_is_one_of(last, "return goto break continue");

	scope->depth++;
	if (token_equals(block, "{") && block->match)
		jumps = (block == last || !(range_jumps(&(struct macro_body){ .scope = scope,
									      .first = first,
									      .end = end },
							block + 1, block + block->match) &
					    (MACRO_BREAKS | MACRO_CONTINUES))) &&
			statements_end_in_jump(scope, block + 1, block + block->match);
	else if (last->kind == TOKEN_IDENTIFIER &&
		 (last + 1 == end || (token_equals(last + 1, "(") && token_skip(last + 1) == end)))
		jumps = name_role(scope, last) == MACRO_ROLE_JUMP;
	scope->depth--;
	return jumps;
}

static enum macro_role definition_role(struct file_scope *scope, GBytes *text)
{
	g_autoptr(GPtrArray) lines = source_split(text);
	g_autoptr(GArray) tokens = tokenize(lines, scope->language, false);
	const struct source_token *name =
		&g_array_index(tokens, struct source_token, TOKEN_PADDING);
	const struct source_token *end = name + tokens->len - 2 * TOKEN_PADDING;

	tokens_match_brackets(tokens);

	const struct source_token *body =
		macro_has_parameters(name) ? token_skip(name + 1) : name + 1;
	struct macro_body whole = { .scope = scope, .first = body, .end = end };

	if (token_equals(body, "switch") && token_skip(body + 1) == end)
		return MACRO_ROLE_SWITCH;
	if (token_equals(body, "case") && token_equals(end - 1, ":") &&
	    !range_jumps(&whole, body, end))
		return MACRO_ROLE_CASE;
	/* A label of its own may be where it jumps to. */
	for (const struct source_token *at = body; at < end; at++)
		if (token_is_one_of(at, "case default") ||
		    (token_equals(at, "goto") && body_has_label(&whole, at + 1)))
			return MACRO_ROLE_NONE;
	return statements_end_in_jump(scope, body, end) ? MACRO_ROLE_JUMP : MACRO_ROLE_NONE;
}

static enum macro_role name_role(struct file_scope *scope, const struct source_token *name)
{
	g_autofree char *key = g_strndup(name->text, name->length);
	void *known;

	if (g_hash_table_lookup_extended(scope->roles, key, NULL, &known))
		return GPOINTER_TO_UINT(known);

	g_autoptr(GPtrArray) texts = definitions_find(scope, key);
	enum macro_role role = MACRO_ROLE_NONE;

	g_hash_table_insert(scope->roles, g_strdup(key), NULL);
	for (guint i = 0; i < texts->len && (!i || role); i++) {
		enum macro_role own = definition_role(scope, texts->pdata[i]);

		role = !i || own == role ? own : MACRO_ROLE_NONE;
	}
	g_hash_table_insert(scope->roles, g_steal_pointer(&key), GUINT_TO_POINTER(role));
	return role;
}

static bool has_macros(enum source_language language)
{
	return language != LANGUAGE_UNKNOWN && language != LANGUAGE_GO;
}

unsigned int macro_jumps(const struct macro_context *context, const char *name, size_t length)
{
	return has_macros(context->language) ? name_jumps(file_scope_of(context), name, length) : 0;
}

unsigned int macro_jumps_in(const struct macro_context *context, const struct source_token *first,
			    size_t count)
{
	if (!has_macros(context->language))
		return 0;

	struct macro_body body = { .scope = file_scope_of(context),
				   .first = first,
				   .end = first + count };

	return range_jumps(&body, body.first, body.end);
}

enum macro_role macro_role_of(const struct macro_context *context, const struct source_token *name)
{
	return context && name->kind == TOKEN_IDENTIFIER &&
			       (context->language == LANGUAGE_C ||
				context->language == LANGUAGE_CXX)
		       ? name_role(file_scope_of(context), name)
		       : MACRO_ROLE_NONE;
}

GPtrArray *macro_definitions_find(const struct macro_context *context, const char *name)
{
	return has_macros(context->language) ? definitions_find(file_scope_of(context), name)
					     : g_ptr_array_new();
}
