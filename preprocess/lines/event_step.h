/* Takes an aligner's hypotheses over one event, or over a stretch that no event shows. */
#pragma once

#include "preprocess/lines/aligner.h"

/* Replaces `now` by the hypotheses after the event with this index. */
void event_step(struct aligner *aligner, uint32_t index);

/* Parts the paths at a select, if all must be about to decide its condition. */
void select_step(struct aligner *aligner, const struct select *select);

/* Moves it on as far as the code after the edge makes certain, while its group is still known. */
void hypothesis_advance(struct aligner *aligner, struct hypothesis *hypothesis, uint32_t edge);

/* Writes down that the path may have entered these of the move finder's states. */
void states_doubt(struct aligner *aligner, const struct hypothesis *of, struct map_span states,
		  uint32_t event, enum certainty certainty);

/* A conditional tail call has no edge for the outcome that leaves, which may be any other. */
void other_outcomes_doubt(struct aligner *aligner, const struct hypothesis *hypothesis);
