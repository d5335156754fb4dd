#include "lib/trace/path_tracker.h"

#include "lib/trace/unprobed_paths.h"

/* Past these, frames are forgotten or not found, which shows as doubt. */
#define MAX_FRAMES 65536
#define MAX_UNWOUND 1024

#define RECENT_TASKS 64

struct frame {
	uint32_t block; /* where it was last known to be */
	uint32_t depth;
	uint8_t context;
	bool vague;
	/*
	 * A loose frame may have ended unseen, so it stays until a firm one below it goes on. Loose
	 * frames that lie together are in no order, and one stands for all at its block.
	 */
	bool loose, many;
	bool buried; /* another has run since, so if it is there at all it is inside a call */
};

struct task {
	gint64 key;
	uint64_t era; /* that of its frames */
	bool seen;    /* it has had a hit in that era */
	struct frame *frames;
	uint32_t count, room;
	struct map_place shown; /* its latest line */
};

struct walk {
	const struct map *map;
	struct routes *routes;
	GHashTable *tasks;
	struct task *recent[RECENT_TASKS];
	uint8_t *doubts;     /* of each block */
	uint64_t *site_hits; /* of points and returns */
	uint64_t era;	     /* each loss begins a new one */
	uint64_t lost_until, breaks;
	bool partial;

	/* The latest hit. */
	const struct map_site *site;
	struct task *task;
	struct stride stride;
	GPtrArray *lines;
};

static void task_free(void *data)
{
	struct task *task = data;

	g_free(task->frames);
	g_free(task);
}

struct walk *walk_new(const struct map *map)
{
	struct walk *walk = g_new0(struct walk, 1);

	walk->map = map;
	walk->routes = routes_new(map);
	walk->tasks = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, task_free);
	walk->doubts = g_new0(uint8_t, map->blocks->len + 1);
	walk->site_hits = g_new0(uint64_t, map->sites->len + 1);
	walk->lines = g_ptr_array_new();
	return walk;
}

void walk_free(struct walk *walk)
{
	if (!walk)
		return;
	routes_free(walk->routes);
	g_hash_table_unref(walk->tasks);
	g_free(walk->doubts);
	g_free(walk->site_hits);
	g_ptr_array_unref(walk->lines);
	g_free(walk);
}

void walk_lose(struct walk *walk, uint64_t until)
{
	walk->era++;
	walk->lost_until = MAX(walk->lost_until, until);
}

uint64_t walk_breaks(const struct walk *walk)
{
	return walk->breaks;
}

bool walk_is_partial(const struct walk *walk)
{
	return walk->partial;
}

static struct task *walk_task(struct walk *walk, const struct hit *hit)
{
	/* Every CPU has an idle task, and all of them are number 0. */
	gint64 key = hit->pid ? (gint64)(uint32_t)hit->pid : -1 - (gint64)(uint32_t)hit->cpu;
	struct task **slot = &walk->recent[(uint64_t)key % RECENT_TASKS];

	if (!*slot || (*slot)->key != key)
		*slot = g_hash_table_lookup(walk->tasks, &key);
	if (!*slot) {
		*slot = g_new0(struct task, 1);
		(*slot)->key = key;
		g_hash_table_insert(walk->tasks, &(*slot)->key, *slot);
	}

	struct task *task = *slot;

	if (task->era != walk->era) {
		task->era = walk->era;
		task->count = 0;
		task->seen = false;
		task->shown.line = 0;
	}
	return task;
}

static bool block_has(const struct walk *walk, uint32_t block, unsigned int traits)
{
	return walk->routes->traits[block] & traits;
}

static const struct map_routine *block_routine(const struct walk *walk, uint32_t block)
{
	return map_routine(walk->map, map_block(walk->map, block)->routine);
}

static bool frame_fits(const struct walk *walk, const struct frame *frame, const struct hit *hit)
{
	if (map_block(walk->map, frame->block)->routine !=
	    map_block(walk->map, walk->site->block)->routine)
		return false;
	if (frame->vague != hit->vague &&
	    (frame->vague ? hit->context : frame->context) >= CONTEXT_HARDIRQ)
		return true;
	return frame->context == hit->context;
}

/* The way on from the frame to the latest hit, or NULL. */
static struct route *frame_route(struct walk *walk, const struct frame *frame,
				 const struct hit *hit)
{
	if (!frame_fits(walk, frame, hit))
		return NULL;

	struct route *route = routes_find(walk->routes, frame->block, walk->site->block);

	return route->count ? route : NULL;
}

static void frame_abandon(struct walk *walk, const struct frame *frame)
{
	uint32_t object = block_routine(walk, frame->block)->object;
	/* Only a program has exceptions and longjmp. */
	bool unwinds = map_object(walk->map, object)->kind == OBJECT_USER &&
		       block_has(walk, frame->block, TRAIT_CALLS);

	walk->doubts[frame->block] |= DOUBT_LEFT;
	if (!unwinds && !frame->loose)
		walk->breaks++;
}

static void task_unwind(struct walk *walk, struct task *task, uint32_t count)
{
	while (task->count > count)
		frame_abandon(walk, &task->frames[--task->count]);
}

/* It is still there, for all we know, but we will not follow it further. */
static void frame_forget(struct walk *walk, const struct frame *frame)
{
	if (frame->loose) {
		walk->doubts[frame->block] |= DOUBT_LEFT;
		return;
	}
	walk->doubts[frame->block] |= DOUBT_AFTER;
	walk->partial = true;
}

/* The index of the first of the loose frames at the top. */
static uint32_t task_loose_start(const struct task *task)
{
	uint32_t start = task->count;

	while (start > 0 && task->frames[start - 1].loose && task->count - start < MAX_UNWOUND)
		start--;
	return start;
}

/* Makes way for a frame of the hit's context. */
static void task_bury(struct task *task, const struct hit *hit)
{
	uint32_t start = task_loose_start(task);
	struct frame *frames = task->frames;

	for (uint32_t i = start; i < task->count; i++)
		frames[i].buried |= frames[i].context == hit->context;
	for (uint32_t i = start; i + 1 < task->count; i++) {
		const struct frame *top = &frames[task->count - 1];

		if (frames[i].block != top->block || frames[i].context != top->context)
			continue;
		frames[i].many = true;
		frames[i].buried &= top->buried;
		task->count--;
		break;
	}
}

static void task_push(struct walk *walk, struct task *task, const struct hit *hit)
{
	task_bury(task, hit);
	if (task->count == MAX_FRAMES) {
		task->count /= 2;
		for (uint32_t i = 0; i < task->count; i++) {
			frame_forget(walk, &task->frames[i]);
			task->frames[i] = task->frames[task->count + i];
		}
	}
	if (task->count == task->room) {
		task->room = MAX(4, 2 * task->room);
		task->frames = g_renew(struct frame, task->frames, task->room);
	}

	struct frame *frame = &task->frames[task->count];

	*frame = (struct frame){ .context = hit->context, .vague = hit->vague };
	if (task->count++)
		frame->depth = frame[-1].depth + !frame[-1].loose;
}

/* The same, if the frame can have been the one that ran. */
static struct route *frame_claim(struct walk *walk, const struct frame *frame,
				 const struct hit *hit)
{
	struct route *route = frame_route(walk, frame, hit);

	return route && (!frame->buried || route->calls) ? route : NULL;
}

/* The frame at `index` goes on, and becomes the top one. */
static void task_resume(struct walk *walk, struct task *task, uint32_t index, const struct hit *hit)
{
	struct frame *frame = &task->frames[index];

	if (!frame->loose || index < task_loose_start(task)) {
		task_unwind(walk, task, index + 1);
		if (!frame->loose)
			return;
	}
	if (!frame->many)
		*frame = task->frames[--task->count];
	task_push(walk, task, hit);
}

/* Several frames may have made the hit. It gets a new one, and any of them may be gone. */
static struct route *task_fork(struct walk *walk, struct task *task, uint32_t first,
			       const struct hit *hit)
{
	for (uint32_t i = first; i < task->count; i++) {
		struct route *route = frame_claim(walk, &task->frames[i], hit);

		if (route)
			route->possible = task->frames[i].loose = true;
	}
	task_push(walk, task, hit);
	return routes_find(walk->routes, MAP_NONE, walk->site->block);
}

/* The hit belongs to a loose frame at the top, to the firm one below those, or to a new one. */
static struct route *task_continue(struct walk *walk, struct task *task, const struct hit *hit)
{
	uint32_t block = walk->site->block, start = task_loose_start(task);
	uint32_t first = start ? start - 1 : 0, chosen = 0;
	struct route *only = NULL;
	bool has_rivals = false;

	for (uint32_t i = first; i < task->count; i++) {
		struct route *route = frame_claim(walk, &task->frames[i], hit);

		if (!route)
			continue;
		has_rivals |= only != NULL;
		only = route;
		chosen = i;
	}
	if (!only)
		return NULL;

	const struct frame *frame = &task->frames[chosen];

	has_rivals |= block_has(walk, block, TRAIT_ENTERABLE) &&
		      (frame->loose || block_has(walk, frame->block, TRAIT_CALLS));
	/* The frames from before a loss are not known. */
	has_rivals |= walk->era && start == 0 && block_has(walk, block, TRAIT_RESUMES);
	if (has_rivals)
		return task_fork(walk, task, first, hit);
	task_resume(walk, task, chosen, hit);
	return only;
}

/* After a longjmp, or where hits are missing, it is a frame further out. */
static struct route *task_recover(struct walk *walk, struct task *task, const struct hit *hit)
{
	if (block_has(walk, walk->site->block, TRAIT_ENTERABLE))
		return NULL;
	for (uint32_t i = task->count; i-- > 0 && task->count - i <= MAX_UNWOUND;) {
		struct route *route = frame_route(walk, &task->frames[i], hit);

		if (route && walk->era && task->frames[i].loose)
			return task_fork(walk, task, i, hit);
		if (route) {
			task_resume(walk, task, i, hit);
			return route;
		}
	}
	return NULL;
}

/* A landing pad or the second return of setjmp goes on in a frame that is there already. */
static bool task_land(struct walk *walk, struct task *task, const struct hit *hit)
{
	uint32_t block = walk->site->block;

	if (!(map_block(walk->map, block)->flags & BLOCK_OPEN_IN) ||
	    block_routine(walk, block)->blocks.first == block)
		return false;
	for (uint32_t i = task->count; i-- > 0 && task->count - i <= MAX_UNWOUND;) {
		if (!frame_fits(walk, &task->frames[i], hit))
			continue;
		walk->doubts[task->frames[i].block] |= DOUBT_LEFT;
		task_resume(walk, task, i, hit);
		return true;
	}
	return false;
}

static void routine_doubt(struct walk *walk, uint32_t block)
{
	if (walk->doubts[block] & DOUBT_ITSELF)
		return;
	span_each (i, block_routine(walk, block)->blocks)
		walk->doubts[i] |= DOUBT_ITSELF;
}

/* The hit is in the middle of a function, and no frame leads to it. */
static void task_adopt_orphan(struct walk *walk, struct task *task)
{
	uint32_t block = walk->site->block;
	bool resumes = block_has(walk, block, TRAIT_RESUMES);
	bool inside_another = task_loose_start(task) > 0;

	walk->partial = true;
	walk->doubts[block] |= DOUBT_BEFORE;
	/* A task that slept in a call is common. One caught running may as well be a filter. */
	if (!resumes)
		routine_doubt(walk, block);
	if (task->seen && (!resumes || inside_another))
		walk->breaks++;
}

static struct route *task_arrive(struct walk *walk, struct task *task, const struct hit *hit)
{
	struct route *route = task_continue(walk, task, hit) ?: task_recover(walk, task, hit);

	if (route)
		return route;
	if (!task_land(walk, task, hit)) {
		if (!block_has(walk, walk->site->block, TRAIT_ENTERABLE))
			task_adopt_orphan(walk, task);
		task_push(walk, task, hit);
	}
	return routes_find(walk->routes, MAP_NONE, walk->site->block);
}

/* Most hits follow the one before in the only way they can. */
static struct route *task_step(struct walk *walk, struct task *task, const struct hit *hit)
{
	if (task->count && !task->frames[task->count - 1].loose &&
	    !block_has(walk, walk->site->block, TRAIT_ENTERABLE)) {
		struct route *route = frame_route(walk, &task->frames[task->count - 1], hit);

		if (route)
			return route;
	}
	return task_arrive(walk, task, hit);
}

const struct stride *walk_hit(struct walk *walk, const struct hit *hit)
{
	if (walk->era && hit->time <= walk->lost_until)
		walk->era++;

	struct task *task = walk_task(walk, hit);

	walk->task = task;
	walk->site = map_site(walk->map, hit->site);
	if (walk->site->kind != SITE_BLOCK) {
		walk->site_hits[hit->site]++;
		walk->stride =
			(struct stride){ .depth = task->count ? task->frames[task->count - 1].depth
							      : 0 };
		return &walk->stride;
	}

	struct route *route = task_step(walk, task, hit);
	struct frame *frame = &task->frames[task->count - 1];

	route->uses++;
	task->seen = true;
	frame->block = route->last;
	frame->loose = block_has(walk, route->last, TRAIT_LEAVES);
	if (frame->vague && !hit->vague) {
		frame->context = hit->context;
		frame->vague = false;
	}
	walk->stride = (struct stride){ route->steps, route->count, frame->depth };
	if (frame->loose && !block_has(walk, route->last, TRAIT_HEARD))
		task_unwind(walk, task, task->count - 1);
	return &walk->stride;
}

bool statement_is_within(const struct map *map, const struct map_statement *statement, int depth)
{
	if (depth != DEPTH_SAME_FILE || statement->depth == 0)
		return statement->depth <= (uint32_t)depth;

	struct map_place place = statement->place;

	for (uint32_t level = statement->depth; level > 0 && place.scope != MAP_NONE; level--)
		place = map_scope(map, place.scope)->call;
	return place.file == statement->place.file;
}

static void walk_show(struct walk *walk, struct map_statement *statement, int depth)
{
	struct map_place *shown = &walk->task->shown;
	bool same_line =
		shown->line == statement->place.line && shown->file == statement->place.file;

	if (statement->flags & (STATEMENT_DOUBTFUL | STATEMENT_IMPLIED) ||
	    (statement->flags & STATEMENT_CONTINUES && same_line) ||
	    !statement_is_within(walk->map, statement, depth))
		return;
	*shown = statement->place;
	g_ptr_array_add(walk->lines, statement);
}

const GPtrArray *walk_lines(struct walk *walk, int depth)
{
	const struct map *map = walk->map;

	g_ptr_array_set_size(walk->lines, 0);
	if (walk->site->kind != SITE_BLOCK) {
		/* It stands alone, so it neither follows the path's line nor takes its place. */
		struct map_place shown = walk->task->shown;

		walk->task->shown = (struct map_place){ .file = MAP_NONE, .line = MAP_NONE };
		span_each (i, walk->site->statements)
			walk_show(walk, map_statement(map, i), depth);
		walk->task->shown = shown;
	}
	for (uint32_t i = 0; i < walk->stride.count; i++) {
		const struct step *step = &walk->stride.steps[i];

		span_each (j, map_block(map, step->block)->statements) {
			struct map_statement *statement = map_statement(map, j);

			if (statement->edge == MAP_NONE || statement->edge == step->edge)
				walk_show(walk, statement, depth);
		}
	}
	return walk->lines;
}

static void task_finish(struct walk *walk, struct task *task)
{
	bool exited = false;
	unsigned int running = 0;

	while (task->count) {
		const struct frame *frame = &task->frames[--task->count];
		const struct map_block *block = map_block(walk->map, frame->block);

		/* Nothing comes back from a call like exit(), to this frame or those around it. */
		exited |= !frame->loose && block->end == END_CALLS && block->edges.count == 0;
		if (exited && block_has(walk, frame->block, TRAIT_CALLS)) {
			walk->doubts[frame->block] |= DOUBT_LEFT;
			continue;
		}
		frame_forget(walk, frame);
		if (frame->loose || block_has(walk, frame->block, TRAIT_CALLS))
			continue;
		routine_doubt(walk, frame->block);
		/* One may have been running as the trace ended. More are hits gone missing. */
		walk->breaks += running++ > 0;
	}
}

static bool site_is_complete(const struct map *map, const struct map_site *site)
{
	return !*site->refusal &&
	       (site->request == MAP_NONE || !*map_request(map, site->request)->filter);
}

static void counts_open(struct count *counts, const GArray *rows)
{
	for (guint i = 0; i < rows->len; i++)
		counts[i].high = COUNT_UNBOUNDED;
}

struct flow *walk_finish(struct walk *walk)
{
	const struct map *map = walk->map;
	struct flow *flow = flow_new(map);
	GHashTableIter iterator;
	struct task *task;

	g_hash_table_iter_init(&iterator, walk->tasks);
	while (g_hash_table_iter_next(&iterator, NULL, (void **)&task))
		if (task->era == walk->era)
			task_finish(walk, task);
	routes_count(walk->routes, walk->doubts, flow);
	map_each (site, map) {
		uint32_t i = map_site_index(map, site);
		uint64_t hits = walk->site_hits[i];

		flow->sites[i] =
			(struct count){ hits,
					site_is_complete(map, site) ? hits : COUNT_UNBOUNDED };
	}
	if (walk->era || walk->breaks) {
		counts_open(flow->blocks, map->blocks);
		counts_open(flow->edges, map->edges);
		counts_open(flow->sites, map->sites);
	} else if (!walk->partial) {
		flow_solve(flow, map);
	}
	return flow;
}
