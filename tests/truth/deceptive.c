/*
 * Code whose line table misleads at -O2, a function for each way. The tests hold its coverage
 * against gcov's at -O0. A line that ends in "counted" must have gcov's count too.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))
#define GIVE_UP(text)         \
	do {                  \
		report(text); \
		return -2;    \
	} while (0)

struct cursor {
	int left, next, kind;
};

static volatile int sink;

static APART void report(const char *text)
{
	sink += (int)strlen(text); /* counted */
}

/* The last statements of the branch have no code, and share an address with the test after it. */
static APART long shared_jump_target(const char *text)
{
	char *rest;
	long size = strtol(text, &rest, 10);
	int scaled = 0;

	if (*rest == '%') {
		size *= sink;
		size /= 100;
		scaled = 1;
		rest++;
	}
	if (*rest) /* counted */
		return -1;
	return size + scaled;
}

/* The two tails become one, which keeps the rows of either. */
static APART void merged_tails(struct cursor *cursor, int skip)
{
	if (skip <= cursor->left) {
		report("step");
		cursor->left -= skip;
		cursor->next += skip;
		return;
	}
	skip -= cursor->left;
	cursor->left = sink;
	report("refill");
	report("step");
	cursor->left -= skip;
	cursor->next += skip;
}

static APART void merged_cases(struct cursor *cursor, int token)
{
	switch (token) {
	case 1:
		cursor->kind = 7;
		cursor->next++;
		break;
	case 2:
		report("two");
		break;
	case 3:
		cursor->kind = 7;
		cursor->next++;
		break;
	default:
		report("other");
	}
}

/* The end of the macro cannot be reached, and its marker drifts to the path that skips it. */
static APART int drifting_marker(struct cursor *cursor)
{
	if (cursor->left < 0)
		GIVE_UP("underflow");
	cursor->next++;
	if (cursor->kind == 99)
		GIVE_UP("bad kind");
	report("fine");
	return 0;
}

/* The second test is known on the path that skips the first branch, and is left out there. */
static APART int threaded_test(const char *text)
{
	long last = 0;

	if (*text == '-')
		last = strtol(text + 1, NULL, 10);
	if (last && last > 255)
		GIVE_UP("range");
	report(text);
	return (int)last;
}

/* The loop's body is worked out before its test. */
static APART void *speculated_body(size_t offset)
{
	size_t length = 16;

	while (length <= offset)
		length <<= 1;
	return calloc(length, 1);
}

static inline int clamp(int value)
{
	if (value > sink + 1000) /* counted */
		report("large");
	return value;
}

static APART int counted_loop(int rounds)
{
	int sum = 0;

	for (int i = 0; i < rounds; i++) {
		report("round");	 /* counted */
		if (i % 3 == 0)		 /* counted */
			report("third"); /* counted */
		sum += clamp(i);
	}
	return sum + clamp(rounds);
}

/* The loop becomes three calls in a row. */
static APART void unrolled_loop(void)
{
	for (int i = 0; i < 3; i++)
		report(&"abc"[i]); /* counted */
}

static APART void leave(int status)
{
	if (status >= 0)
		exit(status);
}

int main(int argc, char **argv)
{
	struct cursor cursor = { 100 * argc, 0, 0 };

	sink += (int)shared_jump_target(argv[1]);
	merged_tails(&cursor, argc);
	merged_cases(&cursor, argc + 1);
	merged_cases(&cursor, argc);
	sink += drifting_marker(&cursor);
	sink += threaded_test(argv[1]);
	free(speculated_body(argc));
	sink += counted_loop(5 * argc);
	unrolled_loop();
	leave(argc - 2);
	puts("not reached");
	return 1;
}
