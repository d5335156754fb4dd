/* What the unwind table of a program or library says of a function. Stripping keeps it. */
#pragma once

#include "debuginfo/object.h"

/* Sets the address and size of the function of a program or library that covers `address`. */
bool eh_frame_find(struct object *object, uint64_t address, struct symbol *function);

/* Appends the addresses at which exceptions come into the code that starts at `start`. */
void eh_frame_landing_pads(struct object *object, uint64_t start, GArray *addresses);
