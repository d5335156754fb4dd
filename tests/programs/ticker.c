/*
 * ticker COUNT [STATUS]   calls tick() COUNT times, prints its user id, and exits with STATUS
 * ticker COUNT fork       a child of its own does as many again
 * ticker COUNT hold       creates the file "ticked", then waits for a signal
 * ticker COUNT threads    two waiting threads, then a new one, each tick when "go" appears
 *
 * build ticker: gcc -O2 -g -pthread
 * build ticker-other: gcc -O0 -g -pthread
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static _Thread_local volatile int total;
static int count;

__attribute__((noipa)) void tick(int number)
{
	total += number;
}

static void *tick_all(void *wait)
{
	while (wait && access("go", F_OK) != 0)
		usleep(20000);
	for (int i = 0; i < count; i++)
		tick(i);
	return NULL;
}

static void threads_run(void)
{
	pthread_t early, late;

	pthread_create(&early, NULL, tick_all, "");
	close(creat("ready", 0644));
	tick_all("");
	pthread_create(&late, NULL, tick_all, NULL);
	pthread_join(early, NULL);
	pthread_join(late, NULL);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 2 ? argv[2] : "0";

	count = atoi(argv[1]);
	if (strcmp(mode, "threads") == 0) {
		threads_run();
		return 0;
	}
	tick_all(NULL);
	if (strcmp(mode, "fork") == 0 && fork() == 0) {
		tick_all(NULL);
		return 0;
	}
	if (strcmp(mode, "hold") == 0) {
		close(creat("ticked", 0644));
		pause();
	}
	wait(NULL);
	printf("%d\n", getuid());
	return atoi(mode);
}
