#include "annotate/coverage/coverage.h"

#include <inttypes.h>
#include <string.h>

const char *const state_names[STATES] = { "hit", "missed", "unsure", "unprobeable" };

static void file_clear(void *data)
{
	struct coverage_file *file = data;

	g_array_unref(file->lines);
	g_array_unref(file->functions);
	g_array_unref(file->branches);
	g_array_unref(file->conditions);
	g_array_unref(file->texts);
}

static void path_clear(void *path)
{
	g_array_unref(((struct coverage_path *)path)->steps);
}

struct coverage *coverage_new(void)
{
	struct coverage *coverage = g_new0(struct coverage, 1);

	coverage->files = array_new(struct coverage_file);
	g_array_set_clear_func(coverage->files, file_clear);
	coverage->objects = array_new(struct coverage_object);
	coverage->paths = array_new(struct coverage_path);
	g_array_set_clear_func(coverage->paths, path_clear);
	coverage->scope = "";
	coverage->notes = g_ptr_array_new();
	coverage->strings = g_string_chunk_new(1 << 16);
	return coverage;
}

void coverage_free(struct coverage *coverage)
{
	if (!coverage)
		return;
	g_array_unref(coverage->files);
	g_array_unref(coverage->objects);
	g_array_unref(coverage->paths);
	g_ptr_array_unref(coverage->notes);
	g_string_chunk_free(coverage->strings);
	g_free(coverage);
}

const char *coverage_intern(struct coverage *coverage, const char *string)
{
	if (!string || !*string)
		return "";

	g_autofree char *mended =
		g_utf8_validate(string, -1, NULL) ? NULL : g_utf8_make_valid(string, -1);

	return g_string_chunk_insert_const(coverage->strings, mended ?: string);
}

void coverage_note(struct coverage *coverage, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	const char *note = coverage_intern(coverage, text);

	if (!g_ptr_array_find(coverage->notes, note, NULL))
		g_ptr_array_add(coverage->notes, (char *)note);
}

GStrv coverage_warnings(const struct coverage *coverage)
{
	GPtrArray *warnings = g_ptr_array_new();

	if (coverage->lost)
		g_ptr_array_add(warnings,
				g_strdup_printf("%" PRIu64
						" %s lost, so counts may be too low, and "
						"lines that were not seen may have run",
						coverage->lost,
						coverage->lost == 1 ? "event was" : "events were"));
	for (guint i = 0; i < coverage->notes->len; i++)
		g_ptr_array_add(warnings, g_strdup(coverage->notes->pdata[i]));
	g_ptr_array_add(warnings, NULL);
	return (GStrv)g_ptr_array_free(warnings, FALSE);
}

/* The index of the first element that does not come before `key`. */
static guint array_seek(const GArray *array, const void *key, GCompareFunc compare)
{
	size_t size = g_array_get_element_size((GArray *)array);
	guint low = 0, high = array->len;

	while (low < high) {
		guint middle = low + (high - low) / 2;

		if (compare(array->data + middle * size, key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Lines, branches, conditions and texts all begin with their line. */
static int line_compare(const void *a, const void *b)
{
	return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

static int file_compare_path(const void *file, const void *path)
{
	return strcmp(((const struct coverage_file *)file)->path, path);
}

guint coverage_seek(const GArray *array, uint32_t line)
{
	return array_seek(array, &line, line_compare);
}

static void *array_find(const GArray *array, const void *key, GCompareFunc compare)
{
	size_t index = array_seek(array, key, compare);

	if (index == array->len)
		return NULL;

	char *element = array->data + index * g_array_get_element_size((GArray *)array);

	return compare(element, key) == 0 ? element : NULL;
}

struct coverage_file *coverage_file(const struct coverage *coverage, const char *path)
{
	return array_find(coverage->files, path, file_compare_path);
}

struct coverage_line *coverage_line(const struct coverage_file *file, uint32_t line)
{
	return array_find(file->lines, &line, line_compare);
}

const char *coverage_text(const struct coverage_file *file, uint32_t line)
{
	const struct coverage_text *text = array_find(file->texts, &line, line_compare);

	return text ? text->text : NULL;
}

struct coverage_file *coverage_add_file(struct coverage *coverage, const char *path)
{
	path = coverage_intern(coverage, path);
	if (!coverage_file(coverage, path)) {
		struct coverage_file file = { .path = path,
					      .location = "",
					      .digest = "",
					      .lines = array_new(struct coverage_line),
					      .functions = array_new(struct coverage_function),
					      .branches = array_new(struct coverage_branch),
					      .conditions = array_new(struct coverage_condition),
					      .texts = array_new(struct coverage_text) };

		g_array_insert_val(coverage->files,
				   array_seek(coverage->files, path, file_compare_path), file);
	}
	return coverage_file(coverage, path);
}

void coverage_add_sample(struct coverage *coverage, struct coverage_line *line, const char *sample,
			 bool at_return)
{
	for (int i = 0; i < COVERAGE_MAX_SAMPLES; i++) {
		if (!line->samples[i]) {
			line->samples[i] = coverage_intern(coverage, sample);
			line->at_return[i] = at_return;
		}
		if (g_str_equal(line->samples[i], sample) && line->at_return[i] == at_return)
			return;
	}
	line->more_samples = true;
}

static void hit_count_add(struct hit_count *sum, const struct hit_count *more)
{
	bool open = sum->at_least || more->at_least || sum->state >= STATE_UNSURE ||
		    more->state >= STATE_UNSURE;

	sum->count = coverage_count_sum(sum->count, more->count);
	sum->at_least = sum->count && open;
	if (sum->count)
		sum->state = STATE_HIT;
	else if (sum->state != more->state)
		sum->state = STATE_UNSURE;
}

void line_time_add(struct line_time *sum, const struct line_time *more)
{
	if (!more->total)
		return;
	sum->sleep_is_known = more->sleep_is_known && (sum->sleep_is_known || !sum->total);
	sum->total = coverage_count_sum(sum->total, more->total);
	sum->asleep = coverage_count_sum(sum->asleep, more->asleep);
	sum->max = MAX(sum->max, MIN(more->max, COVERAGE_MAX_COUNT));
}

static void line_absorb(struct coverage *coverage, void *into, const void *from)
{
	struct coverage_line *line = into;
	const struct coverage_line *other = from;

	hit_count_add(&line->hits, &other->hits);
	line->last_line = MAX(line->last_line, other->last_line);
	if (line->hits.state < STATE_UNSURE)
		line->reason = "";
	else if (!*line->reason)
		line->reason = other->reason;
	for (int i = 0; i < COVERAGE_MAX_SAMPLES && other->samples[i]; i++)
		coverage_add_sample(coverage, line, other->samples[i], other->at_return[i]);
	line->more_samples |= other->more_samples;
	line_time_add(&line->time, &other->time);
}

static int function_compare(const void *first, const void *second)
{
	const struct coverage_function *a = first, *b = second;

	return COMPARE(a->first_line, b->first_line) ?: strcmp(a->name, b->name);
}

static void function_absorb(struct coverage *coverage G_GNUC_UNUSED, void *into, const void *from)
{
	struct coverage_function *function = into;
	const struct coverage_function *other = from;

	function->last_line = MAX(function->last_line, other->last_line);
	hit_count_add(&function->hits, &other->hits);
}

/* A function that one program lacks has its bare name there, and may have a qualified one in
 * another. */
static void bare_functions_drop(GArray *functions)
{
	for (guint i = functions->len; i-- > 0;) {
		const struct coverage_function *bare =
			&g_array_index(functions, struct coverage_function, i);
		guint first = i;

		while (first &&
		       g_array_index(functions, struct coverage_function, first - 1).first_line ==
			       bare->first_line)
			first--;
		for (guint j = first; bare->hits.state != STATE_HIT && j < functions->len; j++) {
			struct coverage_function *other =
				&g_array_index(functions, struct coverage_function, j);
			size_t length = strlen(other->name) - strlen(bare->name);

			if (other->first_line != bare->first_line)
				break;
			if (other != bare && g_str_has_suffix(other->name, bare->name) &&
			    strchr(":.", other->name[length - 1])) {
				hit_count_add(&other->hits, &bare->hits);
				g_array_remove_index(functions, i);
				break;
			}
		}
	}
}

static int branch_compare(const void *first, const void *second)
{
	const struct coverage_branch *a = first, *b = second;
	int order = COMPARE(a->line, b->line) ?: strcmp(a->object, b->object);

	return order ?: COMPARE(a->address, b->address) ?: COMPARE(a->target, b->target);
}

static void branch_absorb(struct coverage *coverage G_GNUC_UNUSED, void *into, const void *from)
{
	hit_count_add(&((struct coverage_branch *)into)->hits,
		      &((const struct coverage_branch *)from)->hits);
}

static int condition_compare(const void *first, const void *second)
{
	const struct coverage_condition *a = first, *b = second;

	return COMPARE(a->line, b->line) ?: COMPARE(a->column, b->column);
}

static void condition_absorb(struct coverage *coverage G_GNUC_UNUSED, void *into, const void *from)
{
	struct coverage_condition *condition = into;
	const struct coverage_condition *other = from;

	hit_count_add(&condition->when_true, &other->when_true);
	hit_count_add(&condition->when_false, &other->when_false);
}

/* Of equal elements the first stays, after it has absorbed the others. */
static void array_normalise(struct coverage *coverage, GArray *array, GCompareFunc compare,
			    void (*absorb)(struct coverage *coverage, void *into, const void *from))
{
	size_t size = g_array_get_element_size(array), kept = 0;

	g_array_sort(array, compare);
	for (size_t i = 0; i < array->len; i++) {
		const char *element = array->data + i * size;

		if (kept == 0 || compare(array->data + (kept - 1) * size, element) != 0)
			memmove(array->data + kept++ * size, element, size);
		else if (absorb)
			absorb(coverage, array->data + (kept - 1) * size, element);
	}
	g_array_set_size(array, kept);
}

void coverage_normalise(struct coverage *coverage)
{
	array_each (struct coverage_file, file, coverage->files) {
		array_normalise(coverage, file->lines, line_compare, line_absorb);
		array_normalise(coverage, file->functions, function_compare, function_absorb);
		bare_functions_drop(file->functions);
		array_normalise(coverage, file->branches, branch_compare, branch_absorb);
		array_normalise(coverage, file->conditions, condition_compare, condition_absorb);
		array_normalise(coverage, file->texts, line_compare, NULL);
	}
}

static int function_compare_line(const void *function, const void *line)
{
	return COMPARE(((const struct coverage_function *)function)->first_line,
		       *(const uint32_t *)line);
}

#define states_add(states, type, array, first, line_member, last_line, hits_member)             \
	for (guint i = (first);                                                                 \
	     i < (array)->len && g_array_index(array, type, i).line_member <= (last_line); i++) \
	(states)[g_array_index(array, type, i).hits_member.state]++

void totals_add(struct totals *totals, const struct coverage_file *file, uint32_t first_line,
		uint32_t last_line)
{
	uint64_t branches[STATES] = { 0 }, conditions[STATES] = { 0 };
	guint first_condition = coverage_seek(file->conditions, first_line);

	states_add(totals->lines, struct coverage_line, file->lines,
		   coverage_seek(file->lines, first_line), line, last_line, hits);
	states_add(totals->functions, struct coverage_function, file->functions,
		   array_seek(file->functions, &first_line, function_compare_line), first_line,
		   last_line, hits);
	states_add(branches, struct coverage_branch, file->branches,
		   coverage_seek(file->branches, first_line), line, last_line, hits);
	states_add(conditions, struct coverage_condition, file->conditions, first_condition, line,
		   last_line, when_true);
	states_add(conditions, struct coverage_condition, file->conditions, first_condition, line,
		   last_line, when_false);
	for (int state = 0; state < STATES; state++) {
		totals->branches[state] += branches[state];
		totals->conditions[state] += conditions[state];
		totals->outcomes[state] +=
			file->conditions->len ? conditions[state] : branches[state];
	}
}

struct totals coverage_totals(const struct coverage *coverage)
{
	struct totals totals = { 0 };

	array_each (struct coverage_file, file, coverage->files)
		totals_add(&totals, file, 0, UINT32_MAX);
	return totals;
}

uint64_t totals_judged(const uint64_t states[STATES])
{
	return states[STATE_HIT] + states[STATE_MISSED];
}

double totals_percent(const uint64_t states[STATES])
{
	uint64_t judged = totals_judged(states);

	return judged ? 100.0 * (double)states[STATE_HIT] / (double)judged : -1;
}
