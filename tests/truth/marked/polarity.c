// build: gcc -O2 -g
struct job { int state, kind; };

volatile int sink;
__attribute__((noinline)) int ask(int n) { sink = n; return sink; }

/* Once inlined, neither `return` has any code. */
static inline int check(struct job *job)
{
	if (!ask(job->state)) // @2
		return 0; // @0
	return 1; // @2
}

__attribute__((noinline)) int run(struct job *job)
{
	if (!check(job)) // @2
		return 0; // @0
	if (job->kind > 17) // @2
		return 0; // @0
	return ask(job->kind); // @2
}

int main(int argc, char **argv)
{
	struct job job = { argc, argc };

	return run(&job) - run(&job) + !argv;
}
