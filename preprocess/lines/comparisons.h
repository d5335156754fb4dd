/* What a condition's text compares, and whether a machine's comparison is of the same thing. */
#pragma once

#include "preprocess/code/decision_tree.h"
#include "preprocess/lines/automaton_input.h"

enum subject {
	SUBJECT_OTHER,
	SUBJECT_RESULT, /* of a call */
	SUBJECT_MEMBER, /* or an element */
	SUBJECT_VARIABLE,
};

struct comparison {
	struct syntax_comparison text;
	enum subject subject;		/* on the left */
	enum subject other;		/* on the right, unless it `has_number` */
	const struct syntax_call *call; /* of SUBJECT_RESULT */
	bool has_number;		/* a bare value is compared with 0 */
	struct map_span mask; /* if it has tokens, the left is the subject `&` this constant */
	int64_t number;
};

static inline bool number_may_be_boolean(int64_t number)
{
	return number == 0 || number == 1;
}

/* False if the left side is SUBJECT_OTHER, though the rest is read even then. */
bool comparison_read(const struct automaton *automaton, const struct automaton_node *node,
		     struct comparison *comparison);

/* Whether the comparison is of a masked value with 0, and the operation may test that mask. */
bool operation_tests_mask(const struct automaton *automaton, const struct operation *test,
			  const struct automaton_node *node, const struct comparison *comparison);

/*
 * Whether the flags that an instruction uses come from a mask, though the text compares with a
 * number. A mask may happen to part that number from its neighbours just as the comparison does.
 */
bool setter_only_masks(const struct observed_code *code, uint32_t user,
		       const struct comparison *comparison);

/* The call whose result the origin is, or NULL. */
const struct event *origin_call(const struct events *events, const struct value_origin *origin);

/* Whether DWARF puts the variable that the node's token names at the origin. */
bool origin_is_variable(const struct events *events, const struct value_origin *origin,
			const struct automaton_node *node, uint32_t token);

/* Whether a call of `callee`, or an indirect one if that is NULL, is the node's call in the text.
 */
bool call_is_subject(const struct automaton *automaton, const char *callee,
		     const struct automaton_node *node, const struct syntax_call *text);

/* Whether the origin is in memory off the stack. */
bool origin_is_member(const struct events *events, const struct value_origin *origin);

/* Whether it is likely to hold the subject of a comparison with a number. */
bool origin_is_subject(const struct events *events, const struct value_origin *origin,
		       const struct automaton_node *node, const struct comparison *comparison);
