#include "debuginfo/names.h"

#include <dwarf.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "debuginfo/declaration.h"
#include "debuginfo/demangle.h"
#include "debuginfo/finder.h"
#include "debuginfo/names_go.h"
#include "debuginfo/names_rust.h"
#include "debuginfo/object_private.h"

#define MAX_ORIGINS 8
#define MAX_DEPTH 64

bool name_unit_is_c(Dwarf_Die *unit)
{
	enum {
		LANG_C17 = 0x2c,
		LANG_C23 = 0x3e
	}; /* newer than some dwarf.h */
	int language = dwarf_srclang(unit);

	return language == DW_LANG_C || language == DW_LANG_C89 || language == DW_LANG_C99 ||
	       language == DW_LANG_C11 || language == LANG_C17 || language == LANG_C23 ||
	       language == DW_LANG_Mips_Assembler;
}

const char *name_linkage(Dwarf_Die *function)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(
		dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute)
			?: dwarf_attr_integrate(function, DW_AT_MIPS_linkage_name, &attribute));
}

/* NULL unless `symbol` is mangled. Tags such as "[abi:cxx11]" are in no source. */
static char *demangle(const char *symbol, int options)
{
	g_autofree char *bare =
		g_str_has_prefix(symbol, "_Z") ? g_strndup(symbol, strcspn(symbol, ".")) : NULL;
	char *name = bare ? cplus_demangle_v3(bare, options | DMGL_ANSI | DMGL_RET_DROP) : NULL;

	for (char *tag; name && (tag = strstr(name, "[abi:")) && strchr(tag, ']');)
		memmove(tag, strchr(tag, ']') + 1, strlen(strchr(tag, ']')));
	return name;
}

bool name_is_mangled(const char *symbol)
{
	return g_str_has_prefix(symbol, "_Z") || rust_is_mangled(symbol);
}

char *name_of_symbol(struct object *object, const char *symbol)
{
	g_autofree char *name = rust_name_of_symbol(symbol, NULL) ?: demangle(symbol, 0);

	if (!name && strchr(symbol, '.') && go_object(object))
		name = go_name_normalise(symbol);
	if (!name)
		name = g_strndup(symbol, strcspn(symbol + !!*symbol, ".") + 1);
	return g_utf8_make_valid(name, -1);
}

static void note_qualifiers(struct object *object, Dwarf_Die *parent, const char *qualifier,
			    int depth)
{
	struct object_private *private = object->private;
	Dwarf_Die die;

	if (depth > MAX_DEPTH || dwarf_child(parent, &die))
		return;
	do {
		int tag = dwarf_tag(&die);

		if (tag == DW_TAG_subprogram && *qualifier)
			g_hash_table_insert(
				private->qualifiers, die.addr,
				g_string_chunk_insert_const(private->strings, qualifier));
		if (tag != DW_TAG_namespace && tag != DW_TAG_class_type &&
		    tag != DW_TAG_structure_type && tag != DW_TAG_union_type)
			continue;

		const char *name = dwarf_diename(&die);
		g_autofree char *inner = g_strconcat(qualifier, name, "::", NULL);

		note_qualifiers(object, &die, inner, depth + 1);
	} while (!dwarf_siblingof(&die, &die));
}

/* gcc gives no mangled name to a function with internal linkage, and entries have no way up. */
static const char *function_qualifier(struct object *object, Dwarf_Die *function)
{
	GHashTable *qualifiers = object->private->qualifiers;
	Dwarf_Die declaration = *function, unit;
	Dwarf_Attribute attribute;

	for (int i = 0; i < MAX_ORIGINS; i++)
		if (!(dwarf_attr(&declaration, DW_AT_abstract_origin, &attribute) ||
		      dwarf_attr(&declaration, DW_AT_specification, &attribute)) ||
		    !dwarf_formref_die(&attribute, &declaration))
			break;
	if (!dwarf_diecu(&declaration, &unit, NULL, NULL) || name_unit_is_c(&unit))
		return "";
	if (g_hash_table_add(qualifiers, unit.addr))
		note_qualifiers(object, &unit, "", 0);
	return g_hash_table_lookup(qualifiers, declaration.addr) ?: "";
}

static void drop_anonymous_namespaces(char *name)
{
	static const char anonymous[] = "(anonymous namespace)::";

	for (char *at; (at = strstr(name, anonymous));)
		memmove(at, at + strlen(anonymous), strlen(at + strlen(anonymous)) + 1);
}

static char *function_spell(struct object *object, Dwarf_Die *function)
{
	const char *linkage = name_linkage(function), *bare = dwarf_diename(function);
	char *name = linkage ? rust_name_of_symbol(linkage, bare) ?: demangle(linkage, 0) : NULL;

	if (name) {
		drop_anonymous_namespaces(name);
		return name;
	}
	if (bare && strchr(bare, '.') && declaration_is_go(function))
		return go_name_normalise(bare);
	return g_strconcat(function_qualifier(object, function), bare ?: linkage ?: "<unnamed>",
			   NULL);
}

char *name_of_function(struct object *object, Dwarf_Die *function)
{
	g_autofree char *name = function_spell(object, function);

	return g_utf8_validate(name, -1, NULL) ? g_steal_pointer(&name)
					       : g_utf8_make_valid(name, -1);
}

const char *finder_function_name(struct object *object, Dwarf_Die *function)
{
	struct object_private *private = object->private;
	char *known = g_hash_table_lookup(private->names, function->addr);

	if (!known) {
		g_autofree char *name = name_of_function(object, function);

		known = g_string_chunk_insert_const(private->strings, name);
		g_hash_table_insert(private->names, function->addr, known);
	}
	return known;
}

static bool is_word(char character)
{
	return g_ascii_isalnum(character) || character == '_';
}

/* The length of "operator<<" or its like at `at`, whose brackets pair with nothing, or 0. */
static size_t operator_length(const char *start, const char *at)
{
	if (!g_str_has_prefix(at, "operator") || (at > start && is_word(at[-1])))
		return 0;

	const char *sign = at + strlen("operator");

	return sign - at + (g_str_has_prefix(sign, "()") ? 2 : strspn(sign, "<>=-"));
}

enum omit {
	OMIT_ARGUMENTS = 1 << 0,      /* of all templates */
	OMIT_LAST_ARGUMENTS = 1 << 1, /* of the function itself */
	OMIT_PARAMETERS = 1 << 2,
};

/* A name without spaces, which the demangler and people put in different places. */
static char *name_reduce(const char *name, enum omit omit)
{
	GString *out = g_string_new(NULL);
	size_t arguments = SIZE_MAX, parameters = SIZE_MAX;
	int depth = 0;

	for (const char *at = name; *at; at++) {
		size_t length = depth ? 0 : operator_length(name, at);

		if (length) {
			g_string_append_len(out, at, (gssize)length);
			at += length - 1;
			continue;
		}
		if (!depth && *at == ':')
			arguments = parameters = SIZE_MAX;
		if (!depth && *at == '<')
			arguments = out->len;
		if (!depth && *at == '(')
			parameters = out->len;
		depth += *at == '<' || *at == '(';
		if (*at != ' ' && !(omit & OMIT_ARGUMENTS && depth && parameters == SIZE_MAX))
			g_string_append_c(out, *at);
		depth -= depth && (*at == '>' || *at == ')');
	}
	if (omit & OMIT_PARAMETERS)
		g_string_truncate(out, parameters);
	if (omit & OMIT_LAST_ARGUMENTS)
		g_string_truncate(out, arguments);
	return g_string_free(out, FALSE);
}

static bool name_is_plain(const char *name)
{
	return !strpbrk(name, ":<( ");
}

char *name_key(const char *name)
{
	if (go_name_is_dotted(name))
		return g_strdup((strrchr(name, '.') ?: name) + 1);
	if (name_is_plain(name))
		return g_strdup(name);

	/* Rust's `f::<T>` reduces to "f::". */
	g_autofree char *path =
		strstr(name, "::<") ? rust_name_normalise(name) : rust_name_of_async_function(name);
	g_autofree char *bare = name_reduce(path ?: name, OMIT_ARGUMENTS | OMIT_PARAMETERS);
	const char *last = g_strrstr(bare, "::");

	return g_strdup(last ? last + 2 : bare);
}

static bool word_matches(const char *pattern, const char *word)
{
	return g_str_equal(pattern, word) || (spec_is_glob(pattern) && !fnmatch(pattern, word, 0));
}

/* Tries the name with each number of its leading qualifiers left out. */
static bool tail_matches(const char *pattern, const char *name, enum omit omit)
{
	g_autofree char *reduced = name_reduce(name, omit);
	/* In "f(char*)" and "operator*" the star is no wildcard. */
	bool literal = strchr(pattern, '(') || g_str_has_suffix(pattern, "operator*");
	bool global = g_str_has_prefix(pattern, "::");
	int depth = 0;

	pattern += global ? 2 : 0;
	for (const char *at = reduced; *at; at++) {
		if ((at == reduced || (!global && !depth && at[-1] == ':' && *at != ':')) &&
		    (literal ? g_str_equal(pattern, at) : word_matches(pattern, at)))
			return true;
		depth += (*at == '<' || *at == '(') - (*at == '>' || *at == ')');
	}
	return false;
}

static bool qualified_name_matches(const char *pattern, const char *name)
{
	g_autofree char *wanted = name_reduce(pattern, 0);

	if (tail_matches(wanted, name, OMIT_ARGUMENTS))
		return true;
	return strchr(pattern, '<') &&
	       (tail_matches(wanted, name, 0) || tail_matches(wanted, name, OMIT_LAST_ARGUMENTS));
}

static bool cxx_name_matches(const char *pattern, const char *name, const char *linkage)
{
	g_autofree char *wanted = name_reduce(pattern, 0);
	g_autofree char *bare = name_reduce(pattern, OMIT_PARAMETERS);
	g_autofree char *whole = g_str_equal(wanted, bare) ? NULL : demangle(linkage, DMGL_PARAMS);

	if (whole)
		drop_anonymous_namespaces(whole);
	return qualified_name_matches(pattern, whole ?: name);
}

/* A trait's method goes by its type's name or the trait's, and `<Type as Trait>::f` needs both. */
static bool rust_path_matches(const char *pattern, const char *name)
{
	g_autofree char *by_type = NULL, *by_trait = NULL, *type = NULL, *trait = NULL;

	if (!rust_name_split(name, &by_type, &by_trait))
		return qualified_name_matches(pattern, name);
	if (rust_name_split(pattern, &type, &trait))
		return g_str_equal(pattern, name) || (qualified_name_matches(type, by_type) &&
						      qualified_name_matches(trait, by_trait));
	return qualified_name_matches(pattern, by_type) ||
	       qualified_name_matches(pattern, by_trait);
}

static bool rust_name_matches(const char *pattern, const char *name)
{
	g_autofree char *wanted = rust_name_normalise(pattern);
	g_autofree char *async = rust_name_of_async_function(name);

	return rust_path_matches(wanted, name) || (async && rust_path_matches(wanted, async));
}

/* Tries the name with each number of its leading directories, package and receiver left out. */
static bool go_name_matches(const char *pattern, const char *name)
{
	g_autofree char *wanted = go_name_without_pointer(pattern);
	g_autofree char *plain = go_name_without_pointer(name);

	/* `main.*` is the package, and not the closures of runtime.main. */
	const char *separators = g_str_has_prefix(wanted, "main.") ? "/" : "./";

	for (const char *at = plain; *at; at++)
		if ((at == plain || strchr(separators, at[-1])) && word_matches(wanted, at))
			return true;
	return false;
}

bool name_matches(const char *pattern, const char *name, const char *linkage)
{
	if (word_matches(pattern, linkage) &&
	    (!spec_is_glob(pattern) || g_str_has_prefix(pattern, "_Z") ||
	     g_str_has_prefix(pattern, "_R")))
		return true;
	if (go_name_is_dotted(name))
		return go_name_matches(pattern, name);
	if (name_is_plain(pattern) && name_is_plain(name))
		return word_matches(pattern, name);
	return rust_is_mangled(linkage) ? rust_name_matches(pattern, name)
					: cxx_name_matches(pattern, name, linkage);
}

bool name_matches_symbol(struct object *object, const char *pattern, const char *symbol)
{
	if (!name_is_mangled(symbol) && !strchr(symbol, '.'))
		return name_matches(pattern, symbol, "");

	g_autofree char *name = name_of_symbol(object, symbol);

	if (go_name_is_dotted(name))
		return name_matches(pattern, name, symbol);
	if (strstr(symbol, ".cold"))
		return false;
	return name_matches(pattern, name, symbol) ||
	       (strchr(pattern, '.') && word_matches(pattern, symbol));
}
