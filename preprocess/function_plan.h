/* Plans one machine function: adds its blocks, statements and sites to the map. */
#pragma once

#include "preprocess/lines/identical_code_folding.h"
#include "preprocess/lines/parsed_functions.h"
#include "preprocess/machine_function.h"
#include "preprocess/map_builder.h"
#include "preprocess/selection.h"
#include "preprocess/values/fetch_requests.h"

/* How one SPEC has fared so far. */
struct outcome {
	bool found;	      /* it has a statement or a site in the map */
	const char *obstacle; /* why one of its entries, returns or filtered lines got no site */
	uint32_t obstacles;   /* how many did not */
};

struct function_job {
	struct map *map;
	struct map_builder *builder;
	struct function_loader *loader;
	struct machine_function *function;
	struct parsed_functions *parsed;
	struct folding *folding;
	struct fetch_requests *requests;
	const struct function_info *debuginfo;
	GArray *selections;
	struct outcome *outcomes; /* by request */
	bool return_probes;	  /* as in struct plan_options */
};

/* Fails for a machine that is not supported. */
bool function_plan(const struct function_job *job, GError **error);

/* Notes the lines that the plan of this function will use, and so the files to read. */
void function_plan_note_lines(const struct function_info *debuginfo, GArray *selections,
			      struct parsed_functions *parsed);
