/* Finds the silent paths through a routine from one of its reports to the next. */
#pragma once

#include "why/frame.h"

enum target_kind {
	TARGET_ENTRY,
	TARGET_HIT, /* the instruction has yet to run */
	TARGET_CALL,
	TARGET_TAIL_CALL,
	TARGET_EXIT,
};

struct target {
	enum target_kind kind;
	uint32_t instruction; /* of a hit or a call */
	uint64_t callee;      /* of a tail call */
};

/* The target that was reached last. */
struct position {
	uint32_t instruction;
	enum target_kind after;
	uint32_t way; /* where a branch went, if its hit shows that; else MAP_NONE */
};

/* Holds the memory that searches in one routine share. */
struct stretch *stretch_new(const struct routine *routine);
void stretch_free(struct stretch *stretch);

typedef struct stretch Stretch;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Stretch, stretch_free)

/*
 * Appends the steps that all such paths share, around at most one gap. False if there is no path.
 * If `lenient`, a call that ought to have been reported may have been silent.
 */
bool stretch_find(struct stretch *stretch, struct position from, struct target to, bool lenient,
		  GArray *steps);

/* Whether the routine can report nothing more from here on. */
bool stretch_is_over(struct stretch *stretch, struct position from);
