/*
 * The open calls of one machine frame, for call_builder.c: the function's own, and those of the
 * functions that are inlined in it.
 */
#pragma once

#include "lib/trace/call_builder.h"
#include "lib/trace/call_index.h"

/* What all frames of a builder share. */
struct call_context {
	struct call_builder_options options;
	struct call_index *index;
	uint64_t open_items; /* in all open calls, which count too */

	/* The latest hit. */
	struct hit hit;
	struct task_clock now;
	uint64_t serial;
};

struct call_stack {
	struct call_context *context;
	struct call *caller;	/* of the outermost; it is in another frame, or NULL */
	const char *via;	/* as in struct call */
	struct call *outermost; /* these two are NULL while no call is open */
	struct call *innermost;
};

/*
 * Makes the call of a shown scope the innermost, by ending the calls that are inlined in it or by
 * beginning it and those around it. With `enters`, an inlined call that has run a line starts anew.
 */
struct call *call_stack_reach(struct call_stack *stack, uint32_t scope, bool enters);

/* The open call of that scope, or NULL. */
struct call *call_stack_find(const struct call_stack *stack, uint32_t scope);

/* Takes a reference to the line's saved reading. */
void call_stack_add_line(struct call_stack *stack, const struct line_hit *line);

/* The line at `place`, from call_index_lift(), makes a call. It is resumed if another is running.
 */
void call_stack_make_call(struct call_stack *stack, struct map_place place);

void call_stack_add_branch(struct call_stack *stack, struct map_place place, uint32_t edge);

/* The latest hit shows that the open calls have lasted until now. */
void call_stack_touch(struct call_stack *stack);

/* Ends all its calls, at the time that they were last touched. */
void call_stack_end(struct call_stack *stack, enum call_end end);
