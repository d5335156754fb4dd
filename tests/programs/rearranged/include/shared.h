/* A program that compilers and linkers rearrange. The tests find lines by their comments. */
#pragma once

extern volatile int sink;

int other_entry(int value);

static inline __attribute__((always_inline)) void in_header(int value)
{
	sink = value + 100; /* in_header */
}
