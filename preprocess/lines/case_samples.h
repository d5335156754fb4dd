/* Chooses the values that tell the outcomes of a switch apart. */
#pragma once

#include "preprocess/lines/automaton.h"

/* A value that is tried, and the position of its outcome among those of the switch. */
struct case_sample {
	int64_t value;
	uint32_t outcome;
	bool is_default;
};

/* The ends of each label's range, and their neighbours. NULL unless all the labels are known. */
GArray *case_samples_choose(const struct automaton *automaton, const struct automaton_node *node);

/* How many low bits all the labels share. A compiler leaves those out of a table's index. */
uint8_t case_samples_shared_bits(const GArray *samples);

/* The position of the outcome that one value takes. MAP_NONE unless all the labels are known. */
uint32_t case_outcome_find(const struct automaton *automaton, const struct automaton_node *node,
			   int64_t value);
