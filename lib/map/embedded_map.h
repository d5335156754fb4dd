/*
 * Carries a map in a trace, in the field names of events that never fire, and gets it out again.
 * docs/embedded-map.md describes the form.
 */
#pragma once

#include <event-parse.h>

#include "lib/map/map.h"

#define EMBEDDED_MAP_EVENT_PREFIX "linetrace_map"
#define EMBEDDED_MAP_MAX_EVENTS 8192 /* about 16 MB of stored map */

/*
 * Gives an array of strings, which it owns. String N is the arguments of the event named
 * EMBEDDED_MAP_EVENT_PREFIX followed by N. Fails if the map is too big.
 */
GPtrArray *embedded_map_encode(const struct map *map, GError **error);

/* The inverse, for any text at all: the strings in order, joined by newlines. */
struct map *embedded_map_decode(const char *text, size_t size, GError **error);

/* Whether it is a line event of ours: a name from the pool, a site and a map's identity. */
bool embedded_map_is_line_event(struct tep_event *event);

/* The groups that have such events, sorted. Free it with g_strfreev(). */
char **embedded_map_groups(struct tep_handle *tep);

/* Whether the trace holds any part of the group's map. It does not after `-e GROUP:line`. */
bool embedded_map_is_present(struct tep_handle *tep, const char *group);

/* The group's map, after embedded_map_adopt(). The error says whether it is absent, cut or damaged.
 */
struct map *embedded_map_recover(struct tep_handle *tep, const char *group, GError **error);

/*
 * Fits a map, such as that of --map, to the group's events. Fails, changing nothing, if they were
 * made from another. Sites whose event is not in the trace become refused: they could not be seen.
 */
bool embedded_map_adopt(struct tep_handle *tep, const char *group, struct map *map, GError **error);

/* The number of hits that the kernel missed rides in an event of this name, if there were any. */
#define EMBEDDED_MAP_MISSED_EVENT "linetrace_missed"
char *embedded_map_encode_missed(uint64_t hits);
uint64_t embedded_map_missed(struct tep_handle *tep, const char *group);

/*
 * If probes may have been hit unseen, an event of this name holds the reason, cut to 1,400 bytes.
 * embedded_map_gap() returns it, to be freed, or NULL.
 */
#define EMBEDDED_MAP_GAP_EVENT "linetrace_gap"
char *embedded_map_encode_gap(const char *reason);
char *embedded_map_gap(struct tep_handle *tep, const char *group);
