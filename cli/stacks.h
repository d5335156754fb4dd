/* --stacks on the traced machine: finds the code behind each caller's address. */
#pragma once

#include "debuginfo/finder.h"
#include "lib/trace/stack.h"

/* Call it before the probes are armed. NULL if no site wants a stack. */
struct locator *locator_new(const struct map *map, const struct finder_options *options);
void locator_free(struct locator *locator);

typedef struct locator Locator;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Locator, locator_free)

/* They are the locator's. NULL for a NULL locator. */
struct stacks *locator_stacks(const struct locator *locator);

/* Puts the callers' lines in a finished trace, or says why it cannot. `path` may be NULL. */
void locator_explain(struct locator *locator, const char *path);
