/* Chooses the instructions to probe. Every site is one that was decoded and has no hazard. */
#pragma once

#include "preprocess/code/return_points.h"

/* Gives a site to each wanted block, and the reason to each block that can have none. */
void sites_add_for_blocks(const struct flowgraph *graph);

/* Has the site of a block that starts with a select fetch the flags. Without one it does nothing.
 */
void sites_fetch_flags(const struct flowgraph *graph, uint32_t block, struct flags_test test);

/*
 * Adds a point or return site for the state of things before the instruction at `address`, without
 * statements or values. If `exact`, it is moved only past instructions that change nothing. Gives
 * MAP_NONE, with *reason set, if there is no safe place.
 */
uint32_t sites_add_one(const struct flowgraph *graph, enum site_kind kind, uint64_t address,
		       bool exact, const char **reason);

/* The same for one of the points at which a program's function is seen to return. */
uint32_t sites_add_return_point(const struct flowgraph *graph, const struct return_point *point,
				const char **reason);

/* A value that a probe fetches, in the syntax of probe events. `name` and `type` must be static. */
struct probe_field {
	const char *name, *fetch, *type;
};

/*
 * Adds a site as sites_add_one() does, which fetches `fields` up to one with no name. It
 * keeps its address: if the kernel refuses it, it is not moved to another instruction.
 */
uint32_t sites_add_probe(const struct flowgraph *graph, enum site_kind kind, uint64_t address,
			 bool exact, const struct probe_field *fields);
