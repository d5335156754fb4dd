/* The subcommands, a file each. */
#pragma once

#include <glib.h>

enum exit_status {
	STATUS_USAGE = 2,
	STATUS_FAILED = 125,
	STATUS_CANNOT_RUN = 126,
	STATUS_NOT_FOUND = 127,
	STATUS_SIGNALLED = 128, /* plus the signal's number */
};

struct command {
	const char *name;
	const char *summary; /* a line of `linetrace --help` */
	const char *help;    /* fits a screen, and starts with examples */
	/*
	 * `words` follow the name and end with NULL. Gives the exit status, unless it sets `error`:
	 * main() then prints that and exits with the status for its kind.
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
