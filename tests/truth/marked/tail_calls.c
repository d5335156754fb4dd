// build: gcc -O2 -g | clang -O2 -g | clang -Os -g
/* A jump that leaves the function may be conditional, or look like that of a switch. */
volatile int sink;

__attribute__((noinline)) int first(int n)
{
	return sink = n;
}

__attribute__((noinline)) int second(int n)
{
	return sink = -n;
}

__attribute__((noinline)) int chosen(int n, int how)
{
	if (how == 3) // @2
		return first(n); // @?1
	if (how == 5) // @1
		return second(n); // @?1
	return 0; // @0
}

int (*volatile finish)(int) = first;

__attribute__((noinline)) int scanned(const char *text)
{
	int size = 0;

	for (; *text; text++)
		switch (*text) {
		case 'a':
			size += first(1); // @1
			break;
		case 'b':
			size -= second(2); // @0
			break;
		case 'c':
			size *= first(3); // @0
			break;
		case 'd':
			size ^= second(4); // @1
			break;
		case 'e':
			size |= first(5); // @0
			break;
		}
	sink = size; // @1
	return finish(size); // @1
}

int main(int argc, char **argv)
{
	sink = chosen(argc, argc + 2);
	sink = chosen(argc, argc + 4);
	sink = scanned(argv[1] ?: "ad");
}
