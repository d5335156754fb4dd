// build: gcc -O2 -g | clang -O2 -g
/* Clang gives the test of this loop no line, and works out the result from the last call's. */
#include <stddef.h>

struct tree {
	int kind;
	size_t size;
	const struct tree **items;
};

volatile int sink;

int same_tree(const struct tree *a, const struct tree *b);

static size_t size_of(const struct tree *tree)
{
	return tree && tree->kind == 1 ? tree->size : 0;
}

static const struct tree *item_at(const struct tree *tree, size_t index)
{
	if (!tree || tree->kind != 1)
		return NULL;
	if (index >= tree->size)
		return NULL;
	return tree->items[index];
}

static int same_items(const struct tree *a, const struct tree *b)
{
	size_t i, size = size_of(a);

	if (size != size_of(b))
		return 0; // @?0
	for (i = 0; i < size; i++) {
		const struct tree *one = item_at(a, i), *other = item_at(b, i);

		if (!same_tree(one, other)) // @?2
			return 0; // @?0
	}
	return 1; // @?1
}

int same_tree(const struct tree *a, const struct tree *b)
{
	if (!a || !b || a->kind != b->kind)
		return 0;
	switch (a->kind) {
	case 1:
		return same_items(a, b);
	case 2:
		return a->size == b->size;
	case 3:
		return sink == 7;
	default:
		return 0;
	}
}

int main(void)
{
	static const struct tree leaf = { 2 }, *leaves[] = { &leaf, &leaf }, pair = { 1, 2, leaves };
	int (*volatile compare)(const struct tree *, const struct tree *) = same_tree;

	sink = compare(&pair, &pair); // @1
}
