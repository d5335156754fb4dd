#include "cli/command.h"
#include "cli/plan_options.h"
#include "lib/map/map_file.h"
#include "lib/util/error.h"
#include "lib/util/log.h"
#include "lib/util/output.h"
#include "record/host/preflight.h"
#include "record/install.h"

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

struct arguments {
	const char *output, *group;
	bool install;
	unsigned int max_sites;
};

static bool arguments_parse(struct arguments *arguments, struct plan_arguments *plan, char **words,
			    GError **error)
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

/* The kernel has no way to quote a path. Octal escapes at least keep it to one word. */
static char *path_spell(const char *path)
{
	GString *spelled = g_string_new(NULL);

	for (; *path; path++)
		if (g_ascii_isgraph(*path) && *path != '#')
			g_string_append_c(spelled, *path);
		else
			g_string_append_printf(spelled, "\\%03o", (unsigned char)*path);
	return g_string_free(spelled, FALSE);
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
	g_autoptr(GPtrArray) events =
		definition_events(map, &(struct definition_options){ 0 }, error);
	g_autofree char *identity = definition_identity_with_refusals(map);
	g_autofree struct definition_event **event_of =
		g_new0(struct definition_event *, map->sites->len);
	g_autoptr(GString) text = g_string_new(NULL);

	if (!events)
		return false;
	for (unsigned int i = 0; i < events->len; i++)
		array_each (uint32_t, site, ((struct definition_event *)events->pdata[i])->sites)
			event_of[*site] = events->pdata[i];
	for (uint32_t i = 0; i < map->sites->len; i++) {
		const struct map_site *site = map_site(map, i);
		g_autofree char *path = path_spell(map_site_object(map, site)->path);
		g_autofree char *place = definition_place(map, site, path);
		g_autofree char *line = definition_line(
			map, &(struct definition_style){ group, identity }, event_of[i], i, place);

		if (!*site->refusal)
			g_string_append_printf(text, "%s\n", line);
	}
	caveats_print(map);
	return output_write(NULL, text->str, text->len, error);
}

/*
 * These events may be recorded without their carrier, and read with a map from a file. One that was
 * saved before a refusal would show that line as missed, so the events are made again under an
 * identity that such a map lacks.
 */
static struct probes *probes_settle(struct session *session, struct map *map,
				    const struct arguments *arguments, GError **error)
{
	const struct install_options options = { .max_sites = arguments->max_sites,
						 .carry = true,
						 .group = arguments->group,
						 .name_refusals = true };

	for (;;) {
		g_autofree char *before = definition_identity_with_refusals(map);
		g_autoptr(Probes) probes = probes_install(session, map, &options, error);
		g_autofree char *after = definition_identity_with_refusals(map);

		if (!probes || g_str_equal(before, after))
			return g_steal_pointer(&probes);
		if (!probes_remove(probes, error))
			return NULL;
	}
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

static bool map_install(struct map *map, const struct arguments *arguments, GError **error)
{
	g_autoptr(Session) session = session_begin(error);

	if (!session || !session_claim_group(session, arguments->group, error))
		return false;

	g_autoptr(Probes) probes = probes_settle(session, map, arguments, error);

	if (!probes || !probes_set_filters(probes, NULL, error) ||
	    (arguments->output && !map_save(map, arguments->output, error)) ||
	    !session_end_keeping(session, arguments->group, error))
		return false;
	installation_describe(probes, map);
	return true;
}

static bool probes_run(char **words, GError **error)
{
	struct arguments arguments = { .group = DEFINITION_GROUP };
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
