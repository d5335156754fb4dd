/*
 * The worklist of a graph search or a data-flow analysis, over nodes numbered from 0. Nodes come
 * out in the order that they went in, so a search is breadth-first:
 *
 *	g_auto(Worklist) work = worklist_new(count);
 *
 *	worklist_add(&work, start);
 *	for (uint32_t node; worklist_next(&work, &node);)
 *		for (each successor of node)
 *			worklist_add(&work, successor);
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct worklist {
	uint32_t count;	       /* of nodes */
	uint32_t head, length; /* of `queue`, a ring in which a node is at most once */
	uint32_t *queue;
	uint8_t *states;
};

struct worklist worklist_new(uint32_t count);
void worklist_clear(struct worklist *work);

typedef struct worklist Worklist;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Worklist, worklist_clear)

/*
 * Queues a node that was never queued before, and says whether it did. A number that is not a
 * node's, such as MAP_NONE, is ignored.
 */
bool worklist_add(struct worklist *work, uint32_t node);

/* Queues a node whose data-flow facts have changed, unless it is waiting already. */
void worklist_revisit(struct worklist *work, uint32_t node);

/* False when no node is waiting. */
bool worklist_next(struct worklist *work, uint32_t *node);

/* Whether the node was ever queued: after a search, whether it was reached. */
bool worklist_has_seen(const struct worklist *work, uint32_t node);
