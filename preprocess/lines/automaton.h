/*
 * The statement graph of one copy of a function as an automaton, with the graphs of the functions
 * that are inlined in it spliced in at their calls. A state is a point in the source's control
 * flow. Entering one has a cost unless the machine code shows it: see costs.h.
 */
#pragma once

#include "preprocess/lines/observations.h"
#include "preprocess/lines/parsed_functions.h"

/* A function in the automaton. The scopes that are copies of one call share it. */
struct instance {
	const struct parsed_function *function;
	const char *name;
	uint32_t scope;	     /* the first of them */
	uint32_t first_node; /* the nodes of its graph follow, in their order */
	uint32_t caller;     /* a node, or MAP_NONE for the root */
	uint32_t next_sibling;
	const struct syntax_call *call;
	uint32_t first_event; /* its first marker, call or branch, or MAP_NONE */
	bool has_markers;
	bool is_called_too; /* its caller also has a call instruction for it */
	bool calls_tail;    /* it is the head of a function that GCC split */
};

/* What the machine function's code has of a node. */
enum node_evidence {
	HAS_MARKER = 1 << 0,
	HAS_CODE = 1 << 1,
	HAS_CALL = 1 << 2,
	HAS_BRANCH = 1 << 3,
	HAS_OWN_BRANCH = 1 << 4, /* one that is not in an inlined helper */
	HAS_SPECULATED = 1 << 5, /* an instruction that may run without it */
	HAS_EVIDENCE = (1 << 6) - 1,
	HAS_SEVERAL_CALLS = 1 << 10,
	IS_MERGED =
		1 << 11, /* a condition whose branch, if it has one, cannot be told from others */
	/* The rest is found by aligning. */
	USES_CODE = 1 << 6,   /* a path accounts for one of its instructions */
	USES_BRANCH = 1 << 7, /* a path takes a branch to be its */
	USES_NAMED_CALL = 1 << 8,
	LOOP_IS_INEXACT = 1 << 9, /* the machine's rounds are not the source's */
};

/* What a condition or a branch compares with zero. */
enum zero_test {
	ZERO_TEST_NONE,
	ZERO_TEST_OF_MEMBER,
	ZERO_TEST_OF_RESULT,
};

struct automaton_node {
	const struct syntax_node *syntax;
	const struct node_facts *facts;
	uint32_t instance, first_child;
	/*
	 * Its states, which are numbered in a row: before it, begun, and then one after each
	 * inlined call and one after its own code. A node without text has just one.
	 */
	uint32_t before, after_code, last;
	struct map_span outcomes; /* states, one for each way that it can decide */
	uint32_t decides_for;	  /* the node whose outcomes follow this one, which may be itself */
	uint32_t
		combined_with; /* of a test: the last of those that share its branches, or itself */
	uint32_t first_call_event;
	uint32_t matched_calls;	   /* bit N: its Nth call in the text is known to be a function's */
	const char *key_call;	   /* a function that it calls exactly once each time, or NULL */
	struct value_range result; /* of a `return` of the root, if it `has_result` */
	uint16_t evidence;
	int32_t error_code;   /* that its text names, or 0: see error_codes.h */
	enum zero_test tests; /* known only if some branch needs it: see branch_polarity.h */
	const struct syntax_call *tested_call;
	bool is_true_at_zero;
	bool has_result;
	bool has_indirect_call;
	bool has_unseen_call;  /* its text calls a name that no instruction or inlined scope has */
	bool has_known_cases;  /* of a switch: each of its branches has struct case_edges */
	bool may_jump;	       /* a macro in it is likely enough to */
	bool hides_nothing;    /* all that it calls are known macros that neither branch nor jump */
	bool needs_one_branch; /* it is a condition that hides no others, and gives no trip count */
	bool has_macro;	       /* and that may be a macro's */
};

enum state_role {
	STATE_BETWEEN, /* no code runs in it */
	STATE_BEGUN,   /* entering it is one run of its node */
	STATE_INSIDE,
	STATE_OUTCOME, /* of a switch, a loop over a range, or Rust's `?` */
	STATE_TRUE,
	STATE_FALSE,
	STATE_HIDDEN_JUMP,
};

struct automaton_state {
	uint32_t node; /* MAP_NONE outside all instances */
	uint8_t role;
	uint8_t cost;
	bool reached;	   /* by some path so far */
	bool is_sure;	   /* a visit says so for certain */
	bool is_ruled_out; /* an outcome that cannot happen: see constant_variables.h */
	bool is_untaken;   /* an outcome that no path took at first, though its test ran */
};

/* Before the root, and after it too if it is inlined. */
#define STATE_OUTSIDE 0
/* After an exception or another jump that has no edge. */
#define STATE_UNKNOWN 1

struct automaton {
	const struct observed_code *code;
	GArray *instances, *nodes, *states;
	GHashTable *instance_of; /* from a scope to its instance plus 1 */
	uint32_t start, end;	 /* states */
	bool has_untaken;	 /* some outcome `is_untaken` */
	/* It is part of a function too large to align, and cannot see code merged across parts. */
	bool is_part;
	bool is_one_block; /* all the code of an inlined root is in one, so none was moved out of it
			    */
	struct digraph flow;
	struct digraph backflow; /* for post-dominators; built when first needed */
};

/* Starts with the root alone. */
void automaton_init(struct automaton *automaton, const struct observed_code *code, uint32_t scope,
		    const struct parsed_function *function);
void automaton_clear(struct automaton *automaton);

/* Adds a scope whose parent is in the automaton. False if the parent's text has no such call. */
bool automaton_splice(struct automaton *automaton, uint32_t scope,
		      const struct parsed_function *function);

/* The instance of a scope, or MAP_NONE. */
static inline uint32_t automaton_instance_of(const struct automaton *automaton, uint32_t scope)
{
	return GPOINTER_TO_UINT(
		       g_hash_table_lookup(automaton->instance_of, GUINT_TO_POINTER(scope))) -
	       1;
}

static inline struct instance *instance_at(const struct automaton *automaton, uint32_t index)
{
	return &g_array_index(automaton->instances, struct instance, index);
}

static inline struct automaton_node *node_at(const struct automaton *automaton, uint32_t index)
{
	return &g_array_index(automaton->nodes, struct automaton_node, index);
}

/* The node with this index in the graph of the same instance. */
static inline const struct automaton_node *
node_in(const struct automaton *automaton, const struct automaton_node *sibling, uint32_t index)
{
	return node_at(automaton, instance_at(automaton, sibling->instance)->first_node + index);
}

static inline struct automaton_state *state_at(const struct automaton *automaton, uint32_t index)
{
	return &g_array_index(automaton->states, struct automaton_state, index);
}

static inline bool state_is_outcome(const struct automaton_state *state)
{
	return state->role >= STATE_OUTCOME && state->role <= STATE_FALSE;
}

static inline bool arc_goes_back(const struct automaton *automaton, uint32_t from, uint32_t to)
{
	return automaton->flow.order[to] <= automaton->flow.order[from];
}

/* The state that follows this one, if there is just one and it closes no loop; or MAP_NONE. */
static inline uint32_t state_straight_on(const struct automaton *automaton, uint32_t state)
{
	struct map_span next = automaton->flow.next[state];

	return next.count == 1 && !arc_goes_back(automaton, state,
						 automaton->flow.neighbours[next.first])
		       ? automaton->flow.neighbours[next.first]
		       : MAP_NONE;
}

static inline uint32_t node_begun(const struct automaton_node *node)
{
	return MIN(node->before + 1, node->last);
}

static inline const struct statement_graph *node_graph(const struct automaton *automaton,
						       const struct automaton_node *node)
{
	return instance_at(automaton, node->instance)->function->graph;
}

/* Whether other nodes lie inside its text. */
bool node_has_inner(const struct automaton *automaton, const struct automaton_node *node);

/* For a condition, the test or the statement that it is an operand in. For any other, the node
 * itself. */
uint32_t node_test(const struct automaton *automaton, uint32_t index);

/* Whether the two are conditions of one test, or of tests that the compiler combined. */
bool nodes_share_branches(const struct automaton *automaton, uint32_t a, uint32_t b);

/* Whether it has several ways on, between which its code chooses. */
bool node_is_decision(const struct automaton_node *node);

/* Whether it is a test that names no variable, and so is likely to be settled at compile time. */
bool node_is_constant(const struct automaton *automaton, const struct automaton_node *node);

/* Such a loop was unrolled or removed, and its rounds need leave no trace. */
bool loop_test_has_no_branch(const struct automaton *automaton, const struct automaton_node *node);

/* Whether it is in an arm that is never compiled in this configuration, as under `if (0)`. */
bool node_is_configured_out(const struct automaton *automaton, const struct automaton_node *node);

/* The first of the node's calls in the text that has this name, or NULL. `count` may be NULL. */
const struct syntax_call *node_find_call(const struct automaton *automaton,
					 const struct automaton_node *node, const char *name,
					 uint32_t *count);

/* Whether the first calls in their texts have the same name. */
bool nodes_call_same_name(const struct automaton *automaton, const struct automaton_node *a,
			  const struct automaton_node *b);

/* Whether both are assignments, with the same text before their `=`. */
bool nodes_assign_same(const struct automaton *automaton, const struct automaton_node *a,
		       const struct automaton_node *b);

/* Notes that the node's calls of this name are of a function. */
void node_match_calls(const struct automaton *automaton, struct automaton_node *node,
		      const char *name);

/* The statement that an outcome leads to, past any labels and braces; or NULL. */
const struct automaton_node *outcome_arm(const struct automaton *automaton, uint32_t state);

/*
 * The only state that can follow this one, if no code would show it and nothing can stop the path
 * on the way there. Otherwise MAP_NONE.
 */
uint32_t state_forced_successor(const struct automaton *automaton, uint32_t state);

/* Whether every way from `state` to the end passes `later`. */
bool automaton_post_dominates(struct automaton *automaton, uint32_t later, uint32_t state);
