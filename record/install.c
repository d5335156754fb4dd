#include "record/install.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/map/embedded_map.h"
#include "lib/util/error.h"
#include "lib/util/inode.h"
#include "lib/util/progress.h"
#include "record/host/preflight.h"
#include "record/host/run_directory.h"
#include "record/host/running_kernel.h"
#include "record/host/signals.h"
#include "record/host/tracefs.h"
#include "record/install_cost.h"

/* Each try in a notrace function puts a line in the kernel's log, so such a one is given up. */
#define GIVE_UP_SITES 4
#define GIVE_UP_TRIES 16

#define NO_PROBES_HERE \
	"the kernel allows no probes in this function (notrace, noinstr or blacklisted)"
#define NO_PROBE_AT_SITE "the kernel refused a probe at each instruction that could stand for it"

struct function_tally {
	unsigned int taken, refused, tries;
};

/* How far an event is. The sites that were taken move to the front of its array. */
struct cursor {
	unsigned int tried, taken;
};

struct installer {
	struct probes *probes;
	struct map *map;
	struct definition_style style;
	bool persistent;
	uint64_t text;			/* where _stext is, or 0 */
	bool *checked;			/* for each object */
	struct function_tally *tallies; /* for each machine function */
	GArray *refused;		/* of uint32_t: sites */
	struct progress progress;
	uint64_t spent; /* by cost_of_site() */
};

static const struct map_machine_function *site_machine_function(const struct map *map,
								const struct map_site *site)
{
	return map_machine_function(map, map_block(map, site->block)->machine_function);
}

static struct function_tally *site_tally(struct installer *installer, const struct map_site *site)
{
	return &installer->tallies[map_block(installer->map, site->block)->machine_function];
}

static unsigned int sites_count(const struct map *map, const GPtrArray *events)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < events->len; i++)
		array_each (uint32_t, site, ((struct definition_event *)events->pdata[i])->sites)
			count += !*map_site(map, *site)->refusal;
	return count;
}

static uint64_t sites_cost(const struct map *map, const GPtrArray *events)
{
	unsigned int present = 0;
	uint64_t cost = 0;

	for (unsigned int i = 0; i < events->len; i++)
		array_each (uint32_t, site, ((struct definition_event *)events->pdata[i])->sites)
			if (!*map_site(map, *site)->refusal)
				cost += cost_of_site(map, map_site(map, *site), present++);
	return cost;
}

static bool limit_check(unsigned int count, const struct install_options *options, GError **error)
{
	unsigned int limit = options->max_sites ? options->max_sites : INSTALL_DEFAULT_MAX_SITES;

	return count <= limit ||
	       fail(error,
		    "this needs %u probe sites, and the limit is %u\n"
		    "  name less code, or pass --max-sites %u; each site is slower to set than the one before",
		    count, limit, count);
}

static bool object_check(struct installer *installer, uint32_t index, GError **error)
{
	const struct map_object *object = map_object(installer->map, index);

	if (installer->checked[index])
		return true;
	installer->checked[index] = true;
	if (!preflight_probes(object->kind == OBJECT_USER, error))
		return false;
	if (object->kind == OBJECT_KERNEL)
		installer->text = running_kernel_text();
	if (!installer->persistent && module_needs_gate(object))
		return session_gate_module(installer->probes->session, object, error);
	if (object->kind != OBJECT_USER)
		return preflight_kernel_object(object, error);
	installer->probes->programs[index] = preflight_open_program(object, error);
	if (installer->probes->programs[index] < 0)
		return false;
	return session_guard_program(installer->probes->session, installer->probes->group,
				     object->path, installer->probes->programs[index]) ||
	       fail(error, "%s was replaced during the run", object->path);
}

static bool objects_check(struct installer *installer, GError **error)
{
	const GPtrArray *events = installer->probes->events;
	const struct map *map = installer->map;

	for (unsigned int i = 0; i < events->len; i++)
		array_each (uint32_t, site, ((struct definition_event *)events->pdata[i])->sites)
			if (!object_check(installer,
					  site_machine_function(map, map_site(map, *site))->object,
					  error))
				return false;
	return true;
}

static bool object_is_unchanged(const struct installer *installer, uint32_t index)
{
	const struct map_object *object = map_object(installer->map, index);
	struct stat checked, named;

	if (module_gate_has(session_module_gate(installer->probes->session), object))
		return true;
	if (object->kind != OBJECT_USER)
		return object->kind == OBJECT_KERNEL || preflight_kernel_object(object, NULL);
	return !definition_path_is_plain(object->path) ||
	       (fstat(installer->probes->programs[index], &checked) == 0 &&
		stat(object->path, &named) == 0 && inode_is_same(&checked, &named));
}

/* The kernel looks a name up for each site. Nothing is armed yet, so a swap has done no harm. */
static bool objects_recheck(const struct installer *installer, GError **error)
{
	for (uint32_t i = 0; i < installer->map->objects->len; i++)
		if (installer->checked[i] && !object_is_unchanged(installer, i))
			return fail(error,
				    "%s was replaced while its probes were being set\n"
				    "  run this again",
				    map_object(installer->map, i)->name);
	return true;
}

static char *site_place(const struct installer *installer, const struct map_site *site)
{
	const struct map *map = installer->map;
	const struct map_object *object = map_site_object(map, site);

	if (object->kind == OBJECT_USER && !definition_path_is_plain(object->path)) {
		g_autofree char *path =
			g_strdup_printf("/proc/self/fd/%d",
					installer->probes->programs[map_object_index(map, object)]);

		return definition_place(map, site, path);
	}
	/* Given a symbol, the kernel reads all of kallsyms. */
	if (object->kind == OBJECT_KERNEL && installer->text &&
	    (g_str_equal(site->anchor, "_text") || g_str_equal(site->anchor, "_stext")))
		return g_strdup_printf("0x%" PRIx64, installer->text + site->offset);
	return definition_place(map, site, NULL);
}

enum site_outcome {
	SITE_ACCEPTED,
	SITE_REFUSED, /* at this address; another might do */
	SITE_FAILED,
};

static enum site_outcome refusal_classify(const char *line, int cause, const char *symbol,
					  GError **error)
{
	size_t column = 0;
	g_autofree char *logged = control_logged_error(line, &column);
	size_t arguments = strstr(line, " " DEFINITION_SITE_FIELD "=") - line;

	if (logged && column > arguments && column < strlen(line)) {
		const char *argument = g_strrstr_len(line, (gssize)column, " ") + 1;

		(void)fail(error, "the kernel cannot fetch %.*s in %s: %s",
			   (int)strcspn(argument, " "), argument, symbol, logged);
		return SITE_FAILED;
	}
	if (cause == EINVAL || cause == EILSEQ || cause == ENOENT || cause == EBUSY ||
	    cause == ERANGE)
		return SITE_REFUSED;
	if (cause == ENOMEM) {
		(void)fail(error,
			   "the kernel has no room for a probe in %s\n"
			   "  trace less code at once; on s390x it may hold only some hundreds",
			   symbol);
		return SITE_FAILED;
	}
	(void)fail(error, "cannot set a probe in %s: %s", symbol,
		   logged ? logged : g_strerror(cause));
	return SITE_FAILED;
}

/* Defines a probe at `site`, which is site `index` or a moved copy of it. */
static enum site_outcome site_define(struct installer *installer,
				     const struct definition_event *event, uint32_t index,
				     const struct map_site *site, GError **error)
{
	const char *symbol = site_machine_function(installer->map, site)->symbol;
	g_autofree char *place = site_place(installer, site);
	g_autofree char *line =
		definition_line(installer->map, &installer->style, event, index, place);

	if (strlen(line) > DEFINITION_MAX_LENGTH) {
		(void)fail(
			error,
			"the values in %s make a probe longer than the kernel's limit of %d bytes\n"
			"  fetch fewer of them",
			symbol, DEFINITION_MAX_LENGTH);
		return SITE_FAILED;
	}

	int cause = session_define(installer->probes->session, event->user, line);

	return cause ? refusal_classify(line, cause, symbol, error) : SITE_ACCEPTED;
}

static enum site_outcome site_install(struct installer *installer,
				      const struct definition_event *event, uint32_t index,
				      GError **error)
{
	struct map_site *site = map_site(installer->map, index);
	const struct map_block *block = map_block(installer->map, site->block);
	struct function_tally *tally = site_tally(installer, site);
	uint64_t room = site->moves ? block->address + block->size - site->address : 1;

	if (!tally->taken && tally->refused >= GIVE_UP_SITES && tally->tries >= GIVE_UP_TRIES)
		return SITE_REFUSED;
	for (unsigned int step = 0; step < MIN(room, 64); step++) {
		struct map_site moved = *site;

		if (step && !(site->moves >> step & 1))
			continue;
		moved.address += step;
		moved.offset += step;
		moved.moves >>= step;
		tally->tries++;

		enum site_outcome outcome = site_define(installer, event, index, &moved, error);

		if (outcome == SITE_ACCEPTED)
			*site = moved;
		if (outcome != SITE_REFUSED)
			return outcome;
	}
	return SITE_REFUSED;
}

/* Goes on with the event's sites until the kernel has taken `enough`, or none is left. */
static bool event_install(struct installer *installer, struct definition_event *event,
			  struct cursor *cursor, unsigned int enough, GError **error)
{
	struct probes *probes = installer->probes;

	while (cursor->tried < event->sites->len && cursor->taken < enough) {
		uint32_t site = g_array_index(event->sites, uint32_t, cursor->tried++);
		struct function_tally *tally =
			site_tally(installer, map_site(installer->map, site));

		if (!signals_check("installing probes", error))
			return false;
		if (*map_site(installer->map, site)->refusal)
			continue;

		enum site_outcome outcome = site_install(installer, event, site, error);

		if (outcome == SITE_FAILED)
			return false;
		if (outcome == SITE_ACCEPTED) {
			g_array_index(event->sites, uint32_t, cursor->taken++) = site;
			tally->taken++;
			probes->installed++;
		} else {
			g_array_append_val(installer->refused, site);
			tally->refused++;
			probes->refused++;
		}
		installer->spent += cost_of_site(installer->map, map_site(installer->map, site),
						 probes->installed);
		progress_update(&installer->progress, installer->spent);
	}
	return true;
}

static void refusals_note(struct installer *installer)
{
	array_each (uint32_t, site, installer->refused) {
		const struct function_tally *tally =
			site_tally(installer, map_site(installer->map, *site));

		definition_refuse(installer->map, *site,
				  !tally->taken && tally->tries > 1 ? NO_PROBES_HERE
								    : NO_PROBE_AT_SITE);
	}
}

static bool nothing_installed(const struct map *map, GError **error)
{
	map_each (site, map)
		if (*site->refusal)
			return fail(error, "%s cannot be probed: %s",
				    site_machine_function(map, site)->symbol, site->refusal);
	return fail(error, "there is nothing to probe");
}

/*
 * To add a site, the kernel searches all probes, oldest first, for one of the same event. So each
 * event's first site is made before any other.
 */
static bool events_install(struct installer *installer, GError **error)
{
	GPtrArray *events = installer->probes->events;
	g_autofree struct cursor *cursors = g_new0(struct cursor, events->len);

	for (unsigned int i = 0; i < events->len; i++)
		if (!event_install(installer, events->pdata[i], &cursors[i], 1, error))
			return false;
	for (unsigned int i = 0; i < events->len; i++)
		if (!event_install(installer, events->pdata[i], &cursors[i], UINT_MAX, error))
			return false;
	for (unsigned int i = events->len; i-- > 0;) {
		g_array_set_size(((struct definition_event *)events->pdata[i])->sites,
				 cursors[i].taken);
		if (!cursors[i].taken)
			g_ptr_array_remove_index(events, i);
	}
	refusals_note(installer);
	return true;
}

/*
 * The events of an embedded map must never fire. A uprobe goes on a file that nobody can map.
 * Failing that, a kprobe waits for a module that does not exist, at the price of a line in the
 * kernel's log.
 */
static char *embedded_map_place(bool user, int *file)
{
	if (!user)
		return g_strdup("linetrace_none:none");
	*file = memfd_create("linetrace", MFD_CLOEXEC);
	(void)!ftruncate(*file, sizeof(uint64_t));
	return g_strdup_printf("/proc/self/fd/%d:0", *file);
}

bool probes_embed(const struct probes *probes, const char *event, const char *arguments,
		  GError **error)
{
	g_auto(Descriptor) file = -1;
	bool user = preflight_probes(true, NULL);
	g_autofree char *place = embedded_map_place(user, &file);
	g_autofree char *line =
		g_strdup_printf("p:%s/%s %s %s", probes->group, event, place, arguments);
	int cause = session_define(probes->session, user, line);

	return !cause ||
	       fail(error, "cannot put the map in group %s: %s", probes->group, g_strerror(cause));
}

static bool embedded_map_install(struct probes *probes, const struct map *map, GError **error)
{
	g_autoptr(GPtrArray) parts = embedded_map_encode(map, error);

	for (unsigned int i = 0; parts && i < parts->len; i++) {
		g_autofree char *event = g_strdup_printf(EMBEDDED_MAP_EVENT_PREFIX "%u", i);

		if (!probes_embed(probes, event, parts->pdata[i], error))
			return false;
	}
	return parts != NULL;
}

static bool sites_install(struct probes *probes, struct map *map, const char *identity,
			  const struct install_options *options, GError **error)
{
	g_autofree bool *checked = g_new0(bool, map->objects->len);
	g_autofree struct function_tally *tallies =
		g_new0(struct function_tally, map->machine_functions->len);
	g_autoptr(GArray) refused = array_new(uint32_t);
	struct installer installer = {
		.probes = probes,
		.map = map,
		.style = { .group = probes->group, .identity = identity },
		.persistent = options->persistent,
		.checked = checked,
		.tallies = tallies,
		.refused = refused,
		.progress = progress_begin("installing probes", sites_cost(map, probes->events)),
	};

	if (!objects_check(&installer, error))
		return false;
	if (options->check_only)
		return true;
	session_expedite_rcu_begin(probes->session);

	bool installed = events_install(&installer, error);

	session_expedite_rcu_end(probes->session);
	progress_end(&installer.progress);
	return installed && objects_recheck(&installer, error);
}

static void events_add_filter(GPtrArray *events, const char *filter)
{
	for (unsigned int i = 0; i < events->len; i++) {
		struct definition_event *event = events->pdata[i];
		g_autofree char *own = event->filter;

		event->filter = own ? g_strdup_printf("(%s) && %s", own, filter) : g_strdup(filter);
	}
}

struct probes *probes_install(struct session *session, struct map *map,
			      const struct install_options *options, GError **error)
{
	g_autoptr(Probes) probes = g_new0(struct probes, 1);
	g_autofree char *identity = options->name_refusals ? definition_identity_with_refusals(map)
							   : definition_identity(map);

	probes->session = session;
	probes->map = map;
	probes->programs = g_new0(int, map->objects->len);
	probes->events = definition_events(map, &options->events, error);
	if (!probes->events || !limit_check(sites_count(map, probes->events), options, error) ||
	    !preflight_strings(map, error))
		return NULL;
	if (options->filter)
		events_add_filter(probes->events, options->filter);
	probes->group = options->group ? options->group : session_add_group(session, error);
	if (!probes->group)
		return NULL;
	if (sites_install(probes, map, identity, options, error) &&
	    (probes->installed || options->allow_none || nothing_installed(map, error)) &&
	    (!options->embed_map || embedded_map_install(probes, map, error)))
		return g_steal_pointer(&probes);
	session_remove_group(session, probes->group, NULL);
	return NULL;
}

bool probes_remove(struct probes *probes, GError **error)
{
	module_gate_listen(session_module_gate(probes->session), probes, NULL);
	return session_remove_group(probes->session, probes->group, error);
}

void probes_free(struct probes *probes)
{
	if (!probes)
		return;
	module_gate_listen(session_module_gate(probes->session), probes, NULL);
	g_clear_pointer(&probes->events, g_ptr_array_unref);
	g_free(probes->programs);
	g_free(probes);
}
