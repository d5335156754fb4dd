// build: gcc -O2 -g | clang -O2 -g
/* The cases share one call, and each has a statement after it. */
#include <stdlib.h>

volatile int sink;

__attribute__((noinline)) void emit(int code)
{
	if (code == 30)
		exit(0);
	sink = code;
}

__attribute__((noinline)) void compiled(int kind, int *operands)
{
	switch (kind) {
	case 0:
		emit(operands[0] + 10); // @1
		break; // @?1
	case 7:
		emit(operands[1] * 20); // @1
		break; // @?1
	case 19:
		emit(operands[2] ^ 30); // @1
		break; // @?0
	}
	sink++;
}

int main(int argc, char **argv)
{
	static int operands[3];

	operands[1] = argc;
	compiled(argc - 1, operands);
	compiled(argc + 6, operands);
	compiled(argc + 18, operands);
	return !argv;
}
