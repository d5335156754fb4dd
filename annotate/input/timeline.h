/* Prints a trace as a row for each line or branch, in time order. */
#pragma once

#include "annotate/input/input.h"

trace_view timeline_print;
