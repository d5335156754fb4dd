/*
 * Finds the machine functions that stand for several functions of the source. A compiler or a
 * linker that folds identical code keeps the lines of one function, and points the other's symbol
 * at them, at a jump to them, or at a copy.
 */
#pragma once

#include "arch/disassembly.h"
#include "debuginfo/function_info.h"

/* Keeps what it has read of each object, so make one for a whole plan. */
struct folding *folding_new(void);
void folding_free(struct folding *folding);

typedef struct folding Folding;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Folding, folding_free)

/* The name of another function whose code this machine function is too, or NULL. The caller frees
 * it. */
char *folding_find_other(struct folding *folding, const struct function_info *debuginfo,
			 const struct disassembly *disassembly);
