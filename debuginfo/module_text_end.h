/*
 * Before x86-64 sets a kprobe, it decodes the symbol that holds it, to see whether the probe can
 * become a jump. A module's last symbol reaches to the end of its page, through zeros that decode
 * as two-byte instructions. After an odd number of them the decoder reads the next page, and oopses
 * if that is not mapped. It stops sooner only at a jump into the bytes just after the probe.
 */
#pragma once

#include "debuginfo/object.h"
#include "lib/util/address_array.h"

/* The last symbols of a module's text and init text. Each is empty if it is safe to probe. */
struct module_text_ends {
	struct range symbols[2];
};

struct module_text_ends module_text_ends_find(struct object *object);
