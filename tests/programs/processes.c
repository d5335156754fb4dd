/*
 * Does what a tracer could disturb, one thing for each argument, and prints what it saw. A function
 * named in_PLACE runs only in that place.
 *
 * build processes: gcc -O2 -g -D_GNU_SOURCE -pthread
 */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noipa))

APART void in_thread(void)
{
	puts("thread");
}

APART void in_child(void)
{
	puts("child");
}

APART void in_vfork(void)
{
	puts("vfork");
}

APART void in_exec(void)
{
	puts("exec");
}

APART void in_handler(void)
{
	puts("handler");
}

APART void in_blocked(void)
{
	puts("blocked");
}

APART void in_ignored(void)
{
	puts("ignored");
}

APART void in_continued(void)
{
	puts("continued");
}

APART void in_later(void)
{
	puts("later");
}

APART void in_tracee(void)
{
	puts("tracee");
}

APART void in_nowhere(void)
{
	puts("nowhere");
}

static char *self;
static pthread_barrier_t barrier;
static sigjmp_buf recovery;

static void reap(pid_t pid, int options)
{
	int status;

	waitpid(pid, &status, options);
	printf("status %#x\n", status);
}

APART static long collatz(long number)
{
	long steps = 0;

	for (; number > 1; steps++)
		number = number % 2 ? 3 * number + 1 : number / 2;
	return steps;
}

static void *race(void *number)
{
	pthread_barrier_wait(&barrier);
	in_thread();
	return (void *)collatz((long)number);
}

static void threads(void)
{
	pthread_t all[16];
	void *steps;

	pthread_barrier_init(&barrier, NULL, 16);
	for (long i = 0; i < 16; i++)
		pthread_create(&all[i], NULL, race, (void *)(27 + i));
	for (int i = 0; i < 16; i++) {
		pthread_join(all[i], &steps);
		fprintf(stderr, "%ld\n", (long)steps);
	}
}

static void forks(void)
{
	pid_t pid = fork();

	if (!pid) {
		in_child();
		_exit(3);
	}
	reap(pid, 0);
	if (!(pid = vfork())) {
		in_vfork();
		_exit(4);
	}
	reap(pid, 0);
	posix_spawn(&pid, self, NULL, NULL, (char *[]){ self, "executed", NULL }, environ);
	reap(pid, 0);
}

static void *exec_again(void *unused)
{
	execl(self, self, "executed", NULL);
	return unused;
}

static void exec_from_thread(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, exec_again, NULL);
	pthread_join(thread, NULL);
}

static void on_signal(int number)
{
	in_handler();
	if (number == SIGSEGV || number == SIGILL)
		siglongjmp(recovery, number);
}

static void print_trap_state(void)
{
	struct sigaction action;
	sigset_t mask;

	sigprocmask(SIG_BLOCK, NULL, &mask);
	sigaction(SIGTRAP, NULL, &action);
	printf("blocked %d, ignored %d, handled %d\n", sigismember(&mask, SIGTRAP),
	       action.sa_handler == SIG_IGN, action.sa_handler == on_signal);
}

static void signals(void)
{
	struct sigaction action = { .sa_handler = on_signal };
	sigset_t all, before;

	sigfillset(&action.sa_mask);
	sigaction(SIGTRAP, &action, NULL);
	sigaction(SIGSEGV, &action, NULL);
	sigaction(SIGILL, &action, NULL);
	raise(SIGTRAP);
	if (!sigsetjmp(recovery, 1))
		*(volatile int *)8 = 0;
	if (!sigsetjmp(recovery, 1))
		raise(SIGILL);
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	in_blocked();
	print_trap_state();
	sigprocmask(SIG_SETMASK, &before, NULL);
	signal(SIGTRAP, SIG_IGN);
	in_ignored();
	raise(SIGTRAP);
	print_trap_state();
}

static void job_control(void)
{
	pid_t pid = fork();

	if (!pid) {
		raise(SIGSTOP);
		in_continued();
		_exit(0);
	}
	reap(pid, WUNTRACED);
	usleep(50000);
	puts("it has not gone on");
	kill(pid, SIGCONT);
	reap(pid, 0);
}

/* Runs code for the first time once the file `go` exists. */
static void wait_to_go(void)
{
	fclose(fopen("waiting", "w"));
	while (access("go", F_OK))
		usleep(10000);
	in_later();
	fprintf(fopen("done", "w"), "%ld", collatz(27));
}

static void outlive(void)
{
	if (!fork()) {
		close(1);
		close(2);
		wait_to_go();
		exit(0);
	}
	while (access("waiting", F_OK))
		usleep(10000);
}

static void use_ptrace(void)
{
	pid_t pid = fork();

	if (!pid) {
		printf("traceme %ld\n", ptrace(PTRACE_TRACEME, 0, 0, 0));
		raise(SIGSTOP);
		in_tracee();
		_exit(5);
	}
	reap(pid, 0);
	ptrace(PTRACE_CONT, pid, 0, 0);
	reap(pid, 0);
}

/* The second load is of the same code at the same address, with the other argument. */
static void load_twice(void)
{
	for (int i = 0; i < 2; i++) {
		void *library = dlopen("./plugin.so", RTLD_NOW);

		((void (*)(int))dlsym(library, "plugin"))(i);
		dlclose(library);
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} modes[] = {
		{ "threads", threads },	  { "forks", forks },
		{ "executed", in_exec },  { "exec_from_thread", exec_from_thread },
		{ "signals", signals },	  { "job_control", job_control },
		{ "wait", wait_to_go },	  { "outlive", outlive },
		{ "ptrace", use_ptrace }, { "dlopen", load_twice },
		{ "abort", abort },
	};

	self = argv[0];
	setvbuf(stdout, NULL, _IONBF, 0);
	for (int i = 1; i < argc; i++)
		for (size_t m = 0; m < sizeof(modes) / sizeof(*modes); m++)
			if (!strcmp(argv[i], modes[m].name))
				modes[m].run();
	return 7;
}
