/* Turns a run-time address of kernel code into a link-time one, in vmlinux or in a module. */
#pragma once

#include "debuginfo/finder.h"

struct link_address {
	struct object *object; /* the finder's, or NULL if there is no such code */
	uint64_t address;
};

/* A module whose file is not the build that is loaded counts as absent. */
struct link_address kernel_address_resolve(struct finder *finder,
					   const struct kernel_layout *layout, uint64_t address);
