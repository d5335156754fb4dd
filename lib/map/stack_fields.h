/* What a site in user space fetches so that its callers can be found. */
#pragma once

#define STACK_WINDOW_WORDS 64 /* the kernel's limit on an array */
#define STACK_WINDOWS 2
#define STACK_LINKS 6

/* arm64 may sign a return address in the bits above these. */
#define STACK_ARM64_ADDRESS_BITS ((1ULL << 48) - 1)

/*
 * The values in the `stack` of a site in user space. Registers are as the caller has them. A site
 * that is only paired with others by its frame has just the first two.
 */
enum stack_part {
	STACK_RETURN_ADDRESS,
	STACK_POINTER,
	STACK_FRAME_POINTER,
	STACK_WINDOW,				   /* the memory from the stack pointer up */
	STACK_LINK = STACK_WINDOW + STACK_WINDOWS, /* the two words at each frame pointer in turn */
	STACK_PARTS = STACK_LINK + STACK_LINKS
};
