/* The subcommands, a file each. */
#pragma once

#include <glib.h>

struct command {
	const char *name;
	const char *summary; /* a line of `linetrace --help` */
	const char *help;    /* fits a screen, and starts with examples */
	/*
	 * `words` follow the name and end with NULL. Gives the exit status, unless it sets `error`:
	 * main() then prints that and exits with its code, or STATUS_FAILED if it is a library's.
	 * SIGPIPE does not kill us, so a write to a closed pipe gives EPIPE.
	 */
	int (*run)(char **words, GError **error);
};

#define DECLARE_COMMAND(name) extern const struct command name##_command __attribute__((weak))
DECLARE_COMMAND(why);
DECLARE_COMMAND(record);
DECLARE_COMMAND(annotate);
DECLARE_COMMAND(cover);
DECLARE_COMMAND(stream);
DECLARE_COMMAND(list);
DECLARE_COMMAND(probes);
DECLARE_COMMAND(clean);
