/*
 * Says what its variables hold, in lines of the form `LINE NAME=VALUE`, just before those lines
 * run.
 *
 * build values-gcc-O0: gcc -O0 -g
 * build values-gcc-O2: gcc -O2 -g
 * build values-clang-O0: clang -O0 -g
 * build values-clang-O2: clang -O2 -g
 * build values-dwarf4: gcc -O2 -gdwarf-4 -fno-pie -no-pie -fno-omit-frame-pointer
 */
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif

/* The next line starts with this value. */
#define HOLDS(name) note(__LINE__ + 1, #name, name)

enum colour {
	NONE = -1,
	RED,
	GREEN = 5
};

struct pair {
	int low;
	long high;
};

struct item {
	const char *name;
	char tag[4];
	short grid[2][3];
	unsigned int ready : 1, size : 11;
	int delta : 5;
	union {
		unsigned char byte;
		long whole;
	};
	struct pair span;
	enum colour colour;
	bool valid;
	char letter;
	double weight;
	unsigned long long big;
	struct item *next;
};

long total = -7;
static struct item last = { .name = "last", .span = { -3, 1L << 40 } };

APART void note(int line, const char *name, long value)
{
	printf("%d %s=%ld\n", line, name, value);
	fflush(stdout);
}

APART int inspect(struct item *item, const char *text, signed char small, enum colour colour)
{
	static int calls;

	calls++;
	total += small + colour + calls;
	return text && item ? 0 : -EINVAL;
}

APART long many(int a, double real, struct pair pair, short b, long c, char *d, long e, int f)
{
	note(0, d, a + (long)real + pair.low + pair.high + b + c + e + f);
	return -a;
}

APART int spin(int turns, int step)
{
	do
		note(0, "turns", turns -= step);
	while (turns > 0);
	return turns;
}

static inline __attribute__((always_inline)) int scale(int amount, int factor)
{
	HOLDS(amount);
	amount *= factor;
	HOLDS(amount);
	return amount + 1;
}

APART int compute(int count, unsigned int seed)
{
	int sum = 0, shade = 100 + count;
	struct pair pair = { count, seed };

	for (int i = 0; i < count; i++) {
		int shade = i * 3 - 4;

		HOLDS(i);
		seed = seed * 1103515245 + 12345;
		HOLDS(shade);
		sum += scale(shade, 7);
		HOLDS(seed);
		sum += scale((int)(seed >> 20), -2);
		HOLDS(sum);
		pair.low += sum;
	}
	HOLDS(shade);
	sum ^= shade;
	HOLDS(pair.low);
	sum += pair.low;
	HOLDS(sum);
	unsigned int late = seed >> 3;

	note(0, "done", 0);
	late = 9;
	HOLDS(count);
	return sum + late;
}

APART int roomy(int size)
{
	char buffer[3000];

	memset(buffer, 'x', size);
	buffer[size] = 0;
	return many(1, 2.5, (struct pair){ 3, 4 }, -5, 6, buffer, 8, -9) + buffer[0];
}

APART void measure(const char *first, const char *second)
{
	note(0, "length", strlen(first) + strlen(second));
}

/* The strings come to more than an event can hold, and end just before a page that is not there. */
static void measure_long(void)
{
	char *pages =
		mmap(NULL, 3 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *end = pages + 2 * 4096 - 1;

	munmap(end + 1, 4096);
	memset(pages, 'y', end - pages);
	measure(end - 3000, end - 2000);
	measure(end - 300, end - 3);
	access(pages, F_OK);
	access(end - 103, F_OK);
	*end = 'z';
	access(end - 15, F_OK);
}

int main(void)
{
	struct item item = { "first", "abcd",	{ { 1, 2, 3 }, { 4, 5, -6 } },
			     1,	      1234,	-9,
			     { 200 }, { 7, 8 }, GREEN,
			     true,    'q',	0.1,
			     ~0ULL,   &last };
	char *gone = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	inspect(&item, "say \"\033[2J\"\n", -100, NONE);
	inspect(NULL, NULL, 1, 3);
	inspect((struct item *)gone, gone, 2, RED);
	inspect(&last, "", 3, RED);
	compute(3, 42);
	spin(5, 2);
	roomy(3);
	measure_long();
	return 0;
}
