// build: gcc -O2 -g
/* GCC inlines the first test of flush(), and gives the call of the rest a wrapper's line. */
#include <stdbool.h>
#include <stdio.h>

bool quiet, numbered;
bool constexpr; /* a keyword only since C23 */
int deleted;

static void flush(bool keep)
{
	if (quiet) // @3
		return; // @?0
	if (keep) { // @3
		if (numbered && deleted > 0) // @1
			printf("#line %d\n", deleted); // @0
		fputs("kept\n", stdout); // @1
		deleted = 0; // @1
	} else {
		if (numbered) // @2
			fputs("\n", stdout); // @0
		deleted++; // @2
	}
	if (numbered) // @3
		fflush(stdout); // @0
}

static void keep(void) { flush(true); }
static void drop(void) { flush(false); }
static void first(void) { drop(); deleted += 2; }
static void second(void) { drop(); deleted += 3; }

void (*const actions[])(void) = { keep, drop, first, second };

int main(int argc, char **argv)
{
	constexpr = argc > 1; // @1
	actions[argc - 1]();
	actions[argc + 1]();
	actions[argc + 2]();
	return 0;
}
