#include "record/count/select_counters.h"

#include "lib/map/select_site.h"

static bool site_counts_select(const struct map_site *site)
{
	return site->kind == SITE_POINT && site->flags & SITE_SELECT;
}

/* A helper's select is in the map for paths alone. */
void select_counters_add(struct map *map, bool in_programs)
{
	g_autofree bool *wanted = g_new0(bool, map->blocks->len);

	map_each (condition, map)
		wanted[condition->block] |= (condition->flags & STATEMENT_IF_TRUE) != 0;
	map_each (site, map)
		wanted[site->block] &= !site_counts_select(site);
	for (uint32_t i = 0, count = map->sites->len; i < count; i++) {
		struct map_site site = *map_site(map, i);

		if (!(site.flags & SITE_SELECT) || !wanted[site.block] || *site.refusal ||
		    (map_site_object(map, &site)->kind == OBJECT_USER && !in_programs))
			continue;

		g_autofree char *filter = flags_test_filter(site.test);

		site.kind = SITE_POINT;
		site.flags |= SITE_IMPLICIT;
		site.filter = map_intern(map, filter);
		array_append(map->sites, &site);
	}
}

void select_counters_read(const struct map *map, struct flow *flow)
{
	map_each (site, map)
		if (site_counts_select(site))
			flow->selects[site->block][true] = flow->sites[map_site_index(map, site)];
}
