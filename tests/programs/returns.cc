/*
 * Ways to return that a trampoline in place of the return address breaks, and tail calls.
 * usage: returns PART...   Each part prints what it computed.
 *
 * build returns: g++ -O2 -g -pthread
 * build returns-clang: clang++ -Os -g -pthread
 * build returns-stripped: g++ -O2 -rdynamic -pthread && strip returns-stripped
 */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef __clang__
#define TRACED extern "C" __attribute__((noinline))
#else
#define TRACED extern "C" __attribute__((noipa))
#endif

volatile int zero;
static ucontext_t home, fibers[2];
static jmp_buf escape;

TRACED int step(int id)
{
	swapcontext(&fibers[id], &home);
	return id + 10 + zero;
}

TRACED int step_by_tail(int id)
{
	return step(id + zero);
}

static void first_fiber(void)
{
	printf("first got %d\n", step_by_tail(0));
}

static void second_fiber(void)
{
	printf("second got %d\n", step(1));
}

/* The first to enter is the first to return. */
static void run_fibers(void)
{
	static char stacks[2][65536];

	for (int i = 0; i < 2; i++) {
		getcontext(&fibers[i]);
		fibers[i].uc_stack = { stacks[i], 0, sizeof(stacks[i]) };
		fibers[i].uc_link = &home;
		makecontext(&fibers[i], i ? second_fiber : first_fiber, 0);
	}
	for (int i = 0; i < 4; i++)
		swapcontext(&home, &fibers[i % 2]);
}

TRACED int fragile(int n)
{
	if (n == 1)
		throw n;
	if (n == 3)
		longjmp(escape, 1);
	return n + 20;
}

TRACED int fragile_by_tail(int n)
{
	return fragile(n + zero);
}

static void run_unwinding(void)
{
	/* One call site, so that an abandoned call has the frame of the next, direct one. */
	static int (*volatile const callees[])(int) = { fragile_by_tail, fragile_by_tail, fragile,
							fragile_by_tail, fragile };

	for (volatile int i = 0; i < 5; i = i + 1) {
		try {
			printf("%d\n", setjmp(escape) ? -2 : callees[i](i));
		} catch (int) {
			puts("caught");
		}
	}
}

TRACED int nested(int n)
{
	int below = n ? nested(n - 1) : -1;

	zero = 0;
	return below + 1 + zero;
}

TRACED int scale(int n)
{
	return n * 100 + zero;
}

TRACED int middle(int n)
{
	return scale(n + 1);
}

TRACED int chain(int n)
{
	return n < 0 ? -22 : middle(n);
}

TRACED int odd(int n);

TRACED int even(int n)
{
	return n ? odd(n - 1) : 1;
}

TRACED int odd(int n)
{
	return n ? even(n - 1) : 0;
}

TRACED long parse(const char *text)
{
	return strtol(text + zero, NULL, 10);
}

TRACED int apply(int (*function)(int), int n)
{
	return function(n + zero);
}

__attribute__((cold, noinline)) int complain(int n)
{
	return zero + n;
}

TRACED int rarely(int n)
{
	if (__builtin_expect(n == 7, 0))
		return complain(n) * complain(n + 1) + n;
	return n;
}

TRACED void nothing(void)
{
	asm volatile("");
}

static void run_tails(void)
{
	long (*volatile through_pointer)(const char *) = parse;
	int (*volatile scaler)(int) = scale;

	for (int n = zero - 1; n < 3; n++) {
		printf("%d", chain(n));
		printf(" %d\n", scale(n + 50));
	}
	printf("%d\n", even(4 + zero));
	printf("%d\n", odd(zero));
	printf("%ld\n", parse("41"));
	printf("%ld\n", through_pointer("42"));
	printf("%d\n", apply(scaler, 6 + zero));
	printf("%d\n", rarely(6 + zero));
	printf("%d\n", rarely(7 + zero));
	nothing();
}

TRACED void busy(long i)
{
	if (i & 1)
		zero = getpgid(0) < 0;
	else
		getpgid(99999999);
}

static void *keep_busy(void *)
{
	for (long i = 0; i < 500; i++)
		busy(i);
	return NULL;
}

static void run_threads(void)
{
	pthread_t threads[4];

	for (pthread_t &thread : threads)
		pthread_create(&thread, NULL, keep_busy, NULL);
	for (pthread_t thread : threads)
		pthread_join(thread, NULL);
}

/* From here on, any system call but write and exit_group kills. */
static void run_seccomp(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { sizeof(rules) / sizeof(*rules), rules };

	puts("confined");
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
		abort();
	printf("%d\n", chain(8 + zero));
	fflush(stdout);
	_exit(0);
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "fibers"))
			run_fibers();
		else if (!strcmp(argv[i], "unwinding"))
			run_unwinding();
		else if (!strcmp(argv[i], "nested"))
			printf("%d\n", nested(99 + zero));
		else if (!strcmp(argv[i], "tails"))
			run_tails();
		else if (!strcmp(argv[i], "threads"))
			run_threads();
		else if (!strcmp(argv[i], "seccomp"))
			run_seccomp();
	}
	return 0;
}
