#include "lib/trace/call_builder.h"

#include "lib/trace/call_stack.h"

/* A frame that is further down than this is not looked for, so that a hit takes bounded time. */
#define MAX_SEARCHED_FRAMES 1024

/* A machine frame with at least one open call. */
struct open_frame {
	struct call_stack calls;
	uint64_t id; /* the tracker's, or 0 before the first hit on one of its blocks */
	uint32_t machine_function;
	uint32_t block; /* the latest, or MAP_NONE */
	enum context context;
	bool may_call, may_leave; /* before its next hit */
	bool has_left;
};

struct open_task {
	gint64 key;
	GArray *frames;
	struct task_clock clock;
	uint64_t era;
	uint64_t switched_out; /* when it left the CPU, or 0 */
	bool sleeps;
	struct line_hit early_arguments; /* of an inlined call whose block has yet to be hit */
	GList link;			 /* in the builder's queue */
};

struct call_builder {
	struct call_context context;
	const struct map *map;
	GHashTable *tasks; /* those that have open calls */
	GQueue by_last_hit;
	struct open_task *spare; /* most calls would otherwise allocate one */
	uint64_t evictions;
};

static void task_free(struct open_task *task)
{
	if (!task)
		return;
	g_array_unref(task->frames);
	g_free(task);
}

struct call_builder *call_builder_new(const struct map *map,
				      const struct call_builder_options *options)
{
	struct call_builder *builder = g_new(struct call_builder, 1);

	*builder = (struct call_builder){
		.context = { .options = *options, .index = call_index_new(map, options->depth) },
		.map = map,
		.tasks = g_hash_table_new(g_int64_hash, g_int64_equal),
	};
	return builder;
}

static struct open_frame *task_top(const struct open_task *task)
{
	return task->frames->len
		       ? &g_array_index(task->frames, struct open_frame, task->frames->len - 1)
		       : NULL;
}

static bool machine_function_is_user(const struct map *map, uint32_t machine_function)
{
	return map_object(map, map_machine_function(map, machine_function)->object)->kind ==
	       OBJECT_USER;
}

/* Whether the machine function's own call is open, and not only calls that are inlined in it. */
static bool frame_is_own(const struct open_frame *frame)
{
	return frame->calls.outermost && !frame->calls.outermost->inlined;
}

static bool frame_awaits_result(const struct call_builder *builder, const struct open_frame *frame)
{
	return frame_is_own(frame) && !frame->calls.outermost->result.statement &&
	       builder->context.index->machine_functions[frame->machine_function].has_return;
}

/* A probe on an entry may fire after that of its block, even if the call ends in that block. */
static bool frame_awaits_arguments(const struct call_builder *builder,
				   const struct open_frame *frame)
{
	const struct call *call = frame->calls.outermost;

	return call && builder->context.index->scopes[call->scope].has_arguments &&
	       !call->arguments.statement && call->first_serial == call->last_serial;
}

static bool frame_ends_with(const struct call_builder *builder, const struct open_frame *frame,
			    enum block_end end)
{
	return frame->block != MAP_NONE && map_block(builder->map, frame->block)->end == end;
}

static bool frame_has_traced_callee(const struct call_builder *builder,
				    const struct open_frame *frame)
{
	return frame->block != MAP_NONE &&
	       g_hash_table_contains(builder->context.index->symbols,
				     map_block(builder->map, frame->block)->callee);
}

static bool frame_calls_machine_function(const struct call_builder *builder,
					 const struct open_frame *frame, uint32_t machine_function)
{
	return frame->block != MAP_NONE &&
	       g_str_equal(map_block(builder->map, frame->block)->callee,
			   map_machine_function(builder->map, machine_function)->symbol);
}

/* How a frame has ended, now that something else shows that it is gone. */
static enum call_end frame_fate(const struct call_builder *builder, const struct open_frame *frame,
				enum call_end otherwise)
{
	if (frame->calls.outermost && frame->calls.outermost->result.statement)
		return CALL_RETURNED;
	if (frame->has_left)
		return frame_ends_with(builder, frame, END_TAIL_CALLS) ? CALL_LEFT : CALL_RETURNED;
	return frame->may_leave ? CALL_LEFT : otherwise;
}

static void task_pop(const struct call_builder *builder, struct open_task *task, enum call_end end)
{
	if (frame_awaits_result(builder, task_top(task)))
		task_top(task)->calls.outermost->lacks_result = true;
	call_stack_end(&task_top(task)->calls, end);
	g_array_set_size(task->frames, task->frames->len - 1);
}

static void task_unwind(const struct call_builder *builder, struct open_task *task, guint count,
			enum call_end otherwise)
{
	while (task->frames->len > count)
		task_pop(builder, task, frame_fate(builder, task_top(task), otherwise));
}

/* The top frame returns, and with it those that reached it by a tail call and have no probe. */
static void task_return(const struct call_builder *builder, struct open_task *task)
{
	for (bool more = true; more;) {
		struct open_frame *frame = task_top(task);
		struct open_frame *below = task->frames->len > 1 ? frame - 1 : NULL;

		more = below && below->has_left && frame->calls.caller && frame_is_own(below) &&
		       !frame_awaits_result(builder, below) &&
		       frame_calls_machine_function(builder, below, frame->machine_function);
		task_pop(builder, task, CALL_RETURNED);
	}
}

static void builder_release_task(struct call_builder *builder, struct open_task *task)
{
	g_hash_table_remove(builder->tasks, &task->key);
	g_queue_unlink(&builder->by_last_hit, &task->link);
	saved_reading_unref(task->early_arguments.saved);
	task_free(builder->spare);
	builder->spare = task;
}

static void builder_end_task(struct call_builder *builder, struct open_task *task,
			     enum call_end end)
{
	task_unwind(builder, task, 0, end);
	builder_release_task(builder, task);
}

void call_builder_finish(struct call_builder *builder)
{
	while (builder->by_last_hit.head)
		builder_end_task(builder, builder->by_last_hit.head->data, CALL_UNFINISHED);
}

void call_builder_free(struct call_builder *builder)
{
	if (!builder)
		return;
	builder->context.options.line_ended = NULL;
	builder->context.options.call_ended = NULL;
	call_builder_finish(builder);
	task_free(builder->spare);
	g_hash_table_unref(builder->tasks);
	call_index_free(builder->context.index);
	g_free(builder);
}

static struct open_task *builder_task(struct call_builder *builder, const struct hit *hit)
{
	gint64 key = hit_task_key(hit);
	struct open_task *task = g_hash_table_lookup(builder->tasks, &key);

	if (task) {
		g_queue_unlink(&builder->by_last_hit, &task->link);
	} else {
		task = g_steal_pointer(&builder->spare) ?: g_new0(struct open_task, 1);
		*task = (struct open_task){ .key = key,
					    .frames = task->frames ?: array_new(struct open_frame),
					    .link.data = task };
		g_hash_table_insert(builder->tasks, &task->key, task);
	}
	g_queue_push_tail_link(&builder->by_last_hit, &task->link);
	return task;
}

static void task_switch_in(struct open_task *task, uint64_t time)
{
	if (task->switched_out && time > task->switched_out)
		*(task->sleeps ? &task->clock.asleep : &task->clock.preempted) +=
			time - task->switched_out;
	task->switched_out = 0;
}

void call_builder_switch(struct call_builder *builder, const struct task_switch *change)
{
	struct open_task *previous =
		g_hash_table_lookup(builder->tasks, &(gint64){ (uint32_t)change->previous });
	struct open_task *next =
		g_hash_table_lookup(builder->tasks, &(gint64){ (uint32_t)change->next });

	if (previous) {
		previous->switched_out = change->time;
		previous->sleeps = change->sleeps;
	}
	if (next)
		task_switch_in(next, change->time);
}

/*
 * A call that never returns, such as a throw, may have unwound any number of frames. Those that
 * were calling another traced function cannot be the callers of `machine function`.
 */
static void task_unwind_after_throw(const struct call_builder *builder, struct open_task *task,
				    uint32_t machine_function)
{
	struct open_frame *top = task_top(task);

	if (!top || !frame_ends_with(builder, top, END_CALLS) ||
	    map_block(builder->map, top->block)->edges.count ||
	    !machine_function_is_user(builder->map, machine_function) ||
	    frame_calls_machine_function(builder, top, machine_function))
		return;

	/* exit() calls handlers, so it takes a second call of an open function to show a throw. */
	guint first = task->frames->len - 1;

	while (first > 0 &&
	       g_array_index(task->frames, struct open_frame, first).machine_function !=
		       machine_function &&
	       frame_has_traced_callee(builder,
				       &g_array_index(task->frames, struct open_frame, first - 1)))
		first--;
	if (g_array_index(task->frames, struct open_frame, first).machine_function ==
	    machine_function)
		task_unwind(builder, task, first, CALL_ABANDONED);
}

enum relation_to_top {
	TOP_CALLS,
	TOP_IS_INTERRUPTED,
	TOP_HAS_ENDED,
};

/* What a new frame of `machine function` says of the frame that is on top. */
static enum relation_to_top frame_relate(const struct call_builder *builder,
					 const struct open_frame *top, uint32_t machine_function)
{
	bool awaits = frame_awaits_result(builder, top);

	if (top->context != builder->context.hit.context)
		return top->context < builder->context.hit.context ? TOP_IS_INTERRUPTED
								   : TOP_HAS_ENDED;
	if (top->has_left && frame_ends_with(builder, top, END_TAIL_CALLS))
		return awaits || frame_calls_machine_function(builder, top, machine_function)
			       ? TOP_CALLS
			       : TOP_HAS_ENDED;
	if (top->has_left)
		return awaits && top->machine_function != machine_function ? TOP_IS_INTERRUPTED
									   : TOP_HAS_ENDED;
	if (top->may_leave && !awaits &&
	    (!top->may_call || top->machine_function == machine_function))
		return TOP_HAS_ENDED;
	return top->may_call || top->may_leave ? TOP_CALLS : TOP_IS_INTERRUPTED;
}

/* A function may have several names, so only its address tells that the callee is another. */
static const char *frame_detour(const struct call_builder *builder, const struct open_frame *frame,
				uint32_t machine_function)
{
	const struct map *map = builder->map;

	if (frame->block == MAP_NONE ||
	    frame_calls_machine_function(builder, frame, machine_function))
		return NULL;

	const struct map_block *block = map_block(map, frame->block);
	uint64_t entry =
		map_block(map, map_machine_function(map, machine_function)->blocks.first)->address;

	return *block->callee && block->callee_address && block->callee_address != entry
		       ? block->callee
		       : NULL;
}

static struct open_frame *task_push(struct call_builder *builder, struct open_task *task,
				    uint32_t machine_function)
{
	enum relation_to_top relation = TOP_HAS_ENDED;

	task_unwind_after_throw(builder, task, machine_function);
	while (task_top(task) && (relation = frame_relate(builder, task_top(task),
							  machine_function)) == TOP_HAS_ENDED)
		task_unwind(builder, task, task->frames->len - 1, CALL_ABANDONED);

	struct call *caller = relation == TOP_CALLS ? task_top(task)->calls.innermost : NULL;
	const char *via = caller ? frame_detour(builder, task_top(task), machine_function) : NULL;

	array_add(struct open_frame, task->frames,
		  .calls = { .context = &builder->context, .caller = caller, .via = via },
		  .machine_function = machine_function, .block = MAP_NONE,
		  .context = builder->context.hit.context, .may_call = true);
	return task_top(task);
}

/* The topmost frame with that id or, if it is 0, of that machine function. The frames above it end.
 */
static struct open_frame *task_resume(const struct call_builder *builder, struct open_task *task,
				      uint64_t id, uint32_t machine_function)
{
	for (guint i = task->frames->len; i-- > 0 && task->frames->len - i < MAX_SEARCHED_FRAMES;) {
		const struct open_frame *frame = &g_array_index(task->frames, struct open_frame, i);

		if (id ? frame->id == id
		       : frame->machine_function == machine_function && frame_is_own(frame)) {
			task_unwind(builder, task, i + 1, CALL_ABANDONED);
			return task_top(task);
		}
		/* Ids rise, so a new frame is known at once. */
		if (id && frame->id && frame->id < id)
			break;
	}
	return NULL;
}

/* The hit that is being added. */
struct arrival {
	const struct reading *reading;
	const struct map_site *site;
	uint32_t machine_function;
	const GPtrArray *lines;
	const struct stack *stack;
	struct saved_reading *saved; /* once a line has needed it */
	struct open_task *task;
};

/* The result borrows the arrival's saved reading. */
static struct line_hit arrival_line(struct arrival *arrival, const struct map_statement *statement)
{
	const struct reading *reading = arrival->reading;
	const GPtrArray *lines = arrival->lines;
	bool has_stack = arrival->stack && lines->len && lines->pdata[lines->len - 1] == statement;
	bool needs_record = statement->values.count || has_stack;

	if (needs_record && !arrival->saved)
		arrival->saved = saved_reading_new(reading, arrival->stack);
	return (struct line_hit){ .statement = statement,
				  .saved = needs_record ? arrival->saved : NULL,
				  .has_stack = has_stack,
				  .site = reading->hit.site,
				  .cpu = reading->hit.cpu,
				  .time = reading->hit.time };
}

static void line_hit_set(struct line_hit *target, struct line_hit line)
{
	saved_reading_ref(line.saved);
	saved_reading_unref(target->saved);
	*target = line;
}

static bool inlined_call_goes_on(struct call_builder *builder, const struct call *call,
				 const struct map_block *block)
{
	span_each (i, block->edges)
		if (call_index_is_live(builder->context.index, call->scope,
				       map_edge(builder->map, i)->to))
			return true;
	return scope_is_within(builder->map, block->exit.scope, call->scope);
}

static void frame_take_branch(struct call_builder *builder, struct open_frame *frame,
			      uint32_t index)
{
	const struct map_block *from = map_block(builder->map, map_edge(builder->map, index)->from);

	if (from->end == END_BRANCHES || from->end == END_SWITCHES)
		call_stack_add_branch(&frame->calls, from->exit, index);
}

/* `next` counts the arrival's lines that have been added. */
static void frame_take_step(struct call_builder *builder, struct open_frame *frame,
			    struct arrival *arrival, const struct step *step, guint *next)
{
	struct call_stack *calls = &frame->calls;
	struct line_hit *early = &arrival->task->early_arguments;

	call_stack_touch(calls);
	if (step->edge != MAP_NONE && builder->context.options.branches)
		frame_take_branch(builder, frame, step->edge);
	if (calls->outermost && calls->outermost->inlined &&
	    !call_index_is_live(builder->context.index, calls->outermost->scope, step->block))
		call_stack_end(calls, CALL_RETURNED);
	for (; *next < arrival->lines->len; ++*next) {
		const struct map_statement *statement = arrival->lines->pdata[*next];

		if (statement->block != step->block)
			break;

		struct line_hit line = arrival_line(arrival, statement);

		call_stack_add_line(calls, &line);
		if (early->statement && early->statement->block == step->block &&
		    early->statement->place.scope == calls->innermost->scope &&
		    !calls->innermost->arguments.statement)
			line_hit_set(&calls->innermost->arguments, *early);
	}
}

/* The block's last instruction is about to run. */
static void frame_leave_block(struct call_builder *builder, struct open_frame *frame)
{
	const struct map_block *block = map_block(builder->map, frame->block);
	struct map_place exit = call_index_lift(builder->context.index, block->exit);
	struct call_stack *calls = &frame->calls;

	if (calls->outermost && calls->outermost->inlined &&
	    !inlined_call_goes_on(builder, calls->outermost, block))
		frame->has_left = true;
	else if ((block->end == END_CALLS || block->end == END_TAIL_CALLS) &&
		 exit.scope != MAP_NONE && calls->outermost &&
		 scope_is_within(builder->map, exit.scope, calls->outermost->scope))
		call_stack_make_call(calls, exit);
	call_stack_touch(calls);
}

/* Ends the top frame if it has left, and no more is to be heard of it. */
static void task_settle(struct call_builder *builder, struct open_task *task)
{
	struct open_frame *frame = task_top(task);

	if (!frame->calls.outermost) {
		task_pop(builder, task, CALL_RETURNED);
		return;
	}
	if (!frame->has_left || frame_awaits_result(builder, frame) ||
	    frame_awaits_arguments(builder, frame))
		return;
	if (frame_fate(builder, frame, CALL_LEFT) == CALL_RETURNED)
		task_return(builder, task);
	else if (!frame_has_traced_callee(builder, frame))
		task_pop(builder, task, CALL_LEFT);
}

static struct open_frame *arrival_find_frame(struct call_builder *builder, struct arrival *arrival)
{
	const struct path_extension *path = arrival->reading->extension;
	struct open_frame *frame = task_resume(builder, arrival->task, path->frame, MAP_NONE);
	const struct map_machine_function *machine_function =
		map_machine_function(builder->map, arrival->machine_function);

	if (frame)
		return frame;
	frame = task_top(arrival->task);
	/* A probe on the entry may have begun the call. */
	if (!frame || frame->id || frame->machine_function != arrival->machine_function)
		frame = task_push(builder, arrival->task, arrival->machine_function);
	frame->id = path->frame;
	if (builder->context.index->scopes[machine_function->scope].shown)
		call_stack_reach(&frame->calls, machine_function->scope, false)->entered |=
			path->count && path->steps->block == machine_function->blocks.first;
	return frame;
}

static void builder_add_block(struct call_builder *builder, struct arrival *arrival)
{
	const struct path_extension *path = arrival->reading->extension;
	const struct hit *hit = &arrival->reading->hit;
	struct open_frame *frame = arrival_find_frame(builder, arrival);
	guint next = 0;

	if (frame->has_left && !frame_is_own(frame))
		call_stack_end(&frame->calls, CALL_RETURNED);
	for (uint32_t i = 0; i < path->count; i++)
		frame_take_step(builder, frame, arrival, &path->steps[i], &next);
	line_hit_set(&arrival->task->early_arguments, (struct line_hit){ 0 });
	if (!hit->vague && frame_is_own(frame))
		frame->context = frame->calls.outermost->context = hit->context;
	frame->block = path->count ? path->steps[path->count - 1].block : arrival->site->block;
	frame->may_call = path->may_call;
	frame->may_leave = path->may_leave;
	frame->has_left = frame_ends_with(builder, frame, END_RETURNS) ||
			  frame_ends_with(builder, frame, END_TAIL_CALLS);
	frame_leave_block(builder, frame);
	task_settle(builder, arrival->task);
}

/* A line under --filter, or an address. It stands alone unless its function has a call open. */
static void builder_add_point(struct call_builder *builder, struct arrival *arrival)
{
	struct open_frame *frame = task_top(arrival->task);
	bool alone = !frame || frame->machine_function != arrival->machine_function ||
		     !frame_is_own(frame);

	if (alone)
		frame = task_push(builder, arrival->task, arrival->machine_function);
	for (guint i = 0; i < arrival->lines->len; i++) {
		struct line_hit line = arrival_line(arrival, arrival->lines->pdata[i]);

		call_stack_add_line(&frame->calls, &line);
	}
	call_stack_touch(&frame->calls);
	if (alone)
		task_pop(builder, arrival->task, CALL_LEFT);
}

static void builder_add_entry(struct call_builder *builder, struct arrival *arrival,
			      const struct map_statement *statement)
{
	const struct map *map = builder->map;
	const struct call_index *index = builder->context.index;
	uint32_t scope = statement->place.scope;
	struct line_hit line = arrival_line(arrival, statement);
	struct open_frame *frame = task_top(arrival->task);
	struct call *call = frame ? call_stack_find(&frame->calls, scope) : NULL;
	const struct map_block *block = map_block(map, arrival->site->block);
	bool inlined = map_scope(map, scope)->call.scope != MAP_NONE;

	if (call && !call->arguments.statement && frame->block == arrival->site->block) {
		line_hit_set(&call->arguments, line);
		task_settle(builder, arrival->task);
		return;
	}
	if (inlined && index->scopes[scope].has_lines) {
		if (block->site != MAP_NONE &&
		    map_site(map, block->site)->address == arrival->site->address)
			line_hit_set(&arrival->task->early_arguments, line);
		return;
	}
	frame = task_push(builder, arrival->task, arrival->machine_function);
	call = call_stack_reach(&frame->calls, scope, true);
	call->entered = true;
	line_hit_set(&call->arguments, line);
	if (inlined || (!map_block_is_probed(map, block) && !frame_awaits_result(builder, frame)))
		task_pop(builder, arrival->task, CALL_LEFT);
}

/* A block that is a lone return instruction has two probes there, which fire in either order. */
static bool frame_has_block_ahead(const struct call_builder *builder,
				  const struct open_frame *frame, uint64_t address)
{
	if (frame->block == MAP_NONE)
		return false;
	span_each (i, map_block(builder->map, frame->block)->edges) {
		const struct map_block *next =
			map_block(builder->map, map_edge(builder->map, i)->to);

		if (map_block_is_probed(builder->map, next) &&
		    map_site(builder->map, next->site)->address == address)
			return true;
	}
	return false;
}

static void builder_add_return(struct call_builder *builder, struct arrival *arrival)
{
	const struct map_site *site = arrival->site;
	const struct map_statement *statement = map_statement(builder->map, site->statements.first);
	struct open_frame *frame =
		task_resume(builder, arrival->task, 0, arrival->machine_function);

	if (!frame) {
		frame = task_push(builder, arrival->task, arrival->machine_function);
		call_stack_reach(
			&frame->calls,
			map_machine_function(builder->map, arrival->machine_function)->scope,
			false);
	}
	line_hit_set(&frame->calls.outermost->result, arrival_line(arrival, statement));
	call_stack_touch(&frame->calls);
	if (site->flags & SITE_AT_INSTRUCTION &&
	    frame_has_block_ahead(builder, frame, site->address))
		return;
	if (map_site_is_tail_call(site) && !(site->flags & SITE_BEFORE_RETURN))
		task_pop(builder, arrival->task, CALL_LEFT);
	else
		task_return(builder, arrival->task);
}

static void builder_dispatch(struct call_builder *builder, struct arrival *arrival)
{
	const struct map_site *site = arrival->site;
	const struct map_statement *entry = site_entry_statement(builder->map, site);
	uint32_t returns = site->flags & SITE_AT_INSTRUCTION ? arrival->reading->hit.returns : 1;

	if (site->kind == SITE_BLOCK)
		builder_add_block(builder, arrival);
	else if (entry &&
		 site->request == builder->context.index->scopes[entry->place.scope].entry_request)
		builder_add_entry(builder, arrival, entry);
	else if (site->kind == SITE_POINT && arrival->lines->len)
		builder_add_point(builder, arrival);
	else if (site->kind == SITE_RETURN && site->statements.count &&
		 site->request ==
			 builder->context.index->machine_functions[arrival->machine_function]
				 .return_request)
		while (returns-- > 0)
			builder_add_return(builder, arrival);
}

static void builder_tick(struct call_builder *builder, const struct arrival *arrival)
{
	struct open_task *task = arrival->task;
	const struct hit *hit = &arrival->reading->hit;

	/* A filter of the user's on sched_switch may have hidden its return to the CPU. */
	task_switch_in(task, hit->time);
	task->clock.time = hit->time;
	if (machine_function_is_user(builder->map, arrival->machine_function))
		task->clock.user_hits++;
	else
		task->clock.kernel_hits++;
	builder->context.hit = *hit;
	builder->context.now = task->clock;
}

void call_builder_add(struct call_builder *builder, const struct reading *reading,
		      const GPtrArray *lines, const struct stack *stack, uint64_t serial)
{
	const struct map_site *site = map_site(builder->map, reading->hit.site);
	struct open_task *task = builder_task(builder, &reading->hit);
	struct arrival arrival = { .reading = reading,
				   .site = site,
				   .machine_function =
					   map_block(builder->map, site->block)->machine_function,
				   .lines = lines,
				   .stack = stack,
				   .task = task };

	if (task->era != reading->extension->era)
		task_unwind(builder, task, 0, CALL_LOST);
	task->era = reading->extension->era;
	builder->context.serial = serial;
	builder_tick(builder, &arrival);
	if (!reading->extension->outside)
		builder_dispatch(builder, &arrival);
	saved_reading_unref(arrival.saved);
	if (!task->frames->len && !task->early_arguments.statement)
		builder_release_task(builder, task);
	while (builder->context.open_items > builder->context.options.max_open_items) {
		builder_end_task(builder, builder->by_last_hit.head->data, CALL_LOST);
		builder->evictions++;
	}
}

void call_builder_expire(struct call_builder *builder, uint64_t time)
{
	for (GList *link = builder->by_last_hit.head, *next; link; link = next) {
		struct open_task *task = link->data;
		const struct open_frame *top = task_top(task);

		next = link->next;
		if (task->clock.time >= time)
			break;
		if (top && top->has_left && !frame_ends_with(builder, top, END_TAIL_CALLS))
			task_return(builder, task);
		if (!task->frames->len)
			builder_release_task(builder, task);
	}
}

uint64_t call_builder_evictions(const struct call_builder *builder)
{
	return builder->evictions;
}
