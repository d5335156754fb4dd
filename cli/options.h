/*
 * Parses a subcommand's options. They end at "--" or at the first word that is neither an option
 * nor an option's argument, and long ones are never abbreviated.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Stores `argument`, which is NULL for a flag. Fails with ERROR_USAGE. */
typedef bool option_setter(void *target, const char *argument, GError **error);

struct option {
	const char *name; /* without dashes, or NULL */
	char letter;	  /* or 0 */
	bool takes_argument;
	option_setter *set;
	void *target;
};

option_setter option_set_flag;	  /* bool */
option_setter option_set_string;  /* const char * */
option_setter option_add_string;  /* GPtrArray *, made when first needed */
option_setter option_set_count;	  /* unsigned int, at least 1 */
option_setter option_set_seconds; /* double, above 0 */

/* clang-format off */
#define OPTION_FLAG(name, letter, target) { name, letter, false, option_set_flag, target }
#define OPTION_WITH(name, letter, set, target) { name, letter, true, set, target }
#define OPTION_STRING(name, letter, target) OPTION_WITH(name, letter, option_set_string, target)
#define OPTIONS_END { 0 }
/* clang-format on */

struct option_syntax {
	const struct option *options; /* up to OPTIONS_END */
	/* Operands may come before options, as in `annotate trace.dat -o out`. */
	bool operands_anywhere;
	/*
	 * Given an option that is not in the table, with the words after it, this gives the number
	 * of words that it took, or 0 with an error. If NULL, such an option is an error.
	 */
	int (*foreign)(void *context, char **words, GError **error);
	void *context;
};

/*
 * `words` follow the subcommand's name and end with NULL. Gives the operands, which reuse that
 * array and end with NULL too, or NULL with an error. For --help the error is ERROR_HELP.
 */
char **options_parse(const struct option_syntax *syntax, char **words, GError **error);
