/* The bounds of functions that have no symbol, from the unwind table that stripping keeps. */
#pragma once

#include "debuginfo/object.h"

/* Sets the address and size of the function of a program or library that covers `address`. */
bool eh_frame_find(struct object *object, uint64_t address, struct symbol *function);
