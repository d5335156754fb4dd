/* What the parser's unit tests, its fuzzer and its survey of real code share. */
#pragma once

#include "source/syntax/statement_graph.h"

/*
 * A line for each node that has text: "KIND `TEXT` FLAGS -> `TEXT` | false `TEXT`". Edges are
 * followed through the nodes that have none.
 */
char *statement_graph_describe(const struct statement_graph *graph);

/* Aborts unless the graph keeps the promises of statement_graph.h. */
void statement_graph_assert_well_formed(const struct statement_graph *graph);

/* Exactly one of `graph` and `error` is NULL. */
typedef void definition_visitor(const struct function_query *query,
				const struct statement_graph *graph, const GError *error,
				void *context);

/* Visits what look like the functions and closures of a text, which needs no debuginfo. */
void definitions_visit(const GPtrArray *lines, enum source_language language,
		       definition_visitor *visit, void *context);
