/* Gathers what the walk's counts do not hold, sample values and paths, and makes the coverage. */
#include <string.h>

#include "annotate/foreign.h"
#include "annotate/tracks.h"

/* Values are formatted only when their bytes change, and not for ever. */
#define MAX_FORMATTINGS 4096
#define RECORD_HEADER_SIZE 8

static const char *const context_names[CONTEXTS] = { "task", "softirq", "hardirq", "NMI" };

struct site_values {
	GByteArray *latest;
	unsigned int formattings;
};

struct sample {
	struct map_place place;
	const char *text; /* NULL to say that there may be more */
};

/* For one track. Steps name their file by its index until the coverage has paths. */
struct notebook {
	struct site_values *sites;
	guint site_count;
	GHashTable *sampled; /* how many samples each statement has */
	GHashTable *known;   /* "STATEMENT TEXT" of each */
	GArray *samples;
	struct coverage *paths;
};

struct counter {
	struct replay *replay;
	bool with_paths;
	guint steps, paths;
	GPtrArray *notebooks;
	GString *text;
};

static void notebook_free(void *data)
{
	struct notebook *notebook = data;

	for (guint i = 0; i < notebook->site_count; i++)
		g_clear_pointer(&notebook->sites[i].latest, g_byte_array_unref);
	g_free(notebook->sites);
	g_hash_table_unref(notebook->sampled);
	g_hash_table_unref(notebook->known);
	g_array_unref(notebook->samples);
	coverage_free(notebook->paths);
	g_free(notebook);
}

static struct notebook *counter_notebook(struct counter *counter, struct track *track)
{
	if (track->data)
		return track->data;

	struct notebook *notebook = g_new(struct notebook, 1);

	*notebook = (struct notebook){ g_new0(struct site_values, track->map->sites->len + 1),
				       track->map->sites->len,
				       g_hash_table_new(NULL, NULL),
				       g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
				       array_new(struct sample),
				       coverage_new() };
	g_ptr_array_add(counter->notebooks, notebook);
	return track->data = notebook;
}

static bool site_has_news(struct site_values *site, const struct tep_record *record)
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

static void notebook_sample(struct notebook *notebook, const struct map_statement *statement,
			    const char *text, bool is_last)
{
	guint count = GPOINTER_TO_UINT(g_hash_table_lookup(notebook->sampled, statement));

	if (is_last)
		array_add(struct sample, notebook->samples, statement->place, NULL);
	if (count > COVERAGE_MAX_SAMPLES ||
	    !g_hash_table_add(notebook->known, g_strdup_printf("%p %s", statement, text)))
		return;
	g_hash_table_insert(notebook->sampled, (void *)statement, GUINT_TO_POINTER(count + 1));
	array_add(struct sample, notebook->samples, statement->place,
		  coverage_intern(notebook->paths, text));
}

static struct coverage_path *counter_path(struct counter *counter, struct coverage *paths,
					  const struct hit *hit)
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
	if (counter->paths == COVERAGE_MAX_PATHS || counter->steps >= COVERAGE_MAX_STEPS) {
		paths->paths_cut = true;
		return NULL;
	}
	counter->paths++;

	guint index =
		array_add(struct coverage_path, paths->paths, hit->pid,
			  coverage_intern(paths, idle ?: replay_comm(counter->replay, hit->pid)),
			  context, array_new(struct coverage_step), false);

	return &g_array_index(paths->paths, struct coverage_path, index);
}

/* The values that go with line `index` of the reading, or "". */
static const char *counter_values(struct counter *counter, const struct track *track,
				  const struct reading *reading, const GPtrArray *lines,
				  guint index)
{
	g_string_truncate(counter->text, 0);
	if (track->foreign && index == lines->len - 1)
		foreign_append_values(counter->text, reading);
	else if (!track->foreign)
		line_format_values(counter->text, &(struct line_style){ 0 }, reading,
				   lines->pdata[index]);
	return counter->text->str + (counter->text->len > 0);
}

static bool counter_hit(void *context, struct track *track, const struct reading *reading,
			GError **error G_GNUC_UNUSED)
{
	struct counter *counter = context;
	bool has_values = track->foreign || track->map->values->len;

	if (!has_values && !counter->with_paths)
		return true;

	struct notebook *notebook = counter_notebook(counter, track);
	struct site_values *site = &notebook->sites[reading->hit.site];
	bool has_news = has_values && site_has_news(site, reading->record);
	struct coverage_path *path =
		counter->with_paths ? counter_path(counter, notebook->paths, &reading->hit) : NULL;

	if (path && counter->steps >= COVERAGE_MAX_STEPS) {
		path->cut = true;
		path = NULL;
	}
	if (!path && !has_news)
		return true;

	const GPtrArray *lines = walk_lines(reading->walk, 0);

	for (guint i = 0; i < lines->len; i++) {
		const struct map_statement *statement = lines->pdata[i];
		const char *values =
			has_values ? counter_values(counter, track, reading, lines, i) : "";

		if (statement->place.file == MAP_NONE)
			continue;
		if (has_news && *values)
			notebook_sample(notebook, statement, values,
					site->formattings == MAX_FORMATTINGS);
		if (!path || counter->steps >= COVERAGE_MAX_STEPS)
			continue;
		counter->steps++;
		array_add(struct coverage_step, path->steps,
			  GUINT_TO_POINTER(statement->place.file + 1), statement->place.line,
			  reading->stride->depth, reading->hit.time,
			  coverage_intern(notebook->paths, values));
	}
	return true;
}

/* Any task may have run on that CPU. */
static void counter_gap(void *context, int cpu G_GNUC_UNUSED, long long count G_GNUC_UNUSED)
{
	struct counter *counter = context;

	for (guint i = 0; i < counter->notebooks->len; i++) {
		const struct notebook *notebook = counter->notebooks->pdata[i];

		array_each (struct coverage_path, path, notebook->paths->paths) {
			GArray *steps = path->steps;

			if (!steps->len || counter->steps >= COVERAGE_MAX_STEPS ||
			    !g_array_index(steps, struct coverage_step, steps->len - 1).path)
				continue;
			counter->steps++;
			array_add(struct coverage_step, steps, .values = "");
		}
	}
}

static void notebook_add_samples(const struct notebook *notebook, const char **paths,
				 struct coverage *coverage)
{
	array_each (struct sample, sample, notebook->samples) {
		const struct coverage_file *file =
			coverage_file(coverage, paths[sample->place.file] ?: "");
		struct coverage_line *line = file ? coverage_line(file, sample->place.line) : NULL;

		if (line && sample->text)
			coverage_add_sample(coverage, line, sample->text);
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

static bool track_add_to(const struct track *track, struct coverage *all, GError **error)
{
	g_autofree const char **paths = g_new(const char *, track->map->files->len + 1);
	g_autoptr(Flow) flow = walk_finish(track->walk);
	g_autoptr(Coverage) coverage = coverage_from_flow_naming(track->map, flow, paths);
	const struct notebook *notebook = track->data;

	if (notebook) {
		notebook_add_samples(notebook, paths, coverage);
		array_each (struct coverage_path, path, notebook->paths->paths)
			path_name_files(path, paths);
	}
	return coverage_merge(all, coverage, error) &&
	       (!notebook || coverage_merge(all, notebook->paths, error));
}

struct coverage *tracks_count(struct replay *replay, bool with_paths, GError **error)
{
	g_autoptr(GPtrArray) notebooks = g_ptr_array_new_with_free_func(notebook_free);
	g_autoptr(GString) text = g_string_new(NULL);
	struct counter counter = {
		.replay = replay, .with_paths = with_paths, .notebooks = notebooks, .text = text
	};
	g_autoptr(Coverage) coverage = coverage_new();

	if (!replay_run(replay, &(struct listener){ counter_hit, counter_gap, &counter, NULL },
			error))
		return NULL;
	for (guint i = 0; i < replay_tracks(replay)->len; i++)
		if (!track_add_to(replay_tracks(replay)->pdata[i], coverage, error))
			return NULL;
	replay_describe(replay, coverage);
	return g_steal_pointer(&coverage);
}
