// build: clang -O2 -g | gcc -O2 -g
/* The program's own constants have the names of error codes, and other values. */
enum node { EBLOCK, ELOOP };

#define EDOM 2

volatile int sink;

static inline __attribute__((always_inline)) int weight(int kind, int size)
{
	sink = size;
	if (kind == ELOOP)
		size += 3; // @?1
	sink = size;
	return size;
}

static inline __attribute__((always_inline)) int domain(int kind, int size)
{
	sink = size;
	if (kind == EDOM)
		size += 5; // @?1
	sink = size;
	return size;
}

volatile enum node last = EBLOCK;

int main(int argc, char **argv)
{
	sink = weight(ELOOP, argc) + domain(EDOM, argc);
	return !argv;
}
