/*
 * The kernel's `current`. Recent kernels let a probe fetch $current. On x86 before 6.15, a probe
 * can read the variable of every CPU instead, and the reader takes that of the hit's own.
 */
#pragma once

#include "debuginfo/object.h"
#include "preprocess/values/expression.h"
#include "preprocess/values/term.h"

bool expression_is_of_current(const struct expression *expression, const struct object *object);

/* For how many CPUs it must be fetched: those of this machine, or 0 if one fetch does for all. */
unsigned int current_task_cpus(struct object *kernel);

/* The pointer, as on that CPU. NULL if no probe of this kernel can get it. */
const struct term *current_task_term(struct object *kernel, GPtrArray *pool, unsigned int cpu);
