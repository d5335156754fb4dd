/*
 * The callers of a hit. The kernel unwinds its own stacks, into a record that follows the hit. For
 * a program the hit holds the top of the stack, which is unwound here. What an address means comes
 * from a map that has only frames: it is filled in on the traced machine, and rides in the trace.
 */
#pragma once

#include "lib/trace/reader.h"

/* A trace has the frames as the print format of this event of the "ftrace" system, in base64. */
#define STACK_MAP_EVENT "linetrace_frames"

struct caller {
	const char *function, *path, *object; /* each may be "" */
	uint32_t line;
	uint64_t address; /* that it is returned to; 0 if `inlined` */
	uint64_t offset;  /* of that in the function, if there is no line */
	bool inlined;	  /* the function before it is inlined in it */
};

struct stack {
	GArray *callers; /* innermost first */
	const char *cut; /* why there are more that are not known, or NULL */
};

/*
 * Appends the rows for a return address to `frames`, innermost first, or none if it is unknown.
 * `reading` is the hit for an address in a program, and NULL for one in the kernel.
 */
typedef void stack_resolver(void *context, const struct reading *reading, uint64_t address,
			    struct map *frames);

/* Without a `resolver`, it has the frames that the trace carries, and its kernel's symbols. */
struct stacks *stacks_new(stack_resolver *resolver, void *context);
void stacks_free(struct stacks *stacks);

typedef struct stacks Stacks;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Stacks, stacks_free)

/* Whether any site wants the kernel's stack recorded, or a program's. */
bool stacks_are_wanted(const struct map *map, bool user);

/*
 * The callers that the hit itself shows, or NULL if its site wants none. `lines` are from
 * path_tracker_lines(), and a hit without any has no stack; NULL gives it one anyway. Each result
 * lasts until the next call.
 */
const struct stack *stacks_of_hit(struct stacks *stacks, const struct reading *reading,
				  const GPtrArray *lines);

/*
 * The rest of them, if the record is the kernel's stack for the latest hit on its CPU, else NULL.
 * With `joined`, they are added to those of that hit, which must be the latest result.
 */
const struct stack *stacks_of_record(struct stacks *stacks, struct tep_event *event,
				     struct tep_record *record, bool joined);

/* All that the resolver has added. */
const struct map *stacks_frames(const struct stacks *stacks);

/* Appends a newline and a row of text for each caller. `stack` may be NULL. */
void stack_format(GString *out, const struct stack *stack);
