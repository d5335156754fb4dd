#include "lib/trace/path_tracker.h"

#include <string.h>

#include "lib/trace/unprobed_paths.h"

/* Past these, frames are forgotten or not found, which shows as doubt. */
#define MAX_FRAMES 65536
#define MAX_UNWOUND 1024

#define RECENT_TASKS 64
/* Past this many, tasks are forgotten: first those that are in no traced function, then all. */
#define MAX_TASKS 65536

struct frame {
	uint64_t id;
	const struct map_statement *line; /* the latest that it showed, or NULL */
	uint32_t block;			  /* where it was last known to be */
	uint32_t depth;
	uint8_t context;
	bool vague;
	/*
	 * A loose frame may have ended unseen, so it stays until a firm one below it goes on. Loose
	 * frames that lie together are in no order, and one stands for all at its block.
	 */
	bool loose, many;
	bool has_called; /* the call that ends its block has been seen to arrive */
	bool buried;	 /* another has run since, so if it is there at all it is inside a call */
};

struct task {
	gint64 key;
	uint64_t era; /* that of its frames */
	bool seen;    /* it has had a hit in that era */
	struct frame *frames;
	uint32_t count, room;
	struct map_place shown; /* its latest line */
	uint32_t block;		/* the latest that was not outside, or MAP_NONE */
	uint32_t outside;   /* the machine function of its latest block if that was, or MAP_NONE */
	bool stays_outside; /* that block cannot end the call */
};

struct path_tracker {
	const struct map *map;
	struct unprobed_paths *paths;
	GHashTable *tasks;
	struct task *recent[RECENT_TASKS];
	uint8_t *doubts;	/* of each block */
	uint64_t *site_hits;	/* of points and returns */
	uint64_t (*selects)[2]; /* by block, as in struct flow */
	uint64_t era;		/* each loss begins a new one */
	uint64_t lost_until, breaks, frames_made;
	bool partial;

	/* The latest hit. */
	const struct map_site *site;
	uint32_t select;  /* as in struct hit */
	uint32_t repeats; /* how many times a point or a return is shown */
	struct task *task;
	struct frame *frame; /* NULL unless it is on a block. It may have ended */
	struct path_extension extension;
	GPtrArray *lines;
};

static void task_free(void *data)
{
	struct task *task = data;

	g_free(task->frames);
	g_free(task);
}

struct path_tracker *path_tracker_new(const struct map *map)
{
	struct path_tracker *tracker = g_new0(struct path_tracker, 1);

	tracker->map = map;
	tracker->paths = unprobed_paths_new(map);
	tracker->tasks = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, task_free);
	tracker->doubts = g_new0(uint8_t, map->blocks->len + 1);
	tracker->site_hits = g_new0(uint64_t, map->sites->len + 1);
	tracker->selects = g_malloc0_n(map->blocks->len + 1, sizeof(*tracker->selects));
	tracker->lines = g_ptr_array_new();
	return tracker;
}

void path_tracker_free(struct path_tracker *tracker)
{
	if (!tracker)
		return;
	unprobed_paths_free(tracker->paths);
	g_hash_table_unref(tracker->tasks);
	g_free(tracker->doubts);
	g_free(tracker->site_hits);
	g_free(tracker->selects);
	g_ptr_array_unref(tracker->lines);
	g_free(tracker);
}

void path_tracker_lose(struct path_tracker *tracker, uint64_t until)
{
	tracker->era++;
	tracker->lost_until = MAX(tracker->lost_until, until);
}

uint64_t path_tracker_breaks(const struct path_tracker *tracker)
{
	return tracker->breaks;
}

bool path_tracker_is_partial(const struct path_tracker *tracker)
{
	return tracker->partial;
}

static gboolean task_is_idle(void *key G_GNUC_UNUSED, void *value, void *tracker)
{
	const struct task *task = value;

	return !task->count || task->era != ((struct path_tracker *)tracker)->era;
}

/* A stream may run for months, among tasks that come and go. */
static void tracker_forget_tasks(struct path_tracker *tracker)
{
	memset(tracker->recent, 0, sizeof(tracker->recent));
	g_hash_table_foreach_remove(tracker->tasks, task_is_idle, tracker);
	if (g_hash_table_size(tracker->tasks) < MAX_TASKS / 2)
		return;
	g_hash_table_remove_all(tracker->tasks);
	tracker->era++;
}

static struct task *tracker_task(struct path_tracker *tracker, const struct hit *hit)
{
	gint64 key = hit_task_key(hit);
	struct task **slot = &tracker->recent[(uint64_t)key % RECENT_TASKS];

	if (!*slot || (*slot)->key != key)
		*slot = g_hash_table_lookup(tracker->tasks, &key);
	if (!*slot) {
		if (g_hash_table_size(tracker->tasks) >= MAX_TASKS)
			tracker_forget_tasks(tracker);
		*slot = g_new0(struct task, 1);
		(*slot)->block = (*slot)->outside = MAP_NONE;
		(*slot)->key = key;
		g_hash_table_insert(tracker->tasks, &(*slot)->key, *slot);
	}

	struct task *task = *slot;

	if (task->era != tracker->era) {
		task->era = tracker->era;
		task->count = 0;
		task->seen = false;
		task->block = MAP_NONE;
		task->shown.line = 0;
	}
	return task;
}

static bool block_has(const struct path_tracker *tracker, uint32_t block, unsigned int traits)
{
	return tracker->paths->traits[block] & traits;
}

static const struct map_machine_function *block_machine_function(const struct path_tracker *tracker,
								 uint32_t block)
{
	return map_machine_function(tracker->map, map_block(tracker->map, block)->machine_function);
}

static bool frame_fits(const struct path_tracker *tracker, const struct frame *frame,
		       const struct hit *hit)
{
	if (map_block(tracker->map, frame->block)->machine_function !=
	    map_block(tracker->map, tracker->site->block)->machine_function)
		return false;
	if (frame->vague != hit->vague &&
	    (frame->vague ? hit->context : frame->context) >= CONTEXT_HARDIRQ)
		return true;
	return frame->context == hit->context;
}

/* The way on from the frame to the latest hit, or NULL. */
static struct unprobed_path *frame_route(struct path_tracker *tracker, const struct frame *frame,
					 const struct hit *hit)
{
	if (!frame_fits(tracker, frame, hit))
		return NULL;

	struct unprobed_path *path =
		unprobed_paths_find(tracker->paths, frame->block, tracker->site->block);

	return path->count ? path : NULL;
}

static void frame_abandon(struct path_tracker *tracker, const struct frame *frame)
{
	uint32_t object = block_machine_function(tracker, frame->block)->object;
	/* Only a program has exceptions and longjmp. */
	bool unwinds = map_object(tracker->map, object)->kind == OBJECT_USER &&
		       block_has(tracker, frame->block, TRAIT_CALLS);

	tracker->doubts[frame->block] |= DOUBT_LEFT;
	if (!unwinds && !frame->loose)
		tracker->breaks++;
}

static void task_unwind(struct path_tracker *tracker, struct task *task, uint32_t count)
{
	while (task->count > count)
		frame_abandon(tracker, &task->frames[--task->count]);
}

/* It is still there, for all we know, but we will not follow it further. */
static void frame_forget(struct path_tracker *tracker, const struct frame *frame)
{
	if (frame->loose) {
		tracker->doubts[frame->block] |= DOUBT_LEFT;
		return;
	}
	tracker->doubts[frame->block] |= DOUBT_AFTER;
	tracker->partial = true;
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

static void task_push(struct path_tracker *tracker, struct task *task, const struct hit *hit)
{
	task_bury(task, hit);
	if (task->count == MAX_FRAMES) {
		task->count /= 2;
		for (uint32_t i = 0; i < task->count; i++) {
			frame_forget(tracker, &task->frames[i]);
			task->frames[i] = task->frames[task->count + i];
		}
	}
	if (task->count == task->room) {
		task->room = MAX(4, 2 * task->room);
		task->frames = g_renew(struct frame, task->frames, task->room);
	}

	struct frame *frame = &task->frames[task->count];

	*frame = (struct frame){ .id = ++tracker->frames_made,
				 .context = hit->context,
				 .vague = hit->vague };
	if (task->count++)
		frame->depth = frame[-1].depth + !frame[-1].loose;
}

/* The same, if the frame can have been the one that ran. */
static struct unprobed_path *frame_claim(struct path_tracker *tracker, const struct frame *frame,
					 const struct hit *hit)
{
	struct unprobed_path *path = frame_route(tracker, frame, hit);

	return path && (!frame->buried || path->calls) ? path : NULL;
}

/* The frame at `index` goes on, and becomes the top one. */
static void task_resume(struct path_tracker *tracker, struct task *task, uint32_t index,
			const struct hit *hit)
{
	struct frame *frame = &task->frames[index];

	if (!frame->loose || index < task_loose_start(task)) {
		task_unwind(tracker, task, index + 1);
		if (!frame->loose)
			return;
	}

	const struct frame old = *frame;

	if (!frame->many)
		*frame = task->frames[--task->count];
	task_push(tracker, task, hit);
	if (old.many)
		return;
	task->frames[task->count - 1].id = old.id;
	task->frames[task->count - 1].line = old.line;
}

/* Several frames may have made the hit. It gets a new one, and any of them may be gone. */
static struct unprobed_path *task_fork(struct path_tracker *tracker, struct task *task,
				       uint32_t first, const struct hit *hit)
{
	for (uint32_t i = first; i < task->count; i++) {
		struct unprobed_path *path = frame_claim(tracker, &task->frames[i], hit);

		if (path)
			path->possible = task->frames[i].loose = true;
	}
	task_push(tracker, task, hit);
	return unprobed_paths_find(tracker->paths, MAP_NONE, tracker->site->block);
}

/* The hit belongs to a loose frame at the top, to the firm one below those, or to a new one. */
static struct unprobed_path *task_continue(struct path_tracker *tracker, struct task *task,
					   const struct hit *hit)
{
	uint32_t block = tracker->site->block, start = task_loose_start(task);
	uint32_t first = start ? start - 1 : 0, chosen = 0;
	struct unprobed_path *only = NULL;
	bool has_rivals = false;

	for (uint32_t i = first; i < task->count; i++) {
		struct unprobed_path *path = frame_claim(tracker, &task->frames[i], hit);

		if (!path)
			continue;
		has_rivals |= only != NULL;
		only = path;
		chosen = i;
	}
	if (!only)
		return NULL;

	const struct frame *frame = &task->frames[chosen];

	has_rivals |= block_has(tracker, block, TRAIT_ENTERABLE) &&
		      (frame->loose || block_has(tracker, frame->block, TRAIT_CALLS));
	/* The frames from before a loss are not known. */
	has_rivals |= tracker->era && start == 0 && block_has(tracker, block, TRAIT_RESUMES);
	if (has_rivals)
		return task_fork(tracker, task, first, hit);
	task_resume(tracker, task, chosen, hit);
	return only;
}

/* After a longjmp, or where hits are missing, it is a frame further out. */
static struct unprobed_path *task_recover(struct path_tracker *tracker, struct task *task,
					  const struct hit *hit)
{
	if (block_has(tracker, tracker->site->block, TRAIT_ENTERABLE))
		return NULL;
	for (uint32_t i = task->count; i-- > 0 && task->count - i <= MAX_UNWOUND;) {
		struct unprobed_path *path = frame_route(tracker, &task->frames[i], hit);

		if (path && tracker->era && task->frames[i].loose)
			return task_fork(tracker, task, i, hit);
		if (path) {
			task_resume(tracker, task, i, hit);
			return path;
		}
	}
	return NULL;
}

/* A landing pad or the second return of setjmp goes on in a frame that is there already. */
static bool task_land(struct path_tracker *tracker, struct task *task, const struct hit *hit)
{
	uint32_t block = tracker->site->block;

	if (!(map_block(tracker->map, block)->flags & BLOCK_OPEN_IN) ||
	    block_machine_function(tracker, block)->blocks.first == block)
		return false;
	for (uint32_t i = task->count; i-- > 0 && task->count - i <= MAX_UNWOUND;) {
		if (!frame_fits(tracker, &task->frames[i], hit))
			continue;
		tracker->doubts[task->frames[i].block] |= DOUBT_LEFT;
		task_resume(tracker, task, i, hit);
		return true;
	}
	return false;
}

static void machine_function_doubt(struct path_tracker *tracker, uint32_t block)
{
	if (tracker->doubts[block] & DOUBT_ITSELF)
		return;
	span_each (i, block_machine_function(tracker, block)->blocks)
		tracker->doubts[i] |= DOUBT_ITSELF;
}

/* The hit is in the middle of a function, and no frame leads to it. */
static void task_adopt_orphan(struct path_tracker *tracker, struct task *task)
{
	uint32_t block = tracker->site->block;
	bool resumes = block_has(tracker, block, TRAIT_RESUMES);
	bool inside_another = task_loose_start(task) > 0;

	tracker->partial = true;
	tracker->doubts[block] |= DOUBT_BEFORE;
	/* A task that slept in a call is common. One caught running may as well be a filter. */
	if (!resumes)
		machine_function_doubt(tracker, block);
	if (task->seen && (!resumes || inside_another))
		tracker->breaks++;
}

static struct unprobed_path *task_arrive(struct path_tracker *tracker, struct task *task,
					 const struct hit *hit)
{
	struct unprobed_path *path =
		task_continue(tracker, task, hit) ?: task_recover(tracker, task, hit);

	if (path)
		return path;
	if (!task_land(tracker, task, hit)) {
		if (!block_has(tracker, tracker->site->block, TRAIT_ENTERABLE))
			task_adopt_orphan(tracker, task);
		task_push(tracker, task, hit);
	}
	return unprobed_paths_find(tracker->paths, MAP_NONE, tracker->site->block);
}

/* Most hits follow the one before in the only way they can. */
static struct unprobed_path *task_step(struct path_tracker *tracker, struct task *task,
				       const struct hit *hit)
{
	if (task->count && !task->frames[task->count - 1].loose &&
	    !block_has(tracker, tracker->site->block, TRAIT_ENTERABLE)) {
		struct unprobed_path *path =
			frame_route(tracker, &task->frames[task->count - 1], hit);

		if (path)
			return path;
	}
	return task_arrive(tracker, task, hit);
}

static bool block_names_callee(const struct map *map, const struct map_block *block,
			       const struct map_machine_function *machine_function)
{
	return g_str_equal(block->callee, machine_function->symbol) ||
	       (block->callee_address &&
		block->callee_address == map_block(map, machine_function->blocks.first)->address &&
		map_machine_function(map, block->machine_function)->object ==
			machine_function->object);
}

/* Whether the task's latest block may have ended in a tail call of the machine function. */
static bool task_tail_calls(const struct path_tracker *tracker, const struct task *task,
			    const struct map_machine_function *machine_function)
{
	const struct map_block *block =
		task->block == MAP_NONE ? NULL : map_block(tracker->map, task->block);

	if (!block || task->outside != MAP_NONE ||
	    (block->end != END_TAIL_CALLS && !(block->flags & BLOCK_OPEN_OUT)))
		return false;
	return machine_function->flags & MACHINE_FUNCTION_POINTED_TO ||
	       block_names_callee(tracker->map, block, machine_function);
}

/*
 * The flags of a hit do not always show an interrupt, and untraced code may call the machine
 * function too. So the frame's own call must lead there, and does so once.
 */
static bool frame_takes_call(const struct path_tracker *tracker, struct frame *frame,
			     const struct map_machine_function *machine_function)
{
	const struct map_block *block = map_block(tracker->map, frame->block);

	if (!block_has(tracker, frame->block, TRAIT_CALLS))
		return false;
	/* Past a block without a probe, it may be at any call. */
	span_each (i, block->edges)
		if (!block_has(tracker, map_edge(tracker->map, i)->to, TRAIT_PROBED) &&
		    block_has(tracker, map_edge(tracker->map, i)->to, TRAIT_CALLS))
			return true;
	if (frame->has_called)
		return false;
	frame->has_called = block_names_callee(tracker->map, block, machine_function);
	return frame->has_called || machine_function->flags & MACHINE_FUNCTION_POINTED_TO;
}

/* A followed machine function is inside if it has a frame already, or if a frame is calling it. */
static bool hit_is_outside(struct path_tracker *tracker, struct task *task, const struct hit *hit)
{
	uint32_t block = tracker->site->block;
	const struct map_machine_function *machine_function =
		block_machine_function(tracker, block);
	uint32_t index = map_machine_function_index(tracker->map, machine_function);

	if (!(machine_function->flags & MACHINE_FUNCTION_FOLLOWED))
		return false;
	/* An interrupt may have come between a function's last block and its return. */
	if (tracker->site->kind != SITE_BLOCK)
		return task->block == MAP_NONE || task->outside == index ||
		       (task->outside != MAP_NONE &&
			block_machine_function(tracker, task->block) != machine_function);

	uint32_t firm = task_loose_start(task);
	bool enters = block_has(tracker, block, TRAIT_ENTERABLE);

	if (enters && (task_tail_calls(tracker, task, machine_function) ||
		       (firm && task->frames[firm - 1].context == hit->context &&
			frame_takes_call(tracker, &task->frames[firm - 1], machine_function))))
		return false;
	for (uint32_t i = task->count; i-- > 0 && task->count - i <= MAX_UNWOUND;)
		if ((task->outside == MAP_NONE && !enters &&
		     frame_fits(tracker, &task->frames[i], hit)) ||
		    (!(task->outside == index && task->stays_outside) &&
		     frame_route(tracker, &task->frames[i], hit)))
			return false;
	return true;
}

const struct path_extension *path_tracker_hit(struct path_tracker *tracker, const struct hit *hit)
{
	if (tracker->era && hit->time <= tracker->lost_until)
		tracker->era++;

	struct task *task = tracker_task(tracker, hit);

	tracker->task = task;
	tracker->frame = NULL;
	tracker->select = hit->select;
	tracker->site = map_site(tracker->map, hit->site);
	if (hit_is_outside(tracker, task, hit)) {
		if (tracker->site->kind == SITE_BLOCK) {
			task->outside =
				map_block(tracker->map, tracker->site->block)->machine_function;
			task->stays_outside =
				!block_has(tracker, tracker->site->block, TRAIT_LEAVES);
		}
		tracker->repeats = 0;
		tracker->extension =
			(struct path_extension){ .era = tracker->era, .outside = true };
		return &tracker->extension;
	}
	if (tracker->site->kind != SITE_BLOCK) {
		tracker->site_hits[hit->site]++;
		tracker->repeats = tracker->site->flags & SITE_AT_INSTRUCTION ? hit->returns : 1;
		tracker->extension = (struct path_extension){
			.depth = task->count ? task->frames[task->count - 1].depth : 0,
			.era = tracker->era
		};
		return &tracker->extension;
	}

	struct unprobed_path *path = task_step(tracker, task, hit);
	struct frame *frame = &task->frames[task->count - 1];

	tracker->frame = frame;
	path->uses++;
	if (hit->select)
		tracker->selects[tracker->site->block][hit->select == STATEMENT_IF_TRUE]++;
	task->seen = true;
	task->outside = MAP_NONE;
	frame->has_called = false;
	frame->block = task->block = path->last;
	frame->loose = block_has(tracker, path->last, TRAIT_LEAVES);
	if (frame->vague && !hit->vague) {
		frame->context = hit->context;
		frame->vague = false;
	}
	tracker->extension =
		(struct path_extension){ .steps = path->steps,
					 .count = path->count,
					 .depth = frame->depth,
					 .frame = frame->id,
					 .era = tracker->era,
					 .may_call = block_has(tracker, path->last, TRAIT_CALLS),
					 .may_leave = frame->loose };
	if (frame->loose && !block_has(tracker, path->last, TRAIT_HEARD))
		task_unwind(tracker, task, task->count - 1);
	return &tracker->extension;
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

static void tracker_show(struct path_tracker *tracker, struct map_statement *statement, int depth)
{
	struct map_place *shown = &tracker->task->shown;
	bool same_line =
		shown->line == statement->place.line && shown->file == statement->place.file;

	bool is_chosen = statement->block == tracker->site->block &&
			 statement->flags & tracker->select && statement->flags & STATEMENT_CERTAIN;

	if (statement->flags & (STATEMENT_IMPLIED | (is_chosen ? 0 : STATEMENT_DOUBTFUL)) ||
	    (statement->flags & STATEMENT_CONTINUES && same_line) ||
	    !statement_is_within(tracker->map, statement, depth))
		return;
	*shown = statement->place;
	if (tracker->frame)
		tracker->frame->line = statement;
	g_ptr_array_add(tracker->lines, statement);
}

const GPtrArray *path_tracker_all_lines(struct path_tracker *tracker, int depth)
{
	const struct map *map = tracker->map;

	g_ptr_array_set_size(tracker->lines, 0);
	if (tracker->site->kind != SITE_BLOCK) {
		/* It stands alone, so it neither follows the path's line nor takes its place. */
		struct map_place shown = tracker->task->shown;

		tracker->task->shown = (struct map_place){ .file = MAP_NONE, .line = MAP_NONE };
		for (uint32_t repeat = 0; repeat < tracker->repeats; repeat++)
			span_each (i, tracker->site->statements)
				tracker_show(tracker, map_statement(map, i), depth);
		tracker->task->shown = shown;
	}
	for (uint32_t i = 0; i < tracker->extension.count; i++) {
		const struct step *step = &tracker->extension.steps[i];

		span_each (j, map_block(map, step->block)->statements) {
			struct map_statement *statement = map_statement(map, j);

			if (statement->edge == MAP_NONE || statement->edge == step->edge)
				tracker_show(tracker, statement, depth);
		}
	}
	return tracker->lines;
}

const GPtrArray *path_tracker_lines(struct path_tracker *tracker, int depth)
{
	if (tracker->site->flags & SITE_IMPLICIT)
		tracker->repeats = 0;
	return path_tracker_all_lines(tracker, depth);
}

struct map_place path_tracker_line(const struct path_tracker *tracker)
{
	return tracker->frame && tracker->frame->line ? tracker->frame->line->place
						      : (struct map_place){ .file = MAP_NONE };
}

static void task_finish(struct path_tracker *tracker, struct task *task)
{
	bool exited = false;
	unsigned int running = 0;

	while (task->count) {
		const struct frame *frame = &task->frames[--task->count];
		const struct map_block *block = map_block(tracker->map, frame->block);

		/* Nothing comes back from a call like exit(), to this frame or those around it. */
		exited |= !frame->loose && block->end == END_CALLS && block->edges.count == 0;
		if (exited && block_has(tracker, frame->block, TRAIT_CALLS)) {
			tracker->doubts[frame->block] |= DOUBT_LEFT;
			continue;
		}
		frame_forget(tracker, frame);
		if (frame->loose || block_has(tracker, frame->block, TRAIT_CALLS))
			continue;
		machine_function_doubt(tracker, frame->block);
		/* One may have been running as the trace ended. More are hits gone missing. */
		tracker->breaks += running++ > 0;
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

struct flow *path_tracker_finish(struct path_tracker *tracker)
{
	const struct map *map = tracker->map;
	struct flow *flow = flow_new(map);
	GHashTableIter iterator;
	struct task *task;

	g_hash_table_iter_init(&iterator, tracker->tasks);
	while (g_hash_table_iter_next(&iterator, NULL, (void **)&task))
		if (task->era == tracker->era)
			task_finish(tracker, task);
	unprobed_paths_count(tracker->paths, tracker->doubts, flow);
	map_each (site, map) {
		uint32_t i = map_site_index(map, site);
		uint64_t hits = tracker->site_hits[i];

		flow->sites[i] =
			(struct count){ hits,
					site_is_complete(map, site) ? hits : COUNT_UNBOUNDED };
	}
	for (uint32_t block = 0; block < map->blocks->len; block++)
		for (int value = false; value <= true; value++)
			flow->selects[block][value].low = tracker->selects[block][value];
	if (tracker->era || tracker->breaks) {
		counts_open(flow->blocks, map->blocks);
		counts_open(flow->edges, map->edges);
		counts_open(flow->sites, map->sites);
	} else if (!tracker->partial) {
		flow_solve(flow, map);
	}
	return flow;
}
