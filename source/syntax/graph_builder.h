/*
 * What the parsers of all languages build a statement graph with. Edges are backpatched: one is
 * made when its source is known, and waits in a list until its target is.
 */
#pragma once

#include "source/syntax/definition_search.h"

/* Edges that have no target yet. All zeros is the empty list, and a list may be used only once. */
struct edge_list {
	uint32_t first, last;
};

/* A statement that `break` or `continue` can name. */
struct jump_scope {
	const struct source_token *label; /* or NULL */
	enum {
		JUMP_SCOPE_BLOCK, /* only by its label */
		JUMP_SCOPE_SWITCH,
		JUMP_SCOPE_LOOP,
	} kind;
	struct edge_list breaks, continues;
	/* Edges in those lists that leave no node. They learn where such a jump would lead. */
	uint32_t break_edge, continue_edge;
	struct jump_scope *outer;
	uint32_t outer_guard, outer_loop;
};

struct graph_builder {
	struct statement_graph *graph;
	const struct grammar *grammar;
	const struct function_query *query;
	struct edge_list open; /* they lead to the next node that is added */
	struct edge_list returns, uncaught;
	struct edge_list *handlers; /* of the innermost `try` block, or NULL */
	struct jump_scope *scope;
	uint32_t parent, guard, loop; /* for the next node */
	uint16_t closing_flags;	      /* for the closing brace */
	int depth;
	const struct source_token *failed_at; /* NULL while all is well */
	const char *failure;
	GArray *edges;	       /* struct linked_edge */
	GArray *pending_calls; /* of the nodes that are not finished, the outermost's first */
	GArray *gotos;	       /* struct pending_goto */
};

void builder_init(struct graph_builder *builder, struct statement_graph *graph,
		  const struct grammar *grammar, const struct function_query *query);

/* Adds the closing brace, which may be NULL, and completes the graph. Frees the builder's own. */
bool builder_finish(struct graph_builder *builder, const struct source_token *closing_brace,
		    GError **error);

/* Keeps the first failure. `problem` completes "line N ...". Gives `end`, for a parser to return.
 */
const struct source_token *builder_fail(struct graph_builder *builder,
					const struct source_token *at,
					const struct source_token *end, const char *problem);

/* Every recursion passes through these. If the first is false, the parse has failed. */
bool builder_descend(struct graph_builder *builder, const struct source_token *at);
void builder_ascend(struct graph_builder *builder);

static inline struct syntax_node *builder_node(const struct graph_builder *builder, uint32_t index)
{
	return &g_array_index(builder->graph->nodes, struct syntax_node, index);
}

static inline struct map_span builder_span(const struct graph_builder *builder,
					   const struct source_token *first,
					   const struct source_token *end)
{
	return (struct map_span){ first - statement_graph_token(builder->graph, 0), end - first };
}

struct edge_list edge_new(struct graph_builder *builder, uint32_t from, enum syntax_edge_kind kind);
void edges_append(struct graph_builder *builder, struct edge_list *list, struct edge_list more);
void edges_connect(struct graph_builder *builder, struct edge_list list, uint32_t to);

/* Takes the open edges, so that nothing leads to the next node. */
struct edge_list edges_take(struct graph_builder *builder);

/* Adds a node that the open edges lead to, and leaves open the one edge from it. */
uint32_t node_add(struct graph_builder *builder, enum syntax_kind kind,
		  const struct source_token *first, const struct source_token *end);
uint32_t join_add(struct graph_builder *builder);

/* As node_add(). Nodes, calls and flags belong inside it until node_finish(). */
uint32_t node_begin(struct graph_builder *builder, enum syntax_kind kind,
		    const struct source_token *first, const struct source_token *end);
void node_finish(struct graph_builder *builder, uint32_t index);

/* Sets flags on the node that has begun. */
void node_flag(struct graph_builder *builder, uint16_t flags);

/* Gives another kind to the open edge, which must be the one from the latest node. */
void open_edge_set_kind(struct graph_builder *builder, enum syntax_edge_kind kind);

/* Makes the open edge the latest node's true one, and gives its false one. */
struct edge_list node_branch(struct graph_builder *builder);

void closure_add(struct graph_builder *builder, const struct source_token *first,
		 const struct source_token *end);

/* `scope` has its kind and label set. Leaving it opens its breaks, and restores guard and loop. */
void jump_scope_enter(struct graph_builder *builder, struct jump_scope *scope);
void jump_scope_leave(struct graph_builder *builder);

/* Ends a loop's body: the open edges and its `continue`s go to `again`, and `exits` past the loop.
 */
void loop_leave(struct graph_builder *builder, uint32_t again, struct edge_list exits);

/* These take the open edge of a finished jump. `label` may be NULL. */
void jump_return(struct graph_builder *builder);
void jump_break(struct graph_builder *builder, uint32_t node, const struct source_token *label);
void jump_continue(struct graph_builder *builder, uint32_t node, const struct source_token *label);

/* Sends `edges` to the label once it is known. A NULL label is any label. */
void jump_goto(struct graph_builder *builder, uint32_t node, struct edge_list edges,
	       const struct source_token *label);

/* Sends `edges` to the innermost `try` block's handlers, or out of the function. */
void jump_throw(struct graph_builder *builder, struct edge_list edges);
