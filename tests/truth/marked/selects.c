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

__attribute__((noinline)) int fits(unsigned size, unsigned room, int result)
{
	if (size >= room) // @5
		result = -28; // @3
	return result; // @5
}

__attribute__((noinline)) int always(long offset, int result)
{
	if (offset < 0) // @5
		result = -29; // @5
	return result; // @5
}

struct limits { long unused; int most; } limits = { 0, 2 };

/* DWARF may put `size` in the register of the result before the move. */
__attribute__((noinline)) int limited(const struct limits *given, int size)
{
	if (size > given->most) // @5
		size = given->most; // @?3
	return size & (size - 1); // @5
}

volatile int *volatile nothing;

__attribute__((noinline)) int crashes(volatile int *from, int size)
{
	sink = size + 1;
	sink = *from;
	if (size > 4096)
		size = 4096;
	return size * 3;
}

int main(int argc, char **argv)
{
	if (argv[1])
		return crashes(nothing, argc);
	for (int i = argc; i < argc + 5; i++) {
		sink = checked(i);
		sink = clamped(i);
		sink = fits(i, argc + 2, i);
		sink = limited(&limits, i);
		sink = always(-i, i);
	}
	return 0;
}
