/*
 * The kernel's own tables of code that it rewrites or redirects, or that must not be probed. They
 * add edges that the instructions do not show, and rule out sites. A program has only one
 * such table, of its restartable sequences.
 */
#pragma once

#include "preprocess/code/object_image.h"

enum patch_kind {
	PATCH_JUMP_LABEL,   /* a nop or a jump to `target`, by turns */
	PATCH_FIXUP,	    /* a fault here goes on at `target` */
	PATCH_WARNING_CALL, /* an ordinary instruction that the table of warnings points at */
	PATCH_WARNING,	    /* a trap that goes on at the next instruction */
	PATCH_ALTERNATIVE,  /* `size` bytes that the `target_size` at `target` may replace */
	PATCH_RESTARTABLE,  /* `size` bytes that go on at `target` if they are interrupted */
};

struct kernel_patch {
	uint64_t address, target;
	uint16_t size;
	uint8_t target_size, kind;
};

struct patches {
	GArray *all;	   /* by address */
	GArray *forbidden; /* ranges of code, each with its reason */
	GArray *blacklist; /* addresses of functions, in order */
	bool has_ftrace;
};

void patches_read(struct patches *patches, struct object *object);
void patches_clear(struct patches *patches);

/* The rows of patches->all that start in [start, end). */
struct map_span patches_in(const struct patches *patches, uint64_t start, uint64_t end);

/* Why the function at `entry` must not be probed at all, or NULL. */
const char *patches_forbid(const struct patches *patches, uint64_t entry);

/* Whether the kernel frees the code at `address` once it has started. */
bool code_is_freed(struct object *object, uint64_t address);
