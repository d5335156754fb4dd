/*
 * Finds the functions that a macro generates around the one whose body follows it, as a system
 * call's entry points are. To the reader they are all one function: the one with the body.
 */
#pragma once

#include "lib/map/map.h"

/*
 * A flag for each of the map's functions. A wrapper has no statement past the line that declares
 * it, and calls or inlines a function of that same line that has, or another wrapper.
 */
bool *wrappers_find(const struct map *map);
