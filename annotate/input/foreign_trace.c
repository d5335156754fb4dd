#include "annotate/input/foreign_trace.h"

#include <inttypes.h>
#include <string.h>

#include "annotate/input/foreign_probe.h"
#include "annotate/input/subprocess.h"
#include "debuginfo/kernel.h"
#include "lib/util/error.h"
#include "lib/util/text.h"

#define MAX_PROBES 65536
/* The last symbol before an address that is further than this from it is not its function. */
#define MAX_FUNCTION_SIZE (1U << 20)

struct foreign_trace {
	struct tep_handle *tep;
	bool has_programs;
	GHashTable *addresses; /* the field that holds the probe's, for each event that has one */
	GHashTable *by_place;  /* of struct foreign_probe */
	GPtrArray *probes;
	struct reader *surveyor;
	struct map *map;
	struct path_tracker *tracker;
	struct reading reading;
	bool by_names; /* the lines come from the events' names */
};

static uint64_t probe_place_bits(const struct foreign_probe *probe)
{
	if (probe->file)
		return 0;
	return probe->user ? probe->ip & PROBE_PAGE_BITS : probe->ip;
}

static guint probe_hash(const void *data)
{
	const struct foreign_probe *probe = data;

	return probe->event->id * 31U + (guint)probe_place_bits(probe);
}

static gboolean probe_equal(const void *first, const void *second)
{
	const struct foreign_probe *a = first, *b = second;

	return a->event == b->event && probe_place_bits(a) == probe_place_bits(b);
}

static void probe_free(void *data)
{
	struct foreign_probe *probe = data;

	g_free(probe->file);
	g_free(probe->function);
	g_free(probe);
}

static struct foreign_probe *foreign_add_probe(struct foreign_trace *foreign,
					       const struct foreign_probe *model)
{
	struct foreign_probe *probe = g_memdup2(model, sizeof(*model));

	probe->site = MAP_NONE;
	probe->returns = tep_find_field(probe->event, "__probe_func");
	g_ptr_array_add(foreign->probes, probe);
	g_hash_table_add(foreign->by_place, probe);
	return probe;
}

/* An event whose name gives its address is known even if it never fired. */
static void foreign_list_events(struct foreign_trace *foreign)
{
	for (int i = 0; i < tep_get_events_count(foreign->tep); i++) {
		struct foreign_probe probe = { .event = tep_get_event(foreign->tep, i) };
		struct tep_format_field *field =
			tep_find_field(probe.event, "__probe_ip")
				?: tep_find_field(probe.event, "__probe_func");

		if (!field || field->offset < 0 || (field->size != 4 && field->size != 8))
			continue;
		g_hash_table_insert(foreign->addresses, probe.event, field);
		probe_read_name(&probe);
		if (probe.file)
			foreign_add_probe(foreign, &probe);
	}
}

/* A kprobe's event looks just like a uprobe's, and on s390x the kernel's addresses are low too. */
static bool address_is_user(const struct foreign_trace *foreign, uint64_t ip)
{
	if (ip >> 63)
		return false;
	return foreign->has_programs || !tep_find_function(foreign->tep, ip) ||
	       ip - tep_find_function_address(foreign->tep, ip) > MAX_FUNCTION_SIZE;
}

/* Sets the event and address of `key`, and gives the probe if it is known. */
static struct foreign_probe *foreign_find_probe(const struct foreign_trace *foreign,
						const struct reader *reader,
						const struct tep_record *record,
						struct foreign_probe *key)
{
	const struct tep_format_field *field =
		g_hash_table_lookup(foreign->addresses, reader_event(reader));

	*key = (struct foreign_probe){ 0 };
	if (!field || field->offset > record->size - field->size)
		return NULL;
	key->event = reader_event(reader);
	key->ip = tep_read_number(foreign->tep, (const char *)record->data + field->offset,
				  field->size);
	key->user = address_is_user(foreign, key->ip);
	return g_hash_table_lookup(foreign->by_place, key)
		       ?: g_hash_table_lookup(foreign->by_place,
					      &(struct foreign_probe){ .event = key->event });
}

static bool survey_record(void *context, unsigned int buffer G_GNUC_UNUSED,
			  struct tep_record *record, GError **error)
{
	struct foreign_trace *foreign = context;
	struct foreign_probe key;
	struct hit hit;

	reader_read(foreign->surveyor, record, NULL);

	struct foreign_probe *probe = foreign_find_probe(foreign, foreign->surveyor, record, &key);

	if (!key.event)
		return true;
	if (!probe && foreign->probes->len >= MAX_PROBES)
		return fail(error, "the trace has more than %d probes, or is damaged", MAX_PROBES);
	if (!probe)
		probe = foreign_add_probe(foreign, &key);
	if (probe->hits++ == 0) {
		reader_describe(foreign->surveyor, record, probe->user, &hit);
		probe->ip = key.ip;
		probe->pid = hit.pid;
	}
	return true;
}

static void survey_gap(void *context G_GNUC_UNUSED, unsigned int buffer G_GNUC_UNUSED,
		       uint64_t until G_GNUC_UNUSED)
{
}

static bool foreign_survey(struct foreign_trace *foreign, const char *path, GError **error)
{
	foreign_list_events(foreign);
	if (!g_hash_table_size(foreign->addresses))
		return fail(
			error,
			"the trace has no events of linetrace, nor of other kprobes or uprobes\n"
			"  record one with `linetrace record -L SPEC COMMAND`");

	g_autoptr(TraceFile) file = trace_file_open(path, error);
	g_autoptr(Reader) reader = reader_new(foreign->tep);

	foreign->surveyor = reader;
	if (!file ||
	    !trace_file_read(file, &(struct trace_visitor){ survey_record, survey_gap, foreign },
			     error))
		return false;
	return foreign->probes->len ||
	       fail(error, "none of the trace's probes fired, so it does not say where they were");
}

struct probe_scan {
	unsigned int kernel, user, named, placed;
};

static struct probe_scan foreign_census(const struct foreign_trace *foreign)
{
	struct probe_scan scan = { 0 };

	for (guint i = 0; i < foreign->probes->len; i++) {
		const struct foreign_probe *probe = foreign->probes->pdata[i];

		scan.kernel += !probe->user;
		scan.user += probe->user;
		scan.named += probe->file != NULL;
		scan.placed += probe->function != NULL;
	}
	return scan;
}

static struct map *foreign_plan(struct foreign_trace *foreign, const char *release,
				const struct input_options *options, GError **error)
{
	struct finder_options where = options->plan.finder;
	g_autofree char *installed =
		where.vmlinux || !release ? NULL : kernel_find_release(release);

	where.vmlinux = where.vmlinux ?: installed;

	g_autoptr(Finder) finder = finder_new(&where);
	struct probe_scan scan = foreign_census(foreign);

	if (scan.kernel && !probes_locate_in_kernel(foreign->probes, foreign->tep, finder, error))
		return NULL;
	if (options->programs &&
	    !probes_locate_in_programs(foreign->probes, options->programs, finder, error))
		return NULL;
	if (foreign_census(foreign).placed)
		return probes_plan(foreign->probes, finder, &options->plan, error);
	if (scan.user && !options->programs)
		(void)fail(
			error,
			"its uprobes do not say which program they were in\n  name it with -x PROGRAM");
	else
		(void)fail(
			error,
			"none of its probes fits one place in that code\n"
			"  check the program, or name each event after its function, as perf does");
	return NULL;
}

static bool foreign_make_map(struct foreign_trace *foreign, const char *release,
			     const struct input_options *options, GError **error)
{
	g_autoptr(GError) problem = NULL;

	subprocess_pause();
	foreign->map = foreign_plan(foreign, release, options, &problem);
	subprocess_heartbeat();
	if (!foreign->map && (options->plan.finder.vmlinux || !foreign_census(foreign).named)) {
		g_propagate_error(error, g_steal_pointer(&problem));
		return false;
	}
	if (!foreign->map) {
		foreign->by_names = true;
		foreign->map = probes_map_names(foreign->probes, foreign->tep);
	}
	foreign->tracker = path_tracker_new(foreign->map);
	return true;
}

struct foreign_trace *foreign_new(const char *path, const struct trace_file *file,
				  const struct input_options *options, GError **error)
{
	struct foreign_trace *foreign = g_new0(struct foreign_trace, 1);
	g_autofree char *release = trace_file_release(file);

	foreign->tep = trace_file_tep(file);
	foreign->has_programs = options->programs;
	foreign->addresses = g_hash_table_new(NULL, NULL);
	foreign->by_place = g_hash_table_new(probe_hash, probe_equal);
	foreign->probes = g_ptr_array_new_with_free_func(probe_free);
	if (!foreign_survey(foreign, path, error) ||
	    !foreign_make_map(foreign, release, options, error))
		g_clear_pointer(&foreign, foreign_free);
	return foreign;
}

void foreign_free(struct foreign_trace *foreign)
{
	if (!foreign)
		return;
	path_tracker_free(foreign->tracker);
	map_free(foreign->map);
	g_hash_table_unref(foreign->addresses);
	g_hash_table_unref(foreign->by_place);
	g_ptr_array_unref(foreign->probes);
	g_free(foreign);
}

const struct map *foreign_map(const struct foreign_trace *foreign)
{
	return foreign->map;
}

struct path_tracker *foreign_walk(const struct foreign_trace *foreign)
{
	return foreign->tracker;
}

const struct reading *foreign_read(struct foreign_trace *foreign, const struct reader *reader,
				   struct tep_record *record)
{
	struct reading *reading = &foreign->reading;
	struct foreign_probe key;
	const struct foreign_probe *probe = foreign_find_probe(foreign, reader, record, &key);

	if (!probe || probe->site == MAP_NONE)
		return NULL;
	*reading = (struct reading){ .map = foreign->map,
				     .tracker = foreign->tracker,
				     .hit.site = probe->site,
				     .hit.returns = probe->returns,
				     .event = probe->event,
				     .record = record };
	reader_describe(reader, record, probe->user, &reading->hit);
	reading->extension = path_tracker_hit(foreign->tracker, &reading->hit);
	return reading;
}

static void field_append(GString *out, const struct tep_format_field *field,
			 const struct tep_record *record)
{
	const char *data = record->data;
	uint64_t number = tep_read_number(field->event->tep, data + field->offset, field->size);
	int spare = field->size < 8 ? 64 - 8 * field->size : 0;
	/* A string's field holds its offset in the low half, and its size in the high half. */
	uint64_t offset = number & 0xffff, size = number >> 16;

	if (field->flags & TEP_FIELD_IS_DYNAMIC) {
		g_autofree char *string = offset + size <= (uint64_t)record->size
						  ? g_strndup(data + offset, size)
						  : NULL;
		g_autofree char *printable = text_printable(string ?: "");

		g_string_append_printf(out, "\"%s\"", printable);
	} else if (field->flags & TEP_FIELD_IS_SIGNED) {
		g_string_append_printf(out, "%" PRId64, (int64_t)(number << spare) >> spare);
	} else {
		g_string_append_printf(out, "0x%" PRIx64, number);
	}
}

void foreign_append_values(GString *out, const struct reading *reading)
{
	for (const struct tep_format_field *field = reading->event->format.fields; field;
	     field = field->next) {
		bool is_scalar =
			field->flags & TEP_FIELD_IS_DYNAMIC || !(field->flags & TEP_FIELD_IS_ARRAY);

		if (g_str_has_prefix(field->name, "__probe_") || !is_scalar || field->size < 1 ||
		    field->size > 8 || field->offset < 0 ||
		    field->offset > reading->record->size - field->size)
			continue;
		g_string_append_c(out, ' ');
		text_append_printable(out, field->name);
		g_string_append_c(out, '=');
		field_append(out, field, reading->record);
	}
}

void foreign_describe(const struct foreign_trace *foreign, struct coverage *coverage)
{
	const struct foreign_probe *example = NULL;
	bool unchecked = false;
	uint64_t left_out = 0;

	for (guint i = 0; i < foreign->probes->len; i++) {
		const struct foreign_probe *probe = foreign->probes->pdata[i];

		unchecked |= probe->placed && (probe->user || probe->in_module);
		if (!probe->placed && probe->hits) {
			left_out += probe->hits;
			example = example ?: probe;
		}
	}
	if (foreign->by_names)
		coverage_note(
			coverage,
			"with no debuginfo of its kernel, lines are taken from the events' names, "
			"unchecked and without source; --vmlinux FILE gives more");
	if (unchecked)
		coverage_note(coverage,
			      "another tool's trace has no build ids, so the program or module is "
			      "taken to be the one that was traced");
	if (example)
		coverage_note(coverage,
			      "%" PRIu64
			      " events, such as those of %s, are left out: their probes fit no "
			      "one line of the code that was given (-x, --kmod)",
			      left_out, example->event->name);
}
