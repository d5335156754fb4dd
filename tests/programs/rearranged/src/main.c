#include <stdio.h>
#include <stdlib.h>

#include "../include/shared.h"

volatile int sink;

static __attribute__((noinline)) void twin(int value)
{
	sink = value + 1; /* twin of main */
}

static inline __attribute__((always_inline)) void only_inlined(int value)
{
	sink = value + 2; /* only_inlined */
}

/* gcc makes a .constprop copy for the one factor that it is given. */
static __attribute__((noinline)) void cloned(int value, int factor)
{
	sink = value * factor; /* cloned */
}

static __attribute__((noinline, cold)) void complain(int value)
{
	fprintf(stderr, "%d is odd\n", value);
}

__attribute__((noinline)) void with_cold_part(int value)
{
	sink = value; /* with_cold_part */
	if (value == 2) {
		complain(value); /* cold part */
		sink = -1;
	}
	sink = value + 3;
}

void never_called(int value)
{
	sink = value + 4; /* never_called */
	in_header(value);
}

int main(void)
{
	for (int i = sink; i < 3; i++) {
		twin(i);
		only_inlined(i);
		cloned(i, 7);
		with_cold_part(i);
		in_header(i);
	}
	only_inlined(sink);
	printf("%d\n", other_entry(sink));
	return 0;
}
