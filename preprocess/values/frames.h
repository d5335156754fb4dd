/* Says what a return address means: whose line made the call, and how to get to the next one. */
#pragma once

#include "preprocess/find/finder.h"

struct frames *frames_new(void);
void frames_free(struct frames *frames);

/* Appends to the map's frames, innermost first. `address` is the link-time one after a call. */
void frames_describe(struct frames *frames, struct object *object, uint64_t address,
		     struct map *map);

/* The link-time address of the code at an offset in the object's file, or 0. */
uint64_t frames_address_at(struct object *object, uint64_t offset);
