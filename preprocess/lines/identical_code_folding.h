/*
 * Finds the machine functions that stand for several functions of the source. A compiler or a
 * linker that folds identical code keeps the lines of one function, and points the other's symbol
 * at them.
 */
#pragma once

#include "debuginfo/function_info.h"

/* Keeps what it has read of each object, so make one for a whole plan. */
struct folding *folding_new(void);
void folding_free(struct folding *folding);

typedef struct folding Folding;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Folding, folding_free)

/* The name of another function whose code this machine function is too, or NULL. The caller frees
 * it. */
char *folding_find_other(struct folding *folding, const struct function_info *debuginfo);
