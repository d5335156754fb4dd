/*
 * What a `return` of a constant tells: which way the caller's test goes if the function is inlined,
 * and else which machine code can be its own. For C and C++.
 */
#pragma once

#include "preprocess/lines/automaton.h"

/* False unless the node returns a constant. */
bool node_read_result(const struct automaton *automaton, const struct automaton_node *node,
		      struct value_range *result);

/* Whether the node is a `return` of nothing but the result of this inlined call. */
bool node_returns_call(const struct automaton *automaton, const struct automaton_node *node,
		       const struct instance *callee);

/* A condition that compares the result of one call with a constant, and does nothing else. */
struct result_test {
	uint32_t condition;
	uint32_t statement; /* its test, if that follows an assignment of the result; or MAP_NONE */
	struct syntax_comparison text;
	int64_t number;
};

/* False unless the instance's caller is such a condition, or such an assignment. */
bool result_test_read(const struct automaton *automaton, const struct instance *callee,
		      struct result_test *test);

/* Whether some result in the range gives the condition this value. */
bool result_test_allows(const struct result_test *test, struct value_range result, bool value);

/* The constant that a block has left for the machine function to return. */
struct block_result {
	int32_t value;
	bool is_known;
};

/*
 * One for each block. A result is known in the last block of a way to the return that has only one,
 * if no branch follows. NULL unless the root's own `return` statements could be told apart by them.
 */
struct block_result *block_results_find(const struct automaton *automaton);

/* Whether a state ends a `return` of the root, or a macro with one, that may give this value. */
bool state_may_return(const struct automaton *automaton, uint32_t state, int32_t value);
