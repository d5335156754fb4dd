/*
 * Estimates how long the kernel takes to create a probe, and moves kprobes to where that is less.
 *
 * For each one, x86 decodes the function up to the site, and then all of it to see whether a jump
 * could stand for the breakpoint. For each instruction it searches the table of kprobes six times,
 * and that table has 64 chains.
 */
#pragma once

#include "lib/map/map.h"

/*
 * Moves each `chosen` kprobe to the end of its block. No jump can stand for a branch or cover a
 * target, so the kernel gives that up early; and it emulates a branch, which saves a second trap at
 * each hit. It suits only runs that forgo the jumps anyway. `release` is the kernel's.
 */
void cost_place_sites(struct map *map, const bool *chosen, const char *release);

/* A guess at the time that a site takes when `present` kprobes exist, in no particular unit. */
uint64_t cost_of_site(const struct map *map, const struct map_site *site, unsigned int present);
