/*
 * Dispatches the same few requests in two threads, until it is killed or a minute has passed.
 *
 * build server: gcc -O2 -g -pthread
 */
#include <pthread.h>
#include <unistd.h>

struct source {
	int priority;
	const char *description;
	unsigned long dispatched;
};

__attribute__((noipa)) void dispatch(struct source *s)
{
	s->dispatched++;
}

static void *serve(void *table)
{
	struct source sources[] = { { 1, table, 0 }, { -2, "UPDATE orders SET paid = 1", 0 } };

	for (;; usleep(100000)) {
		dispatch(&sources[0]);
		dispatch(&sources[1]);
	}
	return NULL;
}

int main(void)
{
	pthread_t thread;

	alarm(60);
	pthread_create(&thread, NULL, serve, "SELECT * FROM orders");
	serve("SELECT name FROM users");
}
