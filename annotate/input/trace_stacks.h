/* For `record --stacks`: reads a finished trace, and appends the lines of its callers to it. */
#pragma once

#include "record/stack_resolver.h"

/* A failure costs only a notice. It does nothing if `resolver` is NULL. `path` may be NULL. */
void trace_add_stack_lines(struct stack_resolver *resolver, const char *path);
