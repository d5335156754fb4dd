/*
 * Checks sites against the running kernel's own memory, for verify.c. Without the kernel's tables
 * it finds only the hazards that one instruction shows, which are those that the kernel misses.
 */
#pragma once

#include "debuginfo/kernel_layout.h"
#include "debuginfo/object.h"

#define VERIFY_NOT_A_START "it is not the start of an instruction"
#define VERIFY_NOT_AN_ENTRY "it is a return probe, and not at the entry of a function"

/* For `wanted`, which is the running kernel or one of its modules. NULL if that cannot be read. */
struct live_code *live_code_open(struct object *kernel, const struct kernel_layout *running,
				 const struct map_object *wanted, GError **error);
void live_code_free(struct live_code *live);

typedef struct live_code LiveCode;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LiveCode, live_code_free)

/* Why the site must not be installed, or NULL. *move is how far on from it the fault is. */
const char *live_code_fault(struct live_code *live, const struct map_site *site,
			    const struct map_block *block, unsigned int *move);
