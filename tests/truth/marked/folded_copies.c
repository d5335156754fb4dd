// build: gcc -O2 -g
/* GCC folds the second function into the first, and gives it a copy that has no DWARF. */
volatile int sink;

__attribute__((noinline)) void note(int n)
{
	sink = n;
}

static int pay_by_default(int n)
{
	note(n); // @?0
	note(n + 2); // @?0
	return n * 3; // @?0
}

int pay(int n)
{
	note(n); // @?1
	note(n + 2); // @?1
	return n * 3; // @?1
}

int (*volatile methods[])(int) = { pay_by_default, pay };

int main(int argc, char **argv)
{
	sink = methods[argc](argc); // @1
	return !argv;
}
