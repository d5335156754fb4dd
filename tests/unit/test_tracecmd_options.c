#include "lib/util/error.h"
#include "record/tracecmd_options.h"

/* What trace-cmd is given for these options, COMMAND being process 7; or the error. */
static char *translate(const char *line)
{
	g_auto(TracecmdOptions) options = tracecmd_options_new();
	g_auto(GStrv) words = g_strsplit(line, " ", -1);
	g_autoptr(GStrvBuilder) command = g_strv_builder_new();
	g_autoptr(GError) error = NULL;

	for (char **word = words; *word && !error;)
		word += tracecmd_options_take(&options, word, &error);
	if (error)
		return g_strdup(error->code == ERROR_USAGE ? error->message : "");
	if (options.follow)
		tracecmd_options_filter_pids(&options, "7", false);
	tracecmd_options_append(&options, "G", command);

	g_auto(GStrv) spelled = g_strv_builder_end(command);

	return g_strjoinv(" ", spelled);
}

static void test_options_keep_their_meaning(void)
{
	const char *const cases[][2] = {
		{ "", "-v -e G" },
		{ "-Fce sched -oout --user=nobody", "-P 7 -c -e sched -v -e G" },
		{ "-e -F --file-version 6 --new=1", "-e -F --file-version 6 --new=1 -v -e G" },
		{ "-F -c -B a", "-c -B a -c -P 7 -v -e G" },
		{ "-F -e x -B a -B b", "-P 7 -e x -B a -P 7 -B b -P 7 -v -e G" },
		{ "-e x -A guest -F -o y", "-e x -v -e G -A guest -F -o y" },
		{ "-p function_graph", "-p function_graph -O nofuncgraph-irqs -v -e G" },
		{ "-p function_graph -O funcgraph-irqs",
		  "-p function_graph -O funcgraph-irqs -v -e G" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *given = translate(cases[i][0]);

		g_assert_cmpstr(given, ==, cases[i][1]);
	}
}

static void test_bad_options_are_usage_errors(void)
{
	const char *const cases[][2] = {
		{ "-FZ", "unknown option -Z" },
		{ "--func", "unknown option --func" },
		{ "-p", "-p needs an argument" },
		{ "-o a -o b", "-o takes one name" },
		{ "-B ../x", "-B: '../x' cannot" },
		{ "--daemonize", "--daemonize would leave" },
		{ "-e a -v -e b -B x", "after -v, some versions" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *message = translate(cases[i][0]);

		g_assert_true(g_str_has_prefix(message, cases[i][1]));
	}
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/tracecmd/options_keep_their_meaning", test_options_keep_their_meaning);
	g_test_add_func("/tracecmd/bad_options_are_usage_errors",
			test_bad_options_are_usage_errors);
	return g_test_run();
}
