/*
 * The control flow of a function as its source text has it. The text is not preprocessed, so
 * whatever a macro might hide is allowed for by extra arcs.
 */
#pragma once

#include "lib/util/digraph.h"
#include "source/lexer.h"

enum source_node_kind {
	NODE_JOIN,  /* a label, or where paths meet. It has no text */
	NODE_BRACE, /* the function's heading, or its closing brace */
	NODE_SIMPLE,
	NODE_KEYWORD, /* of a loop, passed once on the way in */
	NODE_TEST,
	NODE_JUMP,
};

struct source_node {
	uint32_t line, column, last_line, last_column;
	uint8_t kind;
	bool reported;	 /* some copy has a statement on one of its lines; outlines.c sets it */
	bool calls;	 /* or uses a macro that looks like a call */
	bool hides_flow; /* a macro that may loop or jump, or an expression with statements in it */
	bool short_circuits; /* it has &&, || or ?: */
	bool stores;	     /* it assigns through a pointer */
	bool traps;	     /* it is BUG() or the like, which control never gets past */
	bool in_loop;
	bool loops;		 /* it is the test of a loop */
	bool counts;		 /* and that loop is a `for` */
	uint32_t next_identical; /* the next in a ring of the statements that have its text */
	uint32_t
		guard; /* the test of the innermost if, switch or loop that it is in, or MAP_NONE */
};

/* Node 0 is the heading. */
#define NODE_EXIT 1

struct source_cfg {
	GArray *nodes; /* those with text are in its order */
	struct digraph flow;
	struct digraph
		backflow; /* from the exit, so its dominators are the nodes that must follow */
	uint32_t closing_brace, last_line;
};

/* NULL if the text there does not parse as a function. See tokens_read() for the arguments. */
struct source_cfg *source_cfg_read(const struct source_file *file, uint32_t line, uint32_t column,
				   lines_have_code *have_code, const void *context);
void source_cfg_free(struct source_cfg *cfg);

static inline struct source_node *source_cfg_node(const struct source_cfg *cfg, uint32_t index)
{
	return &g_array_index(cfg->nodes, struct source_node, index);
}

/* The node whose text holds the position, or MAP_NONE. Column 0 means the first on the line. */
uint32_t source_cfg_find(const struct source_cfg *cfg, uint32_t line, uint32_t column);
