/* Plans one routine: adds its blocks, statements and sites to the map. */
#pragma once

#include "preprocess/code/disassembly.h"
#include "preprocess/lines/cfg_cache.h"
#include "preprocess/map_builder.h"
#include "preprocess/selection.h"
#include "preprocess/values/fetch_requests.h"

/* How one SPEC has fared so far. */
struct outcome {
	bool found;	      /* it has a statement or a site in the map */
	const char *obstacle; /* why one of its entries, returns or filtered lines got no site */
	uint32_t obstacles;   /* how many did not */
};

struct routine_job {
	struct map *map;
	struct catalogue *catalogue;
	struct machine *machine;
	struct cfg_cache *cfgs;
	struct wishes *wishes;
	const struct body *body;
	GArray *selections;
	struct outcome *outcomes; /* by request */
};

void routine_plan(const struct routine_job *job);

/* Notes the lines that the plan of this routine will use, and so the files to read. */
void routine_note_lines(const struct body *body, GArray *selections, struct cfg_cache *cfgs);
