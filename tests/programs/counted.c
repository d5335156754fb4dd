/*
 * Work whose line counts are known, in the ways that counting can go wrong.
 *
 * build counted: gcc -O2 -g -pthread -no-pie
 */
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define BREAKPOINT 0xcc
#define APART __attribute__((noipa))

static volatile long evens, odds, never, steps;
static jmp_buf escape;

APART void classify(long number)
{
	if (number < 0)
		never++; /* negative */
	if (number % 2)
		odds++; /* odd */
	else
		evens += 2; /* even */
}

APART void collatz(long number)
{
	while (number > 1) {
		if (number % 2) {
			odds++;
			number = 3 * number + 1;
		} else if (number % 8) {
			number /= 2;
		} else {
			evens++;
			number /= 8;
		}
		switch (number % 7) {
		case 0:
			steps += 2;
			break;
		case 1:
			steps ^= 5;
			break;
		case 2:
			steps *= 3;
			break;
		case 3:
			classify(number);
			break;
		case 5:
			steps -= 7;
			break;
		}
	}
}

APART void leave_if(int wanted)
{
	if (wanted)
		longjmp(escape, 1);
}

APART void interrupted(int number)
{
	leave_if(number % 3 == 0);
	steps++; /* came back */
}

APART void crash(volatile int *pointer)
{
	if (steps >= 0) {
		if (*pointer) {
			odds++; /* after the fault, one way */
		} else {
			evens += 3; /* after the fault, the other way */
			never++;
		}
		steps++;
	}
	if (never > 5)
		odds--;
}

static void work(void)
{
	for (long i = 0; i < 30; i++)
		collatz(i);
	for (volatile int i = 0; i < 9; i++)
		if (!setjmp(escape))
			interrupted(i);
}

/* Four calls a process if `depth` is 0, and else four more and four children. */
static void tree(int depth)
{
	for (int i = 0; i < 4; i++) {
		classify(1);
		if (!depth)
			continue;
		if (fork() == 0) {
			tree(depth - 1);
			_exit(0);
		}
		wait(NULL);
		classify(1);
	}
}

static void *calls(void *count)
{
	for (long i = 0; i < (long)count; i++) {
		classify(1);
		syscall(SYS_getppid);
	}
	return NULL;
}

static pthread_barrier_t gate;

static void *early(void *count)
{
	printf("%ld\n", syscall(SYS_gettid));
	fflush(stdout);
	pthread_barrier_wait(&gate);
	return calls(count);
}

/* Prints a thread's id and waits for a line. That one makes 3 calls, this 5 and a later one 7. */
static void threads(void)
{
	pthread_t first, second;

	pthread_barrier_init(&gate, NULL, 2);
	pthread_create(&first, NULL, early, (void *)3);
	getchar();
	calls((void *)5);
	pthread_create(&second, NULL, calls, (void *)7);
	pthread_join(second, NULL);
	pthread_barrier_wait(&gate);
	pthread_join(first, NULL);
}

/* For each line of input, says whether classify() has been changed since the start. */
static void bystand(void)
{
	unsigned char original[32];

	memcpy(original, (const void *)classify, sizeof(original));
	do {
		classify(2);
		puts(memcmp(original, (const void *)classify, sizeof(original)) ? "probed"
										: "clean");
		fflush(stdout);
	} while (getchar() != EOF);
}

/* Runs the odd way until the breakpoint at the entry has gone, and then the even. */
static void retire(void)
{
	do
		classify(1);
	while (*(const volatile unsigned char *)classify == BREAKPOINT);
	classify(2);
}

static void spin(void)
{
	for (;;)
		classify(1);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	long number = argc > 2 ? atol(argv[2]) : 0;

	if (!strcmp(mode, "work"))
		work();
	else if (!strcmp(mode, "tree"))
		tree((int)number);
	else if (!strcmp(mode, "calls"))
		calls((void *)number);
	else if (!strcmp(mode, "threads"))
		threads();
	else if (!strcmp(mode, "bystand"))
		bystand();
	else if (!strcmp(mode, "retire"))
		retire();
	else if (!strcmp(mode, "spin"))
		spin();
	else if (!strcmp(mode, "crash"))
		crash(NULL);
	else
		return 2;
	return 0;
}
