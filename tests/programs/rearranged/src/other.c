#include "../include/shared.h"

static __attribute__((noinline)) void twin(int value)
{
	sink = value + 5; /* twin of other */
}

/* With LTO this is inlined into another unit. */
int other_entry(int value)
{
	twin(value); /* other_entry */
	in_header(sink);
	return sink;
}
