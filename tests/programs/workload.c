/*
 * A hot loop to measure: workload pipe|call|libc COUNT [ROUNDS]
 * Prints the nanoseconds that one turn took, for each round.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static int ends[2];
static const char *volatile digits = "1";

static int through_pipe(void)
{
	char byte = 0;

	return write(ends[1], &byte, 1) + read(ends[0], &byte, 1) == 2;
}

/* One block, so one hit a call. */
__attribute__((noipa)) static int called(void)
{
	return 1;
}

static int into_libc(void)
{
	return a64l(digits) != 0;
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int argc, char **argv)
{
	if (argc < 3 || pipe(ends))
		return 2;

	int (*turn)(void) = !strcmp(argv[1], "pipe")   ? through_pipe
			    : !strcmp(argv[1], "call") ? called
						       : into_libc;
	long count = atol(argv[2]);

	for (int rounds = argc > 3 ? atoi(argv[3]) : 1; rounds > 0; rounds--) {
		double start = now();

		for (long i = 0; i < count; i++)
			if (!turn())
				return 1;
		printf("turn %.2f\n", (now() - start) / count);
	}
	return 0;
}
