#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/options.h"
#include "lib/util/error.h"
#include "lib/util/log.h"
#include "lib/util/output.h"
#include "record/host/signals.h"

static const struct command *const commands[] = {
	&why_command,	 &record_command, &annotate_command, &cover_command,
	&stream_command, &list_command,	  &probes_command,   &clean_command,
};

static int print(const char *text, GError **error)
{
	return output_write(NULL, text, strlen(text), error) ? 0 : STATUS_FAILED;
}

static int print_help(GError **error)
{
	g_autoptr(GString) help = g_string_new(
		"linetrace shows which source lines a running kernel or program executed.\n\n"
		"  linetrace why --rerun -- mount -t tmpfs -o size=1x none /mnt\n"
		"  linetrace record -L vfs_write -F ls; trace-cmd report; linetrace annotate\n"
		"  linetrace cover -x ./server -L server.c --format html -o out.html -- ./server\n"
		"  linetrace stream -x libc -L 'fopen%return file=$retval' --filter 'file == 0'\n\n"
		"usage: linetrace SUBCOMMAND [OPTION...]\n\n");

	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
		g_string_append_printf(help, "  %-9s %s\n", commands[i]->name,
				       commands[i]->summary);
	g_string_append(help, "\nSee `linetrace SUBCOMMAND --help` and linetrace(1).\n");
	return print(help->str, error);
}

static void exit_on_signal(int number)
{
	_exit(STATUS_SIGNALLED + number);
}

static int command_run(const struct command *command, char **words, GError **error)
{
	/* A signal gives the same status while a run is planned as while its probes are set. */
	if (command != &annotate_command && command != &list_command)
		signals_catch_early(exit_on_signal);

	int status = command->run(words, error);

	if (g_error_matches(*error, LINETRACE_ERROR, ERROR_HELP)) {
		g_clear_error(error);
		return print(command->help, error);
	}
	return status;
}

static const struct command *command_named(const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
		if (g_str_equal(commands[i]->name, name))
			return commands[i];
	return NULL;
}

static int dispatch(char **argv, GError **error)
{
	const char *name = argv[1];

	if (name && g_str_equal(name, "--version"))
		return print("linetrace " LINETRACE_VERSION "\n", error);
	if (g_str_has_suffix(argv[0], "linetrace-cmd-record"))
		return command_run(&record_command, argv + 1, error);
	if (!name)
		return fail_usage(error, "no subcommand\n  see `linetrace --help`");
	if (g_str_equal(name, "help") && argv[2])
		return dispatch((char *[]){ argv[0], argv[2], "--help", NULL }, error);
	if (g_str_equal(name, "--help") || g_str_equal(name, "-h") || g_str_equal(name, "help"))
		return print_help(error);
	if (!command_named(name))
		return fail_usage(error, "unknown subcommand '%s'\n  see `linetrace --help`", name);
	return command_run(command_named(name), argv + 2, error);
}

static int exit_status_of(const GError *error)
{
	switch (error_kind_of(error)) {
	case ERROR_USAGE:
		return STATUS_USAGE;
	case ERROR_CANNOT_RUN:
		return STATUS_CANNOT_RUN;
	case ERROR_NOT_FOUND:
		return STATUS_NOT_FOUND;
	case ERROR_INTERRUPTED:
		/* With no signal, it was a write to a probed program that ended the run. */
		return signals_first() ? STATUS_SIGNALLED + signals_first() : STATUS_FAILED;
	default:
		return STATUS_FAILED;
	}
}

static void do_nothing(int number G_GNUC_UNUSED)
{
}

int main(int argc G_GNUC_UNUSED, char **argv)
{
	g_autoptr(GError) error = NULL;

	/* Caught rather than ignored, since the programs that we start would inherit SIG_IGN. */
	signal(SIGPIPE, do_nothing);
	signal(SIGXFSZ, do_nothing);

	log_set_handler(log_to_stderr);

	int status = dispatch(argv, &error);

	if (!error)
		return status;
	log_notice("%s", error->message);
	return exit_status_of(error);
}
