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

extern const struct command why_command;
extern const struct command record_command;
extern const struct command annotate_command;
extern const struct command cover_command;
extern const struct command stream_command;
extern const struct command list_command;
extern const struct command probes_command;
extern const struct command clean_command;
