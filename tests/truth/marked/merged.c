// build: gcc -O2 -g | clang -O2 -g | gcc -O0 -g
#include <stdio.h>

struct range { unsigned first, last; };
struct value { int type; union { long number; unsigned long size; double real; }; };

__attribute__((noinline)) unsigned long copy(volatile int *to, int n)
{
	*to = n;
	return *to;
}

/* The result is made with arithmetic, from what the call returned. */
__attribute__((noinline)) long store(int *to, int n)
{
	if (copy(to, n)) // @2
		return -14; // @?2
	return 0; // @?0
}

/* The two tests become one, whose operands are in another order. */
__attribute__((noinline)) long parse(char *rest, unsigned first, unsigned last, struct range *range)
{
	long error = -22;

	if (*rest != '\0') // @3
		goto out; // @?3
	if (first == -1U || last == -1U) // @?0
		goto out; // @?0
	copy((int *)&range->first, first); // @0
	copy((int *)&range->last, last); // @0
	error = 0;
out:
	copy((int *)&range->last, 0); // @3
	return error;
}

/* Two cases come to the same code, and only one of them keeps its line. */
__attribute__((noinline)) int equal(const struct value *a, const struct value *b)
{
	switch (a->type) { // @1
	case 0:
		return 1; // @?0
	case 1:
		return a->number == b->number; // @?1
	case 2:
		return a->size == b->size; // @?0
	case 3:
		return a->real == b->real; // @?0
	case 4:
		return puts("four"); // @0
	case 5:
		return putchar('5'); // @0
	}
	return 0;
}

int main(int argc, char **argv)
{
	struct value value = { .type = argc };
	struct range range;
	int slot;

	store(&slot, argc);
	store(&slot, argc + 1);
	for (int i = 0; i < 3; i++)
		parse(argv[0], argc, argc + i, &range);
	return !equal(&value, &value);
}
