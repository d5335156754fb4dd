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

#include "lib/walk.h"

/* A record of ours, understood. */
struct reading {
	const struct map *map;
	struct walk *walk; /* one for each map; it has just taken `hit` */
	struct hit hit;
	const struct stride *stride;
	struct tep_event *event;
	struct tep_record *record;
};

/* `tep` must hold the formats of the events before the first is read, and outlive the reader. */
struct reader *reader_new(struct tep_handle *tep);
void reader_free(struct reader *reader);

typedef struct reader Reader;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Reader, reader_free)

/* A map for events whose own is not among the formats. It must outlive the reader. */
void reader_offer_map(struct reader *reader, const struct map *map);

/*
 * Takes every record, ours or not, since any may carry `missed_events`. The result lasts until the
 * next call. It is NULL for a record that is not ours, and NULL with an error for one that is ours
 * but is damaged or has no map.
 */
const struct reading *reader_read(struct reader *reader, struct tep_record *record, GError **error);

/* walk_lose() for every map, for a caller that learns of a gap before its end. */
void reader_lose(struct reader *reader, uint64_t until);
