// build: gcc -O2 -g | clang -O2 -g
#include <stddef.h>

volatile int sink;

/* Where the size is not 0, GCC knows that the loop runs, and jumps into its body. */
__attribute__((noinline)) void grow(int size, int needed)
{
	if (needed > size) {
		if (size == 0)
			size = 8; // @?0
		while (needed > size)
			size *= 2; // @?1
		sink = size; // @1
	}
}

/* Clang's vector loops take all 64 bytes, and have no row for the loop's test. */
__attribute__((noinline)) void accumulate(unsigned char *row, size_t size, unsigned int step)
{
	unsigned char *at = row + step;

	for (size_t i = step; i < size; i++) {
		*at = (unsigned char)(*at + *(at - step)); // @?+
		at++; // @?+
	}
}

int main(int argc, char **argv)
{
	static unsigned char row[128];

	grow(argc + 15, argc + 19);
	accumulate(row, argc + 127, argc + 63);
}
