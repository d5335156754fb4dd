#include "record/filter.h"

#include <string.h>

#include "lib/error.h"

#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_$"

/* What the kernel lets any filter test. */
static const char *const common_fields[] = { "comm",
					     "COMM",
					     "cpu",
					     "CPU",
					     "common_cpu",
					     "common_pid",
					     "common_flags",
					     "common_preempt_count",
					     "__probe_ip",
					     "__probe_func",
					     "__probe_ret_ip",
					     NULL };

/* In order of first use, and ended by NULL. */
static GPtrArray *request_names(const struct map *map, uint32_t request)
{
	GPtrArray *names = g_ptr_array_new();
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);

	map_each (site, map)
		if (site->request == request)
			span_each (i, site->values)
				if (g_hash_table_add(seen, (char *)map_value(map, i)->name))
					g_ptr_array_add(names, (char *)map_value(map, i)->name);
	g_ptr_array_add(names, NULL);
	return names;
}

/* Past the next && or || that is not in quotes, or NULL if there is none. */
static const char *comparison_skip(const char *at)
{
	for (; at && *at; at++) {
		if (g_str_has_prefix(at, "&&") || g_str_has_prefix(at, "||"))
			return at + 2;
		if ((*at == '"' || *at == '\'') && !(at = strchr(at + 1, *at)))
			break;
	}
	return NULL;
}

static bool name_unknown(const struct map_request *request, const char *at, const char *name,
			 char **names, GError **error)
{
	g_autofree char *list = g_strjoinv(", ", names);
	g_autofree char *choices =
		*names ? g_strdup_printf("the names are: %s; also comm, cpu and common_pid", list)
		       : g_strdup_printf(
				 "-L '%s' fetches no values: name them after the place, as in 'FUNC:0 count'",
				 request->spec);

	return fail(error, "--filter: no value is named '%s'\n  %s\n  %*s^\n  %s", name,
		    request->filter, (int)g_utf8_strlen(request->filter, at - request->filter), "",
		    choices);
}

static bool filter_check(const struct map *map, const struct map_request *request, GError **error)
{
	g_autoptr(GPtrArray) names = request_names(map, map_request_index(map, request));

	for (const char *at = request->filter; at; at = comparison_skip(at)) {
		at += strspn(at, " \t(!");

		g_autofree char *name = g_strndup(at, strspn(at, NAME_CHARACTERS));

		if (*name && !g_strv_contains(common_fields, name) &&
		    !g_strv_contains((const char **)names->pdata, name))
			return name_unknown(request, at, name, (char **)names->pdata, error);
	}
	return true;
}

bool filters_check(const struct map *map, GError **error)
{
	map_each (request, map)
		if (*request->filter && !filter_check(map, request, error))
			return false;
	return true;
}
