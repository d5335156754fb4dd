#include "record/host/clean.h"

#include "cli/command.h"
#include "cli/options.h"
#include "lib/map/probe_definition.h"
#include "lib/util/error.h"
#include "lib/util/log.h"
#include "lib/util/output.h"
#include "lib/util/text.h"
#include "record/host/preflight.h"
#include "record/host/signals.h"

static const char help[] =
	"Removes the probes of `linetrace probes --install`, and whatever killed runs left.\n"
	"It never touches a live run, or anyone else's probes.\n\n"
	"  linetrace clean\n"
	"  linetrace clean --list\n\n"
	"usage: linetrace clean [--list] [--group GROUP]\n\n"
	"  --list              show what there is to remove, and change nothing\n"
	"  --group GROUP       of the installed groups, this one alone\n";

static bool arguments_parse(struct clean_options *clean, char **words, GError **error)
{
	const struct option options[] = {
		OPTION_FLAG("list", 0, &clean->list_only),
		OPTION_STRING("group", 0, &clean->group),
		OPTIONS_END,
	};
	char **operands =
		options_parse(&(struct option_syntax){ .options = options }, words, error);

	if (!operands)
		return false;
	if (*operands)
		return fail_usage(error, "clean takes no operand, and was given '%s'", *operands);
	return !clean->group || definition_group_is_valid(clean->group) ||
	       fail_usage(error, "'%s' cannot be the name of a group", clean->group);
}

static int run(char **words, GError **error)
{
	struct clean_options clean = { .installed = true };
	g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GString) list = g_string_new(NULL);

	if (!arguments_parse(&clean, words, error) || !preflight_tracefs(error))
		return STATUS_FAILED;
	signals_catch();
	if (!clean_leftovers(&clean, found, error))
		return STATUS_FAILED;
	for (unsigned int i = 0; i < found->len; i++) {
		if (!clean.list_only) {
			log_notice("cleaned up %s", (char *)found->pdata[i]);
			continue;
		}
		text_append_printable(list, found->pdata[i]);
		g_string_append_c(list, '\n');
	}
	return output_write(NULL, list->str, list->len, error) ? 0 : STATUS_FAILED;
}

const struct command clean_command = {
	.name = "clean",
	.summary = "remove installed probes, and what killed runs left",
	.help = help,
	.run = run,
};
