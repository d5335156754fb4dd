// build: gcc -O2 -g
/* The compiler merges the blocks that load the same error code, and keeps the row of one. */
#include <errno.h>

volatile int sink;
__attribute__((noipa)) long copy(int n) { return n & 1; }

static long read_hint(int n)
{
	if (copy(n)) // @0
		return -EFAULT; // @0
	sink = n; // @0
	return 0; // @0
}

static long write_name(int n)
{
	if (n > 1 && copy(n)) // @4
		return -EFAULT; // @1
	return 416; // @3
}

__attribute__((noipa)) long control(int command, int n)
{
	long error = 0;

	switch (command) {
	case 0:
		error = read_hint(n); // @0
		break;
	case 1:
		error = write_name(n); // @4
		break;
	case 7:
		if (copy(n)) // @4
			return -EFAULT; // @2
		break;
	}
	return error;
}

int main(int argc, char **argv)
{
	for (int i = argc; i < argc + 4; i++)
		sink = control(argc, i) + control(argc + 6, i);
	return 0;
}
