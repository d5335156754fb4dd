// build: gcc -O2 -g | clang -O2 -g
/* Tests that become conditional moves. Only the flags tell which arm ran. */
volatile int sink;

__attribute__((noinline)) int checked(int size)
{
	if (size > 4096) // @5
		return -22; // @0
	return size; // @5
}

__attribute__((noinline)) int clamped(int size)
{
	if (size > 3) // @5
		size = 3; // @2
	return size; // @5
}

__attribute__((noinline)) unsigned smaller(unsigned a, unsigned b)
{
	if (a >= b) // @5
		a = b; // @3
	return a; // @5
}

__attribute__((noinline)) int always(long offset, int result)
{
	if (offset < 0) // @5
		result = -29; // @5
	return result; // @5
}

int main(int argc, char **argv)
{
	for (int i = argc; i < argc + 5; i++) {
		sink = checked(i);
		sink = clamped(i);
		sink = smaller(i, argc + 2);
		sink = always(-i, i);
	}
	return 0;
}
