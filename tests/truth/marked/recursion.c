// build: gcc -O2 -g | clang -O2 -g
/* The second call of each pair becomes a jump, and clang makes one call of the first ones. */
volatile int sink;

__attribute__((noinline)) void halve(int low, int high)
{
	if (low > high)
		return; // @?0
	if (low <= 15 && high > 15) {
		halve(low, 15); // @?1
		halve(16, high); // @?1
		return; // @?1
	}
	if (low & 3 && high > (low | 3)) {
		halve(low, low | 3); // @?1
		halve((low | 3) + 1, high); // @?1
		return; // @?1
	}
	sink = high - low; // @?3
}

int main(int argc, char **argv)
{
	halve(argc + 8, argc + 20);
}
