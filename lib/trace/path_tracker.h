/*
 * Follows tasks through the flow graph. Two successive hits of one task give the edge taken, and
 * the path decides the lines.
 *
 * Each task has a stack of frames, on which interrupts and signal handlers nest like calls, and a
 * hit continues only a frame of its own context. So recursion, interrupts and migration do not mix
 * paths. A path through blocks that have no site is followed only as far as it is the only one.
 */
#pragma once

#include "lib/flow/solver.h"

enum context {
	CONTEXT_TASK,
	CONTEXT_SOFTIRQ,
	CONTEXT_HARDIRQ,
	CONTEXT_NMI,
	CONTEXTS
};

/* A probe that fired. */
struct hit {
	uint32_t site; /* a row of the map */
	int pid, cpu;
	enum context context;
	bool vague; /* it may have been in a hard interrupt or an NMI on top of that context */
	uint64_t time;
	/* At a SITE_RETURN, the calls that end here: 1 as a rule, but see tail_calls.h. */
	uint32_t returns;
	uint32_t select; /* at a SITE_SELECT, STATEMENT_IF_FALSE or STATEMENT_IF_TRUE; else 0 */
};

/* Tells tasks apart. Every CPU has an idle task, and all of them are number 0. */
static inline gint64 hit_task_key(const struct hit *hit)
{
	return hit->pid ? (gint64)(uint32_t)hit->pid : -1 - (gint64)(uint32_t)hit->cpu;
}

/* A block that ran, and the edge that led into it or MAP_NONE if that is not known. */
struct step {
	uint32_t edge, block;
};

/* What one hit adds to its task's path. A point or a return has no steps. */
struct path_extension {
	const struct step *steps; /* in the order they ran; the hit's own block is among them */
	uint32_t count;
	uint32_t depth; /* traced calls that enclose it */
	uint64_t frame; /* the same for all hits of one call, and higher for a later call */
	uint64_t era;	/* hits of two eras have lost events between them */
	bool may_call, may_leave; /* what the frame can do before its next hit */
	bool outside; /* it is in a MACHINE_FUNCTION_FOLLOWED that no named function called, and is
		       * ignored
		       */
};

/* The map must outlive the tracker. */
struct path_tracker *path_tracker_new(const struct map *map);
void path_tracker_free(struct path_tracker *tracker);

typedef struct path_tracker PathTracker;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PathTracker, path_tracker_free)

/* Takes hits in time order. The result lasts until the next call. */
const struct path_extension *path_tracker_hit(struct path_tracker *tracker, const struct hit *hit);

/* Events were lost between now and the time `until`. No hit up to then is joined to another. */
void path_tracker_lose(struct path_tracker *tracker, uint64_t until);

/* For path_tracker_lines(): helpers show if they are in the file of the line that they are part of.
 */
#define DEPTH_SAME_FILE (-1)

/* Whether it is inlined at most `depth` levels below a selected line. */
bool statement_is_within(const struct map *map, const struct map_statement *statement, int depth);

/*
 * The lines that the latest hit shows to have run, in order, as an array of `const struct
 * map_statement *` that lasts until the next call. Helpers that are inlined more than `depth`
 * levels below a selected line are left out. Call it at most once a hit.
 */
const GPtrArray *path_tracker_lines(struct path_tracker *tracker, int depth);

/* The same, but a SITE_IMPLICIT has its line too. */
const GPtrArray *path_tracker_all_lines(struct path_tracker *tracker, int depth);

/* After those: the line that the hit's frame showed last. Its file is MAP_NONE if there is none. */
struct map_place path_tracker_line(const struct path_tracker *tracker);

/* Hits that did not continue their task's path, though no loss was reported. */
uint64_t path_tracker_breaks(const struct path_tracker *tracker);

/* Whether the trace began or ended while a task was inside a traced function. */
bool path_tracker_is_partial(const struct path_tracker *tracker);

/* Ends the tracker, and gives how often everything ran. The two above are final after it. */
struct flow *path_tracker_finish(struct path_tracker *tracker);
