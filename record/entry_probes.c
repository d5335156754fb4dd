#include "record/entry_probes.h"

#include <elf.h>

#include "lib/trace/value.h"
#include "lib/util/hash.h"
#include "lib/util/log.h"
#include "record/host/tracefs.h"
#include "record/install.h"
#include "record/live_reader.h"

/* The time to set uprobes grows faster than their number. */
#define MAX_SITES 5000

struct entry_probes {
	struct map *map;
	struct object **objects; /* for each of the map's */
	const char *instance;
	struct probes *probes;
	struct live *live;
	struct reader *reader;
	GHashTable *seen;
	bool has_lost;
};

static const char *entry_spec_text(uint32_t machine)
{
	return machine == EM_AARCH64 ? "*:0 %x30" : machine == EM_S390 ? "*:0 %r14" : "*:0 $stack0";
}

static bool object_calls_pointers(const struct map *map, const struct map_object *object)
{
	map_each (block, map)
		if (map_object(map, map_machine_function(map, block->machine_function)->object) ==
			    object &&
		    !*block->callee &&
		    (block->end == END_TAIL_CALLS || block->flags & BLOCK_OPEN_OUT ||
		     (block->end == END_CALLS && !block->callee_address)))
			return true;
	return false;
}

static GPtrArray *specs_for_entries(const struct map *named)
{
	GPtrArray *specs = g_ptr_array_new_with_free_func((GDestroyNotify)spec_free);

	map_each (object, named) {
		if (object->kind != OBJECT_USER || !object_calls_pointers(named, object))
			continue;

		struct spec *spec = spec_parse(entry_spec_text(object->machine), NULL);

		spec->program = g_strdup(object->path);
		g_ptr_array_add(specs, spec);
	}
	return specs;
}

/* An inlined copy has no return address. A site with a refusal is not installed. */
static unsigned int sites_keep_machine_entries(struct map *map)
{
	unsigned int kept = 0;

	map_each (site, map) {
		const struct map_statement *statement = map_statement(map, site->statements.first);

		if (site->kind == SITE_POINT && statement->values.count &&
		    statement->place.scope ==
			    map_machine_function(map, map_block(map, site->block)->machine_function)
				    ->scope)
			kept++;
		else
			site->refusal = "it is not needed";
	}
	return kept;
}

struct entry_probes *entry_probes_plan(struct finder *finder, const struct plan_options *given,
				       const struct map *named)
{
	g_autoptr(GPtrArray) specs = specs_for_entries(named);
	const struct plan_options options = { .specs = specs,
					      .finder = given->finder,
					      .source_roots = given->source_roots,
					      .filter.excludes = given->filter.excludes,
					      .no_source = true };
	g_autoptr(GError) error = NULL;

	if (!specs->len)
		return NULL;

	log_handler *handler = log_set_handler(NULL);
	g_autoptr(Map) map = plan_make_with(finder, &options, &error);

	log_set_handler(handler);
	if (!map || sites_keep_machine_entries(map) > MAX_SITES) {
		log_notice("the program's calls through pointers are not followed: %s",
			   error ? error->message
				 : "it has over " G_STRINGIFY(
					   MAX_SITES) " functions\n"
						      "  leave some out with --exclude");
		return NULL;
	}

	struct entry_probes *entries = g_new(struct entry_probes, 1);

	*entries = (struct entry_probes){ .objects = g_new(struct object *, map->objects->len),
					  .seen = g_hash_table_new(NULL, NULL) };
	map_each (object, map)
		entries->objects[map_object_index(map, object)] =
			finder_object(finder, object->path, NULL);
	entries->map = g_steal_pointer(&map);
	return entries;
}

bool entry_probes_start(struct entry_probes *entries, struct run *run, GError **error)
{
	struct session *session = run_session(run, error);

	if (!session ||
	    !(entries->probes = probes_install(session, entries->map,
					       &(struct install_options){ 0 }, error)) ||
	    !(entries->instance = session_add_instance(session, error)))
		return false;

	const char *groups[] = { entries->probes->group, NULL };

	entries->live = live_open(
		&(struct live_options){ .instance = entries->instance, .groups = groups }, error);
	if (!entries->live)
		return false;
	entries->reader = reader_new(live_formats(entries->live));
	reader_offer_map(entries->reader, entries->map);
	return scope_apply(run_scope(run), run_child(run), session, entries->instance, SCOPE_EVENTS,
			   error) &&
	       probes_enable(entries->probes, entries->instance, error);
}

static void entries_take(struct entry_probes *entries, const struct reading *reading,
			 GArray *observed)
{
	const struct map *map = reading->map;
	const struct map_site *site = map_site(map, reading->hit.site);
	const struct map_statement *statement = map_statement(map, site->statements.first);
	struct object *object = entries->objects[map_object_index(map, map_site_object(map, site))];
	uint64_t address;

	if (!object ||
	    !value_read_number(reading, map_value(map, statement->values.first), &address))
		return;
	/* An address in another file comes out as one that matches no call of this one. */
	address -= value_load_bias(reading);
	if (g_hash_table_add(entries->seen,
			     GSIZE_TO_POINTER(hash_add(hash_add(0, reading->hit.site), address))))
		array_add(struct observed_call, observed, .caller_object = object,
			  .callee_object = object, .return_address = address,
			  .callee = site->address);
}

static void entries_drain(struct entry_probes *entries, bool stopped, GArray *observed)
{
	live_advance(entries->live, stopped);
	for (struct tep_record *record; (record = live_next(entries->live));) {
		const struct reading *reading = reader_read(entries->reader, record, NULL);

		entries->has_lost |= record->missed_events != 0;
		if (reading)
			entries_take(entries, reading, observed);
	}
}

void entry_probes_read(struct entry_probes *entries, GArray *observed)
{
	entries_drain(entries, false, observed);
}

void entry_probes_stop(struct entry_probes *entries, GArray *observed)
{
	control_write(entries->instance, "tracing_on", "0", NULL);
	entries_drain(entries, true, observed);
	if (entries->has_lost)
		log_notice(
			"the first run may not show every call of the program: events were lost");
}

void entry_probes_free(struct entry_probes *entries)
{
	if (!entries)
		return;
	reader_free(entries->reader);
	live_free(entries->live);
	probes_free(entries->probes);
	map_free(entries->map);
	g_hash_table_unref(entries->seen);
	g_free(entries->objects);
	g_free(entries);
}
