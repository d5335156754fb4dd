// build: gcc -O2 -g | clang -O2 -g | gcc -O2 -g -fstack-protector-all | clang -O2 -g -fstack-protector-all
/* Each `return` of an inlined function goes straight to an outcome of its caller's test. */
volatile int sink;
__attribute__((noinline)) int look(int n) { return sink + n; }

static int is_valid(int n)
{
	if (look(n) < 0) // @3
		return 0; // @0
	if (look(n) > 2) // @3
		return 0; // @?1
	return 1; // @?2
}

static int reserve(int n)
{
	if (look(n) == 9) // @2
		return -12; // @0
	if (look(n) == 2) // @2
		return -16; // @1
	return 0; // @1
}

__attribute__((noinline)) void use(int n)
{
	int error;

	if (!is_valid(n)) // @3
		return; // @1
	error = reserve(n); // @2
	if (error) // @2
		return; // @1
	look(0); // @1
	sink = 0; // @1
}

int main(int argc, char **argv)
{
	for (int i = argc; i < argc + 3; i++)
		use(i);
	return 0;
}
