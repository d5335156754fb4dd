/* For --stacks: finds the object and line behind each caller's address, on the traced machine. */
#pragma once

#include "debuginfo/finder.h"
#include "lib/trace/stack.h"

/* Call it before the probes are armed. NULL if no site wants a stack. */
struct stack_resolver *stack_resolver_new(const struct map *map,
					  const struct finder_options *options);
void stack_resolver_free(struct stack_resolver *resolver);

typedef struct stack_resolver StackResolver;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StackResolver, stack_resolver_free)

/* The stacks that it resolves, which it owns. NULL for a NULL resolver. */
struct stacks *stack_resolver_stacks(const struct stack_resolver *resolver);

/*
 * It remembers the mappings of every process, so a long run calls one of these about once a second.
 * The first forgets those that exited before `time` (CLOCK_MONOTONIC, in nanoseconds), once all
 * earlier hits are resolved. The second forgets those that exited without mapping a probed file.
 * Both accept NULL.
 */
void stack_resolver_forget_before(struct stack_resolver *resolver, uint64_t time);
void stack_resolver_forget_unprobed(struct stack_resolver *resolver);

/* Stops following processes, and ends its threads. It can still resolve the run's addresses. */
void stack_resolver_stop(struct stack_resolver *resolver);
