#include "debuginfo/names_rust.h"

#include <glib.h>
#include <string.h>

#include "debuginfo/demangle.h"

/* A legacy symbol ends with the component "17h", 16 hexadecimal digits, and "E". */
#define HASH_DIGITS 16
/* A closure in a closure's type nests paths. No source goes this deep, but a bad symbol can. */
#define MAX_NESTING 32

/* The length of the mangled name without a suffix such as ".llvm.123", or 0 if it is not Rust's. */
static size_t mangled_length(const char *symbol)
{
	if (g_str_has_prefix(symbol, "_R") && symbol[2] && strchr("CMXYNI", symbol[2]))
		return strcspn(symbol, ".");

	const char *hash = g_str_has_prefix(symbol, "_ZN") ? g_strrstr(symbol, "17h") : NULL;
	const char *digits = hash ? hash + strlen("17h") : "";

	if (strspn(digits, "0123456789abcdef") != HASH_DIGITS || digits[HASH_DIGITS] != 'E')
		return 0;
	return digits + HASH_DIGITS + 1 - symbol;
}

bool rust_is_mangled(const char *symbol)
{
	return mangled_length(symbol);
}

/* The first `separator` in `text` that is outside all brackets, or NULL. */
static const char *find_unbracketed(const char *text, const char *separator)
{
	int depth = 0;

	for (const char *at = text; *at; at++) {
		if (!depth && g_str_has_prefix(at, separator))
			return at;
		if (g_str_has_prefix(at, "->"))
			at++;
		else if (strchr("<([{", *at))
			depth++;
		else if (depth && strchr(">)]}", *at))
			depth--;
	}
	return NULL;
}

static void path_append(GString *out, const char *path, int nesting);

static bool type_is_path(const char *type)
{
	size_t first_word = strcspn(type, "<( ");

	return first_word && !strchr("&*[", *type) &&
	       (!type[first_word] || type[first_word] == '<');
}

/* Replaces `out` with what the methods of an impl block are qualified by. `trait` may be NULL. */
static void impl_assign(GString *out, const char *type, const char *trait, int nesting)
{
	g_autoptr(GString) self = g_string_new(NULL);

	if (type_is_path(type) && nesting < MAX_NESTING)
		path_append(self, type, nesting + 1);
	else
		g_string_assign(self, type);
	if (trait)
		g_string_printf(out, "<%s as %s>", self->str, trait);
	else
		g_string_printf(out, type_is_path(type) ? "%s" : "<%s>", self->str);
}

/* Cuts `text` at an unbracketed `separator`, and gives what follows it, or NULL. */
static const char *text_cut(char *text, const char *separator)
{
	const char *found = find_unbracketed(text, separator);

	if (!found)
		return NULL;
	text[found - text] = '\0';
	return found + strlen(separator);
}

/* `<Type>` or `<Type as Trait>` first; `<impl Type>` or `<impl Trait for Type>`; else arguments. */
static void bracketed_append(GString *out, char *inside, int nesting)
{
	if (g_str_has_prefix(inside, "impl ")) {
		char *first = inside + strlen("impl ");
		const char *second = text_cut(first, " for ");

		impl_assign(out, second ?: first, second ? first : NULL, nesting);
	} else if (!out->len) {
		const char *trait = text_cut(inside, " as ");

		impl_assign(out, inside, trait, nesting);
	}
}

static void component_append(GString *out, char *component, int nesting)
{
	if (*component == '<' && g_str_has_suffix(component, ">")) {
		component[strlen(component) - 1] = '\0';
		bracketed_append(out, component + 1, nesting);
		return;
	}
	/* A shim is one more copy of the function before it. */
	if (g_str_has_prefix(component, "{shim:") || g_str_has_suffix(component, ".shim}}"))
		return;
	if (out->len)
		g_string_append(out, "::");
	if (g_str_equal(component, "{{closure}}"))
		g_string_append(out, "{closure}");
	else
		g_string_append_len(out, component, (gssize)strcspn(component, "<"));
}

static void path_append(GString *out, const char *path, int nesting)
{
	for (const char *at = path, *end; at; at = end ? end + strlen("::") : NULL) {
		end = find_unbracketed(at, "::");

		g_autofree char *component = end ? g_strndup(at, end - at) : g_strdup(at);

		component_append(out, component, nesting);
	}
}

char *rust_name_normalise(const char *path)
{
	GString *out = g_string_new(NULL);

	path_append(out, path, 0);
	return g_string_free(out, FALSE);
}

char *rust_name_of_symbol(const char *symbol, const char *entry_name)
{
	size_t length = mangled_length(symbol);
	g_autofree char *mangled = length ? g_strndup(symbol, length) : NULL;
	g_autofree char *path = mangled ? rust_demangle(mangled, 0) : NULL;
	g_autofree char *name = path ? rust_name_normalise(path) : NULL;
	const char *closure = name && g_str_has_suffix(name, "}") ? strrchr(name, '{') : NULL;

	if (!closure || !entry_name || *entry_name != '{')
		return g_steal_pointer(&name);
	return g_strdup_printf("%.*s%.*s", (int)(closure - name), name,
			       (int)strcspn(entry_name, "<"), entry_name);
}

bool rust_name_split(const char *name, char **by_type, char **by_trait)
{
	const char *method = *name == '<' ? find_unbracketed(name, "::") : NULL;
	g_autofree char *type =
		method && method[-1] == '>' ? g_strndup(name + 1, method - name - 2) : NULL;
	const char *trait = type ? text_cut(type, " as ") : NULL;

	if (!trait)
		return false;
	*by_type = g_strconcat(type, method, NULL);
	*by_trait = g_strconcat(trait, method, NULL);
	return true;
}

char *rust_name_of_async_function(const char *name)
{
	static const char body[] = "::{async_fn#0}";

	return g_str_has_suffix(name, body) ? g_strndup(name, strlen(name) - strlen(body)) : NULL;
}
