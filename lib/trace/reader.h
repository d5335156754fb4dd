/*
 * Turns trace records into hits and paths. It serves the plugin, `annotate`, and whoever reads a
 * live buffer:
 *
 *	reader = reader_new(tep);
 *	reader_offer_map(reader, map);
 *	for each record, in time order:
 *		if ((reading = reader_read(reader, record, &error)))
 *			line_format(out, &style, reading, DEPTH_SAME_FILE, "\n");
 */
#pragma once

#include <event-parse.h>

#include "lib/trace/path_tracker.h"

/* A record of ours, understood. */
struct reading {
	const struct map *map;
	struct path_tracker *tracker; /* one for each map; it has just taken `hit` */
	struct hit hit;
	const struct path_extension *extension;
	struct tep_event *event;
	struct tep_record *record;
	/* The format of each of the site's fields, or NULL if the event lacks it. */
	struct tep_format_field *const *fields;
};

/* `tep` must hold the formats of the events before the first is read, and outlive the reader. */
struct reader *reader_new(struct tep_handle *tep);
void reader_free(struct reader *reader);

typedef struct reader Reader;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Reader, reader_free)

/*
 * A map to use for the events that were made from it, in place of the one that the formats may
 * carry. It must outlive the reader. Its sites whose events are not in `tep` become refused.
 */
void reader_offer_map(struct reader *reader, struct map *map);

/*
 * Takes every record, ours or not, since any may carry `missed_events`. The result lasts until the
 * next call. It is NULL for a record that is not ours, and NULL with an error for one that is ours
 * but is damaged or has no map.
 */
const struct reading *reader_read(struct reader *reader, struct tep_record *record, GError **error);

/* path_tracker_lose() for every map, for a caller that learns of a gap before its end. */
void reader_lose(struct reader *reader, uint64_t until);

/* The events of one group, which share a map. */
struct reader_group {
	char *name;
	const struct map *map;
	struct path_tracker *tracker;
};

/* Finds the group's map if no record has needed it yet. */
const struct reader_group *reader_group(struct reader *reader, const char *name, GError **error);

/* The event of a record that reader_read() has taken, or NULL if the formats do not have it. */
struct tep_event *reader_event(const struct reader *reader);

/*
 * The task, CPU, context and time of a record of any event, which must be whole. `user` says that
 * it is the hit of a uprobe.
 */
void reader_describe(const struct reader *reader, const struct tep_record *record, bool user,
		     struct hit *hit);
