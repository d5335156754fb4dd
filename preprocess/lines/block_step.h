/* Takes an aligner's hypotheses through a block: from the edges into it to those out of it. */
#pragma once

#include "preprocess/lines/aligner.h"

/* The blocks before it in reverse postorder must have been done in this sweep. */
void block_step(struct aligner *aligner, uint32_t index);
