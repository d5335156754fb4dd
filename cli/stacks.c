#include "cli/stacks.h"

#include <string.h>

#include "annotate/input/replay.h"
#include "annotate/input/subprocess.h"
#include "debuginfo/symboliser.h"
#include "lib/map/map_file.h"
#include "lib/trace/value.h"
#include "lib/util/error.h"
#include "lib/util/log.h"
#include "record/host/mappings.h"
#include "record/host/preflight.h"
#include "record/trace_append.h"

/* A section of a loaded module's code. */
struct module_section {
	uint64_t address;
	char *module, *name;
};

struct locator {
	struct finder *finder;
	struct symboliser *symboliser;
	struct mappings *mappings;
	struct stacks *stacks;
	uint64_t text;	  /* the running kernel's _stext */
	GArray *sections; /* read when they are first needed */
	const char *path;
};

static void section_clear(void *data)
{
	g_free(((struct module_section *)data)->module);
	g_free(((struct module_section *)data)->name);
}

static void sections_add(GArray *sections, const char *module)
{
	g_autofree char *directory = g_build_filename("/sys/module", module, "sections", NULL);
	g_autoptr(GDir) names = g_dir_open(directory, 0, NULL);

	for (const char *name; names && (name = g_dir_read_name(names));) {
		g_autofree char *path = g_build_filename(directory, name, NULL);
		g_autofree char *text = NULL;

		if (strstr(name, ".text") && !strstr(name, ".init") &&
		    g_file_get_contents(path, &text, NULL, NULL))
			array_add(struct module_section, sections, g_ascii_strtoull(text, NULL, 16),
				  g_strdup(module), g_strdup(name));
	}
}

static GArray *sections_read(void)
{
	g_autoptr(GDir) modules = g_dir_open("/sys/module", 0, NULL);
	GArray *sections = array_new(struct module_section);

	g_array_set_clear_func(sections, section_clear);
	for (const char *name; modules && (name = g_dir_read_name(modules));)
		sections_add(sections, name);
	return sections;
}

static void module_resolve(struct locator *locator, uint64_t address, struct map *frames)
{
	const struct module_section *nearest = NULL;

	if (!locator->sections)
		locator->sections = sections_read();
	array_each (struct module_section, section, locator->sections)
		if (section->address && section->address < address &&
		    (!nearest || section->address > nearest->address))
			nearest = section;

	struct object *module =
		nearest ? finder_module(locator->finder, nearest->module, NULL) : NULL;
	const struct section *own = module ? object_section_named(module, nearest->name) : NULL;

	if (own && address - nearest->address <= own->size)
		symboliser_describe(locator->symboliser, module,
				    own->address + address - nearest->address, frames);
}

static void kernel_resolve(struct locator *locator, uint64_t address, struct map *frames)
{
	struct object *kernel = finder_object(locator->finder, NULL, NULL);
	const struct symbol *text = kernel ? object_symbol_named(kernel, "_stext") : NULL;
	uint64_t linked = text && locator->text ? address - locator->text + text->address : 0;
	const struct section *section = linked ? object_section_at(kernel, linked - 1) : NULL;

	if (section && section->executable)
		symboliser_describe(locator->symboliser, kernel, linked, frames);
	else
		module_resolve(locator, address, frames);
}

/* The probe's own address shows where its object is, so callers in that one need no mapping. */
static void user_resolve(struct locator *locator, const struct reading *reading, uint64_t address,
			 struct map *frames)
{
	const struct map_site *site = map_site(reading->map, reading->hit.site);
	const struct map_object *probed = map_site_object(reading->map, site);
	struct object *object = finder_object(locator->finder, probed->path, NULL);
	uint64_t bias = value_load_bias(reading), linked = address - bias, offset;
	const struct section *section = object && g_str_equal(object->build_id, probed->build_id)
						? object_section_at(object, linked - 1)
						: NULL;

	if (!section || !section->executable) {
		g_autofree char *path = mappings_find(
			locator->mappings, reading->hit.pid,
			(struct landmark){ site->address + bias, site->offset }, address, &offset);

		object = path ? finder_object(locator->finder, path, NULL) : NULL;
		linked = object ? symboliser_address_at(object, offset) : 0;
	}
	if (linked)
		symboliser_describe(locator->symboliser, object, linked, frames);
}

static void resolve(void *locator, const struct reading *reading, uint64_t address,
		    struct map *frames)
{
	if (reading)
		user_resolve(locator, reading, address, frames);
	else
		kernel_resolve(locator, address, frames);
}

struct locator *locator_new(const struct map *map, const struct finder_options *options)
{
	bool in_user = stacks_are_wanted(map, true), in_kernel = stacks_are_wanted(map, false);

	if (!in_user && !in_kernel)
		return NULL;

	struct locator *locator = g_new(struct locator, 1);

	*locator = (struct locator){ .finder = finder_new(options),
				     .symboliser = symboliser_new(),
				     .mappings = in_user ? mappings_watch() : NULL,
				     .stacks = stacks_new(resolve, locator),
				     .text = in_kernel ? preflight_text_address() : 0 };
	return locator;
}

void locator_free(struct locator *locator)
{
	if (!locator)
		return;
	stacks_free(locator->stacks);
	mappings_free(locator->mappings);
	symboliser_free(locator->symboliser);
	finder_free(locator->finder);
	g_clear_pointer(&locator->sections, g_array_unref);
	g_free(locator);
}

struct stacks *locator_stacks(const struct locator *locator)
{
	return locator ? locator->stacks : NULL;
}

static bool explain_hit(void *stacks, struct hit_stream *track G_GNUC_UNUSED,
			const struct reading *reading, GError **error G_GNUC_UNUSED)
{
	/* Debuginfo may take long to open. */
	subprocess_pause();
	stacks_of_hit(stacks, reading, NULL);
	return true;
}

static void explain_gap(void *stacks G_GNUC_UNUSED, int cpu G_GNUC_UNUSED,
			long long count G_GNUC_UNUSED)
{
}

static void explain_other(void *stacks, struct tep_event *event, struct tep_record *record)
{
	subprocess_pause();
	stacks_of_record(stacks, event, record, false);
}

static bool frames_gather(void *context, GString *result, GError **error)
{
	struct locator *locator = context;
	const struct input_options options = { 0 };
	g_autoptr(Replay) replay = replay_open(locator->path, &options, error);

	if (!replay || !replay_run(replay,
				   &(struct replay_listener){ explain_hit, explain_gap,
							      locator->stacks, explain_other },
				   error))
		return false;

	g_autoptr(GBytes) bytes = map_encode(stacks_frames(locator->stacks));
	g_autofree char *text =
		g_base64_encode(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));

	g_string_append_len(result, text, (gssize)strlen(text) + 1);
	return true;
}

void locator_explain(struct locator *locator, const char *path)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(GBytes) text = NULL;

	if (!locator)
		return;
	if (locator->mappings)
		mappings_stop(locator->mappings);
	locator->path = path;
	if (path && g_file_test(path, G_FILE_TEST_IS_REGULAR))
		text = subprocess_run(frames_gather, locator, &error);
	if (!text || !postscript_add(path, STACK_CARRIER, g_bytes_get_data(text, NULL), &error))
		log_notice(
			"the stacks will show the kernel's symbols and bare addresses, and no lines: %s",
			error ? error->message : "the trace is not in a file here");
}
