/* Adds up and compares the results of several runs. */
#include <string.h>

#include "annotate/coverage/coverage.h"
#include "lib/util/error.h"

#define OTHER_BUILD_ADVICE \
	"\n  lines of different builds do not correspond: report on each by itself"

static bool coverage_has_build(const struct coverage *coverage,
			       const struct coverage_object *wanted)
{
	array_each (struct coverage_object, object, coverage->objects)
		if (g_str_equal(object->build_id, wanted->build_id) &&
		    (*wanted->build_id || g_str_equal(object->name, wanted->name)))
			return true;
	return false;
}

static bool objects_agree(const struct coverage *coverage, const struct coverage *other,
			  GError **error)
{
	array_each (struct coverage_object, theirs, other->objects) {
		if (coverage_has_build(coverage, theirs))
			continue;
		array_each (struct coverage_object, ours, coverage->objects) {
			bool same = ours->kind == theirs->kind &&
				    (ours->kind == OBJECT_KERNEL ||
				     g_str_equal(ours->name, theirs->name));

			/* A trace of another tool may not say which kernel it is of. */
			if (same &&
			    (ours->kind == OBJECT_USER || (*ours->build_id && *theirs->build_id)))
				return fail(
					error,
					"different builds of %s, with build ids %s and %s" OTHER_BUILD_ADVICE,
					ours->name, *ours->build_id ? ours->build_id : "(none)",
					*theirs->build_id ? theirs->build_id : "(none)");
		}
	}
	return true;
}

static bool texts_agree(const struct coverage_file *ours, const struct coverage_file *theirs)
{
	array_each (struct coverage_text, text, theirs->texts)
		if (!g_str_equal(coverage_text(ours, text->line) ?: text->text, text->text))
			return false;
	return true;
}

/* A program may be renamed between builds, or have no build id. Its files give it away. */
static bool files_agree(const struct coverage *coverage, const struct coverage *other,
			GError **error)
{
	bool has_programs = false, shares_build = false, shares_id = false;

	array_each (struct coverage_object, object, other->objects) {
		bool shared = coverage_has_build(coverage, object);

		has_programs |= object->kind == OBJECT_USER;
		shares_build |= shared;
		shares_id |= shared && *object->build_id;
	}
	if (!has_programs || shares_id)
		return true;
	array_each (struct coverage_file, theirs, other->files) {
		const struct coverage_file *ours = coverage_file(coverage, theirs->path);

		if (ours && (!texts_agree(ours, theirs) ||
			     (!shares_build && !g_str_has_suffix(ours->path, ".h"))))
			return fail(error, "different builds of %s" OTHER_BUILD_ADVICE, ours->path);
	}
	return true;
}

static bool builds_agree(const struct coverage *coverage, const struct coverage *other,
			 GError **error)
{
	return objects_agree(coverage, other, error) && files_agree(coverage, other, error);
}

static void file_append(struct coverage *coverage, const struct coverage_file *other)
{
	struct coverage_file *file = coverage_add_file(coverage, other->path);

	array_each (struct coverage_line, line, other->lines) {
		struct coverage_line copy = { .line = line->line,
					      .hits = line->hits,
					      .reason = coverage_intern(coverage, line->reason),
					      .more_samples = line->more_samples };

		for (int i = 0; i < COVERAGE_MAX_SAMPLES && line->samples[i]; i++)
			copy.samples[i] = coverage_intern(coverage, line->samples[i]);
		g_array_append_val(file->lines, copy);
	}
	array_each (struct coverage_function, function, other->functions)
		array_add(struct coverage_function, file->functions,
			  coverage_intern(coverage, function->name), function->first_line,
			  function->last_line, function->hits);
	array_each (struct coverage_branch, branch, other->branches) {
		struct coverage_branch copy = *branch;

		copy.object = coverage_intern(coverage, branch->object);
		copy.to_path = coverage_intern(coverage, branch->to_path);
		g_array_append_val(file->branches, copy);
	}
	array_each (struct coverage_text, text, other->texts)
		array_add(struct coverage_text, file->texts, text->line,
			  coverage_intern(coverage, text->text));
}

static void paths_append(struct coverage *coverage, const struct coverage *other)
{
	guint steps = 0;

	array_each (struct coverage_path, path, coverage->paths)
		steps += path->steps->len;
	coverage->paths_cut |= other->paths_cut;
	array_each (struct coverage_path, path, other->paths) {
		steps += path->steps->len;
		if (coverage->paths->len == COVERAGE_MAX_PATHS || steps > COVERAGE_MAX_STEPS) {
			coverage->paths_cut = true;
			return;
		}

		GArray *copy = g_array_copy(path->steps);

		array_each (struct coverage_step, step, copy) {
			step->path = step->path ? coverage_intern(coverage, step->path) : NULL;
			step->values = coverage_intern(coverage, step->values);
		}
		array_add(struct coverage_path, coverage->paths, path->pid,
			  coverage_intern(coverage, path->comm),
			  coverage_intern(coverage, path->context), copy, path->cut);
	}
}

/* Hundreds of runs must not make a heading of hundreds of commands. */
#define MAX_SCOPE_LENGTH 400
#define SCOPE_ELLIPSIS "; and more"

static void scope_append(struct coverage *coverage, const char *more)
{
	if (strstr(coverage->scope, more) || g_str_has_suffix(coverage->scope, SCOPE_ELLIPSIS))
		return;

	g_autofree char *scope =
		strlen(coverage->scope) > MAX_SCOPE_LENGTH
			? g_strconcat(coverage->scope, SCOPE_ELLIPSIS, NULL)
			: g_strconcat(coverage->scope, *coverage->scope ? "; " : "", more, NULL);

	coverage->scope = coverage_intern(coverage, scope);
}

bool coverage_merge(struct coverage *coverage, const struct coverage *other, GError **error)
{
	if (!builds_agree(coverage, other, error))
		return false;
	array_each (struct coverage_object, object, other->objects)
		if (!coverage_has_build(coverage, object))
			array_add(struct coverage_object, coverage->objects, object->kind,
				  coverage_intern(coverage, object->name),
				  coverage_intern(coverage, object->path),
				  coverage_intern(coverage, object->build_id));
	array_each (struct coverage_file, file, other->files)
		file_append(coverage, file);
	coverage_normalise(coverage);
	paths_append(coverage, other);
	scope_append(coverage, other->scope);
	coverage->lost = coverage_count_sum(coverage->lost, other->lost);
	coverage->incomplete |= other->incomplete;
	for (guint i = 0; i < other->notes->len; i++)
		coverage_note(coverage, "%s", (const char *)other->notes->pdata[i]);
	return true;
}

static bool line_diff(struct coverage_line *line, const struct coverage_file *base_file)
{
	const struct coverage_line *base = base_file ? coverage_line(base_file, line->line) : NULL;

	line->base = base ? base->hits : (struct hit_count){ .state = STATE_UNSURE };
	line->diff = DIFF_NONE;
	if (line->hits.state == STATE_HIT && line->base.state == STATE_MISSED)
		line->diff = DIFF_ONLY_HERE;
	if (line->hits.state == STATE_MISSED && line->base.state == STATE_HIT)
		line->diff = DIFF_ONLY_BASE;
	return base != NULL;
}

bool coverage_diff(struct coverage *coverage, const struct coverage *base, const char *base_name,
		   GError **error)
{
	g_auto(GStrv) warnings = coverage_warnings(base);
	bool overlaps = false;

	if (!builds_agree(coverage, base, error))
		return false;
	coverage->base = coverage_intern(coverage, base_name);
	array_each (struct coverage_file, file, coverage->files) {
		const struct coverage_file *base_file = coverage_file(base, file->path);

		array_each (struct coverage_line, line, file->lines)
			overlaps |= line_diff(line, base_file);
	}
	for (char **warning = warnings; *warning; warning++)
		coverage_note(coverage, "in %s: %s", base_name, *warning);
	if (!overlaps)
		coverage_note(coverage, "%s traced none of these lines", base_name);
	return true;
}
