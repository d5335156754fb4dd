/* Prints a map's hits as they happen, from a buffer instance of its own. */
#pragma once

#include "lib/trace/reader.h"
#include "record/live_reader.h"
#include "record/scope.h"

/* Turns what happened into whole lines of output. */
struct stream_printer {
	void (*hit)(void *context, GString *out, const struct reading *reading, struct live *live);
	/* `record` is the first after the gap; see live_next() for its `missed_events`. */
	void (*loss)(void *context, GString *out, const struct tep_record *record);
	void *context;
	const char *header; /* written once the probes are armed, or NULL */
};

struct stream_options {
	const struct scope_options *scope;
	struct child *child; /* the held command, or NULL */
	struct stream_printer printer;
	const char *output;	/* a path, or NULL for standard output */
	unsigned int max_sites; /* 0 for the default */
	unsigned int buffer_kb; /* likewise */
};

/* Installs the map, and prints until the run ends or the reader goes away. */
bool stream_run(struct session *session, struct map *map, const struct stream_options *options,
		GError **error);
