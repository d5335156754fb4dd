/*
 * The code of the running kernel and its modules, found by run-time address and decoded as it is
 * needed. Instructions are named by their index in a routine's listing.
 */
#pragma once

#include "preprocess/code/flowgraph.h"
#include "preprocess/plan.h"
#include "why/isa.h"

/* ftrace names a function by an address at most this far into it. */
#define STUB_DISTANCE 16
#define MAX_WAYS 1024 /* out of one instruction */

enum result_kind {
	RESULT_NOTHING,
	RESULT_TRUTH,
	RESULT_NUMBER, /* of a type that can hold an errno */
	RESULT_POINTER,
	RESULT_OTHER,
};

struct result_type {
	enum result_kind kind;
	uint8_t size;
};

enum probe_state {
	PROBE_NONE,
	PROBE_WANTED,
	PROBE_ARMED,
	PROBE_REFUSED,
};

/* What is kept beside each instruction. */
struct spot {
	uint64_t callee; /* the run-time target of a direct call or tail call, if that is known */
	bool resolved;
	bool announced; /* the function tracer reports every call that it makes */
	uint8_t probe;
};

struct routine {
	struct code *code;
	struct body *body;
	struct flowgraph *graph;
	struct listing *listing;
	uint32_t count; /* of instructions; as an index it stands for having left the routine */
	uint32_t first; /* the entry */
	uint64_t entry; /* at run time */
	GArray *slides; /* for each of body->ranges, run time less link time */
	struct spot *spots;
	struct operation *operations; /* NULL where values cannot be followed */
	bool whole;		      /* every block that can have a probe has one */
};

struct code {
	const struct isa *isa;
	struct finder *finder;
	struct object *kernel;
	struct sources *sources;
	struct map *map; /* of the routines that have been read, and their sites */
	struct code_private *private;
};

/* Fails unless the running kernel's debuginfo is found and its addresses can be learnt. */
struct code *code_open(const struct plan_options *options, GError **error);
void code_free(struct code *code);

typedef struct code Code;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Code, code_free)

/* These give NULL where there is no code that can be read. The routine is the code's. */
struct routine *code_routine_at(struct code *code, uint64_t address);
struct routine *code_routine_named(struct code *code, const char *symbol);
struct routine *code_routine_of(struct code *code, const struct map *map,
				const struct map_routine *routine);

/* Says why code_routine_at() gave NULL. Free it. */
char *code_explain_absence(struct code *code, uint64_t address);

/* The function of vmlinux that holds a run-time address, or NULL. */
const char *code_symbol_at(struct code *code, uint64_t address);

/* What the function at a run-time address returns. It costs much less than reading the routine. */
struct result_type code_result_at(struct code *code, uint64_t address);
struct result_type scope_result(const struct body *body, uint32_t scope);

/* The instruction that holds a run-time address, or MAP_NONE. */
uint32_t routine_find(const struct routine *routine, uint64_t address);

/* Whether it is a call, or a jump that can leave the routine. */
bool routine_calls_at(const struct routine *routine, uint32_t index);

/* Fills in the spot's `callee` and `announced`, and gives it. */
const struct spot *routine_call(const struct routine *routine, uint32_t index);

/* Where control can go from an instruction. A branch's way on comes before its jump. */
uint32_t routine_ways(const struct routine *routine, uint32_t index, uint32_t ways[MAX_WAYS]);

/* Whether it is a branch whose way the flags at a probe would show. */
bool routine_branches_on_flags(const struct routine *routine, uint32_t index);

bool routine_starts_block(const struct routine *routine, uint32_t index);
struct place routine_place(const struct routine *routine, uint32_t index);

static inline bool entry_matches(uint64_t entry, uint64_t traced_address)
{
	return traced_address - entry < STUB_DISTANCE;
}
