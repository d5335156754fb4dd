/*
 * Calls for the tree, the times, --when and --diverge.
 * usage: calls serve NOISE LENGTH USER | calls wait
 *
 * build calls: gcc -O2 -g
 * build calls-O0: gcc -O0 -g
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline, noipa))

static volatile int sink;

APART static int weigh(int item)
{
	if (item % 4 == 3)
		sink += 2;
	return item + 1;
}

APART static int by_pointer(int user)
{
	sink ^= user;
	return user + 100;
}

static int (*volatile audit)(int) = by_pointer;

APART static int permit(int user)
{
	if (user > 999) {
		sink++;
		return -EACCES;
	}
	sink--;
	return 0;
}

static inline __attribute__((always_inline)) int clamp(int length)
{
	if (length > 50)
		sink = length;
	return length > 50 ? 50 : length;
}

APART static int depth_of(int levels)
{
	if (!levels)
		return 0;
	sink = depth_of(levels - 1);
	return sink + 1;
}

APART static int finish(int levels)
{
	sink = levels;
	return depth_of(levels);
}

APART static int serve(const char *name, int length, int user)
{
	int total = 0, error;

	length = clamp(length);
	for (int i = 0; i < length; i++)
		total += weigh(i);
	error = permit(user);
	if (error) {
		sink = *name;
		return error;
	}
	sink = audit(user) + finish(2);
	return total;
}

APART static void spin(long milliseconds)
{
	struct timespec start, now;

	clock_gettime(CLOCK_MONOTONIC, &start);
	do
		clock_gettime(CLOCK_MONOTONIC, &now);
	while ((now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000 <
	       milliseconds);
}

APART static int take_time(int milliseconds)
{
	for (int i = 0; i < 100; i++)
		sink += i;
	if (milliseconds) {
		usleep(milliseconds * 1000);
		spin(milliseconds / 2);
	}
	return milliseconds;
}

int main(int argc, char **argv)
{
	if (argc == 5 && strcmp(argv[1], "serve") == 0) {
		sink = weigh(77);
		for (int i = 0; i < atoi(argv[2]); i++)
			sink = serve("start-up", i, 0);
		sink = serve("request", atoi(argv[3]), atoi(argv[4]));
		sink = serve("shutdown", 2, 0);
	}
	if (argc == 2 && strcmp(argv[1], "wait") == 0)
		sink = take_time(0) + take_time(600) + take_time(0);
	return 0;
}
