// build: gcc -O2 -g
/* GCC gives the second function a copy of the first, but sends its callers to the first itself. */
volatile int sink;

__attribute__((noinline)) void note(int n)
{
	sink = n;
}

int pay_cash(int n)
{
	note(n); // @?0
	note(n + 2); // @?0
	return n * 3; // @?0
}

int pay_card(int n)
{
	note(n); // @?3
	note(n + 2); // @?3
	return n * 3; // @?3
}

int main(int argc, char **argv)
{
	if (argc > 3)
		sink = pay_cash(argc) + pay_cash(argc + 4) + pay_cash(sink);
	else
		sink = pay_card(argc) + pay_card(argc + 1) + pay_card(sink);
}
