/*
 * Reconstructs the path through a function between two of its trace events, by searching its
 * control-flow graph for the paths that would produce no event in between.
 */
#pragma once

#include "why/call_frame.h"

enum target_kind {
	TARGET_ENTRY,
	TARGET_HIT, /* the instruction has yet to run */
	TARGET_CALL,
	TARGET_TAIL_CALL,
	TARGET_EXIT,
};

struct path_target {
	enum target_kind kind;
	uint32_t instruction; /* of a hit or a call */
	uint64_t callee;      /* of a tail call */
};

/* The target that was reached last. */
struct path_position {
	uint32_t instruction;
	enum target_kind after;
	uint32_t successor; /* where a branch went, if its hit shows that; else MAP_NONE */
};

/* Holds the memory that the searches in one function share. */
struct path_search *path_search_new(const struct kernel_function *function);
void path_search_free(struct path_search *search);

typedef struct path_search PathSearch;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PathSearch, path_search_free)

/*
 * Appends the steps that all such paths share, around at most one gap. False if there is no path.
 * If `lenient`, a call of a traced function may be missing from the trace.
 */
bool path_reconstruct(struct path_search *search, struct path_position from, struct path_target to,
		      bool lenient, GArray *steps);

/* Whether every path from here to the function's return produces no event. */
bool path_has_no_more_events(struct path_search *search, struct path_position from);
