#include "debuginfo/names_go.h"

#include <string.h>

bool go_object(struct object *object)
{
	return object->kind == OBJECT_USER && object_section_named(object, ".go.buildinfo");
}

/* A package may have several functions called init, and the compiler numbers them. */
static void drop_init_number(GString *name)
{
	const char *last = g_strrstr(name->str, ".init.");
	const char *number = last ? last + strlen(".init.") : "";

	if (*number && !number[strspn(number, G_CSET_DIGITS)])
		g_string_truncate(name, number - 1 - name->str);
}

char *go_name_normalise(const char *symbol)
{
	/* A dot in the last part of a package's path is escaped: gopkg.in/yaml%2ev3.Marshal. */
	g_autofree char *unescaped = g_uri_unescape_string(symbol, NULL);
	GString *name = g_string_new(NULL);
	int depth = 0;

	for (const char *at = unescaped ?: symbol; *at; at++) {
		depth += *at == '[';
		if (!depth)
			g_string_append_c(name, *at);
		depth -= depth && *at == ']';
	}
	drop_init_number(name);
	if (g_str_has_suffix(name->str, ".abi0"))
		g_string_truncate(name, name->len - strlen(".abi0"));
	return g_string_free(name, FALSE);
}

bool go_name_is_dotted(const char *name)
{
	const char *first = strpbrk(name, ".:<(");

	return first && (*first == '.' ? first > name : g_str_has_prefix(name, "(*"));
}

char *go_name_without_pointer(const char *name)
{
	const char *open = strstr(name, "(*"), *close = open ? strchr(open, ')') : NULL;

	if (!close)
		return g_strdup(name);

	const char *type = open + strlen("(*");

	return g_strdup_printf("%.*s%.*s%s", (int)(open - name), name, (int)(close - type), type,
			       close + 1);
}
