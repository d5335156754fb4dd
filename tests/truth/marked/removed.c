// build: gcc -O2 -g | clang -O2 -g | gcc -O2 -g -ffunction-sections -Wl,--gc-sections
/* Functions that have no code. */
volatile int sink;
__attribute__((noinline)) void note(int n) { sink = n; }

static void unused_loop(int n)
{
	while (n--) // @0
		note(n); // @0
}

static void unused_caller(void)
{
	note(3); // @0
}

static int worked_out(int n)
{
	return n * 2; // @?+
}

int main(void)
{
	note(worked_out(4)); // @1
	return 0;
}
