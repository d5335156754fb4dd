#include <inttypes.h>
#include <jansson.h>

#include "annotate/formats/json.h"
#include "annotate/formats/writers.h"

const char *const object_kind_names[OBJECT_KINDS] = { "kernel", "module", "user" };

static json_t *hit_count_extend(json_t *json, const struct hit_count *hits)
{
	json_object_set_new(json, "state", json_string(state_names[hits->state]));
	json_object_set_new(json, "count", json_integer((json_int_t)hits->count));
	if (hits->at_least)
		json_object_set_new(json, "at_least", json_true());
	return json;
}

static json_t *conditions_json(const GArray *conditions, uint32_t line)
{
	json_t *json = json_array();

	for (guint i = coverage_seek(conditions, line); i < coverage_seek(conditions, line + 1);
	     i++) {
		const struct coverage_condition *condition =
			&g_array_index(conditions, struct coverage_condition, i);

		json_array_append_new(
			json,
			json_pack("{sI so so}", "column", (json_int_t)condition->column, "true",
				  hit_count_extend(json_object(), &condition->when_true), "false",
				  hit_count_extend(json_object(), &condition->when_false)));
	}
	return json;
}

static json_t *time_json(const struct line_time *time)
{
	return json_pack("{sI so? sI}", "total_ns", (json_int_t)time->total, "asleep_ns",
			 time->sleep_is_known ? json_integer((json_int_t)time->asleep) : NULL,
			 "max_ns", (json_int_t)time->max);
}

static void line_add_samples(json_t *json, const struct coverage_line *line)
{
	json_t *values = json_array(), *at_return = json_array();
	bool any_at_return = false;

	for (int i = 0; i < COVERAGE_MAX_SAMPLES && line->samples[i]; i++) {
		json_array_append_new(values, json_string(line->samples[i]));
		json_array_append_new(at_return, json_boolean(line->at_return[i]));
		any_at_return |= line->at_return[i];
	}
	if (line->samples[0])
		json_object_set(json, "values", values);
	if (any_at_return)
		json_object_set(json, "values_at_return", at_return);
	if (line->more_samples)
		json_object_set_new(json, "more_values", json_true());
	json_decref(values);
	json_decref(at_return);
}

static json_t *line_json(const struct coverage_file *file, const struct coverage_line *line,
			 bool is_diff)
{
	json_t *json = hit_count_extend(json_pack("{si}", "line", line->line), &line->hits);
	json_auto_t *conditions = conditions_json(file->conditions, line->line);

	if (line->last_line > line->line)
		json_object_set_new(json, "last_line", json_integer(line->last_line));
	if (json_array_size(conditions))
		json_object_set(json, "conditions", conditions);
	if (*line->reason)
		json_object_set_new(json, "reason", json_string(line->reason));
	line_add_samples(json, line);
	if (line->time.total)
		json_object_set_new(json, "time", time_json(&line->time));
	if (is_diff)
		json_object_set_new(json, "base", hit_count_extend(json_object(), &line->base));
	if (line->diff != DIFF_NONE)
		json_object_set_new(
			json, "diff",
			json_string(line->diff == DIFF_ONLY_HERE ? "only_here" : "only_base"));
	return json;
}

static json_t *function_json(const struct coverage_function *function)
{
	return hit_count_extend(json_pack("{ss si si}", "name", function->name, "first_line",
					  function->first_line, "last_line", function->last_line),
				&function->hits);
}

/* An address is a string, since many readers keep only 53 bits of a number. */
static json_t *branch_json(const struct coverage_branch *branch)
{
	return hit_count_extend(
		json_pack("{si sI ss so so sb ss si}", "line", branch->line, "column",
			  (json_int_t)branch->column, "object", branch->object, "address",
			  json_sprintf("0x%" PRIx64, branch->address), "target",
			  json_sprintf("0x%" PRIx64, branch->target), "taken", branch->taken,
			  "to_path", branch->to_path, "to_line", branch->to_line),
		&branch->hits);
}

static json_t *file_json(const struct coverage_file *file, bool is_diff)
{
	json_t *lines = json_array(), *functions = json_array(), *branches = json_array();
	json_t *source = json_array();

	array_each (struct coverage_line, line, file->lines)
		json_array_append_new(lines, line_json(file, line, is_diff));
	array_each (struct coverage_function, function, file->functions)
		json_array_append_new(functions, function_json(function));
	array_each (struct coverage_branch, branch, file->branches)
		json_array_append_new(branches, branch_json(branch));
	array_each (struct coverage_text, text, file->texts)
		json_array_append_new(source,
				      json_pack("{si ss}", "line", text->line, "text", text->text));
	return json_pack("{ss ss* ss* so so so so}", "path", file->path, "location",
			 *file->location ? file->location : NULL, "digest",
			 *file->digest ? file->digest : NULL, "lines", lines, "functions",
			 functions, "branches", branches, "source", source);
}

static json_t *states_json(const uint64_t states[STATES])
{
	json_t *json = json_object();

	for (int state = 0; state < STATES; state++)
		json_object_set_new(json, state_names[state],
				    json_integer((json_int_t)states[state]));
	return json;
}

static json_t *side_json(const struct divergence_side *side)
{
	return json_pack("{ss ss ss ss ss si}", "trace", side->trace, "call", side->call, "way",
			 side->way, "values", side->values, "next_path", side->next_path,
			 "next_line", side->next_line);
}

/* NULL if none was sought. */
static json_t *divergence_json(const struct coverage_divergence *divergence)
{
	if (!divergence->path)
		return divergence->sought ? json_null() : NULL;
	return json_pack("{ss si ss sI so so}", "path", divergence->path, "line", divergence->line,
			 "function", divergence->function, "column", (json_int_t)divergence->column,
			 "here", side_json(&divergence->here), "base",
			 side_json(&divergence->base));
}

static json_t *coverage_json(const struct coverage *coverage)
{
	json_t *notes = json_array(), *objects = json_array(), *files = json_array();
	struct totals totals = coverage_totals(coverage);

	for (guint i = 0; i < coverage->notes->len; i++)
		json_array_append_new(notes, json_string(coverage->notes->pdata[i]));
	array_each (struct coverage_object, object, coverage->objects)
		json_array_append_new(objects, json_pack("{ss ss ss ss}", "kind",
							 object_kind_names[object->kind], "name",
							 object->name, "path", object->path,
							 "build_id", object->build_id));
	array_each (struct coverage_file, file, coverage->files)
		json_array_append_new(files, file_json(file, coverage->base));
	return json_pack("{si ss sI sb so ss* so s{so so so so} so* so}", "version", SAVED_VERSION,
			 "scope", coverage->scope, "lost_events",
			 (json_int_t)MIN(coverage->lost, COVERAGE_MAX_COUNT), "incomplete",
			 coverage->incomplete, "notes", notes, "base", coverage->base, "objects",
			 objects, "totals", "lines", states_json(totals.lines), "functions",
			 states_json(totals.functions), "branches", states_json(totals.branches),
			 "conditions", states_json(totals.conditions), "divergence",
			 divergence_json(&coverage->divergence), "files", files);
}

static json_t *path_json(const struct coverage_path *path)
{
	json_t *steps = json_array();

	array_each (struct coverage_step, step, path->steps)
		json_array_append_new(steps,
				      json_pack("[s? i i I s s b]", step->path, step->line,
						step->depth, (json_int_t)step->time, step->values,
						step->function, step->at_return));
	return json_pack("{si ss ss sb so}", "pid", path->pid, "comm", path->comm, "context",
			 path->context, "cut", path->cut, "steps", steps);
}

static int append_piece(const char *piece, size_t size, void *out)
{
	g_string_append_len(out, piece, (gssize)size);
	return 0;
}

/* Pure ASCII, so that nothing in it can act on a terminal. */
static void append_json(GString *out, const json_t *json)
{
	json_dump_callback(json, append_piece, out, JSON_ENSURE_ASCII);
	g_string_append_c(out, '\n');
}

void json_write(GString *out, const struct coverage *coverage)
{
	json_auto_t *json = coverage_json(coverage);

	append_json(out, json);
}

void json_write_with_paths(GString *out, const struct coverage *coverage)
{
	json_auto_t *json = coverage_json(coverage);
	json_t *paths = json_array();

	array_each (struct coverage_path, path, coverage->paths)
		json_array_append_new(paths, path_json(path));
	json_object_set_new(json, "paths", paths);
	json_object_set_new(json, "paths_cut", json_boolean(coverage->paths_cut));
	append_json(out, json);
}
