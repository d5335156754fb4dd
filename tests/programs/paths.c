/*
 * Takes paths whose counts are known, in ways that could mix them up.
 *
 * build paths: gcc -O1 -g -pthread
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>

static volatile int odd, even, never, bottom, unwound;
static jmp_buf escape;

static void migrate(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	sched_setaffinity(0, sizeof(set), &set);
}

__attribute__((noinline)) static void disturb(int depth, int how)
{
	if (how == 'm')
		migrate(depth % 2);
	if (how == 's' && depth == 2)
		raise(SIGUSR1);
	if (how == 'j' && depth == 0)
		longjmp(escape, 1);
}

__attribute__((noinline)) void descend(int depth, int how)
{
	disturb(depth, how);
	if (depth < 0)
		never += 3;
	if (depth == 0) {
		bottom++;
		return;
	}
	descend(depth - 1, how);
	if (depth % 2)
		odd++;
	else
		even += 2;
	unwound++;
}

static void on_signal(int number)
{
	descend(1, number == SIGUSR1 ? 0 : 's');
}

static void *wander(void *unused)
{
	for (int i = 0; i < 5; i++)
		descend(4, 'm');
	return unused;
}

static void tangle(void)
{
	pthread_t threads[2];

	signal(SIGUSR1, on_signal);
	for (int i = 0; i < 2; i++)
		pthread_create(&threads[i], NULL, wander, NULL);
	descend(3, 's');
	if (!setjmp(escape))
		descend(3, 'j');
	for (int i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
}

/* The kernel reads its clock here, and in the timer interrupts that come meanwhile. */
static void read_clock(int times)
{
	int timer = timerfd_create(CLOCK_MONOTONIC, 0);
	struct itimerspec later = { .it_value.tv_sec = 1000 };

	timerfd_settime(timer, 0, &later, NULL);
	while (times--)
		timerfd_gettime(timer, &later);
}

int main(int argc, char **argv)
{
	if (argc == 2 && strcmp(argv[1], "tangle") == 0)
		tangle();
	else if (argc == 3 && strcmp(argv[1], "clock") == 0)
		read_clock(atoi(argv[2]));
	else if (argc == 3 && strcmp(argv[1], "repeat") == 0)
		for (int i = atoi(argv[2]); i > 0; i--)
			descend(1, 0);
	else if (argc == 3 && strcmp(argv[1], "depth") == 0)
		descend(atoi(argv[2]), 0);
	else
		return 2;
	return 0;
}
