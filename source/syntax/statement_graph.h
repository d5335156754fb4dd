/*
 * The control flow of one function as its source text shows it, for C, C++, Rust and Go. Macros
 * are not expanded. The edges are exactly those of the visible text, and a node whose text may
 * hide more says so in its flags. Time is linear in the text, nesting is bounded, and any bytes
 * are safe.
 *
 * The parser is our own. libclang needs the build's headers and flags, which a debuginfo package
 * lacks, costs 137 MB with LLVM, and reads neither Rust nor Go. Debian 12 has tree-sitter's runtime
 * but none of these four grammars, and a syntax tree would still leave the graph, #if and loop
 * macros to us.
 */
#pragma once

#include "lib/util/span.h"
#include "source/syntax/tokenizer.h"

enum syntax_kind {
	SYNTAX_ENTRY,	      /* the heading, through the body's opening brace */
	SYNTAX_CLOSING_BRACE, /* the body's; every return leads to it. A closure may have none */
	SYNTAX_EXIT,	      /* no text. It follows the closing brace, or an uncaught throw */
	SYNTAX_JOIN,	      /* no text: paths meet or part */
	SYNTAX_STATEMENT,     /* also a Rust expression that gives a block or an arm its value */
	SYNTAX_DECLARATION,   /* one that does nothing, and so is not a statement */
	SYNTAX_INITIALIZER,   /* of a constructor. They run in the class's order, not the text's */
	SYNTAX_RETURN,
	SYNTAX_JUMP, /* goto, break, continue, throw, or Go's fallthrough */
	SYNTAX_LABEL,
	/*
	 * A controlling expression, with its `if` or the `while` of a `do`. It is passed each time
	 * that the expression is evaluated, and its conditions lie inside it and follow it.
	 */
	SYNTAX_TEST,
	/*
	 * An operand of &&, || or ?: that has no such operator at its top, or a whole controlling
	 * expression. `!x` is one condition, and `!(a && b)` is two. Those in the arguments of a
	 * call are not taken apart, since it may be a macro.
	 */
	SYNTAX_CONDITION,
	SYNTAX_OPERAND, /* the second or third of a ?: whose value is used */
	SYNTAX_SWITCH,	/* also `match` and `select` */
	/*
	 * A case label, a pattern of `match`, or a `catch`. It is passed when it is chosen or
	 * fallen into, but code at its position may be the comparison, which also runs when it is
	 * not.
	 */
	SYNTAX_ARM,
	SYNTAX_LOOP,	  /* the keyword, passed once on the way in */
	SYNTAX_LOOP_INIT, /* the first part of a `for` */
	SYNTAX_LOOP_STEP, /* its third part */
	/* The heading of a loop over a range, or a macro with a body. True leads into the body. */
	SYNTAX_LOOP_NEXT,
};

enum syntax_flag {
	/* It has NAME(...) in C or C++, is a lone name there, or has NAME!(...) in Rust. */
	SYNTAX_MAY_BE_MACRO = 1 << 0,
	SYNTAX_PROPAGATES = 1 << 1,	/* Rust's `?`, which has a SYNTAX_EDGE_EARLY */
	SYNTAX_SUSPENDS = 1 << 2,	/* co_await, co_yield, .await, or a coroutine's entry */
	SYNTAX_THROWS = 1 << 3,		/* it has a `throw` */
	SYNTAX_SHORT_CIRCUITS = 1 << 4, /* it has an &&, || or ?: that got no conditions */
	SYNTAX_JUMPS_UNSEEN = 1 << 5,	/* a jump whose target is not in the text */
	SYNTAX_DEFERS = 1 << 6,		/* a closing brace at which Go's deferred calls run */
	SYNTAX_MAY_HIDE_FLOW = (1 << 7) - 1, /* any of the above */

	SYNTAX_HAS_CLOSURE = 1 << 7,
	/* It may do nothing, like `fallthrough;` or C++'s `T x;`: only its code can tell. */
	SYNTAX_MAY_BE_EMPTY = 1 << 8,
	/*
	 * A test that the compiler decides. A literal, as in `while (1)`, has no condition and one
	 * edge. The condition of `if constexpr` has both edges, and each copy takes one.
	 */
	SYNTAX_CONSTANT = 1 << 9,
	/* It is under an #if or #[cfg] that has no code, so the compiler may never have seen it. */
	SYNTAX_MAY_BE_EXCLUDED = 1 << 10,
	SYNTAX_IS_VALUE = 1 << 11, /* a Rust expression with no semicolon after it */
};

struct syntax_node {
	uint8_t kind;
	uint16_t flags;
	struct text_position start, end; /* of its first and last byte; 0 if it has no text */
	struct map_span tokens;
	struct map_span calls; /* those in its own text, not in the nodes inside it */
	struct map_span edges; /* those that leave it */
	uint32_t parent;       /* the node whose text holds this one's, or MAP_NONE */
	/*
	 * The node that control leaves it by. That is itself, unless it has nodes inside, as do
	 * `x = a ? b : c`, `({ ... })` and `let x = match ...`. Then it leads to those, and they
	 * lead to this SYNTAX_JOIN; its own code may run before, between or after them. A
	 * SYNTAX_TEST and the SYNTAX_ENTRY have no such join.
	 */
	uint32_t finish;
	uint32_t on_true, on_false; /* where the edges of these kinds lead from `finish` */
	uint32_t guard; /* the innermost TEST, SWITCH or LOOP_NEXT that decides whether it runs */
	uint32_t loop; /* the LOOP, or a macro's LOOP_NEXT, of the innermost loop that repeats it */
	/* Where a `break` or `continue` that a macro hides in it would lead, or MAP_NONE. */
	uint32_t break_to, continue_to;
	uint32_t text_hash;	 /* of its kind and tokens */
	uint32_t next_identical; /* the next in a ring of the nodes with its kind and tokens */
};

enum syntax_edge_kind {
	SYNTAX_EDGE_NEXT,
	SYNTAX_EDGE_TRUE,
	SYNTAX_EDGE_FALSE,     /* also from a switch in which no case matches */
	SYNTAX_EDGE_CASE,      /* to an arm, or from a computed goto's join to a label */
	SYNTAX_EDGE_EARLY,     /* from the middle of a node: Rust's `?`, or `asm goto` */
	SYNTAX_EDGE_EXCEPTION, /* from each node in a `try` block, and from a `throw` */
};

struct syntax_edge {
	uint32_t from, to;
	uint8_t kind;
};

/* A name before "(" or Rust's "!". It may be a function, a pointer, a macro or a type. */
struct syntax_call {
	uint32_t name;		   /* a token: the last part of a qualified name */
	struct map_span arguments; /* the tokens between the brackets */
	bool is_member;		   /* it follows "." or "->" */
	bool is_macro;		   /* Rust's NAME! */
	bool is_argument;    /* it is among the arguments of what may be a macro, or of sizeof */
	bool is_conditional; /* the node can run without it, even if nothing in it is a macro */
};

/* Text between preprocessor lines, or under a #[cfg]. */
struct conditional_text {
	uint32_t first_line, last_line;
	enum {
		TEXT_COMPILED,
		TEXT_EXCLUDED, /* it is `#if 0`, or another arm has code. It has no nodes */
		/* Its nodes are SYNTAX_MAY_BE_EXCLUDED. Part of a statement may have none. */
		TEXT_UNDECIDED,
	} state;
};

struct text_range {
	struct text_position start, end;
};

#define SYNTAX_ENTRY_NODE 0

struct statement_graph {
	GArray *nodes; /* struct syntax_node. Those with text are in the order of their starts */
	GArray *with_text;    /* the indices of those */
	GArray *edges;	      /* struct syntax_edge, in the order of `from` */
	GArray *calls;	      /* struct syntax_call */
	GArray *tokens;	      /* struct source_token */
	GArray *closures;     /* struct text_range: the bodies of the functions written inside it */
	GArray *conditionals; /* struct conditional_text */
	uint32_t closing_brace, exit;
	uint32_t first_line, last_line;
	enum source_language language;
	/* The heading lacks the function's name: it was accepted for the code in its body. */
	bool named_by_macro;
};

struct macro_context;

/* What DWARF says about a function. */
struct function_query {
	const char *name; /* DW_AT_name */
	/* For a lambda of gcc's, which has no position, give that of its class. */
	struct text_position declared;
	bool artificial; /* DW_AT_artificial. It then needs code in the body, or is a lambda */
	/*
	 * The sorted positions in this file of the function's own line-table rows and inlined
	 * calls, over all its copies. They choose among the arms of an #if and the closures of one
	 * line.
	 */
	const struct text_position *code;
	size_t code_count;
	const struct macro_context
		*macros; /* for those that stand for a `switch` or `case`; or NULL */
};

struct source_file;

#define SYNTAX_ERROR (syntax_error_quark())
GQuark syntax_error_quark(void);

/* The message is a clause that can follow "because". */
enum syntax_error {
	SYNTAX_ERROR_LANGUAGE, /* there is no parser for it */
	SYNTAX_ERROR_NO_BODY,  /* the compiler or a macro made the function: no text is its body */
	SYNTAX_ERROR_AMBIGUOUS,
	SYNTAX_ERROR_PARSE,
};

/* The language that a unit's DW_AT_language names. */
enum source_language source_language_from_dwarf(int dwarf_language);

/* The tokens of a file, for all its functions. `lines` must outlive it and their graphs. */
struct tokenized_file *tokenized_file_new(const GPtrArray *lines, enum source_language language);

/* The same for a file that has text, with the right columns even if it is not in UTF-8. */
struct tokenized_file *tokenized_file_of(const struct source_file *source,
					 enum source_language language);
void tokenized_file_free(struct tokenized_file *file);

/* False for blank lines and comments. A line-table row on one shows that the text has changed. */
bool tokenized_file_has_text(const struct tokenized_file *file, uint32_t line);

/* As definitions_list(). */
GArray *tokenized_file_definitions(const struct tokenized_file *file);

/* NULL, with a SYNTAX_ERROR, if the function has no graph. */
struct statement_graph *statement_graph_new(const struct tokenized_file *file,
					    const struct function_query *query, GError **error);
void statement_graph_free(struct statement_graph *graph);

typedef struct tokenized_file TokenizedFile;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TokenizedFile, tokenized_file_free)
typedef struct statement_graph StatementGraph;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StatementGraph, statement_graph_free)

static inline const struct syntax_node *statement_graph_node(const struct statement_graph *graph,
							     uint32_t index)
{
	return &g_array_index(graph->nodes, struct syntax_node, index);
}

static inline const struct source_token *statement_graph_token(const struct statement_graph *graph,
							       uint32_t index)
{
	return &g_array_index(graph->tokens, struct source_token, index);
}

static inline const struct syntax_call *statement_graph_call(const struct statement_graph *graph,
							     uint32_t index)
{
	return &g_array_index(graph->calls, struct syntax_call, index);
}

/*
 * The innermost node whose text holds the position. For column 0, the first that starts on the
 * line, or else the innermost that spans it. MAP_NONE if there is none, as for `else`, the braces
 * of an inner block, or a closure's body.
 */
uint32_t statement_graph_find(const struct statement_graph *graph, struct text_position position);

/* Whether it is in the body of a closure. For column 0, whether the whole line is. */
bool statement_graph_in_closure(const struct statement_graph *graph, struct text_position position);

/* The tokens, with a space wherever the text has a gap. The caller frees it. */
char *statement_graph_text(const struct statement_graph *graph, struct map_span tokens);

/* Whether the tokens are the call, with any qualifiers or object before its name. */
bool tokens_are_call(const struct statement_graph *graph, struct map_span tokens,
		     const struct syntax_call *call);

/* An expression without the parentheses and the `!` around it. */
struct syntax_comparison {
	enum {
		COMPARISON_NONE, /* a bare value, which is `left` */
		COMPARISON_EQUAL,
		COMPARISON_NOT_EQUAL,
		COMPARISON_LESS,
		COMPARISON_LESS_EQUAL,
		COMPARISON_GREATER,
		COMPARISON_GREATER_EQUAL,
	} relation;
	bool negated;
	struct map_span left, right; /* tokens */
};

/* Takes apart a condition's tokens, or a call's arguments. */
struct syntax_comparison statement_graph_comparison(const struct statement_graph *graph,
						    struct map_span tokens);

/* `order` says whether the left side is less than the right (-1), equal (0) or greater (1). */
bool comparison_holds(const struct syntax_comparison *comparison, int order);
