#include "record/tracecmd_options.h"

#include <string.h>

#include "lib/util/array.h"
#include "lib/util/error.h"
#include "lib/util/string_list.h"

/* From parse_record_options() in trace-cmd 3.1.6 to 3.4. */
static const char short_flags[] = "aFcdDGvtkKSiTq";
static const char short_with_argument[] = "efApCoOsrVglnPNbRBmMH";

static const char *const long_flags[] = {
	"--date",    "--func-stack", "--nosplice",  "--nofifos",   "--profile", "--stderr",
	"--by-comm", "--debug",	     "--no-filter", "--notimeout", "--quiet",	"--proc-map",
	"--poll",    "--tsc2nsec",   "--verbose",   NULL,
};

static const char *const long_with_argument[] = {
	"--ts-offset",
	"--max-graph-depth",
	"--cmdlines-size",
	"--user",
	"--module",
	"--name",
	"--compression",
	"--file-version",
	"--tsync-interval",
	"--proxy",
	"--temp",
	"--subbuf-size",
	NULL,
};

static void section_free(void *data)
{
	struct tracecmd_section *section = data;

	g_free(section->instance);
	g_ptr_array_unref(section->words);
	g_free(section);
}

static struct tracecmd_section *section_new(const char *instance, bool local)
{
	struct tracecmd_section *section = g_new(struct tracecmd_section, 1);

	*section = (struct tracecmd_section){ .instance = g_strdup(instance),
					      .words = g_ptr_array_new_with_free_func(g_free),
					      .local = local };
	return section;
}

static void section_add(struct tracecmd_section *section, const char *name, const char *argument)
{
	g_ptr_array_add(section->words, g_strdup(name));
	if (argument)
		g_ptr_array_add(section->words, g_strdup(argument));
}

struct tracecmd_options tracecmd_options_new(void)
{
	struct tracecmd_options options = {
		.sections = g_ptr_array_new_with_free_func(section_free),
		.pids = array_new(pid_t),
	};

	g_ptr_array_add(options.sections, section_new(NULL, true));
	return options;
}

void tracecmd_options_clear(struct tracecmd_options *options)
{
	g_clear_pointer(&options->sections, g_ptr_array_unref);
	g_clear_pointer(&options->pids, g_array_unref);
	g_clear_pointer(&options->user, g_free);
	g_clear_pointer(&options->output, g_free);
}

static bool is_one_of(const char *name, const char *a, const char *b)
{
	return g_str_equal(name, a) || g_str_equal(name, b);
}

static bool section_begin(struct tracecmd_options *options, const char *name, const char *argument,
			  GError **error)
{
	if (is_one_of(name, "-A", "--proxy"))
		g_ptr_array_add(options->sections, section_new(argument, false));
	if (!g_str_equal(name, "-B"))
		return true;
	if (!*argument || strchr(argument, '/') || is_one_of(argument, ".", ".."))
		return fail_usage(error, "-B: '%s' cannot be the name of an instance", argument);
	if (options->negated)
		return fail_usage(
			error,
			"after -v, some versions of trace-cmd would delete buffer %s\n  give -v in the last buffer only",
			argument);
	g_ptr_array_add(options->sections, section_new(argument, true));
	return true;
}

static bool string_set_once(char **string, const char *name, const char *argument, GError **error)
{
	if (*string || !*argument)
		return fail_usage(error, "%s takes one name, once", name);
	*string = g_strdup(argument);
	return true;
}

static bool pids_add(GArray *pids, const char *list, GError **error)
{
	g_auto(GStrv) words = g_strsplit(list, ",", -1);
	guint64 pid;

	for (char **word = words; *word; word++) {
		if (!g_ascii_string_to_unsigned(*word, 10, 0, G_MAXINT, &pid, NULL))
			return fail_usage(error, "-P: '%s' is not a process id", *word);
		g_array_append_vals(pids, &(pid_t){ (pid_t)pid }, 1);
	}
	return true;
}

/* `given` is its argument, or NULL for a flag. */
static bool option_note(struct tracecmd_options *options, const char *name, const char *given,
			GError **error)
{
	const char *argument = given ?: "";

	if (!section_begin(options, name, argument, error))
		return false;

	struct tracecmd_section *section = options->sections->pdata[options->sections->len - 1];

	if (section->local && g_str_equal(name, "-o"))
		return string_set_once(&options->output, name, argument, error);
	if (section->local && g_str_equal(name, "--user"))
		return string_set_once(&options->user, name, argument, error);
	if (section->local && g_str_equal(name, "-F"))
		return options->follow = true;
	section_add(section, name, given);
	if (!section->local)
		return true;
	section->sets_irqs |= g_str_equal(name, "-O") && strstr(argument, "funcgraph-irqs");
	options->negated |= g_str_equal(name, "-v");
	options->keep |= is_one_of(name, "-k", "-K");
	options->remote |= is_one_of(name, "-N", "-V");
	section->has_work |= is_one_of(name, "-e", "-p") || is_one_of(name, "-H", "--profile") ||
			     g_str_equal(name, "--proc-map");
	section->sets_size |= g_str_equal(name, "-b");
	section->has_tracer |= g_str_equal(name, "-p");
	section->graphs |= g_str_equal(name, "-p") && strstr(argument, "function_graph");
	section->follows_children |= g_str_equal(name, "-c");
	return !g_str_equal(name, "-P") || pids_add(options->pids, argument, error);
}

static int take_with_argument(struct tracecmd_options *options, const char *name,
			      const char *attached, char **words, GError **error)
{
	if (!attached && !words[1])
		return fail_usage(error, "%s needs an argument", name);
	if (!option_note(options, name, attached ? attached : words[1], error))
		return 0;
	return attached ? 1 : 2;
}

static int take_long(struct tracecmd_options *options, char **words, GError **error)
{
	const char *equals = strchr(words[0], '=');
	g_autofree char *name = g_strndup(words[0], strcspn(words[0], "="));

	if (g_strv_contains(long_with_argument, name))
		return take_with_argument(options, name, equals ? equals + 1 : NULL, words, error);
	if (is_one_of(name, "--fork", "--daemonize"))
		return fail_usage(
			error,
			"%s would leave probes behind\n"
			"  run linetrace in the background, or use `linetrace probes --install`",
			name);
	if (!equals && !g_strv_contains(long_flags, name))
		return fail_usage(error,
				  "unknown option %s\n"
				  "  give a newer option of trace-cmd's as --option=VALUE",
				  name);
	return option_note(options, words[0], NULL, error);
}

int tracecmd_options_take(struct tracecmd_options *options, char **words, GError **error)
{
	if (words[0][1] == '-')
		return take_long(options, words, error);
	for (const char *letter = words[0] + 1; *letter; letter++) {
		const char name[] = { '-', *letter, '\0' };

		if (strchr(short_with_argument, *letter))
			return take_with_argument(options, name, letter[1] ? letter + 1 : NULL,
						  words, error);
		if (!strchr(short_flags, *letter))
			return fail_usage(error, "unknown option %s", name);
		if (!option_note(options, name, NULL, error))
			return 0;
	}
	return 1;
}

struct tracecmd_section *tracecmd_options_probe_section(const struct tracecmd_options *options)
{
	for (unsigned int i = 1; i < options->sections->len; i++)
		if (((struct tracecmd_section *)options->sections->pdata[i])->local)
			return options->sections->pdata[i];
	return options->sections->pdata[0];
}

bool tracecmd_section_is_used(const struct tracecmd_options *options,
			      const struct tracecmd_section *section)
{
	return section->local && (section->instance || section->has_work ||
				  section == tracecmd_options_probe_section(options));
}

void tracecmd_options_move_top(struct tracecmd_options *options, const char *instance)
{
	struct tracecmd_section *top = options->sections->pdata[0];

	top->instance = g_strdup(instance);
	g_ptr_array_insert(top->words, 0, g_strdup("-B"));
	g_ptr_array_insert(top->words, 1, g_strdup(instance));
	g_ptr_array_insert(options->sections, 0, section_new(NULL, true));
}

/* Just after the section's -B, an option comes before any -v. */
static void section_prepend(struct tracecmd_section *section, const char *word)
{
	g_ptr_array_insert(section->words, section->instance ? 2 : 0, g_strdup(word));
}

void tracecmd_options_add_event(struct tracecmd_options *options, const char *event)
{
	struct tracecmd_section *section = tracecmd_options_probe_section(options);

	section_prepend(section, event);
	section_prepend(section, "-e");
}

void tracecmd_options_default_size(struct tracecmd_options *options, unsigned int kb)
{
	struct tracecmd_section *section = tracecmd_options_probe_section(options);
	g_autofree char *size = g_strdup_printf("%u", kb);

	if (section->sets_size)
		return;
	section_prepend(section, size);
	section_prepend(section, "-b");
}

void tracecmd_options_filter_pids(struct tracecmd_options *options, const char *pids, bool children)
{
	const struct tracecmd_section *top = options->sections->pdata[0];

	/* In `-F -c -B NAME` the -c would fall on a buffer that records nothing. */
	children |= top->follows_children && !tracecmd_section_is_used(options, top);
	for (unsigned int i = 0; i < options->sections->len; i++) {
		struct tracecmd_section *section = options->sections->pdata[i];

		if (!tracecmd_section_is_used(options, section))
			continue;
		section_prepend(section, pids);
		section_prepend(section, "-P");
		if (children)
			section_prepend(section, "-c");
	}
}

/*
 * trace-cmd stores the format of an event that is named after -v, but leaves it off. So we turn the
 * probes on ourselves, for just as long as COMMAND runs, and the embedded map's stay off. That -v
 * has to follow the last -B, which it would otherwise delete.
 */
void tracecmd_options_append(const struct tracecmd_options *options, const char *group,
			     GStrvBuilder *command)
{
	unsigned int last = options->sections->len - 1;

	while (!((struct tracecmd_section *)options->sections->pdata[last])->local)
		last--;
	for (unsigned int i = 0; i < options->sections->len; i++) {
		const struct tracecmd_section *section = options->sections->pdata[i];

		for (unsigned int word = 0; word < section->words->len; word++)
			g_strv_builder_add(command, section->words->pdata[word]);
		/* The graph would draw each probe as an interrupt. */
		if (section->graphs && !section->sets_irqs)
			string_list_add(command, "-O", "nofuncgraph-irqs");
		if (i == last)
			string_list_add(command, "-v", "-e", group);
	}
}
