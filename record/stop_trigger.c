#include "record/stop_trigger.h"

#include "lib/trace/reader.h"
#include "lib/util/error.h"
#include "lib/util/log.h"
#include "record/host/tracefs.h"
#include "record/live_reader.h"

/* A trigger's condition must fit a page, with the event's own filter. */
#define MAX_TRIGGER_SITES 64

struct stop_trigger {
	struct probes *probes;
	const bool *statements;
	const char *instance;
	GPtrArray *files;   /* that have our trigger */
	const char *second; /* the instance that is read here, or NULL */
	struct live *live;
	struct reader *reader;
	bool fired;
};

static char *line_key(const struct map *map, const struct map_statement *statement)
{
	const struct map_place *place = &statement->place;
	const struct map_machine_function *machine_function =
		map_machine_function(map, map_block(map, statement->block)->machine_function);

	return g_strdup_printf("%s %s %u", machine_function->symbol,
			       place->file == MAP_NONE ? "" : map_file(map, place->file)->path,
			       place->line);
}

/* A statement does not say which SPEC selected it, so those that stop are planned alone. */
static GHashTable *stop_lines_find(const struct plan_options *given, GError **error)
{
	g_autoptr(GPtrArray) specs = g_ptr_array_new();
	struct plan_options options = { .specs = specs,
					.finder = given->finder,
					.source_roots = given->source_roots,
					.filter = given->filter };

	for (guint i = 0; i < given->specs->len; i++)
		if (((struct spec *)given->specs->pdata[i])->stops)
			g_ptr_array_add(specs, given->specs->pdata[i]);

	log_handler *handler = log_set_handler(NULL);
	g_autoptr(Map) map = plan_make(&options, error);

	log_set_handler(handler);
	if (!map)
		return NULL;

	GHashTable *lines = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	map_each (block, map)
		span_each (i, block->statements)
			if (map_statement(map, i)->flags & STATEMENT_SELECTED &&
			    !(map_machine_function(map, block->machine_function)->flags &
			      MACHINE_FUNCTION_FOLLOWED))
				g_hash_table_add(lines, line_key(map, map_statement(map, i)));
	return lines;
}

static bool request_stops(const struct plan_options *options, uint32_t request)
{
	return request < options->specs->len &&
	       ((struct spec *)options->specs->pdata[request])->stops;
}

bool *stop_statements_find(const struct map *map, const struct plan_options *options,
			   GError **error)
{
	g_autoptr(GHashTable) lines = stop_lines_find(options, error);
	g_autofree bool *stops = g_new0(bool, map->statements->len + 1);
	g_autofree bool *entry_stops = g_new0(bool, map->scopes->len + 1);
	bool any = false;

	if (!lines)
		return NULL;
	map_each (block, map)
		span_each (i, block->statements) {
			const struct map_statement *statement = map_statement(map, i);
			g_autofree char *key = line_key(map, statement);

			stops[i] = !(statement->flags & STATEMENT_DOUBTFUL) &&
				   g_hash_table_contains(lines, key);
			entry_stops[statement->place.scope] |=
				stops[i] && statement->flags & STATEMENT_ENTERS;
		}
	/* If a function's entry stops the recording, its other lines need no watching. */
	map_each (statement, map)
		if (entry_stops[statement->place.scope] && !(statement->flags & STATEMENT_ENTERS))
			stops[map_statement_index(map, statement)] = false;
	map_each (site, map)
		if (site->kind != SITE_BLOCK && request_stops(options, site->request))
			span_each (i, site->statements)
				stops[i] = true;
	for (guint i = 0; i < map->statements->len; i++)
		any |= stops[i];
	if (any)
		return g_steal_pointer(&stops);
	(void)fail(error, "no probe can show that the line of --stop-at has run\n"
			  "  `linetrace list` marks the lines that can be traced");
	return NULL;
}

static bool edge_is_only_way_in(const struct map *map, const struct map_statement *statement)
{
	const struct map_block *block = map_block(map, statement->block);

	span_each (from, map_machine_function(map, block->machine_function)->blocks)
		span_each (edge, map_block(map, from)->edges)
			if (map_edge(map, edge)->to == statement->block && edge != statement->edge)
				return false;
	return !(block->flags & BLOCK_OPEN_IN);
}

/* Marks the sites of which any hit is a stop, and tells whether there are other stops too. */
static bool sites_mark(const struct map *map, const bool *statements, bool *sites)
{
	const uint32_t paired = SITE_TAIL_CALL | SITE_IN_CALLEE | SITE_ENTRY | SITE_AFTER_CALL;
	bool needs_path = false;

	map_each (block, map)
		span_each (i, block->statements) {
			const struct map_statement *statement = map_statement(map, i);

			if (!statements[i])
				continue;
			if (map_block_is_probed(map, block) &&
			    (statement->edge == MAP_NONE || edge_is_only_way_in(map, statement)))
				sites[block->site] = true;
			else
				needs_path = true;
		}
	map_each (site, map) {
		if (!site->statements.count || !statements[site->statements.first])
			continue;
		sites[map_site_index(map, site)] = !(site->flags & paired);
		needs_path |= site->flags & paired;
	}
	return needs_path;
}

/* Sets *needs_path if the event has too many such sites. */
static bool trigger_add(struct stop_trigger *trigger, const struct definition_event *event,
			const bool *sites, bool *needs_path, GError **error)
{
	g_autoptr(GString) text = g_string_new(NULL);
	unsigned int count = 0;

	array_each (uint32_t, site, event->sites)
		if (sites[*site] && ++count <= MAX_TRIGGER_SITES)
			g_string_append_printf(text, "%s" DEFINITION_SITE_FIELD " == %u",
					       count == 1 ? "traceoff if (" : " || ", *site);
	*needs_path |= count > MAX_TRIGGER_SITES;
	if (!count)
		return true;
	g_string_append_c(text, ')');
	if (event->filter)
		g_string_append_printf(text, " && (%s)", event->filter);

	char *file =
		g_strdup_printf("events/%s/%s/trigger", trigger->probes->group, event->name.text);

	g_ptr_array_add(trigger->files, file);
	return control_append(trigger->instance, file, text->str, error);
}

static bool control_copy(const char *from, const char *to, const char *file, GError **error)
{
	g_autofree char *text = control_read(from, file, error);

	return text && control_write(to, file, text, error);
}

static bool trigger_open_second(struct stop_trigger *trigger, struct run *run, struct map *map,
				GError **error)
{
	const char *groups[] = { trigger->probes->group, NULL };
	const char *second = trigger->second =
		session_add_instance(trigger->probes->session, error);

	if (!second || !control_write(second, "tracing_on", "0", error) ||
	    !control_copy(trigger->instance, second, "options/event-fork", error) ||
	    !control_copy(trigger->instance, second, "set_event_pid", error) ||
	    !run_confine_to_cgroup(run, second, error) ||
	    !(trigger->live = live_open(
		      &(struct live_options){ .instance = second, .groups = groups }, error)))
		return false;
	trigger->reader = reader_new(live_formats(trigger->live));
	reader_offer_map(trigger->reader, map);
	return probes_enable(trigger->probes, second, error);
}

struct stop_trigger *stop_trigger_new(struct run *run, struct probes *probes, struct map *map,
				      const bool *statements, const char *instance, GError **error)
{
	g_autoptr(StopTrigger) trigger = g_new(struct stop_trigger, 1);
	g_autofree bool *sites = g_new0(bool, map->sites->len + 1);
	bool needs_path = sites_mark(map, statements, sites);

	*trigger = (struct stop_trigger){ .probes = probes,
					  .statements = statements,
					  .instance = instance,
					  .files = g_ptr_array_new_with_free_func(g_free) };
	for (guint i = 0; i < probes->events->len; i++)
		if (!trigger_add(trigger, probes->events->pdata[i], sites, &needs_path, error))
			return NULL;
	if (needs_path && !trigger_open_second(trigger, run, map, error))
		return NULL;
	return g_steal_pointer(&trigger);
}

void stop_trigger_free(struct stop_trigger *trigger)
{
	if (!trigger)
		return;
	for (guint i = 0; i < trigger->files->len; i++)
		control_append(trigger->instance, trigger->files->pdata[i], "!traceoff", NULL);
	reader_free(trigger->reader);
	live_free(trigger->live);
	if (trigger->second)
		probes_disable(trigger->probes, trigger->second, NULL);
	g_ptr_array_unref(trigger->files);
	g_free(trigger);
}

void stop_trigger_start(struct stop_trigger *trigger)
{
	if (trigger->second)
		control_write(trigger->second, "tracing_on", "1", NULL);
}

static bool reading_stops(const struct stop_trigger *trigger, const struct reading *reading)
{
	const GPtrArray *lines = path_tracker_lines(reading->tracker, G_MAXINT);

	for (guint i = 0; i < lines->len; i++)
		if (trigger->statements[map_statement_index(reading->map, lines->pdata[i])])
			return true;
	return false;
}

bool stop_trigger_has_fired(struct stop_trigger *trigger, bool last)
{
	g_autofree char *on = control_read(trigger->instance, "tracing_on", NULL);
	struct tep_record *record;

	trigger->fired |= on && *on == '0';
	if (!trigger->live)
		return trigger->fired;
	if (last)
		control_write(trigger->second, "tracing_on", "0", NULL);
	live_advance(trigger->live, last);
	while (!trigger->fired && (record = live_next(trigger->live))) {
		const struct reading *reading = reader_read(trigger->reader, record, NULL);

		trigger->fired = reading && reading_stops(trigger, reading);
	}
	return trigger->fired;
}
