/*
 * The source CFG of each function in a plan, and which lines of each file have rows.
 */
#pragma once

#include "debuginfo/function_info.h"
#include "source/source_cfg.h"

struct cfg_cache *cfg_cache_new(void);
void cfg_cache_free(struct cfg_cache *cfgs);

typedef struct cfg_cache CfgCache;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CfgCache, cfg_cache_free)

/*
 * Notes the lines of the `wanted` scopes. Every body must be noted before a source CFG is asked
 * for.
 */
void cfg_cache_note(struct cfg_cache *cfgs, const struct function_info *debuginfo,
		    const bool *wanted);

/* The source files of the lines noted. The caller frees the array. */
GPtrArray *cfg_cache_files(const struct cfg_cache *cfgs);

/* Whether some copy has a statement on the line. Only such lines are ever reported. */
bool cfg_cache_has_statement(const struct cfg_cache *cfgs, const struct source_file *file,
			     uint32_t line);

/*
 * The source CFG of the function declared there; NULL if its text is missing or does not fit its
 * rows.
 */
const struct source_cfg *cfg_cache_get(struct cfg_cache *cfgs, const struct place *declared);
