#include "source/syntax/graph_builder.h"

#include "lib/util/array.h"

/* Of statements and brackets together. clang's own limit for brackets is 256. */
#define MAX_DEPTH 300

struct linked_edge {
	struct syntax_edge edge;
	uint32_t next; /* in its edge_list. Edge 0 is unused, and ends a list */
};

struct pending_goto {
	uint32_t node;
	struct edge_list edges;
	const struct source_token *label;
};

/* A key by which nodes with the same text are found. */
struct token_run {
	const struct source_token *first;
	uint32_t count;
	uint8_t kind;
};

void builder_init(struct graph_builder *builder, struct statement_graph *graph,
		  const struct grammar *grammar, const struct function_query *query)
{
	*builder = (struct graph_builder){ .graph = graph,
					   .grammar = grammar,
					   .query = query,
					   .parent = MAP_NONE,
					   .guard = MAP_NONE,
					   .loop = MAP_NONE,
					   .edges = array_new(struct linked_edge),
					   .pending_calls = array_new(struct syntax_call),
					   .gotos = array_new(struct pending_goto) };
	edge_new(builder, MAP_NONE, SYNTAX_EDGE_NEXT);
}

const struct source_token *builder_fail(struct graph_builder *builder,
					const struct source_token *at,
					const struct source_token *end, const char *problem)
{
	if (!builder->failed_at) {
		builder->failed_at = at;
		builder->failure = problem;
	}
	return end;
}

bool builder_descend(struct graph_builder *builder, const struct source_token *at)
{
	if (builder->depth == MAX_DEPTH)
		builder_fail(builder, at, NULL, "is nested too deeply");
	builder->depth += !builder->failed_at;
	return !builder->failed_at;
}

void builder_ascend(struct graph_builder *builder)
{
	builder->depth--;
}

static struct linked_edge *edge_at(const struct graph_builder *builder, uint32_t index)
{
	return &g_array_index(builder->edges, struct linked_edge, index);
}

struct edge_list edge_new(struct graph_builder *builder, uint32_t from, enum syntax_edge_kind kind)
{
	uint32_t index = array_add(struct linked_edge, builder->edges,
				   .edge = { .from = from, .to = MAP_NONE, .kind = kind });

	return (struct edge_list){ index, index };
}

void edges_append(struct graph_builder *builder, struct edge_list *list, struct edge_list more)
{
	if (!more.first)
		return;
	if (list->first)
		edge_at(builder, list->last)->next = more.first;
	else
		list->first = more.first;
	list->last = more.last;
}

void edges_connect(struct graph_builder *builder, struct edge_list list, uint32_t to)
{
	for (uint32_t i = list.first; i; i = edge_at(builder, i)->next)
		edge_at(builder, i)->edge.to = to;
}

struct edge_list edges_take(struct graph_builder *builder)
{
	struct edge_list taken = builder->open;

	builder->open = (struct edge_list){ 0 };
	return taken;
}

uint32_t node_add(struct graph_builder *builder, enum syntax_kind kind,
		  const struct source_token *first, const struct source_token *end)
{
	struct statement_graph *graph = builder->graph;
	uint32_t index = graph->nodes->len;
	struct syntax_node node = { .kind = kind,
				    .parent = builder->parent,
				    .finish = index,
				    .on_true = MAP_NONE,
				    .on_false = MAP_NONE,
				    .guard = builder->guard,
				    .loop = builder->loop,
				    .break_to = builder->scope ? builder->scope->break_edge : 0,
				    .continue_to =
					    builder->scope ? builder->scope->continue_edge : 0,
				    .next_identical = index };

	if (first && first >= end)
		builder_fail(builder, first, NULL, "lacks an expression");
	if (first && first < end) {
		node.start = first->start;
		node.end = end[-1].end;
		node.tokens = builder_span(builder, first, end);
		node.flags = first->may_be_excluded ? SYNTAX_MAY_BE_EXCLUDED : 0;
		g_array_append_val(graph->with_text, index);
		if (builder->handlers)
			jump_throw(builder, edge_new(builder, index, SYNTAX_EDGE_EXCEPTION));
	}
	g_array_append_val(graph->nodes, node);
	edges_connect(builder, builder->open, index);
	builder->open = edge_new(builder, index, SYNTAX_EDGE_NEXT);
	return index;
}

uint32_t join_add(struct graph_builder *builder)
{
	return node_add(builder, SYNTAX_JOIN, NULL, NULL);
}

uint32_t node_begin(struct graph_builder *builder, enum syntax_kind kind,
		    const struct source_token *first, const struct source_token *end)
{
	builder->parent = node_add(builder, kind, first, end);
	builder_node(builder, builder->parent)->calls.first = builder->pending_calls->len;
	return builder->parent;
}

void node_flag(struct graph_builder *builder, uint16_t flags)
{
	builder_node(builder, builder->parent)->flags |= flags;
}

/* A node inside it may jump away before a call is made. */
static void node_take_calls(struct graph_builder *builder, struct syntax_node *node, bool has_inner)
{
	GArray *pending = builder->pending_calls, *calls = builder->graph->calls;
	struct map_span own = { node->calls.first, pending->len - node->calls.first };

	node->calls = (struct map_span){ calls->len, own.count };
	span_each (i, own) {
		struct syntax_call call = g_array_index(pending, struct syntax_call, i);

		call.is_conditional |= has_inner;
		g_array_append_val(calls, call);
	}
	g_array_set_size(pending, own.first);
}

void node_finish(struct graph_builder *builder, uint32_t index)
{
	bool has_inner = index != builder->graph->nodes->len - 1;
	uint32_t finish = has_inner ? join_add(builder) : index;
	struct syntax_node *node = builder_node(builder, index);

	node->finish = finish;
	node_take_calls(builder, node, has_inner);
	builder->parent = node->parent;
	if (node->flags & SYNTAX_PROPAGATES) {
		edges_append(builder, &builder->returns,
			     edge_new(builder, index, SYNTAX_EDGE_EARLY));
		if (has_inner)
			edges_append(builder, &builder->returns,
				     edge_new(builder, finish, SYNTAX_EDGE_EARLY));
	}
	if (node->flags & SYNTAX_THROWS && node->kind != SYNTAX_JUMP && !builder->handlers)
		jump_throw(builder, edge_new(builder, index, SYNTAX_EDGE_EXCEPTION));
}

void open_edge_set_kind(struct graph_builder *builder, enum syntax_edge_kind kind)
{
	edge_at(builder, builder->open.first)->edge.kind = kind;
}

struct edge_list node_branch(struct graph_builder *builder)
{
	open_edge_set_kind(builder, SYNTAX_EDGE_TRUE);
	return edge_new(builder, builder->graph->nodes->len - 1, SYNTAX_EDGE_FALSE);
}

void closure_add(struct graph_builder *builder, const struct source_token *first,
		 const struct source_token *end)
{
	if (first >= end)
		return;
	array_add(struct text_range, builder->graph->closures, first->start, end[-1].end);
	node_flag(builder, SYNTAX_HAS_CLOSURE);
}

void jump_scope_enter(struct graph_builder *builder, struct jump_scope *scope)
{
	scope->outer = builder->scope;
	scope->outer_guard = builder->guard;
	scope->outer_loop = builder->loop;
	if (scope->outer) {
		scope->break_edge = scope->outer->break_edge;
		scope->continue_edge = scope->outer->continue_edge;
	}
	if (scope->kind != JUMP_SCOPE_BLOCK) {
		scope->breaks = edge_new(builder, MAP_NONE, SYNTAX_EDGE_NEXT);
		scope->break_edge = scope->breaks.first;
	}
	if (scope->kind == JUMP_SCOPE_LOOP) {
		scope->continues = edge_new(builder, MAP_NONE, SYNTAX_EDGE_NEXT);
		scope->continue_edge = scope->continues.first;
	}
	builder->scope = scope;
}

void jump_scope_leave(struct graph_builder *builder)
{
	struct jump_scope *scope = builder->scope;

	edges_append(builder, &builder->open, scope->breaks);
	builder->scope = scope->outer;
	builder->guard = scope->outer_guard;
	builder->loop = scope->outer_loop;
}

void loop_leave(struct graph_builder *builder, uint32_t again, struct edge_list exits)
{
	edges_connect(builder, builder->open, again);
	edges_connect(builder, builder->scope->continues, again);
	builder->open = exits;
	jump_scope_leave(builder);
}

/* NULL if a macro opened it. */
static struct jump_scope *jump_scope_find(struct graph_builder *builder, uint32_t node,
					  const struct source_token *label, bool continues)
{
	for (struct jump_scope *scope = builder->scope; scope; scope = scope->outer)
		if ((!continues || scope->kind == JUMP_SCOPE_LOOP) &&
		    (label ? scope->label && tokens_equal(scope->label, label)
			   : scope->kind != JUMP_SCOPE_BLOCK))
			return scope;
	builder_node(builder, node)->flags |= SYNTAX_JUMPS_UNSEEN;
	return NULL;
}

void jump_return(struct graph_builder *builder)
{
	edges_append(builder, &builder->returns, edges_take(builder));
}

void jump_break(struct graph_builder *builder, uint32_t node, const struct source_token *label)
{
	struct jump_scope *scope = jump_scope_find(builder, node, label, false);
	struct edge_list edges = edges_take(builder);

	if (scope)
		edges_append(builder, &scope->breaks, edges);
}

void jump_continue(struct graph_builder *builder, uint32_t node, const struct source_token *label)
{
	struct jump_scope *scope = jump_scope_find(builder, node, label, true);
	struct edge_list edges = edges_take(builder);

	if (scope)
		edges_append(builder, &scope->continues, edges);
}

void jump_goto(struct graph_builder *builder, uint32_t node, struct edge_list edges,
	       const struct source_token *label)
{
	array_add(struct pending_goto, builder->gotos, .node = node, .edges = edges,
		  .label = label);
}

void jump_throw(struct graph_builder *builder, struct edge_list edges)
{
	edges_append(builder, builder->handlers ?: &builder->uncaught, edges);
}

static guint token_run_hash(const void *key)
{
	const struct token_run *run = key;
	guint hash = run->kind;

	for (const struct source_token *token = run->first; token < run->first + run->count;
	     token++)
		for (uint32_t i = 0; i < token->length; i++)
			hash = (hash ^ (guchar)token->text[i]) * 16777619; /* FNV-1a */
	return hash;
}

static gboolean token_runs_equal(const void *a_key, const void *b_key)
{
	const struct token_run *a = a_key, *b = b_key;

	if (a->kind != b->kind || a->count != b->count)
		return false;
	for (uint32_t i = 0; i < a->count; i++)
		if (!tokens_equal(a->first + i, b->first + i))
			return false;
	return true;
}

/* Links the rings of identical nodes, and gives a table from each text to its first node. */
static GHashTable *identical_nodes_link(struct graph_builder *builder, struct token_run *runs)
{
	GHashTable *firsts = g_hash_table_new(token_run_hash, token_runs_equal);

	array_each (uint32_t, index, builder->graph->with_text) {
		struct syntax_node *node = builder_node(builder, *index);

		*runs = (struct token_run){
			statement_graph_token(builder->graph, node->tokens.first),
			node->kind == SYNTAX_LABEL ? 1 : node->tokens.count, node->kind
		};

		struct syntax_node *first = g_hash_table_lookup(firsts, runs);

		node->text_hash = token_run_hash(runs);
		if (first) {
			node->next_identical = first->next_identical;
			first->next_identical = *index;
		} else {
			g_hash_table_insert(firsts, runs++, node);
		}
	}
	return firsts;
}

/* Gives the edges that may lead to any label. */
static struct edge_list gotos_connect(struct graph_builder *builder, GHashTable *nodes_by_text)
{
	struct edge_list computed = { 0 };

	array_each (struct pending_goto, jump, builder->gotos) {
		struct token_run name = { jump->label, 1, SYNTAX_LABEL };
		const struct syntax_node *label =
			jump->label ? g_hash_table_lookup(nodes_by_text, &name) : NULL;

		/* A name has several labels if they are local ones, or under an #if. */
		if (label && label->next_identical == label->finish)
			edges_connect(builder, jump->edges, label->finish);
		else if (label || !jump->label)
			edges_append(builder, &computed, jump->edges);
		else
			builder_node(builder, jump->node)->flags |= SYNTAX_JUMPS_UNSEEN;
	}
	return computed;
}

static void names_resolve(struct graph_builder *builder)
{
	g_autofree struct token_run *runs = g_new(struct token_run, builder->graph->with_text->len);
	g_autoptr(GHashTable) nodes_by_text = identical_nodes_link(builder, runs);

	builder->open = gotos_connect(builder, nodes_by_text);
	if (!builder->open.first)
		return;

	uint32_t join = join_add(builder);

	array_each (uint32_t, index, builder->graph->with_text)
		if (builder_node(builder, *index)->kind == SYNTAX_LABEL)
			edges_connect(builder, edge_new(builder, join, SYNTAX_EDGE_CASE), *index);
}

static bool edge_is_complete(const struct syntax_edge *edge)
{
	return edge->from != MAP_NONE && edge->to != MAP_NONE;
}

/* A counting sort by `from`. Until now, a node's `break_to` and `continue_to` have named edges. */
static void edges_publish(struct graph_builder *builder)
{
	struct statement_graph *graph = builder->graph;
	uint32_t count = 0;

	array_each (struct linked_edge, linked, builder->edges)
		if (edge_is_complete(&linked->edge))
			builder_node(builder, linked->edge.from)->edges.count++;
	array_each (struct syntax_node, node, graph->nodes) {
		node->edges.first = count;
		count += node->edges.count;
		node->edges.count = 0;
		node->break_to = edge_at(builder, node->break_to)->edge.to;
		node->continue_to = edge_at(builder, node->continue_to)->edge.to;
	}
	g_array_set_size(graph->edges, count);
	for (uint32_t i = 1; i < builder->edges->len; i++) {
		struct syntax_edge edge = edge_at(builder, i)->edge;

		if (!edge_is_complete(&edge))
			continue;

		struct syntax_node *from = builder_node(builder, edge.from);

		g_array_index(graph->edges, struct syntax_edge,
			      from->edges.first + from->edges.count++) = edge;
		if (edge.kind == SYNTAX_EDGE_TRUE)
			from->on_true = edge.to;
		else if (edge.kind == SYNTAX_EDGE_FALSE)
			from->on_false = edge.to;
	}
	array_each (struct syntax_node, node, graph->nodes) {
		node->on_true = builder_node(builder, node->finish)->on_true;
		node->on_false = builder_node(builder, node->finish)->on_false;
	}
}

bool builder_finish(struct graph_builder *builder, const struct source_token *closing_brace,
		    GError **error)
{
	struct statement_graph *graph = builder->graph;
	const struct source_token *failed_at = builder->failed_at;

	if (failed_at) {
		g_set_error(error, SYNTAX_ERROR, SYNTAX_ERROR_PARSE, "line %u %s",
			    failed_at->start.line ?: graph->last_line, builder->failure);
	} else {
		edges_append(builder, &builder->open, builder->returns);
		graph->closing_brace = node_add(builder, SYNTAX_CLOSING_BRACE, closing_brace,
						closing_brace ? closing_brace + 1 : NULL);
		builder_node(builder, graph->closing_brace)->flags |= builder->closing_flags;
		edges_append(builder, &builder->open, builder->uncaught);
		graph->exit = node_add(builder, SYNTAX_EXIT, NULL, NULL);
		names_resolve(builder);
		edges_publish(builder);
	}
	g_array_unref(builder->edges);
	g_array_unref(builder->pending_calls);
	g_array_unref(builder->gotos);
	return !failed_at;
}
