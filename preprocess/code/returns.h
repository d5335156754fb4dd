/* Which functions a return probe would break. */
#pragma once

#include "preprocess/code/disassembler.h"

/* Why the routine must have no return probe though its entry can be probed, or NULL. */
const char *return_hazard(const struct disassembly *disassembly);
