/* Reads a subprogram's rows of the line table, and works out which inlined copy each is in. */
#pragma once

#include "debuginfo/function_info.h"

/* Fills in debuginfo->rows and debuginfo->has_markers. The ranges and scopes must have been read.
 */
void rows_read(struct function_info *debuginfo);
