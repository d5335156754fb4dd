/* Says what a return address means: whose line made the call, and how to get to the next one. */
#pragma once

#include "debuginfo/finder.h"

struct symboliser *symboliser_new(void);
void symboliser_free(struct symboliser *symboliser);

/* Appends to the map's frames, innermost first. `address` is the link-time one after a call. */
void symboliser_describe(struct symboliser *symboliser, struct object *object, uint64_t address,
			 struct map *map);

/* The link-time address of the code at an offset in the object's file, or 0. */
uint64_t symboliser_address_at(struct object *object, uint64_t offset);
