#include "record/host/mapping_history.h"

enum {
	SHELL = 1,
	SERVER,
	DAEMON,
	FIRST_PASSER_BY
};

static const struct known_address in_server = { .address = 0x1010, .offset = 0x10 };

static void change(struct mapping_history *history, int task, uint64_t time,
		   enum mapping_change_kind kind, int parent)
{
	mapping_history_add(
		history, task,
		(struct mapping_change){ .time = time, .kind = kind, .parent = parent });
}

static void map_file(struct mapping_history *history, int task, uint64_t time, uint64_t start,
		     const char *path)
{
	mapping_history_add(history, task,
			    (struct mapping_change){ .time = time,
						     .kind = MAPPING_MAP,
						     .start = start,
						     .size = 0x1000,
						     .inode = start,
						     .path = path });
}

/* The server forks a daemon and exits at time 20. A thousand other processes come and go. */
static struct mapping_history *history_with_daemon(void)
{
	struct mapping_history *history = mapping_history_new();

	map_file(history, SHELL, 0, 0x9000, "/bin/sh");
	change(history, SERVER, 20, MAPPING_EXIT, 0); /* Another CPU's ring was read first. */
	change(history, SERVER, 10, MAPPING_FORK, SHELL);
	change(history, SERVER, 11, MAPPING_EXEC, 0);
	map_file(history, SERVER, 12, 0x1000, "/bin/server");
	map_file(history, SERVER, 13, 0x5000, "/lib/libc.so.6");
	change(history, DAEMON, 14, MAPPING_FORK, SERVER);
	for (int task = FIRST_PASSER_BY; task < FIRST_PASSER_BY + 1000; task++) {
		change(history, task, 30, MAPPING_FORK, SHELL);
		map_file(history, task, 31, 0x7000, "/bin/true");
		change(history, task, 32, MAPPING_EXIT, 0);
	}
	return history;
}

static const char *daemon_library(const struct mapping_history *history)
{
	const struct mapping_change *found =
		mapping_history_find(history, DAEMON, in_server, 0x5010);

	return found ? found->path : NULL;
}

static void test_exited_tasks_go_but_not_the_ancestors_of_live_ones(void)
{
	struct mapping_history *history = history_with_daemon();

	mapping_history_prune(history, 32, NULL, NULL);
	g_assert_cmpuint(mapping_history_size(history), ==, 3007);
	mapping_history_prune(history, 33, NULL, NULL);
	g_assert_cmpuint(mapping_history_size(history), ==, 7);
	g_assert_cmpstr(daemon_library(history), ==, "/lib/libc.so.6");
	change(history, DAEMON, 40, MAPPING_EXIT, 0);
	mapping_history_prune(history, 41, NULL, NULL);
	g_assert_cmpuint(mapping_history_size(history), ==, 1);
	mapping_history_free(history);
}

static bool has_path(const struct mapping_change *mapping, const void *path)
{
	return g_str_equal(mapping->path, path);
}

static void test_task_that_inherited_a_wanted_file_outlasts_its_exit(void)
{
	struct mapping_history *history = history_with_daemon();

	change(history, DAEMON, 40, MAPPING_EXIT, 0);
	mapping_history_prune(history, 41, has_path, "/bin/server");
	g_assert_cmpuint(mapping_history_size(history), ==, 8);
	g_assert_cmpstr(daemon_library(history), ==, "/lib/libc.so.6");
	mapping_history_free(history);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/mapping-history/exited-tasks-go",
			test_exited_tasks_go_but_not_the_ancestors_of_live_ones);
	g_test_add_func("/mapping-history/wanted-file",
			test_task_that_inherited_a_wanted_file_outlasts_its_exit);
	return g_test_run();
}
