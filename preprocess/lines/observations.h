/*
 * What a machine function's machine code shows of its source, block by block and in order:
 * statement markers, instructions, calls and branches, each with the place that the line table
 * gives it. Blocks are counted from the machine function's first, here and in all of this folder.
 */
#pragma once

#include "lib/util/digraph.h"
#include "preprocess/code/flowgraph.h"
#include "preprocess/code/lifted_code.h"

enum observation_kind {
	OBSERVED_MARKER, /* GCC says that a statement begins here */
	OBSERVED_CODE,	 /* an instruction with a row of its own */
	OBSERVED_SELECT, /* one that picks a value by the flags */
	OBSERVED_CALL,	 /* or a trap */
	OBSERVED_BRANCH, /* the end of any block with several ways out */
	OBSERVED_RETURN,
};

struct observation {
	uint8_t kind;
	bool begins_line; /* the line table calls its row a statement */

	uint32_t view; /* of a marker: how many rows come before it at its address */
	uint64_t address;
	struct place place;    /* with no file if it has no line */
	struct place compared; /* of a branch: that of the instruction before it */
	const char *callee;    /* the name as a call in the source has it, or NULL */
	bool calls_split_tail; /* the callee is GCC's NAME.part.N */
};

struct observed_code {
	const struct flowgraph *graph;
	const struct function_info *debuginfo;
	uint32_t block_count;
	struct digraph flow; /* its root is an extra node, which leads to each open block */
	GArray *observations;
	struct map_span *observed;   /* by block */
	bool *unwinds;		     /* by block: it runs only after an exception */
	struct lifted_code **lifted; /* private */
	GHashTable *variables;	     /* private */
	GStringChunk *names;
	GHashTable *callees; /* the set of their names */
};

void observed_code_init(struct observed_code *code, const struct flowgraph *graph);
void observed_code_clear(struct observed_code *code);

/* It is lifted when first needed. NULL if the machine has no semantics. */
const struct lifted_code *observed_code_lifted(const struct observed_code *code);

/* As variables_of_scope(), but they are kept. */
const GArray *observed_code_variables(const struct observed_code *code, uint32_t scope);

/* A function's name as a call in the source has it: no qualifiers, no template arguments. */
const char *observed_code_short_name(const struct observed_code *code, const char *name);

static inline const struct observation *observation_at(const struct observed_code *code,
						       uint32_t index)
{
	return &g_array_index(code->observations, struct observation, index);
}

/* The first instruction of a row. */
static inline const struct instruction *observed_instruction(const struct observed_code *code,
							     const struct observation *row)
{
	return disassembly_at(code->graph->disassembly,
			      disassembly_find(code->graph->disassembly, row->address));
}

static inline const struct map_block *observed_block(const struct observed_code *code,
						     uint32_t block)
{
	return map_block(code->graph->map, code->graph->blocks.first + block);
}

static inline uint32_t block_last_instruction(const struct observed_code *code, uint32_t block)
{
	return code->graph->code[block].instructions.first +
	       code->graph->code[block].instructions.count - 1;
}

/* The blocks at the ends of one of the map's edges. */
static inline uint32_t edge_source(const struct observed_code *code, uint32_t edge)
{
	return map_edge(code->graph->map, edge)->from - code->graph->blocks.first;
}

static inline uint32_t edge_target(const struct observed_code *code, uint32_t edge)
{
	return map_edge(code->graph->map, edge)->to - code->graph->blocks.first;
}

static inline bool edge_closes_loop(const struct observed_code *code, uint32_t edge)
{
	return code->flow.order[edge_source(code, edge)] >=
	       code->flow.order[edge_target(code, edge)];
}

/* Whether it is where the stack protector ends the program, once the function's work is done. */
static inline bool block_fails_stack_check(const struct observed_code *code, uint32_t block)
{
	return g_strcmp0(observed_block(code, block)->callee, "__stack_chk_fail") == 0;
}

/* Whether there are several ways into the block. */
static inline bool block_is_join(const struct observed_code *code, uint32_t block)
{
	return code->flow.previous[block].count > 1;
}

/*
 * Whether the edge jumps to a label that other ways reach too. The line table does not say where
 * that label lies among the markers at its address, so the edge may pass over some.
 */
static inline bool edge_may_skip_markers(const struct observed_code *code, uint32_t edge)
{
	return map_edge(code->graph->map, edge)->kind != EDGE_FALL &&
	       block_is_join(code, edge_target(code, edge));
}

/* Between two tests of one switch, or before a return. It also ends a loop of jumps. */
#define MAX_JUMPS 4

/* The first block from this one on that may do other than jump or fall into the next. */
static inline uint32_t block_follow_jumps(const struct observed_code *code, uint32_t block)
{
	for (int i = 0; i < MAX_JUMPS && block_runs_straight_on(observed_block(code, block)); i++)
		block = edge_target(code, observed_block(code, block)->edges.first);
	return block;
}

/* The block that is only a cut away from this one, or MAP_NONE. */
uint32_t block_continuation(const struct observed_code *code, uint32_t block);
