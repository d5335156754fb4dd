#include "cli/options.h"

#include <math.h>
#include <string.h>

#include "lib/util/error.h"

bool option_set_flag(void *target, const char *argument G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
	*(bool *)target = true;
	return true;
}

bool option_set_string(void *target, const char *argument, GError **error)
{
	*(const char **)target = argument;
	return *argument || fail_usage(error, "its argument is empty");
}

bool option_add_string(void *target, const char *argument, GError **error)
{
	GPtrArray **strings = target;

	if (!*strings)
		*strings = g_ptr_array_new();
	g_ptr_array_add(*strings, (char *)argument);
	return *argument || fail_usage(error, "its argument is empty");
}

bool option_set_count(void *target, const char *argument, GError **error)
{
	guint64 count;

	if (!g_ascii_string_to_unsigned(argument, 10, 1, G_MAXINT, &count, NULL))
		return fail_usage(error, "'%s' is not a whole number from 1 to %d", argument,
				  G_MAXINT);
	*(unsigned int *)target = count;
	return true;
}

bool option_set_seconds(void *target, const char *argument, GError **error)
{
	char *end;
	double seconds = g_ascii_strtod(argument, &end);

	if (*end || !isfinite(seconds) || seconds <= 0 || seconds > G_MAXINT)
		return fail_usage(error, "'%s' is not a number of seconds above 0", argument);
	*(double *)target = seconds;
	return true;
}

/* Sets *attached to an argument that is in the same word: "--name=ARGUMENT" or "-lARGUMENT". */
static const struct option *option_find(const struct option *options, const char *word,
					const char **attached)
{
	size_t length = strcspn(word + 2, "=");

	for (const struct option *option = options; option->set; option++) {
		if (word[1] == option->letter && (option->takes_argument || !word[2])) {
			*attached = word[2] ? word + 2 : NULL;
			return option;
		}
		if (word[1] == '-' && option->name && strlen(option->name) == length &&
		    strncmp(option->name, word + 2, length) == 0) {
			*attached = word[2 + length] ? word + 3 + length : NULL;
			return option;
		}
	}
	return NULL;
}

/* Gives the number of words that the option took, or 0 with an error. */
static int option_take(const struct option_syntax *syntax, char **words, GError **error)
{
	const char *attached;
	const struct option *option = option_find(syntax->options, words[0], &attached);

	if (g_str_equal(words[0], "--help") || g_str_equal(words[0], "-h"))
		return fail_with(error, ERROR_HELP, "help");
	if (!option && syntax->foreign)
		return syntax->foreign(syntax->context, words, error);
	if (!option)
		return fail_usage(error, "unknown option %s", words[0]);
	if (attached && !option->takes_argument)
		return fail_usage(error, "--%s takes no argument", option->name);

	bool separate = option->takes_argument && !attached;

	if (separate && !words[1])
		return fail_usage(error, "%s needs an argument", words[0]);
	if (option->set(option->target, separate ? words[1] : attached, error))
		return 1 + separate;
	if (words[0][1] == '-')
		g_prefix_error(error, "--%s: ", option->name);
	else
		g_prefix_error(error, "-%c: ", option->letter);
	return 0;
}

char **options_parse(const struct option_syntax *syntax, char **words, GError **error)
{
	char **operands = words, **next = words;

	while (*words && !g_str_equal(*words, "--")) {
		if (words[0][0] == '-' && words[0][1]) {
			int taken = option_take(syntax, words, error);

			if (!taken)
				return NULL;
			words += taken;
		} else if (syntax->operands_anywhere) {
			*next++ = *words++;
		} else {
			return words;
		}
	}
	if (*words)
		words++;
	memmove(next, words, (g_strv_length(words) + 1) * sizeof(*words));
	return operands;
}
