/*
 * What it costs the kernel to make thousands of kprobes, and how to make that less.
 *
 * For each one, x86 decodes the function up to the site, and then all of it to see whether a jump
 * could stand for the breakpoint. For each instruction it searches the table of kprobes six times,
 * and that table has 64 chains.
 */
#pragma once

#include "lib/map.h"

/*
 * Moves each `chosen` kprobe, within its block, to just before the target of a branch. No jump fits
 * there, so the kernel gives up early. It suits only runs that forgo the jumps anyway.
 */
void cost_place_sites(struct map *map, const bool *chosen);

/* A guess at the time that a site takes when `present` kprobes exist, in no particular unit. */
uint64_t cost_of_site(const struct map *map, const struct map_site *site, unsigned int present);
