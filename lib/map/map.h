/*
 * The map: what was probed and what a hit means. It is the only thing that passes between the
 * parts of linetrace.
 *
 * It is a set of flat tables whose rows refer to each other by index, MAP_NONE for nothing.
 * Strings belong to the map, and are "" when empty, never NULL. map_file.h checks every index of a
 * map that it loads, so readers need not.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/util/array.h"
#include "lib/util/span.h"

#define MAP_MAX_LINE 16777215
/* At one site: the kernel's limit, less the two that every event has. */
#define MAP_MAX_FIELDS 126
#define MAP_MAX_TEXT 65536  /* bytes of a name or a line */
#define MAP_MAX_VALUES 256  /* at one statement */
#define MAP_MAX_LENGTH 4096 /* of an array or a string */

/* A position in the source, in one copy of a function. */
struct map_place {
	uint32_t file; /* MAP_NONE where the code has no line */
	uint32_t line, column;
	uint32_t scope;
};

enum object_kind {
	OBJECT_KERNEL,
	OBJECT_MODULE,
	OBJECT_USER,
	OBJECT_KINDS
};

struct map_object {
	uint32_t kind;
	uint32_t machine;     /* EM_X86_64, EM_AARCH64 or EM_S390 */
	const char *name;     /* "vmlinux", a module's name, or a program's base name */
	const char *path;     /* the ELF file; for OBJECT_USER, the absolute path that is probed */
	const char *build_id; /* lower-case hexadecimal, "" if it has none */
};

/* One -L. */
struct map_request {
	const char *spec;
	const char *filter;
};

struct map_file {
	const char *path;      /* relative to the source root, and only ever shown, never opened */
	const char *location;  /* absolute; "" if that is not known, and for the kernel's own */
	const char *digest;    /* of its whole text where it has a location, or "" */
	struct map_span texts; /* by rising line; lines that nothing needs are left out */
};

enum exclusion_kind {
	EXCLUDE_LINES,
	EXCLUDE_BRANCHES,
	EXCLUSION_KINDS
};

/* Lines that a comment in the source keeps out of coverage. A path still shows them. */
struct map_exclusion {
	uint32_t file;
	uint32_t kind;
	uint32_t first_line, last_line;
};

struct map_text {
	uint32_t line;
	const char *text; /* UTF-8 without the line ending; it may hold control characters */
};

/* A function as the source has it. All its copies in one object share the row. */
struct map_function {
	const char *name;
	uint32_t object;
	uint32_t file; /* MAP_NONE without debuginfo */
	uint32_t first_line, last_line;
};

/* One copy of a function: out of line, or inlined at `call`, whose scope is an earlier row. */
struct map_scope {
	uint32_t function;
	struct map_place call; /* call.scope is MAP_NONE for a copy that is not inlined */
};

enum machine_function_flag {
	/* Start-up code that the kernel has freed. It has no sites and can no longer run. */
	MACHINE_FUNCTION_FREED = 1 << 0,
	/* It is here only for --follow. Its hits count only under a function that a SPEC names. */
	MACHINE_FUNCTION_FOLLOWED = 1 << 1,
	/* A first run saw it reached through a pointer, so its caller's call does not name it. */
	MACHINE_FUNCTION_POINTED_TO = 1 << 2,
};

/* A function as the machine has it, cold parts included, with its whole flow graph. */
struct map_machine_function {
	const char *symbol;
	uint32_t object;
	uint32_t scope;
	uint32_t flags;
	struct map_span blocks; /* the first is the entry */
};

enum block_end {
	END_FALLS, /* runs into the next block */
	END_JUMPS,
	END_BRANCHES, /* on a condition or a static key */
	END_SWITCHES, /* through a table, or to a computed address */
	END_CALLS,    /* or enters the kernel; it has no edge if the callee never returns */
	END_TAIL_CALLS,
	END_RETURNS,
	END_TRAPS, /* BUG and its like; a WARN has an edge to the next block */
	BLOCK_ENDS
};

enum block_flag {
	/*
	 * Control can arrive other than by an edge: an entry, a landing pad, the return of setjmp.
	 */
	BLOCK_OPEN_IN = 1 << 0,
	/* It can leave other than by an edge. A call that fails to return does not count. */
	BLOCK_OPEN_OUT = 1 << 1,
	/* Its count, or that of an edge into it, decides a selected line or branch. */
	BLOCK_WANTED = 1 << 2,
};

/* Instructions that run together. A call ends a block. */
struct map_block {
	uint64_t address; /* link-time */
	uint32_t size;
	uint32_t machine_function;
	uint32_t end;
	uint32_t flags;
	struct map_span edges;	    /* those that leave it */
	struct map_span statements; /* in the order they run */
	struct map_place exit;	    /* of its last instruction */
	uint32_t site;		    /* its SITE_BLOCK, or MAP_NONE */
	const char *callee;	    /* of a direct call or tail call */
	uint64_t callee_address;    /* link-time, of a plain direct call, or 0 */
	const char *unprobeable;    /* why it can have no site, or "" */
};

/* Whether control must go on to the block's one successor, with no call between. */
static inline bool block_runs_straight_on(const struct map_block *block)
{
	return block->edges.count == 1 && block->end <= END_JUMPS &&
	       !(block->flags & BLOCK_OPEN_OUT);
}

enum edge_kind {
	EDGE_FALL,  /* to the next instruction: a branch not taken, a call returning */
	EDGE_JUMP,  /* a jump, a branch taken, a case of a table */
	EDGE_FAULT, /* to the fix-up of a faulting instruction */
	EDGE_KINDS
};

/* No two edges join the same pair of blocks, and both blocks are in one machine function. */
struct map_edge {
	uint32_t from, to;
	uint32_t kind;
};

enum statement_flag {
	/* A SPEC asked for it. Coverage shows these; the rest are helpers inlined into them. */
	STATEMENT_SELECTED = 1 << 0,
	/* The line may have run when this place did. That proves nothing, but bars "missed". */
	STATEMENT_DOUBTFUL = 1 << 1,
	/* It goes on with a run of the line that began earlier, so it adds nothing to the count. */
	STATEMENT_CONTINUES = 1 << 2,
	/* It proves that the line ran, but not when or how often. A path does not show it. */
	STATEMENT_IMPLIED = 1 << 3,
	/* It runs once each time its function is entered. */
	STATEMENT_ENTERS = 1 << 4,
	/* The line may run more often than this place does, as in a loop of vector code. */
	STATEMENT_AT_LEAST = 1 << 5,
	/* The rest come with STATEMENT_DOUBTFUL, so a reader that ignores them does not go wrong.
	 */
	STATEMENT_UNREACHABLE = 1 << 6,	 /* this copy of the code has no way to it */
	STATEMENT_FROM_OUTSIDE = 1 << 7, /* it runs only if its block is entered by no edge */
	/*
	 * It runs only for paths that came by the edge `via` into code that several statements
	 * share. Each path enters that code by one such edge, and then meets no call or branch
	 * until all have joined.
	 */
	STATEMENT_VIA = 1 << 8,
	STATEMENT_CERTAIN = 1 << 9, /* within the limits that the others set, it is not doubtful */
	/* It runs only if the test of its block's SITE_SELECT comes out so. */
	STATEMENT_IF_FALSE = 1 << 10,
	STATEMENT_IF_TRUE = 1 << 11,
	STATEMENT_UNOBSERVABLE = 1 << 12, /* it may have run whether or not its block did */
};

static inline bool statement_flags_doubt(uint32_t flags)
{
	return (flags & (STATEMENT_DOUBTFUL | STATEMENT_CERTAIN)) == STATEMENT_DOUBTFUL;
}

/*
 * A line that runs when its block does or, if `edge` is set, only when that edge leads into the
 * block. A line's count is the sum over its statements that are neither doubtful, continuing nor
 * implied; it is at least that of any one that continues, and at least 1 if an implied one ran.
 */
struct map_statement {
	struct map_place place;
	uint32_t block;
	uint32_t edge;
	uint32_t flags;
	uint32_t depth;		/* levels of inlining below the selected line that it is part of */
	struct map_span values; /* as they are just before it runs */
	uint32_t last_line;	/* where its text ends, or 0 if that is not known */
	const char *reason; /* Why it is doubtful or, if it is sure and enters, why its function's
			       text was not used; or "". */
	uint32_t via;	    /* an edge, if it has STATEMENT_VIA */
};

/*
 * One outcome of a source condition, in one copy of the code. It happens, and is counted, as a
 * statement with this block, edge and flags does. Only selected lines have these.
 */
struct map_condition {
	struct map_place place; /* its file, line and column identify the condition */
	uint32_t block;
	uint32_t edge;
	uint32_t value; /* 1 for true */
	uint32_t flags; /* enum statement_flag */
	const char *reason;
	uint32_t via;
};

enum site_kind {
	SITE_BLOCK,  /* stands for its block, and takes part in paths */
	SITE_POINT,  /* stands for its own statements alone: FUNC:0, an address, any filtered place
		      */
	SITE_RETURN, /* shows returns; its one statement names the function and is not counted */
	SITE_KINDS
};

enum site_flag {
	SITE_STACK = 1 << 0, /* its hits are to be shown with their callers */
	/*
	 * A SITE_RETURN that is a plain probe, and not the kernel's return probe on the entry. Its
	 * block is the function's first, wherever its address is. Those of programs are such, but
	 * for those of release 0.1.0, and so are most implicit ones. The flags below say what is
	 * there: see tail_calls.h.
	 */
	SITE_AT_INSTRUCTION = 1 << 1,
	SITE_EXITS = 1 << 2, /* a return, or a tail call whose callee has no sites */
	SITE_TAIL_CALL = 1 << 3,
	SITE_CONDITIONAL = 1 << 4, /* that tail call may not be made */
	SITE_IN_CALLEE = 1 << 5,   /* it is in code that a tail call leads to */
	SITE_ENTRY = 1 << 6,	   /* the entry of such code */
	SITE_AFTER_CALL = 1 << 7,  /* a caller goes on here */
	/* It is treated as a tail call, but comes just before a return that cannot be probed. */
	SITE_BEFORE_RETURN = 1 << 8,
	/* No SPEC asked for it. It gives calls their arguments or result, and is no line of a path.
	 */
	SITE_IMPLICIT = 1 << 9,
	/* A SITE_BLOCK at a conditional select. Its one field is the flags: see select_site.h. */
	SITE_SELECT = 1 << 10,
};

/* Up to four bits of the flags register, and a bit for each value of them at which it is true. */
struct flags_test {
	uint32_t mask, truth;
};

/* A probe. Its index is the `site` field of its event. */
struct map_site {
	uint32_t kind;
	uint32_t flags;
	uint32_t block;
	uint32_t request; /* whose filter applies to it, or MAP_NONE */
	uint64_t address; /* link-time, of a decoded instruction that is safe to probe */
	const char
		*anchor; /* "_text", a symbol that is unique in the module, or "" in user space */
	uint64_t offset; /* from the anchor, or in the file */
	uint64_t moves;	 /* bit N: the instruction N bytes further would serve as well */
	struct map_span statements; /* of a point or return; they are in no block's span */
	struct map_span fields;
	struct map_span
		stack;	     /* values that lead to its callers in user space: see stack_parts.h */
	const char *filter;  /* its request's, in the kernel's syntax on its fields, or "" */
	const char *refusal; /* why the kernel would not take it, or "" */
	struct flags_test test; /* of a SITE_SELECT */
};

/* A string that faults for certain, and so shows whether this kernel's fault checks work. */
#define MAP_FIELD_CONTROL "_control"
/* A string after all others, since one that failed is known by where the next begins. */
#define MAP_FIELD_END "_end"

/* Something that the kernel fetches at a site. Its position is its place among the site's. */
struct map_field {
	const char *name;
	const char *fetch; /* in the kernel's syntax, without name or type */
	const char *type;  /* in the kernel's syntax: "s32", "string", "b3@2/32" */
	/*
	 * The positions of fields that tell whether it could be read, or MAP_NONE: an earlier one
	 * with the pointer that it follows, and a string that is reached through the same memory.
	 * The fault check of an array's fault check is reached through a word at or past its end.
	 */
	uint32_t pointer, fault_check;
};

/* Something that is shown beside a line. */
struct map_value {
	const char *name;
	const char *expression; /* as the SPEC has it; "" for a part of one, and in old maps */
	const char *formula;	/* see formula.h; that of a string or array is its one field */
	const char *absence;	/* why it has none, such as "optimised out", or "" */
	uint32_t type;		/* MAP_NONE for a part of a stack */
};

enum type_format {
	FORMAT_DECIMAL,
	FORMAT_HEX,
	FORMAT_ENUM,
	FORMAT_BOOLEAN,
	FORMAT_CHARACTER,
	FORMAT_FLOAT,
	FORMAT_SYMBOL,
	FORMAT_STRING,
	FORMAT_IPV4,
	FORMAT_IPV6, /* its formula has a part for each half */
	FORMAT_PATH, /* see path_fields.h */
	TYPE_FORMATS
};

enum type_flag {
	TYPE_SIGNED = 1 << 0,
	TYPE_ERRNO = 1 << 1,	/* a small negative number is an error */
	TYPE_CUT = 1 << 2,	/* it is longer than `length` */
	TYPE_INDIRECT = 1 << 3, /* a string that stands for the pointer to it */
	TYPE_COUNTED = 1 << 4,	/* a string whose length is the second part of its formula */
	/* These give it a readable form. Its plain one is the number or numbers, as fetched. */
	TYPE_SWAPPED = 1 << 5, /* its bytes are not in the machine's order */
	TYPE_OCTAL = 1 << 6,
	TYPE_NAME = 1 << 7, /* bytes that are text; a string's second part is its pointer */
};

/* How a value is shown. */
struct map_type {
	const char *name; /* as C has it, or "" */
	uint32_t format, flags;
	uint32_t bits;	 /* of it, or of an element; 0 if it cannot be shown */
	uint32_t length; /* of an array, or the most of a string; else 0 */
	struct map_span enumerators;
};

struct map_enumerator {
	uint64_t number;
	const char *name;
};

enum frame_flag {
	FRAME_INLINED = 1 << 0, /* in the function of the next row */
	FRAME_OUTERMOST = 1 << 1,
	FRAME_UNWINDS = 1 << 2,	   /* `size` and `return_at` are known */
	FRAME_FROM_LINK = 1 << 3,  /* `size` counts from the frame pointer, not the stack pointer */
	FRAME_KEEPS_LINK = 1 << 4, /* it leaves its caller's frame pointer as it is */
	FRAME_SAVES_LINK = 1 << 5, /* it has that at `link_at` */
	FRAME_TRAMPOLINE = 1 << 6, /* it is no caller: a return probe has put it there */
};

/* What a return address in a stack means. These are in a map of their own: see stack.h. */
struct map_frame {
	uint64_t space, address; /* at run time; the space is 0 for the kernel */
	const char *function, *path, *object;
	uint32_t line, flags;
	uint64_t offset;	     /* in the symbol, or else the link-time address */
	uint64_t size;		     /* the way up to its caller's stack pointer */
	uint64_t return_at, link_at; /* from there; they wrap round */
};

struct map {
	GArray *objects, *requests, *files, *texts, *functions, *scopes, *machine_functions,
		*blocks, *edges, *statements, *sites, *fields, *values, *types, *enumerators,
		*frames, *exclusions, *conditions;
	GStringChunk *strings;
};

struct map *map_new(void);
void map_free(struct map *map);

typedef struct map Map;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Map, map_free)

/* A copy of `string` that lives as long as the map. NULL gives "". */
const char *map_intern(struct map *map, const char *string);

/* The same for a name or a line of source, which the map must hold as one line of UTF-8. */
const char *map_intern_text(struct map *map, const char *string);

/* map_block(map, index) points at a row, and map_block_index(map, row) is its inverse. */
#define MAP_ACCESSORS(row)                                                               \
	static inline struct map_##row *map_##row(const struct map *map, uint32_t index) \
	{                                                                                \
		return &g_array_index(map->row##s, struct map_##row, index);             \
	}                                                                                \
	static inline uint32_t map_##row##_index(const struct map *map,                  \
						 const struct map_##row *item)           \
	{                                                                                \
		return (uint32_t)(item - (const struct map_##row *)map->row##s->data);   \
	}
MAP_ACCESSORS(object)
MAP_ACCESSORS(request)
MAP_ACCESSORS(file)
MAP_ACCESSORS(text)
MAP_ACCESSORS(function)
MAP_ACCESSORS(scope)
MAP_ACCESSORS(machine_function)
MAP_ACCESSORS(block)
MAP_ACCESSORS(edge)
MAP_ACCESSORS(statement)
MAP_ACCESSORS(site)
MAP_ACCESSORS(field)
MAP_ACCESSORS(value)
MAP_ACCESSORS(type)
MAP_ACCESSORS(enumerator)
MAP_ACCESSORS(condition)
MAP_ACCESSORS(frame)
MAP_ACCESSORS(exclusion)

/* map_each(block, map) { ... } points `block` at each row of that table. */
#define map_each(row, map) array_each (struct map_##row, row, (map)->row##s)

/* map_add(edge, map, .from = a, ...) appends a row and gives its index. */
#define map_add(row, map, ...) array_add(struct map_##row, (map)->row##s, __VA_ARGS__)

/* The text of a line, or NULL if the map does not hold it. */
const char *map_line_text(const struct map *map, uint32_t file, uint32_t line);

const struct map_function *map_scope_function(const struct map *map, uint32_t scope);
const struct map_object *map_site_object(const struct map *map, const struct map_site *site);

/* Whether it is the kernel's return probe, which swaps the return address for a trampoline. */
bool map_site_is_return_probe(const struct map_site *site);

bool map_site_is_tail_call(const struct map_site *site);

/* Whether a hit of this SITE_RETURN can be shown as a return. The others only serve to pair. */
bool map_site_can_end_call(const struct map_site *site);

/* Whether each hit of this SITE_RETURN is a call leaving the function's own code. */
bool map_site_counts_calls(const struct map_site *site);

/* The outcome of a source condition that certainly comes with the edge, or NULL. It searches all.
 */
const struct map_condition *map_edge_condition(const struct map *map, uint32_t edge);

/* Whether control can come into it by no edge: it is an entry, or has BLOCK_OPEN_IN. */
static inline bool map_block_is_open(const struct map *map, uint32_t block)
{
	return map_block(map, block)->flags & BLOCK_OPEN_IN ||
	       block == map_machine_function(map, map_block(map, block)->machine_function)
				->blocks.first;
}

/* Whether the block has a site that the kernel has not refused. */
bool map_block_is_probed(const struct map *map, const struct map_block *block);
