/* The statement graph of each source function in a plan, shared by all copies of its code. */
#pragma once

#include "debuginfo/function_info.h"
#include "source/syntax/constant_expression.h"
#include "source/syntax/statement_graph.h"

enum node_trait {
	NODE_REPORTED = 1 << 0,	     /* it stands for its line in reports and paths */
	NODE_COUNTS_LINE = 1 << 1,   /* and its count is the line's */
	NODE_HAS_ROW = 1 << 2,	     /* in some copy */
	NODE_HAS_CODE = 1 << 3,	     /* an instruction, in some copy */
	NODE_IN_SPLIT_TAIL = 1 << 4, /* it has a row in GCC's NAME.part.N */
	NODE_TESTS_LOOP = 1 << 5,    /* it decides whether a loop goes round again */
};

struct node_facts {
	struct text_position position; /* where it is reported */
	uint32_t last_line;	       /* of its text, short of the next line that is reported */
	uint32_t last_inner;	       /* the nodes after it, up to this one, lie inside it */

	uint8_t traits;
};

struct parsed_function {
	struct source_file *file;
	struct statement_graph *graph; /* NULL if there is none */
	char *problem; /* why not, as a clause that can follow "because"; NULL if no text is its
			  body */
	struct node_facts *facts; /* for each node */
	bool suspends;		  /* it is a coroutine */
	bool is_inlined;	  /* somewhere in the plan */
	struct macro_context macros;
	const struct function_info *debuginfo; /* with `scope`, the first copy that was noted */
	uint32_t scope; /* MAP_NONE if it has no code. `debuginfo` is then another function's */
	char *name;	/* only if it has no code */
	bool is_folded; /* likewise: a symbol of its name shares another's address */
	bool is_copied; /* likewise: it is folded, and a symbol of its name has code with no DWARF
			 */
	struct constant_table *constants; /* the rest is private */
	Dwarf_Die unit;
	GArray *rows;
};

/* Consecutive nodes. `first` is MAP_NONE if there are none. */
struct node_range {
	uint32_t first, last;
};

struct parsed_functions *parsed_functions_new(void);
void parsed_functions_free(struct parsed_functions *functions);

typedef struct parsed_functions ParsedFunctions;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ParsedFunctions, parsed_functions_free)

/* What a plan needs of a scope. */
enum scope_use {
	SCOPE_UNUSED,
	SCOPE_HELPER, /* it is from another file, and only paths show it. Its rows serve */
	SCOPE_PARSED,
};

/* Notes the rows of a machine function. All must be noted before a function is asked for. */
void parsed_functions_note(struct parsed_functions *functions,
			   const struct function_info *debuginfo, const enum scope_use *uses);

/* The source files of the scopes that are used. The caller frees the array. */
GPtrArray *parsed_functions_files(const struct parsed_functions *functions);

/* The function of a SCOPE_PARSED scope. Its file must have been loaded by now. */
const struct parsed_function *parsed_functions_get(struct parsed_functions *functions,
						   const struct function_info *debuginfo,
						   uint32_t scope);

/* The tokens of a file that has been loaded, in the language of this machine function. */
const struct tokenized_file *parsed_functions_tokens(struct parsed_functions *functions,
						     struct source_file *file,
						     const struct function_info *debuginfo);

/*
 * Adds a function that only the text has. Its lines will be planned with the machine function of
 * `planned_with`. NULL if it does not parse.
 */
struct parsed_function *parsed_functions_add_without_code(struct parsed_functions *functions,
							  struct source_file *file,
							  const struct source_token *name,
							  const struct function_info *planned_with);

/* Those that are planned with this machine function, or NULL. */
const GPtrArray *parsed_functions_without_code(const struct parsed_functions *functions,
					       const struct function_info *planned_with);

/* The functions with this name_key(), parsed or not; or NULL. */
const GPtrArray *parsed_functions_named(const struct parsed_functions *functions, const char *name);

/* The nodes that code with this position can belong to. */
struct node_range parsed_function_find(const struct parsed_function *function,
				       const struct place *place);

/* As case_label_read(), for one of the function's SYNTAX_ARM. */
bool parsed_function_read_case(const struct parsed_function *function,
			       const struct syntax_node *arm, GArray *ranges);

/* As constant_read(), for some of the function's tokens. */
bool parsed_function_read_constant(const struct parsed_function *function, struct map_span tokens,
				   struct value_range *range);
