/* Follows how deep each task is in function_graph's output, so that lines can sit inside it. */
#pragma once

#include <event-parse.h>

#include "lib/trace/path_tracker.h"

struct graph *graph_new(void);
void graph_free(struct graph *graph);

/* Takes any record, with what trace-cmd printed for it. */
void graph_see(struct graph *graph, struct tep_event *event, struct tep_record *record,
	       const char *printed);

/* Appends what puts a line under its task's innermost call, if the trace has a call graph. */
void graph_append_margin(GString *out, const struct graph *graph, const struct hit *hit);
