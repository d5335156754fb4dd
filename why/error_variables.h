/*
 * Finds where a call of a library last set errno, and a global of its own that is named for an
 * error. It needs a recording of every instruction.
 */
#pragma once

#include "why/finding.h"

/* Appends a struct error_variable for each, with no `cause` yet. */
void error_variables_find(struct kernel_code *code, const GArray *events, GArray *variables);
