/*
 * Traces of kprobes and uprobes that another tool set. They carry no map, so one is made from the
 * addresses in their events and the debuginfo, or from the events' names.
 */
#pragma once

#include "annotate/input/input.h"
#include "annotate/input/trace_file.h"

/* Opens the path of `file` again and reads it through, to learn where its probes were. */
struct foreign_trace *foreign_new(const char *path, const struct trace_file *file,
				  const struct input_options *options, GError **error);
void foreign_free(struct foreign_trace *foreign);

const struct map *foreign_map(const struct foreign_trace *foreign);
struct path_tracker *foreign_walk(const struct foreign_trace *foreign);

/* Takes the record that `reader` has just read. NULL if it is no hit of the map. */
const struct reading *foreign_read(struct foreign_trace *foreign, const struct reader *reader,
				   struct tep_record *record);

/* Appends what the probe fetched, as " name=value". */
void foreign_append_values(GString *out, const struct reading *reading);

/* Adds the notes on how its lines were found. */
void foreign_describe(const struct foreign_trace *foreign, struct coverage *coverage);
