/* Tells the declarations that do nothing from statements, without knowing which names are types. */
#include "source/syntax/c_parser.h"

#define COMPILE_TIME \
	"typedef extern using namespace template constexpr constinit static_assert _Static_assert __label__"
#define STATIC_STORAGE "static thread_local _Thread_local __thread"

/* What lies outside the brackets of a declaration, up to its first initialiser. */
struct declaration_shape {
	const struct source_token *initializer; /* its "=", or C++'s bracket after the name */
	bool is_compile_time, is_static;
	bool has_named_type; /* a class or typedef, and not a pointer to one */
	bool has_call;
};

static const struct source_token *qualified_name_skip(const struct grammar *grammar,
						      const struct source_token *at,
						      const struct source_token *end)
{
	const struct source_token *first = at;

	at += token_equals(at, "::");
	while (at < end && at->kind == TOKEN_IDENTIFIER) {
		at = grammar->skip(at, first, end);
		if (!token_equals(at, "::"))
			break;
		at++;
	}
	return at;
}

/* `T x`, `T *x` or `MACRO(T) *x`. As an expression, `a * b;` would be pointless. */
static bool is_declaration(const struct grammar *grammar, const struct source_token *first,
			   const struct source_token *end)
{
	if (first->kind == TOKEN_TYPE_KEYWORD)
		return true;

	const struct source_token *at = qualified_name_skip(grammar, first, end);

	if (at == first || at >= end)
		return false;
	if (token_equals(at, "("))
		at = token_skip(at);
	while (at < end && token_is_one_of(at, "* &"))
		at++;
	return at < end && (at->kind == TOKEN_IDENTIFIER || at->kind == TOKEN_TYPE_KEYWORD);
}

/* Whether these braces are the body of a class or an enumeration, and not an initialiser. */
static bool is_type_body(const struct source_token *open, bool has_base)
{
	return has_base || token_is_one_of(open - 1, "struct union enum class final") ||
	       token_is_one_of(open - 2, "struct union enum class");
}

static struct declaration_shape shape_read(const struct grammar *grammar,
					   const struct source_token *first,
					   const struct source_token *end)
{
	struct declaration_shape shape = { 0 };
	bool is_cxx = grammar == &cxx_grammar, has_base = false, is_pointer = false;
	int names = 0;

	for (const struct source_token *at = first; at < end && !shape.initializer;
	     at = grammar->skip(at, first, end)) {
		bool follows_name = at > first && at[-1].kind == TOKEN_IDENTIFIER;

		shape.is_compile_time |= token_is_one_of(at, COMPILE_TIME);
		shape.is_static |= token_is_one_of(at, STATIC_STORAGE);
		shape.has_call |= follows_name && token_equals(at, "(");
		has_base |= token_equals(at, ":");
		if (token_equals(at, ",")) {
			is_pointer = false;
			names = shape.has_named_type;
		}
		is_pointer |= token_equals(at, "*");
		names += at->kind == TOKEN_IDENTIFIER || token_is_one_of(at, "decltype typeof");
		shape.has_named_type |= names > 1 && !is_pointer && !has_base;
		if (token_equals(at, "=") || (is_cxx && follows_name && token_equals(at, "(")) ||
		    (is_cxx && token_equals(at, "{") && !is_type_body(at, has_base)))
			shape.initializer = at;
	}
	return shape;
}

static bool has_identifier(const struct source_token *at, const struct source_token *end)
{
	while (at < end && at->kind != TOKEN_IDENTIFIER)
		at++;
	return at < end;
}

/* `name;`, `(void)name;` and `T (*name)(...);` */
static bool may_be_empty_expression(const struct source_token *first,
				    const struct source_token *end)
{
	if (first->kind == TOKEN_IDENTIFIER && token_equals(first + 1, "(") &&
	    token_equals(first + 2, "*") && token_skip(first + 1) < end)
		return token_skip(token_skip(first + 1)) == end;
	if (token_equals(first, "(") && token_equals(first + 1, "void") && first->match == 2)
		first += 3;
	if (token_equals(first, "(") && first->match == 2)
		return first + 3 == end;
	return first + 1 == end;
}

enum c_effect c_statement_effect(const struct grammar *grammar, const struct source_token *first,
				 const struct source_token *end)
{
	first += token_equals(first, "__extension__");
	if (!is_declaration(grammar, first, end))
		return may_be_empty_expression(first, end) ? C_EFFECT_POSSIBLE : C_EFFECT_CERTAIN;

	struct declaration_shape shape = shape_read(grammar, first, end);
	bool is_cxx = grammar == &cxx_grammar;

	if (shape.is_compile_time || (shape.is_static && !is_cxx))
		return C_EFFECT_NONE;
	if (shape.initializer && !shape.is_static)
		return C_EFFECT_CERTAIN;
	/* A constructor may run, and C++ initialises a static at run time if it has to. */
	if (is_cxx &&
	    (shape.has_named_type || (shape.initializer && has_identifier(shape.initializer, end))))
		return C_EFFECT_POSSIBLE;
	/* `NAME f(x);` may be a prototype, or a call after a macro. */
	return shape.has_call && first->kind == TOKEN_IDENTIFIER ? C_EFFECT_POSSIBLE
								 : C_EFFECT_NONE;
}
