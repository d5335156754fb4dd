// build: clang++ -O2 -g | g++ -O2 -g
struct node { int kind; node *next; };

struct handle {
	node *root;
	node *object() const;
	int kind() const;
};

/* Its inlined copy has no instruction, and its own copy is never called. */
node *handle::object() const
{
	return root; // @?+
}

int handle::kind() const
{
	return root->kind; // @0
}

__attribute__((noinline)) int second_kind(handle from)
{
	node *first = from.object(); // @?1
	return first->next->kind; // @1
}

int main(int argc, char **)
{
	node last = { argc - 1, nullptr }, first = { 7, &last };

	return second_kind(handle{ &first });
}
