/* What call_builder.c needs to know of a map's scopes and machine functions, worked out once. */
#pragma once

#include "lib/map/map.h"

struct scope_traits {
	bool shown; /* it has lines or probes to show, and so has calls of its own */
	bool named;
	bool has_lines;		/* in blocks */
	uint32_t entry_request; /* whose site on its entry begins its calls */
	bool has_arguments;	/* that fires at every call */
	struct map_span blocks; /* of its machine function */
	bool *live;		/* for each of those: see call_index_is_live() */
};

struct machine_function_traits {
	uint32_t return_request; /* whose sites end its calls, or MAP_NONE */
	bool has_return;	 /* those fire at every return */
};

struct call_index {
	const struct map *map;
	struct scope_traits *scopes;
	struct machine_function_traits *machine_functions;
	GHashTable *symbols; /* of the machine functions whose entry is probed */
};

/* `depth` is that of path_tracker_lines(). */
struct call_index *call_index_new(const struct map *map, int depth);
void call_index_free(struct call_index *index);

/* Whether `inner` is `outer`, or is inlined in it at any depth. */
bool scope_is_within(const struct map *map, uint32_t inner, uint32_t outer);

/* The place itself or, if its scope is not shown, that of the call. Its scope may be MAP_NONE. */
struct map_place call_index_lift(const struct call_index *index, struct map_place place);

/*
 * Whether more of an inlined scope can run from the start of `block`, without it being entered
 * again. The compiler mixes its code with its caller's, so the caller's lines do not end it.
 */
bool call_index_is_live(struct call_index *index, uint32_t scope, uint32_t block);

/* The statement of a site on a function's entry, or NULL for any other site. */
const struct map_statement *site_entry_statement(const struct map *map,
						 const struct map_site *site);
