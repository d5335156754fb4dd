/*
 * Plans how to see which edge a path took into a join: by pointing its branch at a trap, or by
 * elimination.
 */
#pragma once

#include "record/count/ptrace/plan_builder.h"

/* All other breakpoints must have been added. It leaves them settled. */
void edge_breakpoints_add(struct plan_builder builder);
