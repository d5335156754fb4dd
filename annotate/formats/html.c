/*
 * The HTML report: the page in web/, with its style, its scripts and the coverage inside it.
 * Rows are arrays, which keeps a subsystem's report small; web/model.js names their columns.
 */
#include <jansson.h>
#include <string.h>

#include "annotate/formats/writers.h"

#define WEB_FILE(name) ".incbin \"annotate/web/" name "\"\n"
#define EMBED(symbol, files)                                                          \
	__asm__(".pushsection .rodata\n" #symbol ":\n" files ".byte 0\n.popsection"); \
	extern const char symbol[] __attribute__((visibility("hidden")))

EMBED(web_page, WEB_FILE("page.html"));
EMBED(web_style, WEB_FILE("style.css"));
/* clang-format off */
EMBED(web_script, WEB_FILE("model.js") WEB_FILE("dom.js") WEB_FILE("highlight.js")
		  WEB_FILE("tree.js") WEB_FILE("table.js") WEB_FILE("summary.js")
		  WEB_FILE("source.js") WEB_FILE("detail.js") WEB_FILE("stepper.js")
		  WEB_FILE("search.js") WEB_FILE("navigation.js") WEB_FILE("main.js"));
/* clang-format on */

static json_t *hit_count_to_json(const struct hit_count *hits)
{
	return json_pack("[iIi]", hits->state, (json_int_t)MIN(hits->count, INT64_MAX),
			 hits->at_least);
}

static json_t *time_to_json(const struct line_time *time)
{
	if (!time->total)
		return NULL;
	return json_pack("[Io?I]", (json_int_t)time->total,
			 time->sleep_is_known ? json_integer((json_int_t)time->asleep) : NULL,
			 (json_int_t)time->max);
}

static json_t *line_to_json(const struct coverage_line *line, bool is_diff)
{
	json_t *samples = json_array();

	for (int i = 0; i < COVERAGE_MAX_SAMPLES && line->samples[i]; i++)
		json_array_append_new(samples,
				      json_pack("[sb]", line->samples[i], line->at_return[i]));
	if (line->more_samples)
		json_array_append_new(
			samples, json_pack("[sb]", "…", line->at_return[COVERAGE_MAX_SAMPLES - 1]));
	return json_pack("[iosoio?o?]", line->line, hit_count_to_json(&line->hits), line->reason,
			 samples, line->diff, is_diff ? hit_count_to_json(&line->base) : NULL,
			 time_to_json(&line->time));
}

static json_t *branches_to_json(const struct coverage_file *file)
{
	const struct coverage_branch *last = NULL;
	json_t *branches = json_array(), *ways = NULL;

	array_each (struct coverage_branch, way, file->branches) {
		if (!last || last->line != way->line || last->address != way->address ||
		    !g_str_equal(last->object, way->object)) {
			ways = json_array();
			json_array_append_new(branches,
					      json_pack("[iio]", way->line, way->column, ways));
		}
		json_array_append_new(
			ways, json_pack("[oisi]", hit_count_to_json(&way->hits), way->taken,
					g_str_equal(way->to_path, file->path) ? "" : way->to_path,
					way->to_line));
		last = way;
	}
	return branches;
}

static json_t *conditions_to_json(const struct coverage_file *file)
{
	json_t *conditions = json_array();

	array_each (struct coverage_condition, condition, file->conditions)
		json_array_append_new(conditions,
				      json_pack("[iioo]", condition->line, condition->column,
						hit_count_to_json(&condition->when_true),
						hit_count_to_json(&condition->when_false)));
	return conditions;
}

static json_t *file_to_json(const struct coverage_file *file, bool is_diff)
{
	json_t *lines = json_array(), *functions = json_array(), *texts = json_array();

	array_each (struct coverage_line, line, file->lines)
		json_array_append_new(lines, line_to_json(line, is_diff));
	array_each (struct coverage_function, function, file->functions)
		json_array_append_new(functions,
				      json_pack("[siio]", function->name, function->first_line,
						function->last_line,
						hit_count_to_json(&function->hits)));
	array_each (struct coverage_text, text, file->texts)
		json_array_append_new(texts, json_pack("[is]", text->line, text->text));
	return json_pack("[sooooo]", file->path, lines, functions, branches_to_json(file),
			 conditions_to_json(file), texts);
}

/* Times count from the first step, since JavaScript's numbers cannot hold every clock's. */
static json_t *path_to_json(const struct coverage_path *path)
{
	json_t *steps = json_array();

	array_each (struct coverage_step, step, path->steps) {
		uint64_t start = g_array_index(path->steps, struct coverage_step, 0).time;

		json_array_append_new(steps,
				      json_pack("[s?iiIsbs]", step->path, step->line, step->depth,
						(json_int_t)(step->time - start), step->values,
						step->at_return, step->function));
	}
	return json_pack("[issbo]", path->pid, path->comm, path->context, path->cut, steps);
}

static json_t *divergence_side_to_json(const struct divergence_side *side)
{
	return json_pack("{ss ss ss ss ss si}", "trace", side->trace, "call", side->call, "way",
			 side->way, "values", side->values, "nextPath", side->next_path, "nextLine",
			 side->next_line);
}

static json_t *divergence_to_json(const struct coverage_divergence *divergence)
{
	if (!divergence->path)
		return NULL;
	return json_pack("{ss si s[oo]}", "path", divergence->path, "line", divergence->line,
			 "sides", divergence_side_to_json(&divergence->here),
			 divergence_side_to_json(&divergence->base));
}

static json_t *coverage_to_json(const struct coverage *coverage)
{
	json_t *files = json_array(), *paths = json_array(), *objects = json_array(),
	       *warnings = json_array();
	g_auto(GStrv) sentences = coverage_warnings(coverage);

	array_each (struct coverage_file, file, coverage->files)
		json_array_append_new(files, file_to_json(file, coverage->base));
	array_each (struct coverage_path, path, coverage->paths)
		json_array_append_new(paths, path_to_json(path));
	array_each (struct coverage_object, object, coverage->objects)
		json_array_append_new(objects, json_pack("[ss]", object->name, object->build_id));
	for (char **sentence = sentences; *sentence; sentence++)
		json_array_append_new(warnings, json_string(*sentence));
	if (coverage->divergence.sought && !coverage->divergence.path)
		json_array_append_new(warnings,
				      json_string("The paths of the two runs do not diverge."));
	return json_pack("{ss ss sb ss? so so so so sb so?}", "scope", coverage->scope, "name",
			 coverage->name ?: "this run", "isPatch", coverage->is_patch, "base",
			 coverage->base, "warnings", warnings, "objects", objects, "files", files,
			 "paths", paths, "pathsCut", coverage->paths_cut, "divergence",
			 divergence_to_json(&coverage->divergence));
}

/* With no '<' in it, the data cannot end the element that holds it. */
static int append_without_markup(const char *text, size_t size, void *out)
{
	for (size_t i = 0; i < size; i++) {
		if (text[i] == '<')
			g_string_append(out, "\\u003c");
		else
			g_string_append_c((GString *)out, text[i]);
	}
	return 0;
}

void html_write(GString *out, const struct coverage *coverage)
{
	/* The page has three gaps: for the style, the data and the script. */
	g_auto(GStrv) parts = g_strsplit(web_page, "/*GAP*/", 4);
	json_t *data = coverage_to_json(coverage);

	g_string_append_printf(out, "%s%s%s", parts[0], web_style, parts[1]);
	json_dump_callback(data, append_without_markup, out, JSON_COMPACT);
	g_string_append_printf(out, "%s%s%s", parts[2], web_script, parts[3]);
	json_decref(data);
}
