#include "lib/util/worklist.h"

enum {
	NODE_UNSEEN,
	NODE_WAITING,
	NODE_DONE,
};

struct worklist worklist_new(uint32_t count)
{
	return (struct worklist){ .count = count,
				  .queue = g_new(uint32_t, count),
				  .states = g_new0(uint8_t, count) };
}

void worklist_clear(struct worklist *work)
{
	g_clear_pointer(&work->queue, g_free);
	g_clear_pointer(&work->states, g_free);
}

void worklist_revisit(struct worklist *work, uint32_t node)
{
	if (node >= work->count || work->states[node] == NODE_WAITING)
		return;
	work->states[node] = NODE_WAITING;
	work->queue[((uint64_t)work->head + work->length++) % work->count] = node;
}

bool worklist_add(struct worklist *work, uint32_t node)
{
	if (node >= work->count || work->states[node] != NODE_UNSEEN)
		return false;
	worklist_revisit(work, node);
	return true;
}

bool worklist_next(struct worklist *work, uint32_t *node)
{
	if (!work->length)
		return false;
	*node = work->queue[work->head];
	work->states[*node] = NODE_DONE;
	work->head = work->head + 1 == work->count ? 0 : work->head + 1;
	work->length--;
	return true;
}

bool worklist_has_seen(const struct worklist *work, uint32_t node)
{
	return node < work->count && work->states[node] != NODE_UNSEEN;
}
