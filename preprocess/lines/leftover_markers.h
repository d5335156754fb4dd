/* Finds the markers that GCC keeps for an arm which it has made unconditional, or dropped. */
#pragma once

#include "preprocess/lines/automaton_input.h"

/*
 * No jump threading can know what a call returns, so the markers between a test's call and a branch
 * on it prove nothing.
 */
void dropped_test_markers_discount(struct events *events, uint32_t block, const struct event *call);

/*
 * Nor do those that follow the only marker of a test with no branch. Jump threading puts an arm's
 * marker there too, but copies the test's for each path.
 */
void flattened_arms_discount(struct events *events, uint32_t block);
