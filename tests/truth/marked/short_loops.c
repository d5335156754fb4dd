// build: gcc -O2 -g | clang -O2 -g
/* The body of each loop has no row of its own under clang. */
struct item {
	struct item *next;
};

volatile int sink;

__attribute__((noinline)) int depth(struct item *item)
{
	int steps = 0;

	while (item->next) {
		item = item->next; // @2
		steps++; // @2
	}
	return steps;
}

__attribute__((noinline)) struct item *nth(struct item *item, int which)
{
	while (item && which > 0) {
		item = item->next; // @+
		which--; // @+
	}
	return item;
}

__attribute__((noinline)) int never(struct item *item)
{
	int steps = 7;

	while (item->next) {
		item = item->next; // @0
		steps++; // @0
	}
	return steps;
}

int main(int argc, char **argv)
{
	static struct item items[3] = { { items + 1 }, { items + 2 } };

	sink = depth(items + argc - 1);
	sink = !nth(items + argc - 1, argc + 1);
	sink = never(items + argc + 1);
	if (0 && argv[1]) // @1
		sink = 0;
}
