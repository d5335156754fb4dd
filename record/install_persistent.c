#include "record/install_persistent.h"

/* The kernel has no way to quote a path. Octal escapes at least keep it to one word. */
static char *path_escape(const char *path)
{
	GString *escaped = g_string_new(NULL);

	for (; *path; path++)
		if (g_ascii_isgraph(*path) && *path != '#')
			g_string_append_c(escaped, *path);
		else
			g_string_append_printf(escaped, "\\%03o", (unsigned char)*path);
	return g_string_free(escaped, FALSE);
}

GString *probes_format_definitions(const struct map *map, const char *group, GError **error)
{
	g_autoptr(GPtrArray) events =
		definition_events(map, &(struct definition_options){ 0 }, error);
	g_autofree char *identity = definition_identity_with_refusals(map);
	g_autofree struct definition_event **event_of =
		g_new0(struct definition_event *, map->sites->len);
	g_autoptr(GString) text = g_string_new(NULL);

	if (!events)
		return NULL;
	for (unsigned int i = 0; i < events->len; i++)
		array_each (uint32_t, site, ((struct definition_event *)events->pdata[i])->sites)
			event_of[*site] = events->pdata[i];
	for (uint32_t i = 0; i < map->sites->len; i++) {
		const struct map_site *site = map_site(map, i);
		g_autofree char *path = path_escape(map_site_object(map, site)->path);
		g_autofree char *place = definition_place(map, site, path);
		g_autofree char *line = definition_line(
			map, &(struct definition_style){ group, identity }, event_of[i], i, place);

		if (!*site->refusal)
			g_string_append_printf(text, "%s\n", line);
	}
	return g_steal_pointer(&text);
}

/*
 * These events may be recorded without their embedded map, and read with a map from a file. One
 * that was saved before a refusal would show that line as missed, so the events are made again
 * under an identity that such a map lacks.
 */
struct probes *probes_install_persistent(struct session *session, struct map *map,
					 const char *group, unsigned int max_sites, GError **error)
{
	const struct install_options options = {
		.max_sites = max_sites,
		.embed_map = true,
		.group = group,
		.name_refusals = true,
		.persistent = true,
	};

	if (!session_claim_group(session, group, error))
		return NULL;
	for (;;) {
		g_autofree char *before = definition_identity_with_refusals(map);
		g_autoptr(Probes) probes = probes_install(session, map, &options, error);
		g_autofree char *after = definition_identity_with_refusals(map);

		if (!probes || g_str_equal(before, after))
			return g_steal_pointer(&probes);
		if (!probes_remove(probes, error))
			return NULL;
	}
}
