#include "lib/map/path_fields.h"

void path_fields_append(GString *formula, const struct path_fields *path)
{
	g_string_append_printf(formula, "$%u,%u", path->last_mount, path->count);
	for (const struct path_chain *chain = path->chains; chain < path->chains + path->count;
	     chain++) {
		g_string_append_printf(formula, ",%u,%u,%u,%u", chain->mount, chain->root,
				       chain->count, chain->dentries[0]);
		for (uint32_t i = 0; i < chain->count; i++)
			g_string_append_printf(formula, ",%u,%u", chain->names[i],
					       chain->dentries[i + 1]);
	}
}

static bool number_take(const char **text, uint32_t most, uint32_t *number)
{
	char *end;

	if ((**text != ',' && **text != '$') || !g_ascii_isdigit((*text)[1]))
		return false;

	guint64 read = g_ascii_strtoull(*text + 1, &end, 10);

	*text = end;
	*number = read;
	return read <= most;
}

static bool chain_take(const char **text, struct path_chain *chain)
{
	bool taken = number_take(text, MAP_NONE, &chain->mount) &&
		     number_take(text, MAP_NONE, &chain->root) &&
		     number_take(text, PATH_NAMES, &chain->count) &&
		     number_take(text, MAP_MAX_FIELDS, &chain->dentries[0]);

	for (uint32_t i = 0; taken && i < chain->count; i++)
		taken = number_take(text, MAP_MAX_FIELDS, &chain->names[i]) &&
			number_take(text, MAP_MAX_FIELDS, &chain->dentries[i + 1]);
	return taken;
}

bool path_fields_parse(const char *formula, struct path_fields *path)
{
	bool taken = number_take(&formula, MAP_NONE, &path->last_mount) &&
		     number_take(&formula, PATH_MOUNTS, &path->count);

	for (uint32_t i = 0; taken && i < path->count; i++)
		taken = chain_take(&formula, &path->chains[i]);
	return taken && path->count;
}
