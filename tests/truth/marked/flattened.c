// build: gcc -O2 -g | clang -O2 -g
/* Tests that the compiler combined or dropped, leaving the rows or markers of their arms. */
#define KEPT __attribute__((noinline))
#define LOWER_IF(condition, variable) \
	do {                          \
		if (condition)        \
			variable = 1; \
	} while (0)

volatile unsigned sink;

KEPT unsigned ask(unsigned value)
{
	return sink = value;
}

KEPT unsigned flattened(unsigned a, unsigned b)
{
	unsigned level = 2;

	if (a > 12) {
		LOWER_IF(b == 1, level); // @?0
	}
	return level;
}

KEPT unsigned last_round(unsigned a, unsigned b)
{
	for (unsigned i = 0; i < b % 3; i++) {
		if (ask(a) & 4)
			break; // @?0
	}
	return a;
}

KEPT void reordered(unsigned a, unsigned b)
{
	if (ask(a) > 11) {
		if (b & 2 || ask(b + 86) % 4 == 1) // @?1
			goto out; // @?1
	}
out:
	sink = b;
}

int main(int argc, char **argv)
{
	sink = flattened(argc, argc);
	sink = last_round(argc, argc + 1);
	reordered(argc + 20, argc + 1);
	return !argv;
}
