/*
 * Which counts a coverage report reads. A path shows the helpers that are inlined into the selected
 * lines, but coverage, like gcov's, is not about what goes on inside them.
 */
#pragma once

#include "lib/flow/statement_counts.h"

/* Each array has an element for each row of the map's table. */
struct demand {
	bool *blocks, *edges;
	bool *branches; /* of blocks: its ways out are reported */
	GArray *vias;	/* struct flow_point: those that have STATEMENT_VIA and STATEMENT_CERTAIN */
};

struct demand *demand_new(const struct map *map);
void demand_free(struct demand *demand);

typedef struct demand Demand;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Demand, demand_free)
