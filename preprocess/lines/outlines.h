/* The outlines of the functions in a plan, and which lines of each file the compiler kept. */
#pragma once

#include "debuginfo/function_info.h"
#include "source/source_cfg.h"

struct outlines *outlines_new(void);
void outlines_free(struct outlines *outlines);

typedef struct outlines Outlines;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Outlines, outlines_free)

/*
 * Notes the lines of the `wanted` scopes. Every body must be noted before a source CFG is asked
 * for.
 */
void outlines_note(struct outlines *outlines, const struct body *body, const bool *wanted);

/* The source files of the lines noted. The caller frees the array. */
GPtrArray *outlines_files(const struct outlines *outlines);

/* Whether some copy has a statement on the line. Only such lines are ever reported. */
bool outlines_has_statement(const struct outlines *outlines, const struct source_file *file,
			    uint32_t line);

/*
 * The source CFG of the function declared there; NULL if its text is missing or does not fit its
 * rows.
 */
const struct source_cfg *outlines_get(struct outlines *outlines, const struct place *declared);
