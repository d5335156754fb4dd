/* A machine function that is to be planned, and what the SPECs ask of it. */
#pragma once

#include "preprocess/machine_function.h"
#include "preprocess/selection.h"

struct target {
	struct match match; /* one of those that found it */
	struct machine_function *function;
	const struct function_info *debuginfo;
	GArray *selections;
};
