// build: gcc -O2 -g | clang -O2 -g
#define LEAVE_IF(test) do { if (test) goto out; } while (0)

volatile int sink;
__attribute__((noinline)) unsigned ask(unsigned n) { return sink = n; }

/* The jump has no effect, so its test goes, but not its marker. */
__attribute__((noinline)) void idle_jump(unsigned n)
{
	if ((ask(n) > 3 && ask(n) & 8) || n == 3) // @1
		goto out; // @?0
out:
	sink = n; // @1
}

/* The loop goes, with all of its body. */
__attribute__((noinline)) void idle_loop(unsigned n)
{
	ask(n); // @1
	for (unsigned i = 0; i < 3; i++) {
		if (n == 3 || n % 2 == 1) // @?3
			continue; // @?3
	}
	ask(n); // @1
}

/* The loop becomes a call of memcpy(), with the line of the arm that does not run. */
__attribute__((noinline)) void copy(char *restrict to, const char *restrict from, unsigned long n)
{
	for (unsigned long i = 0; i < n; i++) {
		if (from[i] == '.') {
			to[i] = '.'; // @?0
			continue; // @?0
		}
		to[i] = from[i]; // @?+
	}
}

/* The assignment becomes a conditional move. */
__attribute__((noinline)) void skipped(unsigned n, unsigned value)
{
	LEAVE_IF(n > 1); // @1
	value = 2; // @?0
out:
	sink = value; // @1
}

/* The two arms share one store. */
__attribute__((noinline)) void fill(unsigned char *lengths, int count, int first, int last)
{
	for (int i = 0; i < count; i++)
		if (i >= first && i <= last)
			lengths[i] = 0; // @?0
		else
			lengths[i] = 15; // @?+
}

int main(int argc, char **argv)
{
	char text[8];

	idle_jump(argc + 4);
	idle_loop(argc);
	copy(text, "abcdefg", argc + 3);
	skipped(argc + 4, argc);
	fill((unsigned char *)text + 1, argc + 2, argc + 5, argc + 6);
	return text[0] != 'a' || !argv;
}
