/* Decides what each site of one machine function fetches: its statements' values, and the user's
 * stack. */
#pragma once

#include "preprocess/code/return_points.h"
#include "preprocess/lines/attribution.h"
#include "preprocess/selection.h"
#include "preprocess/values/fetch_requests.h"

struct capture *capture_new(struct fetch_requests *requests, const struct flowgraph *graph);
void capture_free(struct capture *capture);

typedef struct capture Capture;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Capture, capture_free)

/*
 * Where to probe the machine function's entry. Unoptimised code has its parameters where DWARF says
 * only after the prologue, so that is passed if nothing else depends on the place.
 */
uint64_t capture_entry(struct capture *capture, const struct selection *selection);

/* Starts on the fields of a site that sees the machine as it is before `address`; 0 if none. */
void capture_begin(struct capture *capture, uint64_t address);

/* The same for a point of a return. If `paired`, it fetches what tells one call from another. */
void capture_begin_return(struct capture *capture, const struct return_point *point, bool paired);

/*
 * Adds what the selection asks of a statement to `values`, which is empty or the latest span.
 * Gives its filter for the site, "" if there is none, or NULL if it can never match.
 */
const char *capture_statement(struct capture *capture, const struct selection *selection,
			      const struct placement *placement, struct map_span *values);

/* Gives the site `index` the fields that were added since capture_begin(). */
void capture_finish(struct capture *capture, uint32_t index);
