// build: gcc -O2 -g | clang -O2 -g | gcc -O0 -g
/* Tests that the compiler leaves no branch of their own. */
#include <string.h>

volatile int sink;
__attribute__((noinline)) void note(int n) { sink = n; }

__attribute__((noinline)) int differs(const char *a, const char *b)
{
	if (strcmp(a, b) != 0) // @1
		return 1; // @?0
	else
		return 0; // @?+
}

__attribute__((noinline)) unsigned long rounds(unsigned long count, unsigned long step)
{
	note(1); // @1
	if (step != 1) // @1
		count /= step; // @?0
	return count; // @1
}

__attribute__((noinline)) unsigned merged(unsigned a, unsigned x)
{
	if (a & 2 && x & 4) // @1
		return x; // @?0
	if (x % 4 == 1) // @?+
		return x; // @?+
	note(2); // @0
	return 0; // @0
}

int main(int argc, char **argv)
{
	sink = differs(argv[0], argv[argc - 1]);
	sink = rounds(argc + 8, argc);
	sink = merged(argc, argc);
	return 0;
}
