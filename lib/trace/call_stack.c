#include "lib/trace/call_stack.h"

/* An open call takes about as much memory as this many items. */
#define ITEMS_PER_CALL 8
/* Views recurse into callees. One that is deeper than this is reported as an outermost call. */
#define MAX_NESTING 1024

static uint64_t item_weight(const struct call_item *item)
{
	return item->kind == ITEM_CALLEE ? ITEMS_PER_CALL + item->callee->weight : 1;
}

/* Keeps the first quarter of what is allowed, and the latest half, which shows how it ended. */
static void call_trim(struct call_context *context, struct call *call)
{
	struct call_item *items = &g_array_index(call->items, struct call_item, 0);
	uint64_t limit = context->options.max_items, head = 0, dropped = 0, omitted = 0;
	guint first = 0, end;

	while (items[first].kind != ITEM_OMITTED && head + item_weight(&items[first]) <= limit / 4)
		head += item_weight(&items[first++]);
	for (end = first; end + 1 < call->items->len && call->weight - dropped > head + limit / 2;
	     end++) {
		dropped += item_weight(&items[end]);
		omitted += items[end].kind == ITEM_OMITTED ? items[end].omitted
							   : items[end].kind != ITEM_BRANCH;
		call_item_clear(&items[end]);
	}
	if (end == first)
		return;
	items[first] = (struct call_item){ .kind = ITEM_OMITTED, .omitted = omitted };
	g_array_remove_range(call->items, first + 1, end - first - 1);
	call->weight -= dropped - 1;
	context->open_items -= dropped - 1;
}

/* Takes the item's references. */
static void call_append(struct call_context *context, struct call *call, struct call_item *item)
{
	if (!context->options.max_items) {
		call_item_clear(item);
		return;
	}
	call->weight += item_weight(item);
	context->open_items += item_weight(item);
	g_array_append_vals(call->items, item, 1);
	if (call->weight > context->options.max_items)
		call_trim(context, call);
}

static void call_end_line(const struct call_context *context, const struct call *call,
			  const struct task_clock *now)
{
	if (call->line.file == MAP_NONE || !context->options.line_ended)
		return;

	struct line_run run = { .place = call->line,
				.total = task_clock_since(now, &call->line_start),
				.resumed = call->line_is_resumed,
				.calls = call->line_calls };

	run.self = task_clock_since(&run.total, &call->line_callees);
	context->options.line_ended(context->options.context, call, &run);
}

static void call_begin_line(struct call_context *context, struct call *call, struct map_place place,
			    bool resumed)
{
	call_end_line(context, call, &context->now);
	call->line = place;
	call->line_is_resumed = resumed;
	call->line_calls = false;
	call->line_start = context->now;
	call->line_callees = (struct task_clock){ 0 };
}

static void call_resume_line(struct call_context *context, struct call *call,
			     struct map_place place)
{
	if (place.file == MAP_NONE || !place.line ||
	    (place.file == call->line.file && place.line == call->line.line))
		return;
	call_begin_line(context, call, place, true);
	call_append(context, call,
		    &(struct call_item){
			    .kind = ITEM_RESUMED, .place = place, .line.time = context->now.time });
}

static void call_touch(struct call *call, const struct task_clock *clock, uint64_t serial)
{
	if (serial < call->last_serial)
		return;
	call->finish = *clock;
	call->last_serial = serial;
}

void call_stack_touch(struct call_stack *stack)
{
	if (stack->innermost)
		call_touch(stack->innermost, &stack->context->now, stack->context->serial);
}

static void stack_pop(struct call_stack *stack, enum call_end end)
{
	struct call_context *context = stack->context;
	struct call *call = stack->innermost, *caller = call->caller;

	if (call == stack->outermost)
		stack->outermost = NULL;
	stack->innermost = stack->outermost ? caller : NULL;
	call->end = end;
	call_end_line(context, call, &call->finish);
	context->open_items -= ITEMS_PER_CALL + call->weight;
	/* Its first hits may not have shown that it is an interrupt. */
	if (!call->inlined && caller && call->context > caller->context)
		call->caller = caller = NULL;
	if (context->options.call_ended)
		context->options.call_ended(context->options.context, call);
	if (!caller) {
		call_unref(call);
		return;
	}

	struct task_clock duration = call_duration(call);

	call_touch(caller, &call->finish, call->last_serial);
	task_clock_add(&caller->line_callees, &duration);
	call_append(context, caller, &(struct call_item){ .kind = ITEM_CALLEE, .callee = call });
}

void call_stack_end(struct call_stack *stack, enum call_end end)
{
	while (stack->innermost)
		stack_pop(stack, end);
}

static void stack_push(struct call_stack *stack, uint32_t scope)
{
	struct call_context *context = stack->context;
	const struct map *map = context->index->map;
	struct call *call = call_new(map, scope), *caller = stack->innermost ?: stack->caller;

	if (caller && caller->nesting < MAX_NESTING) {
		call->caller = caller;
		call->nesting = caller->nesting + 1;
	} else {
		/* An inlined call cannot do without its caller. */
		call->caller = stack->innermost;
		call->nesting = stack->innermost ? caller->nesting : 0;
	}
	call->via = stack->innermost ? NULL : stack->via;
	call->pid = context->hit.pid;
	call->cpu = context->hit.cpu;
	call->context = context->hit.context;
	call->inlined = map_scope(map, scope)->call.scope != MAP_NONE;
	call->named = context->index->scopes[scope].named;
	call->start = call->finish = context->now;
	call->first_serial = call->last_serial = context->serial;
	context->open_items += ITEMS_PER_CALL;
	stack->innermost = call;
	stack->outermost = stack->outermost ?: call;
}

struct call *call_stack_find(const struct call_stack *stack, uint32_t scope)
{
	struct call *call = stack->innermost;

	while (call && call->scope != scope)
		call = call == stack->outermost ? NULL : call->caller;
	return call;
}

static void stack_return_from_innermost(struct call_stack *stack)
{
	call_stack_touch(stack);
	stack_pop(stack, CALL_RETURNED);
}

struct call *call_stack_reach(struct call_stack *stack, uint32_t scope, bool enters)
{
	const struct call_index *index = stack->context->index;
	struct call *call = call_stack_find(stack, scope);

	if (call && !(enters && call->inlined && call->line.file != MAP_NONE)) {
		while (stack->innermost && stack->innermost != call)
			stack_return_from_innermost(stack);
		call->entered |= enters && call->inlined;
		return call;
	}

	struct map_place site = call_index_lift(index, map_scope(index->map, scope)->call);

	if (site.scope != MAP_NONE)
		call_resume_line(stack->context, call_stack_reach(stack, site.scope, false), site);
	while (site.scope == MAP_NONE && stack->innermost)
		stack_return_from_innermost(stack);
	stack_push(stack, scope);
	stack->innermost->entered = enters && stack->innermost->inlined;
	return stack->innermost;
}

void call_stack_add_line(struct call_stack *stack, const struct line_hit *line)
{
	const struct map_statement *statement = line->statement;
	bool enters = statement->flags & STATEMENT_ENTERS;
	struct call *call = call_stack_reach(stack, statement->place.scope, enters);

	if (enters && !call->first_line.statement) {
		call->first_line = *line;
		saved_reading_ref(line->saved);
	}
	call_begin_line(stack->context, call, statement->place,
			statement->flags & STATEMENT_CONTINUES);
	saved_reading_ref(line->saved);
	call_append(
		stack->context, call,
		&(struct call_item){ .kind = ITEM_LINE, .place = statement->place, .line = *line });
}

void call_stack_make_call(struct call_stack *stack, struct map_place place)
{
	struct call *call = call_stack_reach(stack, place.scope, false);

	call_resume_line(stack->context, call, place);
	for (; call; call = call == stack->outermost ? NULL : call->caller)
		call->line_calls = true;
}

void call_stack_add_branch(struct call_stack *stack, struct map_place place, uint32_t edge)
{
	const struct map *map = stack->context->index->map;

	while (place.scope != MAP_NONE && !call_stack_find(stack, place.scope))
		place = map_scope(map, place.scope)->call;
	if (place.scope != MAP_NONE)
		call_append(
			stack->context, call_stack_reach(stack, place.scope, false),
			&(struct call_item){ .kind = ITEM_BRANCH, .place = place, .edge = edge });
}
