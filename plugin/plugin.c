/* Makes trace-cmd and perf print our events as source lines. docs/reading.md has the options. */
#include <string.h>
#include <trace-seq.h>

#include "lib/map/embedded_map.h"
#include "lib/map/map_file.h"
#include "lib/map/probe_definition.h"
#include "lib/trace/line_format.h"
#include "lib/util/error.h"
#include "lib/util/log.h"
#include "lib/util/text.h"
#include "plugin/funcgraph_depth.h"
#include "plugin/handler_chain.h"

#define EXPORTED __attribute__((visibility("default")))

enum option_index {
	OPTION_DEPTH,
	OPTION_SOURCE,
	OPTION_COLOUR,
	OPTION_INDENT,
	OPTION_MAP
};

/* clang-format off */
#define OPTION(...) { .plugin_alias = "linetrace", __VA_ARGS__ }
/* clang-format on */

static struct tep_plugin_option options[] = {
	[OPTION_DEPTH] = OPTION(.name = "depth", .value = "file",
				.description = "inlined helpers to show: file, all, or levels"),
	[OPTION_SOURCE] = OPTION(.name = "source", .set = 1, .description = "show the source text"),
	[OPTION_COLOUR] =
		OPTION(.name = "color", .value = "auto", .description = "auto, always or never"),
	[OPTION_INDENT] = OPTION(.name = "indent",
				 .description = "indent lines as function_graph does calls"),
	[OPTION_MAP] = OPTION(.name = "map", .value = "",
			      .description = "a map file, for a trace that carries none"),
	{ 0 }
};

/* One for each trace. */
struct plugin {
	struct tep_handle *tep;
	struct graph *graph; /* NULL unless lines are indented */

	/* The rest is made at the first event of ours, so that other traces cost nothing. */
	struct reader *reader;
	struct watch *watch;
	struct map *map;
	struct line_style style;
	int depth;
	GString *text, *separator;
	GHashTable *complaints, *conditions;
};

static GSList *plugins;

static int print_line(struct trace_seq *out, struct tep_record *record, struct tep_event *event,
		      void *context);

static void plugin_read_options(struct plugin *plugin)
{
	const char *colour = options[OPTION_COLOUR].value, *path = options[OPTION_MAP].value;
	g_autoptr(GError) error = NULL;

	plugin->style.no_source = !options[OPTION_SOURCE].set;
	plugin->style.colour = g_str_equal(colour, "always") ||
			       (g_str_equal(colour, "auto") && text_wants_colour(stdout));
	if (!g_strv_contains((const char *[]){ "auto", "always", "never", NULL }, colour))
		log_notice("-O linetrace:color takes auto, always or never, not '%s'", colour);
	if (!line_parse_depth(options[OPTION_DEPTH].value, &plugin->depth, &error))
		log_notice("-O linetrace:depth: %s", error->message);
	g_clear_error(&error);
	if (*path && !(plugin->map = map_load(path, &error)))
		log_notice("%s", error->message);
}

/* The sign of a gap is on the first record after it, whoever's that is. */
static void see_other_record(void *context, struct tep_event *event, struct tep_record *record,
			     const char *printed)
{
	struct plugin *plugin = context;

	if (record->missed_events && plugin->reader)
		reader_lose(plugin->reader, record->ts);
	if (plugin->graph)
		graph_see(plugin->graph, event, record, printed);
}

static bool print_stack(void *context, struct trace_seq *out, struct tep_event *event,
			struct tep_record *record)
{
	struct plugin *plugin = context;
	const struct stack *stack =
		plugin->reader ? stacks_of_record(plugin->style.stacks, event, record, false)
			       : NULL;

	if (!stack)
		return false;
	stack_format(g_string_assign(plugin->text, "of that line"), stack);
	trace_seq_puts(out, plugin->text->str);
	return true;
}

static void plugin_start(struct plugin *plugin)
{
	plugin->depth = DEPTH_SAME_FILE;
	plugin_read_options(plugin);
	plugin->reader = reader_new(plugin->tep);
	if (plugin->map)
		reader_offer_map(plugin->reader, plugin->map);
	plugin->style.stacks = stacks_new(NULL, NULL);
	plugin->style.implicit = true;
	plugin->conditions = g_hash_table_new(NULL, NULL);
	plugin->text = g_string_new(NULL);
	plugin->separator = g_string_new(NULL);
	plugin->complaints = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	watch_all(plugin->watch, print_line);
}

/* Each further line of a hit repeats what the caller has put before the first. */
static void separator_set(GString *separator, const struct trace_seq *out, const GString *margin)
{
	const char *newline = memrchr(out->buffer, '\n', out->len);
	const char *start = newline ? newline + 1 : out->buffer;

	g_string_assign(separator, "\n");
	g_string_append_len(separator, start, out->buffer + out->len - start);
	/* perf prints its own beforehand, where we cannot see it. */
	if (out->len == 0)
		g_string_append_c(separator, '\t');
	g_string_append_len(separator, margin->str, (gssize)margin->len);
}

/* A result other than 0 has libtraceevent print the event's fields as they are. */
static int print_line(struct trace_seq *out, struct tep_record *record, struct tep_event *event,
		      void *context)
{
	struct plugin *plugin = context;
	g_autoptr(GError) error = NULL;

	if (!plugin->reader && !embedded_map_is_line_event(event))
		return 1;
	if (!plugin->reader)
		plugin_start(plugin);

	const struct reading *reading = reader_read(plugin->reader, record, &error);

	if (error && g_hash_table_add(plugin->complaints, g_strdup(error->message)))
		log_notice("%s", error->message);
	if (!reading)
		return 1;
	g_string_truncate(plugin->text, 0);
	if (plugin->graph)
		graph_append_margin(plugin->text, plugin->graph, &reading->hit);
	separator_set(plugin->separator, out, plugin->text);
	/* The caller prints a row for every event, even one that adds no line to the path. */
	if (!line_format(plugin->text, &plugin->style, reading, plugin->depth,
			 plugin->separator->str))
		line_format_continuation(plugin->text, &plugin->style, reading, plugin->conditions);
	trace_seq_puts(out, plugin->text->str);
	return 0;
}

/*
 * A registration binds once, so each group that has an event of the name needs its own. They need
 * only catch the first hit, at which watch_all() binds the rest, and each slows every parse.
 */
static unsigned int registrations_of(unsigned int event_number)
{
	return event_number < 8 ? 16 : 1;
}

EXPORTED int TEP_PLUGIN_LOADER(struct tep_handle *tep)
{
	struct plugin *plugin = g_new0(struct plugin, 1);

	log_set_handler(log_to_stderr);
	/* A second copy of the options would toggle each flag back. */
	if (!plugins)
		tep_plugin_add_options("linetrace", options);
	plugins = g_slist_prepend(plugins, plugin);
	plugin->tep = tep;
	plugin->watch = watch_new(tep, see_other_record, print_stack, plugin);
	for (unsigned int i = 0; i < DEFINITION_MAX_EVENTS; i++)
		for (unsigned int copy = 0; copy < registrations_of(i); copy++)
			tep_register_event_handler(tep, -1, NULL, definition_event_name(i).text,
						   print_line, plugin);
	if (options[OPTION_INDENT].set) {
		plugin->graph = graph_new();
		watch_early(plugin->watch, "ftrace", "funcgraph_entry");
	}
	return 0;
}

static void plugin_free(struct plugin *plugin)
{
	watch_free(plugin->watch);
	g_clear_pointer(&plugin->graph, graph_free);
	if (plugin->reader) {
		reader_free(plugin->reader);
		stacks_free(plugin->style.stacks);
		map_free(plugin->map);
		g_string_free(plugin->text, TRUE);
		g_string_free(plugin->separator, TRUE);
		g_hash_table_unref(plugin->complaints);
		g_hash_table_unref(plugin->conditions);
	}
	g_free(plugin);
}

EXPORTED void TEP_PLUGIN_UNLOADER(struct tep_handle *tep)
{
	for (GSList *link = plugins; link; link = link->next) {
		if (((struct plugin *)link->data)->tep != tep)
			continue;
		plugin_free(link->data);
		plugins = g_slist_delete_link(plugins, link);
		break;
	}
	if (!plugins)
		tep_plugin_remove_options(options);
}
