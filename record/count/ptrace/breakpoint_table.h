/*
 * The breakpoints of one program or library, and what they have seen. The table is one block of
 * memory without pointers, which linetrace fills in and its tracer process updates.
 *
 * A block is seen by a trap at its start, which is removed when it fires. An edge needs more only
 * if it leads to a join, a block with several ways in:
 *
 * - A conditional branch is redirected to a trap target: bytes nearby that raise a signal. That
 *   costs nothing until the branch is taken, and is then undone.
 * - Any other edge is found by elimination. When its source block is about to end, the join and all
 *   other edges into it get traps. If the join's fires first, control came by that edge. If another
 *   fires, the edge's own trap goes back in. So a hot loop traps only as often as it alternates.
 *
 * The same tells by which edge a path came into a shared tail. Its "join" is the block at the end.
 *
 * The trap at a conditional select reads the flags. Until both outcomes have been seen, a trap on
 * the next instruction puts it back.
 */
#pragma once

#include "arch/breakpoints.h"
#include "lib/map/map.h"

enum breakpoint_flag {
	BREAKPOINT_WANTED = 1 << 0,	 /* it stays until it has fired once */
	BREAKPOINT_TRAP_TARGET = 1 << 1, /* the patch redirects a branch to `address` */
	BREAKPOINT_FILLS = 1 << 2,	 /* the trap target is padding, which must be made a trap */
	BREAKPOINT_OWN_TRAP = 1 << 3, /* the program has a trap there itself, and gets the signal */
};

/* Addresses are link-time ones. */
struct breakpoint {
	uint64_t address; /* where it traps */
	uint64_t resume;
	uint64_t patch_address;
	uint8_t original[MAX_PATCH_SIZE], patched[MAX_PATCH_SIZE];
	uint32_t partner;	/* the other breakpoint with this patch_address, or MAP_NONE */
	uint32_t join;		/* the first of those that are here, or MAP_NONE */
	struct map_span guards; /* in `guards`: the join edges that control may take from here */
	uint32_t select;	/* the one that is here, or MAP_NONE */
	uint32_t after_select;	/* the one just before here, or MAP_NONE */
	uint8_t flags;
	bool fired;
};

struct watched_select {
	uint32_t breakpoint, next; /* on it, and on the instruction after it */
	struct flags_test test;
	uint32_t attempts; /* in all processes */
	bool seen[2];	   /* false, and true */
	bool doubtful;	   /* it may have run unseen */
};

struct join {
	uint32_t breakpoint;
	uint32_t next; /* another with that breakpoint, or MAP_NONE */
	struct map_span edges;
	bool after_call; /* a call may return on the way to it, and one that is under way passes no
			    trap */
};

/* An edge into a join. */
struct join_edge {
	uint32_t join;
	uint32_t breakpoint; /* its trap target, or a trap on the last instruction of its source */
	uint32_t attempts;   /* at elimination, in all processes */
	bool wanted;	     /* it is to be found by elimination */
	bool seen;
	bool doubtful; /* it may have been taken unseen */
};

struct breakpoint_table_header {
	uint32_t breakpoints, joins, edges, selects;
	struct range patches; /* holds all that is written */
	bool unpatchable;     /* some process's code could not be written, or was not the file's */
	bool released;	      /* some process went on without the breakpoints */
};

/* A view of the table's memory. */
struct breakpoint_table {
	struct breakpoint_table_header *header;
	struct breakpoint *breakpoints; /* by address */
	struct join *joins;
	struct join_edge *edges;
	uint32_t *guards; /* as many as `edges` */
	struct watched_select *selects;
};

size_t breakpoint_table_size(const struct breakpoint_table_header *header);

/* `memory` starts with the header. */
struct breakpoint_table breakpoint_table_view(void *memory);

/* The index of the breakpoint that traps at `address`, or MAP_NONE. */
uint32_t breakpoint_table_find(const struct breakpoint_table *table, uint64_t address);
