#include <fcntl.h>
#include <glib/gstdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/util/error.h"
#include "lib/util/output.h"

static void assert_holds(const char *path, const char *expected)
{
	g_autofree char *text = NULL;

	g_assert_true(g_file_get_contents(path, &text, NULL, NULL));
	g_assert_cmpstr(text, ==, expected);
}

static void directory_enter(char **directory, const void *data G_GNUC_UNUSED)
{
	*directory = g_dir_make_tmp("linetrace-test.XXXXXX", NULL);
	g_assert_cmpint(chdir(*directory), ==, 0);
}

/* Each test may leave "out", and nothing else. */
static void directory_leave(char **directory, const void *data G_GNUC_UNUSED)
{
	g_assert_cmpint(unlink("out"), ==, 0);
	g_assert_cmpint(rmdir(*directory), ==, 0);
	g_free(*directory);
}

static void test_published(char **directory G_GNUC_UNUSED, const void *data G_GNUC_UNUSED)
{
	g_assert_true(output_write("out", "earlier", 7, NULL));
	for (int commit = 0; commit <= 1; commit++) {
		struct output *output = output_open("out", NULL);

		assert_holds("out", "earlier");
		g_assert_true(output_publish(output, NULL));
		g_assert_cmpint(write(output_fd(output), "live", 4), ==, 4);
		assert_holds("out", "live");
		g_assert_true(!commit || output_commit(output, NULL));
		output_free(output);
		assert_holds("out", commit ? "live" : "earlier");
	}
}

static void stage(const char *path, bool commit)
{
	g_autoptr(Output) output = output_open(path, NULL);
	g_autofree char *name = g_strdup_printf(".linetrace-test%d", getpid());
	const char *scratch = output_name_scratch(output, name);
	int inherit;

	g_assert_true(g_file_set_contents(output_stage(output, &inherit, NULL), "trace", -1, NULL));
	g_assert_true(g_file_test(scratch, G_FILE_TEST_IS_DIR));
	g_assert_true(!commit || output_commit(output, NULL));
}

static void test_staged(char **directory G_GNUC_UNUSED, const void *data G_GNUC_UNUSED)
{
	struct stat status;

	g_assert_true(output_write("out", "earlier", 7, NULL));
	chmod("out", 0604);
	stage("out", false);
	assert_holds("out", "earlier");
	stage("out", true);
	assert_holds("out", "trace");
	stat("out", &status);
	g_assert_cmpint(status.st_mode & 0777, ==, 0604);
}

static void test_staged_to_fifo(char **directory G_GNUC_UNUSED, const void *data G_GNUC_UNUSED)
{
	char text[16] = "";

	mkfifo("out", 0600);

	int reader = open("out", O_RDONLY | O_NONBLOCK);

	stage("out", true);
	g_assert_cmpint(read(reader, text, sizeof(text)), ==, 5);
	g_assert_cmpstr(text, ==, "trace");
	close(reader);
}

static unsigned int signal_after_a_while(void)
{
	static unsigned int calls;

	return ++calls > 3;
}

static void test_fifo_yields(char **directory G_GNUC_UNUSED, const void *data G_GNUC_UNUSED)
{
	g_autoptr(GError) error = NULL;

	mkfifo("out", 0600);
	output_set_signal_counter(signal_after_a_while);
	g_assert_false(output_write("out", "report", 6, &error));
	g_assert_error(error, LINETRACE_ERROR, ERROR_INTERRUPTED);
	output_set_signal_counter(NULL);
}

static void add(const char *name, void (*test)(char **, const void *))
{
	g_test_add(name, char *, NULL, directory_enter, test, directory_leave);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	add("/output/a-stream-is-visible-at-once-and-undone-without-a-commit", test_published);
	add("/output/a-staged-file-replaces-only-on-commit", test_staged);
	add("/output/a-staged-file-is-copied-to-a-fifo", test_staged_to_fifo);
	add("/output/a-fifo-with-no-reader-yields-to-a-signal", test_fifo_yields);
	return g_test_run();
}
