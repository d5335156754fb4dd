#include "annotate/input/trace_coverage.h"

#include <string.h>

#include "annotate/input/foreign_trace.h"

/* Values are formatted only when their bytes change, and not for ever. */
#define MAX_FORMATTINGS 4096
#define RECORD_HEADER_SIZE 8

static const char *const context_names[CONTEXTS] = { "task", "softirq", "hardirq", "NMI" };

struct site_values {
	GByteArray *latest;
	unsigned int formattings;
};

struct value_sample {
	struct map_place place;
	const char *text; /* NULL to say that there may be more */
	bool at_return;
};

/* For one stream. Steps name their file by its index until the coverage has paths. */
struct stream_details {
	struct site_values *sites;
	guint site_count;
	GHashTable *sampled; /* how many samples each statement has */
	GHashTable *known;   /* "STATEMENT TEXT" of each */
	GArray *samples;
	GHashTable *frames; /* those of the path tracker that have a step */
	struct coverage *paths;
};

struct coverage_collector {
	struct replay *replay;
	bool with_paths;
	guint steps, paths;
	GPtrArray *all_details;
	GString *text;
};

static void details_free(void *data)
{
	struct stream_details *details = data;

	for (guint i = 0; i < details->site_count; i++)
		g_clear_pointer(&details->sites[i].latest, g_byte_array_unref);
	g_free(details->sites);
	g_hash_table_unref(details->sampled);
	g_hash_table_unref(details->known);
	g_array_unref(details->samples);
	g_hash_table_unref(details->frames);
	coverage_free(details->paths);
	g_free(details);
}

static struct stream_details *collector_details(struct coverage_collector *collector,
						struct hit_stream *stream)
{
	if (stream->data)
		return stream->data;

	struct stream_details *details = g_new(struct stream_details, 1);

	*details = (struct stream_details){ g_new0(struct site_values, stream->map->sites->len + 1),
					    stream->map->sites->len,
					    g_hash_table_new(NULL, NULL),
					    g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
								  NULL),
					    array_new(struct value_sample),
					    g_hash_table_new(NULL, NULL),
					    coverage_new() };
	g_ptr_array_add(collector->all_details, details);
	return stream->data = details;
}

static bool site_values_changed(struct site_values *site, const struct tep_record *record)
{
	const guint8 *bytes = (const guint8 *)record->data + RECORD_HEADER_SIZE;
	guint size = record->size - RECORD_HEADER_SIZE;

	if (site->formattings == MAX_FORMATTINGS || (site->latest && site->latest->len == size &&
						     memcmp(site->latest->data, bytes, size) == 0))
		return false;
	site->latest = site->latest ? g_byte_array_set_size(site->latest, 0) : g_byte_array_new();
	g_byte_array_append(site->latest, bytes, size);
	site->formattings++;
	return true;
}

static void details_sample(struct stream_details *details, const struct map_statement *statement,
			   const char *text, bool at_return, bool is_last)
{
	guint count = GPOINTER_TO_UINT(g_hash_table_lookup(details->sampled, statement));

	if (is_last)
		array_add(struct value_sample, details->samples, statement->place, NULL, false);
	if (count > COVERAGE_MAX_SAMPLES ||
	    !g_hash_table_add(details->known, g_strdup_printf("%p %s", statement, text)))
		return;
	g_hash_table_insert(details->sampled, (void *)statement, GUINT_TO_POINTER(count + 1));
	array_add(struct value_sample, details->samples, statement->place,
		  coverage_intern(details->paths, text), at_return);
}

static struct coverage_path *collector_path(struct coverage_collector *collector,
					    struct coverage *paths, const struct hit *hit)
{
	/*
	 * A vague hit cannot be told from one of its task, so interrupts stay in the task's path.
	 */
	const char *context =
		context_names[hit->context == CONTEXT_SOFTIRQ ? CONTEXT_SOFTIRQ : CONTEXT_TASK];
	g_autofree char *idle = hit->pid ? NULL : g_strdup_printf("swapper/%d", hit->cpu);

	array_each (struct coverage_path, path, paths->paths)
		if (path->pid == hit->pid && path->context == context &&
		    (!idle || g_str_equal(path->comm, idle)))
			return path;
	if (collector->paths == COVERAGE_MAX_PATHS || collector->steps >= COVERAGE_MAX_STEPS) {
		paths->paths_cut = true;
		return NULL;
	}
	collector->paths++;

	guint index =
		array_add(struct coverage_path, paths->paths, hit->pid,
			  coverage_intern(paths, idle ?: replay_comm(collector->replay, hit->pid)),
			  context, array_new(struct coverage_step), false);

	return &g_array_index(paths->paths, struct coverage_path, index);
}

/* The values that go with line `index` of the reading, or "". */
static const char *collector_values(struct coverage_collector *collector,
				    const struct hit_stream *stream, const struct reading *reading,
				    const GPtrArray *lines, guint index)
{
	g_string_truncate(collector->text, 0);
	if (stream->foreign && index == lines->len - 1)
		foreign_append_values(collector->text, reading);
	else if (!stream->foreign)
		line_format_values(collector->text, &(struct line_style){ 0 }, reading,
				   lines->pdata[index]);
	return collector->text->str + (collector->text->len > 0);
}

/* The name of the function if this is the first step of its call or its return, or else "". */
static const char *details_step_function(struct stream_details *details, const struct map *map,
					 const struct reading *reading,
					 const struct map_statement *statement)
{
	uint32_t kind = map_site(map, reading->hit.site)->kind;

	if (kind == SITE_POINT ||
	    (kind == SITE_BLOCK &&
	     !g_hash_table_add(details->frames, GSIZE_TO_POINTER(reading->extension->frame))))
		return "";
	return coverage_intern(details->paths,
			       map_scope_function(map, statement->place.scope)->name);
}

static bool collector_hit(void *context, struct hit_stream *stream, const struct reading *reading,
			  GError **error G_GNUC_UNUSED)
{
	struct coverage_collector *collector = context;
	bool has_values = stream->foreign || stream->map->values->len;

	if (!has_values && !collector->with_paths)
		return true;

	struct stream_details *details = collector_details(collector, stream);
	struct site_values *site = &details->sites[reading->hit.site];
	bool changed = has_values && site_values_changed(site, reading->record);
	struct coverage_path *path =
		collector->with_paths ? collector_path(collector, details->paths, &reading->hit)
				      : NULL;

	if (path && collector->steps >= COVERAGE_MAX_STEPS) {
		path->cut = true;
		path = NULL;
	}
	if (!path && !changed)
		return true;

	const struct map_site *probe = map_site(stream->map, reading->hit.site);
	bool at_return = probe->kind == SITE_RETURN;
	/* The returns that --follow probes by itself give the calls of a path their results. */
	const GPtrArray *lines = at_return ? path_tracker_all_lines(reading->tracker, 0)
					   : path_tracker_lines(reading->tracker, 0);

	for (guint i = 0; i < lines->len; i++) {
		const struct map_statement *statement = lines->pdata[i];
		const char *values =
			has_values ? collector_values(collector, stream, reading, lines, i) : "";

		if (statement->place.file == MAP_NONE)
			continue;
		if (changed && *values && !(probe->flags & SITE_IMPLICIT))
			details_sample(details, statement, values, at_return,
				       site->formattings == MAX_FORMATTINGS);
		if (!path || collector->steps >= COVERAGE_MAX_STEPS)
			continue;
		collector->steps++;
		array_add(struct coverage_step, path->steps,
			  GUINT_TO_POINTER(statement->place.file + 1), statement->place.line,
			  reading->extension->depth, reading->hit.time,
			  coverage_intern(details->paths, values),
			  details_step_function(details, stream->map, reading, statement),
			  at_return);
	}
	return true;
}

/* Any task may have run on that CPU. */
static void collector_gap(void *context, const struct tep_record *next G_GNUC_UNUSED)
{
	struct coverage_collector *collector = context;

	for (guint i = 0; i < collector->all_details->len; i++) {
		const struct stream_details *details = collector->all_details->pdata[i];

		array_each (struct coverage_path, path, details->paths->paths) {
			GArray *steps = path->steps;

			if (!steps->len || collector->steps >= COVERAGE_MAX_STEPS ||
			    !g_array_index(steps, struct coverage_step, steps->len - 1).path)
				continue;
			collector->steps++;
			array_add(struct coverage_step, steps, .values = "", .function = "");
		}
	}
}

static void details_add_samples(const struct stream_details *details, const char **paths,
				struct coverage *coverage)
{
	array_each (struct value_sample, sample, details->samples) {
		const struct coverage_file *file =
			coverage_file(coverage, paths[sample->place.file] ?: "");
		struct coverage_line *line = file ? coverage_line(file, sample->place.line) : NULL;

		if (line && sample->text)
			coverage_add_sample(coverage, line, sample->text, sample->at_return);
		else if (line)
			line->more_samples = true;
	}
}

static void path_name_files(struct coverage_path *path, const char **paths)
{
	guint kept = 0;

	array_each (struct coverage_step, step, path->steps) {
		bool is_gap = !step->path;

		step->path = is_gap ? NULL : paths[GPOINTER_TO_UINT(step->path) - 1];
		if (is_gap || step->path)
			g_array_index(path->steps, struct coverage_step, kept++) = *step;
	}
	g_array_set_size(path->steps, kept);
}

static bool stream_add_to(const struct hit_stream *stream, struct coverage *all, GError **error)
{
	g_autofree const char **paths = g_new(const char *, stream->map->files->len + 1);
	g_autoptr(Flow) flow = path_tracker_finish(stream->tracker);
	g_autoptr(Coverage) coverage = coverage_from_flow_naming(stream->map, flow, paths);
	const struct stream_details *details = stream->data;

	if (details) {
		details_add_samples(details, paths, coverage);
		array_each (struct coverage_path, path, details->paths->paths)
			path_name_files(path, paths);
	}
	return coverage_merge(all, coverage, error) &&
	       (!details || coverage_merge(all, details->paths, error));
}

struct coverage *trace_coverage(struct replay *replay, bool with_paths, GError **error)
{
	g_autoptr(GPtrArray) all_details = g_ptr_array_new_with_free_func(details_free);
	g_autoptr(GString) text = g_string_new(NULL);
	struct coverage_collector collector = {
		.replay = replay, .with_paths = with_paths, .all_details = all_details, .text = text
	};
	g_autoptr(Coverage) coverage = coverage_new();

	if (!replay_run(replay,
			&(struct replay_listener){ collector_hit, collector_gap, &collector, NULL },
			error))
		return NULL;
	for (guint i = 0; i < replay_streams(replay)->len; i++)
		if (!stream_add_to(replay_streams(replay)->pdata[i], coverage, error))
			return NULL;
	replay_describe(replay, coverage);
	return g_steal_pointer(&coverage);
}
