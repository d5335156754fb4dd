#include <jansson.h>
#include <string.h>

#include "annotate/formats/json.h"
#include "lib/util/error.h"

/* Each is compared with all the others. */
#define MAX_NOTES_OR_OBJECTS 16384

struct json_reader {
	struct coverage *coverage;
	struct coverage_file *file;
	struct coverage_path *path;
};

/* Takes one element of an array, and tells whether it is well formed. */
typedef bool element_reader(struct json_reader *reader, json_t *json);

static int name_index(const char *const *names, int count, const char *name)
{
	while (count-- > 0 && !g_str_equal(names[count], name))
		continue;
	return count;
}

static bool is_line(json_int_t number)
{
	return number >= 1 && number <= MAP_MAX_LINE;
}

static bool hit_count_read(struct hit_count *hits, json_t *json)
{
	const char *name;
	json_int_t count = 0;
	int at_least = false;

	if (json_unpack(json, "{ss s?I s?b}", "state", &name, "count", &count, "at_least",
			&at_least))
		return false;

	int state = name_index(state_names, STATES, name);

	*hits = (struct hit_count){ state, count, at_least && count };
	return state >= 0 && count >= 0 && (count > 0) == (state == STATE_HIT);
}

static bool condition_read(struct json_reader *reader, uint32_t line, json_t *json)
{
	struct coverage_condition condition = { .line = line };
	json_t *when_true, *when_false;
	json_int_t column;

	if (json_unpack(json, "{sI so so}", "column", &column, "true", &when_true, "false",
			&when_false) ||
	    !hit_count_read(&condition.when_true, when_true) ||
	    !hit_count_read(&condition.when_false, when_false))
		return false;
	condition.column = column;
	g_array_append_val(reader->file->conditions, condition);
	return true;
}

static bool time_read(struct line_time *time, json_t *json)
{
	json_t *asleep = json_object_get(json, "asleep_ns");
	json_int_t total, max;

	if (!json)
		return true;
	if (json_unpack(json, "{sI sI}", "total_ns", &total, "max_ns", &max))
		return false;
	*time = (struct line_time){ .total = total,
				    .asleep = json_integer_value(asleep),
				    .max = max,
				    .sleep_is_known = json_is_integer(asleep) };
	return total >= 0 && max >= 0 && json_integer_value(asleep) >= 0;
}

static bool line_read(struct json_reader *reader, json_t *json)
{
	struct coverage_line line = { .reason = "" };
	json_t *values = NULL, *conditions = json_object_get(json, "conditions");
	const json_t *at_return = json_object_get(json, "values_at_return");
	json_int_t number, last_line = json_integer_value(json_object_get(json, "last_line"));
	int more = false;

	if (json_unpack(json, "{sI s?s s?o s?b}", "line", &number, "reason", &line.reason, "values",
			&values, "more_values", &more) ||
	    !is_line(number) || !hit_count_read(&line.hits, json) ||
	    !time_read(&line.time, json_object_get(json, "time")))
		return false;
	line.line = number;
	line.last_line = is_line(last_line) ? last_line : 0;
	line.reason = coverage_intern(reader->coverage, line.reason);
	line.more_samples = more;
	for (size_t i = 0; i < json_array_size(values); i++) {
		const char *sample = json_string_value(json_array_get(values, i));

		if (!sample)
			return false;
		coverage_add_sample(reader->coverage, &line, sample,
				    json_is_true(json_array_get(at_return, i)));
	}
	for (size_t i = 0; i < json_array_size(conditions); i++)
		if (!condition_read(reader, line.line, json_array_get(conditions, i)))
			return false;
	g_array_append_val(reader->file->lines, line);
	return true;
}

static bool function_read(struct json_reader *reader, json_t *json)
{
	const char *name;
	json_int_t first, last;
	struct hit_count hits;

	if (json_unpack(json, "{ss sI sI}", "name", &name, "first_line", &first, "last_line",
			&last) ||
	    !is_line(first) || !is_line(last) || first > last || !hit_count_read(&hits, json))
		return false;
	array_add(struct coverage_function, reader->file->functions,
		  coverage_intern(reader->coverage, name), first, last, hits);
	return true;
}

static bool address_read(const char *text, uint64_t *address)
{
	return g_str_has_prefix(text, "0x") &&
	       g_ascii_string_to_unsigned(text + 2, 16, 0, G_MAXUINT64, address, NULL);
}

static bool branch_read(struct json_reader *reader, json_t *json)
{
	struct coverage_branch branch;
	const char *address, *target;
	json_int_t line, column, to_line;
	int taken;

	if (json_unpack(json, "{sI sI ss ss ss sb ss sI}", "line", &line, "column", &column,
			"object", &branch.object, "address", &address, "target", &target, "taken",
			&taken, "to_path", &branch.to_path, "to_line", &to_line) ||
	    !is_line(line) || (to_line && !is_line(to_line)) ||
	    !address_read(address, &branch.address) || !address_read(target, &branch.target) ||
	    !hit_count_read(&branch.hits, json))
		return false;
	branch.line = line;
	branch.column = column;
	branch.to_line = to_line;
	branch.taken = taken;
	branch.object = coverage_intern(reader->coverage, branch.object);
	branch.to_path = coverage_intern(reader->coverage, branch.to_path);
	g_array_append_val(reader->file->branches, branch);
	return true;
}

static bool text_read(struct json_reader *reader, json_t *json)
{
	const char *text;
	json_int_t line;

	if (json_unpack(json, "{sI ss}", "line", &line, "text", &text) || !is_line(line))
		return false;
	array_add(struct coverage_text, reader->file->texts, line,
		  coverage_intern(reader->coverage, text));
	return true;
}

static bool note_read(struct json_reader *reader, json_t *json)
{
	if (!json_is_string(json) || reader->coverage->notes->len >= MAX_NOTES_OR_OBJECTS)
		return false;
	coverage_note(reader->coverage, "%s", json_string_value(json));
	return true;
}

static bool object_read(struct json_reader *reader, json_t *json)
{
	struct coverage *coverage = reader->coverage;
	const char *kind, *name, *path, *build_id;

	if (json_unpack(json, "{ss ss ss ss}", "kind", &kind, "name", &name, "path", &path,
			"build_id", &build_id) ||
	    name_index(object_kind_names, OBJECT_KINDS, kind) < 0 ||
	    coverage->objects->len >= MAX_NOTES_OR_OBJECTS)
		return false;
	array_add(struct coverage_object, coverage->objects,
		  name_index(object_kind_names, OBJECT_KINDS, kind),
		  coverage_intern(coverage, name), coverage_intern(coverage, path),
		  coverage_intern(coverage, build_id));
	return true;
}

static bool element_refuse(const struct json_reader *reader, const char *key, size_t index,
			   const json_t *element, GError **error)
{
	g_autofree char *text = json_dumps(element, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);

	return fail(error,
		    "the saved result is damaged: element %zu of \"%s\"%s%s is not valid\n  %.200s",
		    index, key, reader->file ? " of " : "", reader->file ? reader->file->path : "",
		    text);
}

/* An array that is left out is empty. */
static bool array_read(struct json_reader *reader, json_t *parent, const char *key,
		       element_reader *read, GError **error)
{
	json_t *array = json_object_get(parent, key);

	if (array && !json_is_array(array))
		return fail(error, "the saved result is damaged: \"%s\" is not an array", key);
	for (size_t i = 0; i < json_array_size(array); i++)
		if (!read(reader, json_array_get(array, i)))
			return element_refuse(reader, key, i, json_array_get(array, i), error);
	return true;
}

static bool step_read(struct json_reader *reader, json_t *json)
{
	json_t *path;
	int line, depth, at_return;
	json_int_t time;
	const char *values, *function;

	if (json_unpack(json, "[oiiIssb]", &path, &line, &depth, &time, &values, &function,
			&at_return))
		return false;

	const struct coverage_file *file =
		coverage_file(reader->coverage, json_string_value(path) ?: "");

	array_add(struct coverage_step, reader->path->steps, file ? file->path : NULL, line, depth,
		  time, coverage_intern(reader->coverage, values),
		  coverage_intern(reader->coverage, function), at_return);
	return file || json_is_null(path);
}

static bool path_read(struct json_reader *reader, json_t *json)
{
	struct coverage *coverage = reader->coverage;
	const char *comm, *context;
	int pid, cut;

	if (json_unpack(json, "{si ss ss sb}", "pid", &pid, "comm", &comm, "context", &context,
			"cut", &cut))
		return false;

	guint index = array_add(struct coverage_path, coverage->paths, pid,
				coverage_intern(coverage, comm), coverage_intern(coverage, context),
				array_new(struct coverage_step), cut);

	reader->path = &g_array_index(coverage->paths, struct coverage_path, index);
	return array_read(reader, json, "steps", step_read, NULL);
}

static bool files_read(struct json_reader *reader, json_t *files, GError **error)
{
	for (size_t i = 0; i < json_array_size(files); i++) {
		json_t *json = json_array_get(files, i);
		const char *path = json_string_value(json_object_get(json, "path"));

		if (!path || !json_object_get(json, "lines"))
			return fail(error,
				    "the saved result is damaged: file %zu lacks its path or lines",
				    i);
		reader->file = coverage_add_file(reader->coverage, path);
		reader->file->location = coverage_intern(
			reader->coverage, json_string_value(json_object_get(json, "location")));
		reader->file->digest = coverage_intern(
			reader->coverage, json_string_value(json_object_get(json, "digest")));
		if (!array_read(reader, json, "lines", line_read, error) ||
		    !array_read(reader, json, "functions", function_read, error) ||
		    !array_read(reader, json, "branches", branch_read, error) ||
		    !array_read(reader, json, "source", text_read, error))
			return false;
	}
	reader->file = NULL;
	return true;
}

static const char *member_text(struct coverage *coverage, const json_t *json, const char *key)
{
	return coverage_intern(coverage, json_string_value(json_object_get(json, key)));
}

static uint32_t member_line(const json_t *json, const char *key)
{
	json_int_t number = json_integer_value(json_object_get(json, key));

	return is_line(number) ? number : 0;
}

static struct divergence_side side_read(struct coverage *coverage, const json_t *json)
{
	return (struct divergence_side){ .trace = member_text(coverage, json, "trace"),
					 .call = member_text(coverage, json, "call"),
					 .way = member_text(coverage, json, "way"),
					 .values = member_text(coverage, json, "values"),
					 .next_path = member_text(coverage, json, "next_path"),
					 .next_line = member_line(json, "next_line") };
}

static struct coverage_divergence divergence_read(struct coverage *coverage, const json_t *json)
{
	if (!json_is_object(json))
		return (struct coverage_divergence){ .sought = json != NULL };
	return (struct coverage_divergence){
		.sought = true,
		.path = member_text(coverage, json, "path"),
		.function = member_text(coverage, json, "function"),
		.line = member_line(json, "line"),
		.column = member_line(json, "column"),
		.here = side_read(coverage, json_object_get(json, "here")),
		.base = side_read(coverage, json_object_get(json, "base")),
	};
}

static bool coverage_read(struct coverage *coverage, json_t *json, GError **error)
{
	struct json_reader reader = { .coverage = coverage };
	json_int_t version = json_integer_value(json_object_get(json, "version")), lost = 0;
	json_t *files, *objects;
	const char *scope = "";

	if (version > SAVED_VERSION)
		return fail(error,
			    "the saved result is in format version %" JSON_INTEGER_FORMAT
			    ", which is newer than this linetrace reads (%d)\n  upgrade linetrace",
			    version, SAVED_VERSION);
	if (version < 1)
		return fail(
			error,
			"this JSON is not a saved result: it has no whole number as \"version\"\n"
			"  give what `linetrace cover` or `annotate` wrote with --format json");
	if (json_unpack(json, "{so so s?s s?I}", "files", &files, "objects", &objects, "scope",
			&scope, "lost_events", &lost) ||
	    !json_is_array(files) || lost < 0)
		return fail(error, "the saved result is damaged: its files, objects, scope or "
				   "lost_events are missing or not valid");
	coverage->scope = coverage_intern(coverage, scope);
	coverage->lost = lost;
	coverage->divergence = divergence_read(coverage, json_object_get(json, "divergence"));
	coverage->incomplete = json_is_true(json_object_get(json, "incomplete"));
	coverage->paths_cut = json_is_true(json_object_get(json, "paths_cut"));
	return array_read(&reader, json, "notes", note_read, error) &&
	       array_read(&reader, json, "objects", object_read, error) &&
	       files_read(&reader, files, error) &&
	       array_read(&reader, json, "paths", path_read, error);
}

struct coverage *json_read_coverage(const char *data, size_t size, GError **error)
{
	size_t mark = size >= 3 && memcmp(data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
	json_error_t problem;
	json_auto_t *json = json_loadb(data + mark, size - mark, JSON_REJECT_DUPLICATES, &problem);
	g_autoptr(Coverage) coverage = coverage_new();

	if (!json) {
		(void)fail(error, "the saved result is %s: %s, at byte %d",
			   json_error_code(&problem) == json_error_premature_end_of_input
				   ? "cut short"
				   : "not valid JSON",
			   problem.text, problem.position);
		return NULL;
	}
	if (!coverage_read(coverage, json, error))
		return NULL;
	coverage_normalise(coverage);
	return g_steal_pointer(&coverage);
}
