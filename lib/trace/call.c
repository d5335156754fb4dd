#include "lib/trace/call.h"

#include <string.h>

#include "lib/map/formula.h"
#include "lib/trace/line_format.h"
#include "lib/trace/value.h"
#include "lib/util/text.h"

/* A damaged trace can run its clock backwards. */
static uint64_t difference(uint64_t now, uint64_t then)
{
	return now > then ? now - then : 0;
}

struct task_clock task_clock_since(const struct task_clock *now, const struct task_clock *then)
{
	return (struct task_clock){ .time = difference(now->time, then->time),
				    .asleep = difference(now->asleep, then->asleep),
				    .preempted = difference(now->preempted, then->preempted),
				    .kernel_hits = now->kernel_hits - then->kernel_hits,
				    .user_hits = now->user_hits - then->user_hits };
}

void task_clock_add(struct task_clock *sum, const struct task_clock *more)
{
	sum->time += more->time;
	sum->asleep += more->asleep;
	sum->preempted += more->preempted;
	sum->kernel_hits += more->kernel_hits;
	sum->user_hits += more->user_hits;
}

struct saved_reading *saved_reading_new(const struct reading *reading, const struct stack *stack)
{
	struct saved_reading *saved = g_rc_box_alloc(sizeof(*saved) + reading->record->size);

	*saved = (struct saved_reading){ .reading = *reading,
					 .record = { .ts = reading->record->ts,
						     .size = reading->record->size,
						     .cpu = reading->record->cpu,
						     .data = saved->data } };
	memcpy(saved->data, reading->record->data, reading->record->size);
	saved->reading.record = &saved->record;
	saved->reading.tracker = NULL;
	saved->reading.extension = NULL;
	if (stack)
		saved->stack = (struct stack){ .callers = g_array_copy(stack->callers),
					       .cut = stack->cut };
	return saved;
}

struct saved_reading *saved_reading_ref(struct saved_reading *saved)
{
	return saved ? g_rc_box_acquire(saved) : NULL;
}

static void saved_reading_clear(void *data)
{
	struct saved_reading *saved = data;

	g_clear_pointer(&saved->stack.callers, g_array_unref);
}

void saved_reading_unref(struct saved_reading *saved)
{
	if (saved)
		g_rc_box_release_full(saved, saved_reading_clear);
}

struct call *call_new(const struct map *map, uint32_t scope)
{
	struct call *call = g_rc_box_new0(struct call);

	call->map = map;
	call->scope = scope;
	call->items = array_new(struct call_item);
	call->line.file = MAP_NONE;
	return call;
}

struct call *call_ref(struct call *call)
{
	return g_rc_box_acquire(call);
}

void call_item_clear(struct call_item *item)
{
	if (item->kind == ITEM_LINE)
		saved_reading_unref(item->line.saved);
	else if (item->kind == ITEM_CALLEE)
		call_unref(item->callee);
}

static void call_clear(void *data)
{
	struct call *call = data;

	array_each (struct call_item, item, call->items)
		call_item_clear(item);
	g_array_unref(call->items);
	saved_reading_unref(call->arguments.saved);
	saved_reading_unref(call->first_line.saved);
	saved_reading_unref(call->result.saved);
}

void call_unref(struct call *call)
{
	if (call)
		g_rc_box_release_full(call, call_clear);
}

const struct map_function *call_function(const struct call *call)
{
	return map_scope_function(call->map, call->scope);
}

struct task_clock call_duration(const struct call *call)
{
	return task_clock_since(&call->finish, &call->start);
}

const struct reading *call_reading(const struct call *call, const struct line_hit *line,
				   struct reading *scratch)
{
	if (line->saved)
		return &line->saved->reading;
	*scratch = (struct reading){ .map = call->map,
				     .hit = { .site = line->site,
					      .pid = call->pid,
					      .cpu = line->cpu,
					      .context = call->context,
					      .time = line->time } };
	return scratch;
}

const struct map_value *call_result_value(const struct call *call)
{
	if (!call->result.saved)
		return NULL;
	span_each (i, call->result.statement->values)
		if (value_is_result(call->map, map_site(call->map, call->result.site),
				    map_value(call->map, i)))
			return map_value(call->map, i);
	return NULL;
}

enum result_class call_result_class(const struct call *call, int *error_number)
{
	const struct map_value *value = call_result_value(call);
	uint64_t number;

	*error_number = 0;
	if (!value || value->type == MAP_NONE || *value->absence ||
	    !value_read_number(&call->result.saved->reading, value, &number))
		return RESULT_UNKNOWN;

	const struct map_type *type = map_type(call->map, value->type);

	number = bits_extend(number, type->bits, type->flags & TYPE_SIGNED);
	if (!(type->flags & TYPE_ERRNO) || number < (uint64_t)-VALUE_MAX_ERRNO)
		return number ? RESULT_NONZERO : RESULT_ZERO;
	*error_number = (int)-number;
	return RESULT_ERROR;
}

void call_format_entry(GString *out, const struct call *call)
{
	const struct line_hit *entry = &call->arguments;

	text_append_printable(out, call_function(call)->name);
	if (entry->saved)
		line_format_arguments(out, &(struct line_style){ 0 }, &entry->saved->reading,
				      entry->statement);
	else
		g_string_append(out, "()");
}

bool call_format_result(GString *out, const struct call *call)
{
	const struct map_value *value = call_result_value(call);

	if (value)
		value_append_text(out, &call->result.saved->reading, call->result.statement, value);
	return value;
}

const char *call_end_reason(const struct call *call)
{
	static const char *const reasons[] = {
		[CALL_ABANDONED] = "no return was seen",
		[CALL_LOST] = "the rest was lost",
		[CALL_UNFINISHED] = "unfinished when the trace ended",
	};

	return reasons[call->end];
}
