#include "cli/list_variables.h"

#include "lib/util/error.h"
#include "lib/util/log.h"

bool variables_request(struct plan_arguments *plan, GError **error)
{
	GPtrArray *specs = plan->options.specs;

	if (plan->map_path)
		log_notice("a map has only the variables that its SPECs named");
	plan->options.list_values = true;
	for (guint i = 0; specs && i < specs->len; i++) {
		struct spec *plain = specs->pdata[i];
		g_autofree char *text =
			g_strconcat(plain->text, plain->returns ? " $retval" : " $vars", NULL);

		if (*plain->values)
			continue;

		struct spec *spec = spec_parse(text, error);

		if (!spec)
			return false;
		spec->program = g_steal_pointer(&plain->program);
		spec->filter = g_steal_pointer(&plain->filter);
		specs->pdata[i] = spec;
		spec_free(plain);
	}
	return true;
}

static void variable_add(GArray *all, struct listed_variable variable)
{
	array_each (struct listed_variable, other, all)
		if (g_str_equal(other->name, variable.name) &&
		    g_str_equal(other->type, variable.type))
			return;
	g_array_append_val(all, variable);
}

void variables_merge(GArray *all, const GArray *more)
{
	array_each (struct listed_variable, variable, more)
		variable_add(all, *variable);
}

static char *key_of(const char *path, uint32_t line)
{
	return g_strdup_printf("%s:%u", path, line);
}

GHashTable *variables_index(const struct map *map)
{
	GHashTable *index = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
						  (GDestroyNotify)g_array_unref);

	map_each (statement, map) {
		if (statement->place.file == MAP_NONE || !statement->values.count)
			continue;

		g_autofree char *key =
			key_of(map_file(map, statement->place.file)->path, statement->place.line);
		GArray *variables = g_hash_table_lookup(index, key);

		if (!variables) {
			variables = array_new(struct listed_variable);
			g_hash_table_insert(index, g_steal_pointer(&key), variables);
		}
		span_each (i, statement->values) {
			const struct map_value *value = map_value(map, i);

			if (!*value->absence && value->type != MAP_NONE)
				variable_add(variables, (struct listed_variable){
								value->name,
								map_type(map, value->type)->name });
		}
	}
	return index;
}

const GArray *variables_at(GHashTable *index, const char *path, uint32_t line)
{
	g_autofree char *key = key_of(path, line);

	return g_hash_table_lookup(index, key);
}
