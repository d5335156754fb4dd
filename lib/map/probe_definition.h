/*
 * Sorts a map's sites into events, and spells them in the kernel's syntax. docs/embedded-map.md
 * describes the result.
 *
 * Every event has these fields, after those that the kernel adds: `site` (u32, the site's index),
 * one whose name holds the map's identity, and those that the map gives its sites.
 */
#pragma once

#include "lib/map/map.h"

#define DEFINITION_GROUP "linetrace"
#define DEFINITION_SITE_FIELD "site"
#define DEFINITION_IDENTITY_PREFIX "map_"
#define DEFINITION_MAX_LENGTH 4094 /* of a definition */

/* A plugin binds events by exact name, so names come from a pool: line, line1, line2... */
#define DEFINITION_MAX_EVENTS 1024

struct event_name {
	char text[16];
};

struct event_name definition_event_name(unsigned int number);

/* The inverse, or -1 for a name that is not in the pool. */
int definition_event_number(const char *name);

/* Whether a site may have a field of this name. */
bool definition_field_name_is_valid(const char *name);

/* Sites that the kernel lets share an event, and that have the same filter. */
struct definition_event {
	struct event_name name;
	bool user; /* uprobes, else kprobes */
	bool returns;
	char *filter;  /* in terms of its fields, or NULL */
	GArray *sites; /* of uint32_t, in the order to create them */
};

/* The object of its first site. If that is a module, it has them all. */
const struct map_object *definition_event_object(const struct map *map,
						 const struct definition_event *event);

struct definition_options {
	const bool *chosen;	      /* for each site, whether to take it; NULL takes all */
	unsigned int sites_per_event; /* 0 for what installs and removes fastest */
	const char *
		prefix; /* up to 10 characters in place of "line", for events that no trace holds */
};

/*
 * Gives an array of struct definition_event, which owns them. Refusals do not change it. Fails if
 * a site's anchor, values or filter are not well formed, so no map can smuggle a definition in.
 */
GPtrArray *definition_events(const struct map *map, const struct definition_options *options,
			     GError **error);

/* What the definitions of one map share. */
struct definition_style {
	const char *group;
	const char *identity; /* from definition_identity() */
};

/*
 * The name of the field that ties events to their map. Source text, paths of objects, and sites
 * that moved or were refused do not change it. Free it.
 */
char *definition_identity(const struct map *map);

/* The same for events that must never be read with a map that knows fewer refusals. */
char *definition_identity_with_refusals(const struct map *map);

/* Where a site is, in the kernel's syntax. `path` stands for that of a user object, if not NULL. */
char *definition_place(const struct map *map, const struct map_site *site, const char *path);

/* The definition that adds a site at `place` to its event, without a newline. */
char *definition_line(const struct map *map, const struct definition_style *style,
		      const struct definition_event *event, uint32_t site, const char *place);

/* Whether the kernel's syntax can hold this path, or this name of a group. */
bool definition_path_is_plain(const char *path);
bool definition_group_is_valid(const char *group);

/* Notes in the map that a site has no probe, and that its block, if it stands for one, has none. */
void definition_refuse(struct map *map, uint32_t site, const char *reason);
