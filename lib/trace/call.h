/*
 * One call of a function: its entry, the lines that it ran, its callees, its result and its
 * duration. call_builder.h makes these from hits. The tree, the times, the divergence and --when
 * are all views or filters of them.
 *
 * A call refers to its map and to the formats of its events, so the reader must outlive it.
 */
#pragma once

#include "lib/trace/stack.h"

/* A reading of one task's clocks, or the difference between two. Times are in nanoseconds. */
struct task_clock {
	uint64_t time;
	uint64_t asleep, preempted;	 /* the parts of it that the task was off the CPU */
	uint32_t kernel_hits, user_hits; /* each has added a probe's overhead; they wrap round */
};

struct task_clock task_clock_since(const struct task_clock *now, const struct task_clock *then);
void task_clock_add(struct task_clock *sum, const struct task_clock *more);

/* A hit with a copy of its record, from which its values can be read later. Reference-counted. */
struct saved_reading {
	struct reading reading; /* without its tracker and path */
	struct tep_record record;
	struct stack stack; /* `callers` is NULL if it has none */
	char data[];
};

struct saved_reading *saved_reading_new(const struct reading *reading, const struct stack *stack);
struct saved_reading *saved_reading_ref(struct saved_reading *saved);
void saved_reading_unref(struct saved_reading *saved);

/* A statement that ran, and the hit that showed it. */
struct line_hit {
	const struct map_statement *statement; /* NULL if there is none */
	struct saved_reading *saved;	       /* NULL if it has neither values nor a stack */
	bool has_stack; /* it is the hit's last line, which shows the callers */
	uint32_t site;
	int cpu;
	uint64_t time;
};

enum call_item_kind {
	ITEM_LINE,
	ITEM_RESUMED, /* a line that began earlier goes on, to make a call */
	ITEM_CALLEE,  /* called by the latest line, or inlined in it */
	ITEM_BRANCH,  /* a conditional branch or a jump table chose an edge */
	ITEM_OMITTED, /* items were dropped here to bound memory */
};

struct call_item {
	enum call_item_kind kind;
	struct map_place place; /* of a line or a branch, in the call's own function */
	union {
		struct line_hit line; /* a resumed line has only `time` */
		struct call *callee;
		uint32_t edge;
		uint64_t omitted;
	};
};

enum call_end {
	CALL_OPEN,
	CALL_RETURNED,
	CALL_LEFT,	 /* it left the traced code, by a tail call for one, and may have gone on */
	CALL_ABANDONED,	 /* no return was seen, as after an exception or longjmp */
	CALL_LOST,	 /* events were lost, or the builder had no room for it */
	CALL_UNFINISHED, /* the trace ended first */
};

struct call {
	const struct map *map;
	uint32_t scope;	      /* the copy of the function */
	struct call *caller;  /* NULL for an outermost call; valid only until this one has ended */
	unsigned int nesting; /* how many calls enclose it */
	int pid, cpu;	      /* at its start */
	enum context context;
	const char *via; /* the untraced function that its caller called to reach it, or NULL */
	bool inlined;
	bool named;   /* a SPEC names it: it is neither a helper nor traced only for --follow */
	bool entered; /* its start was seen */
	bool lacks_result; /* its return is probed, but that hit was missed */
	bool shown;	   /* for views that must not show it twice */
	enum call_end end;

	struct line_hit arguments;  /* of a probe on the entry */
	struct line_hit first_line; /* the line that runs on entry */
	struct line_hit result;
	GArray *items; /* struct call_item, in the order they ran */

	struct task_clock start, finish;    /* at its first and last hits */
	uint64_t first_serial, last_serial; /* of those hits, as call_builder_add() was told */
	uint64_t weight;		    /* its items, with those of its callees */

	/* The line that is running, while the call is open. */
	struct map_place line;
	struct task_clock line_start, line_callees;
	bool line_is_resumed, line_calls;
};

/* A call starts with one reference. */
struct call *call_new(const struct map *map, uint32_t scope);
struct call *call_ref(struct call *call);
void call_unref(struct call *call);

void call_item_clear(struct call_item *item);

const struct map_function *call_function(const struct call *call);
struct task_clock call_duration(const struct call *call);

/* What value.h and line_format.h take for one of the call's lines. `scratch` may hold it. */
const struct reading *call_reading(const struct call *call, const struct line_hit *line,
				   struct reading *scratch);

/* The value that is $retval, or NULL. */
const struct map_value *call_result_value(const struct call *call);

/* What a call returned, with the differences that seldom matter left out. */
enum result_class {
	RESULT_UNKNOWN,
	RESULT_ERROR,	/* a negative errno, or an error pointer */
	RESULT_ZERO,	/* or NULL, or false */
	RESULT_NONZERO, /* anything else */
};

/* Sets *error_number for RESULT_ERROR, and clears it otherwise. */
enum result_class call_result_class(const struct call *call, int *error_number);

/* Appends "FUNCTION(NAME=VALUE, ...)", with the arguments that were fetched. */
void call_format_entry(GString *out, const struct call *call);

/* Appends its result, or tells that it has none. */
bool call_format_result(GString *out, const struct call *call);

/* Why it has no return, such as "unfinished when the trace ended", or NULL if it has one. */
const char *call_end_reason(const struct call *call);
