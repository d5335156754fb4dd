#include "cli/command.h"
#include "cli/plan_options.h"
#include "lib/map/map_file.h"
#include "lib/util/error.h"
#include "lib/util/log.h"
#include "lib/util/output.h"
#include "record/host/preflight.h"
#include "record/install_persistent.h"

static const char help[] =
	"Prints the probes for some lines, saves their map, or installs them.\n\n"
	"  linetrace probes -L map_write\n"
	"  linetrace probes -L 'fs/ext4/*.c' -o ext4.map\n"
	"  linetrace probes -L map_write --install; trace-cmd record -e linetrace; linetrace clean\n\n"
	"usage: linetrace probes -L SPEC... [-o MAP] [--install]\n\n" PLAN_HELP
	"  --filter EXPR       a kernel filter on the values of the -L before it\n"
	"  --stacks            fetch the callers of each hit too\n"
	"  -o MAP              save the map, for --map here or on a machine with no debuginfo\n"
	"  --install           set the probes, turned off, until `linetrace clean`\n"
	"  --group GROUP       their group of events (default: linetrace)\n"
	"  --max-sites N       raise the limit on sites installed at once\n";

struct probes_arguments {
	const char *output, *group;
	bool install;
	unsigned int max_sites;
};

static bool arguments_parse(struct probes_arguments *arguments, struct plan_arguments *plan,
			    char **words, GError **error)
{
	const struct option options[] = {
		PLAN_OPTIONS(plan),
		OPTION_STRING("output", 'o', &arguments->output),
		OPTION_FLAG("install", 0, &arguments->install),
		OPTION_STRING("group", 0, &arguments->group),
		OPTION_WITH("max-sites", 0, option_set_count, &arguments->max_sites),
		OPTIONS_END,
	};
	char **operands =
		options_parse(&(struct option_syntax){ .options = options }, words, error);

	if (!operands)
		return false;
	if (*operands)
		return fail_usage(error,
				  "probes takes no operand, and was given '%s'\n"
				  "  each SPEC has a -L of its own",
				  *operands);
	if (!definition_group_is_valid(arguments->group))
		return fail_usage(
			error,
			"'%s' cannot be the name of a group\n"
			"  use up to 63 letters, digits and underscores, not starting with a digit",
			arguments->group);
	return plan_check(plan, error);
}

static void caveats_print(const struct map *map)
{
	map_each (object, map)
		if (object->kind == OBJECT_USER && !definition_path_is_plain(object->path))
			log_notice("the kernel's syntax cannot hold the path %s\n"
				   "  --install, record, cover and stream can still probe it",
				   object->path);
	map_each (request, map)
		if (*request->filter)
			log_notice("a definition has no place for the filter on %s", request->spec);
}

static bool definitions_print(const struct map *map, const char *group, GError **error)
{
	g_autoptr(GString) text = probes_format_definitions(map, group, error);

	if (!text)
		return false;
	caveats_print(map);
	return output_write(NULL, text->str, text->len, error);
}

static void installation_describe(const struct probes *probes, const struct map *map)
{
	unsigned int refused = map->sites->len - probes->installed;

	log_notice(
		"installed %u probes in group %s\n"
		"  record them with `trace-cmd record -e %s`, and remove them with `linetrace clean`",
		probes->installed, probes->group, probes->group);
	if (refused)
		log_notice("%u more could not be set; their lines will show as unprobeable",
			   refused);
	for (unsigned int i = 0; i < probes->events->len; i++) {
		const struct definition_event *event = probes->events->pdata[i];

		if (event->filter) {
			g_autofree char *quoted = g_shell_quote(event->filter);

			log_notice("trace-cmd clears filters, so add: -e %s:%s -f %s",
				   probes->group, event->name.text, quoted);
		}
	}
}

static bool map_install(struct map *map, const struct probes_arguments *arguments, GError **error)
{
	g_autoptr(Session) session = session_begin(error);

	if (!session)
		return false;

	g_autoptr(Probes) probes = probes_install_persistent(session, map, arguments->group,
							     arguments->max_sites, error);

	if (!probes || !probes_set_filters(probes, NULL, error) ||
	    (arguments->output && !map_save(map, arguments->output, error)) ||
	    !session_end_keeping(session, arguments->group, error))
		return false;
	installation_describe(probes, map);
	return true;
}

static bool probes_run(char **words, GError **error)
{
	struct probes_arguments arguments = { .group = DEFINITION_GROUP };
	g_auto(PlanArguments) plan = plan_arguments_new();

	if (!arguments_parse(&arguments, &plan, words, error) ||
	    !output_check(arguments.output, error) ||
	    (arguments.install && !preflight_tracefs(error)))
		return false;

	g_autoptr(Map) map = arguments.install ? plan_get_map_to_install(&plan, error)
					       : plan_get_map(&plan, error);

	if (!map)
		return false;
	if (arguments.install)
		return map_install(map, &arguments, error);
	if (!map->sites->len)
		log_notice("none of this code can be probed\n  `linetrace list` says why");
	if (arguments.output)
		return map_save(map, arguments.output, error);
	return definitions_print(map, arguments.group, error);
}

static int run(char **words, GError **error)
{
	return probes_run(words, error) ? 0 : STATUS_FAILED;
}

const struct command probes_command = {
	.name = "probes",
	.summary = "print, save or install the probes for some lines",
	.help = help,
	.run = run,
};
