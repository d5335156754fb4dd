/*
 * The conditions that compare one value with constants, one after another, as in `c == 'a' ||
 * c == 'b'` or a chain of `else if`. A compiler treats them as a switch: it reorders them, and
 * makes ranges, masks and tables of them. So its branches are not taken in turn.
 */
#pragma once

#include "preprocess/lines/automaton.h"

/* So that a set of samples is one word. */
#define MAX_CHAIN_SAMPLES 64

/* A value at or beside a constant, and the way that it takes through the conditions. */
struct chain_sample {
	int64_t value;
	bool is_nontrivial_constant; /* it is a constant of the text, other than 0 and 1 */
	struct map_span path; /* in `states`: from the first condition's outcome to the last's */
};

struct comparison_chain {
	GArray *conditions; /* uint32_t nodes, the first first */
	GArray *samples;    /* in order of value */
	GArray *states;
};

/* The chain that starts at this node, or NULL unless it has several conditions. */
struct comparison_chain *comparison_chain_new(const struct automaton *automaton, uint32_t node);
void comparison_chain_free(struct comparison_chain *chain);

typedef struct comparison_chain ComparisonChain;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ComparisonChain, comparison_chain_free)

static inline const struct chain_sample *chain_sample_at(const struct comparison_chain *chain,
							 uint32_t index)
{
	return &g_array_index(chain->samples, struct chain_sample, index);
}
