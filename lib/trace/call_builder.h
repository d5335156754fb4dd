/*
 * Builds calls from the hits of one map:
 *
 *	builder = call_builder_new(map, &options);
 *	for each record, in time order:
 *		call_builder_add(builder, reading, ...) or call_builder_switch(builder, ...);
 *	call_builder_finish(builder);
 *
 * The path tracker says which frame a hit belongs to. A new frame is the callee of the frame below
 * it if that is at a call and in the same context. Otherwise it is an interrupt or a signal
 * handler, and an outermost call of its own.
 */
#pragma once

#include "lib/trace/call.h"
#include "lib/trace/task_switch.h"

/* One run of a line. */
struct line_run {
	struct map_place place;
	struct task_clock total; /* with its callees */
	struct task_clock self;
	bool resumed; /* it is more of an earlier run */
	bool calls;   /* it made a call, traced or not */
};

struct call_builder_options {
	int depth;     /* of inlined helpers, as path_tracker_lines() takes it */
	bool branches; /* give calls their ITEM_BRANCH items */
	/*
	 * The most items that a call keeps, with its callees': it keeps the first and the latest.
	 * With 0 it keeps none, which does for a view that needs only the functions below.
	 */
	uint64_t max_items;
	/* Past this many items in all open calls, the tasks that have waited longest lose theirs.
	 */
	uint64_t max_open_items;

	/* Callees end before their callers. Take a reference to keep a call. Either may be NULL. */
	void (*line_ended)(void *context, const struct call *call, const struct line_run *run);
	void (*call_ended)(void *context, struct call *call);
	void *context;
};

struct call_builder *call_builder_new(const struct map *map,
				      const struct call_builder_options *options);

/* Open calls are dropped without being reported. */
void call_builder_free(struct call_builder *builder);

/*
 * Takes the latest hit of the map's tracker, with the `lines` that path_tracker_lines() gave for
 * the builder's depth. `serial` numbers the record, and `stack` may be NULL.
 */
void call_builder_add(struct call_builder *builder, const struct reading *reading,
		      const GPtrArray *lines, const struct stack *stack, uint64_t serial);

void call_builder_switch(struct call_builder *builder, const struct task_switch *change);

/* Ends the calls that returned before `time`, and still wait for a result that was missed. */
void call_builder_expire(struct call_builder *builder, uint64_t time);

/* Ends every open call as CALL_UNFINISHED. */
void call_builder_finish(struct call_builder *builder);

/* How many tasks lost their open calls to `max_open_items`. */
uint64_t call_builder_evictions(const struct call_builder *builder);
