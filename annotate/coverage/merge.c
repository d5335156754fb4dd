/* Adds up and compares the results of several runs. */
#include <string.h>

#include "annotate/coverage/coverage.h"
#include "lib/util/error.h"
#include "lib/util/path.h"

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

/* Two programs may have one name, as the tests of two directories often do. */
static bool objects_are_one_program(const struct coverage_object *a,
				    const struct coverage_object *b, bool by_content)
{
	if (a->kind != b->kind)
		return false;
	if (a->kind == OBJECT_USER && by_content)
		return g_str_equal(a->path, b->path);
	return a->kind == OBJECT_KERNEL || g_str_equal(a->name, b->name);
}

static bool coverage_has_digests(const struct coverage *coverage)
{
	array_each (struct coverage_file, file, coverage->files)
		if (*file->digest)
			return true;
	return !coverage->files->len;
}

static bool objects_agree(const struct coverage *coverage, const struct coverage *other,
			  GError **error)
{
	bool by_content = coverage_has_digests(coverage) && coverage_has_digests(other);

	array_each (struct coverage_object, theirs, other->objects) {
		if (coverage_has_build(coverage, theirs))
			continue;
		/* A trace of another tool may not say which kernel it is of. */
		array_each (struct coverage_object, ours, coverage->objects)
			if (objects_are_one_program(ours, theirs, by_content) &&
			    (ours->kind == OBJECT_USER || (*ours->build_id && *theirs->build_id)))
				return fail(
					error,
					"different builds of %s, with build ids %s and %s" OTHER_BUILD_ADVICE,
					ours->name, *ours->build_id ? ours->build_id : "(none)",
					*theirs->build_id ? theirs->build_id : "(none)");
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

static bool files_differ_error(const struct coverage_file *ours, const struct coverage_file *theirs,
			       GError **error)
{
	if (*ours->location && *theirs->location && !g_str_equal(ours->location, theirs->location))
		return fail(error,
			    "different builds of %s: the texts of %s and %s differ\n"
			    "  if these are two files of one project, give its top as --root",
			    ours->path, ours->location, theirs->location);
	return fail(error, "different builds of %s: its text differs" OTHER_BUILD_ADVICE,
		    ours->path);
}

/*
 * Programs may share a file if it has one digest in both. Without digests only a header or a file
 * of one build is trusted, since a program may have been renamed between two builds.
 */
static bool files_agree(const struct coverage *coverage, const struct coverage *other,
			GError **error)
{
	bool has_programs = false, shares_build = false, has_new_build = false;

	array_each (struct coverage_object, object, other->objects) {
		bool shared = coverage_has_build(coverage, object);

		has_programs |= object->kind == OBJECT_USER;
		shares_build |= shared;
		has_new_build |= !shared || !*object->build_id;
	}
	if (!has_programs || !has_new_build)
		return true;
	array_each (struct coverage_file, theirs, other->files) {
		const struct coverage_file *ours = coverage_file(coverage, theirs->path);
		bool has_digests = ours && *ours->digest && *theirs->digest;

		if (!ours)
			continue;
		if (has_digests ? !g_str_equal(ours->digest, theirs->digest)
				: !texts_agree(ours, theirs))
			return files_differ_error(ours, theirs, error);
		if (!has_digests && !shares_build && !g_str_has_suffix(ours->path, ".h"))
			return fail(error, "different builds of %s" OTHER_BUILD_ADVICE, ours->path);
	}
	return true;
}

static bool builds_agree(const struct coverage *coverage, const struct coverage *other,
			 GError **error)
{
	return objects_agree(coverage, other, error) && files_agree(coverage, other, error);
}

/* Adds to `renames` the files of `coverage` that `other` has under a better path. */
static void better_paths_find(const struct coverage *coverage, const struct coverage *other,
			      GHashTable *renames)
{
	g_autoptr(GHashTable) located = g_hash_table_new(g_str_hash, g_str_equal);

	array_each (struct coverage_file, theirs, other->files)
		if (*theirs->location)
			g_hash_table_insert(located, (char *)theirs->location,
					    (char *)theirs->path);
	array_each (struct coverage_file, ours, coverage->files) {
		const char *path = g_hash_table_lookup(located, ours->location);

		if (path && path_is_more_telling(path, ours->path))
			g_hash_table_insert(renames, (char *)ours->path, (char *)path);
	}
}

/* Each program names files from its own top, so two may have different paths for one file. */
static void paths_unify(struct coverage *coverage, struct coverage *other)
{
	g_autoptr(GHashTable) ours = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GHashTable) theirs = g_hash_table_new(g_str_hash, g_str_equal);

	better_paths_find(coverage, other, ours);
	better_paths_find(other, coverage, theirs);
	if (g_hash_table_size(ours))
		coverage_rename_files(coverage, ours);
	if (g_hash_table_size(theirs))
		coverage_rename_files(other, theirs);
}

/* A branch is known by its object's name and its address, so names must tell builds apart. */
static void objects_append(struct coverage *coverage, struct coverage *other)
{
	guint known = coverage->objects->len;

	array_each (struct coverage_object, object, other->objects) {
		const char *name = object->name;

		for (guint i = 0; i < known; i++) {
			const struct coverage_object *ours =
				&g_array_index(coverage->objects, struct coverage_object, i);

			if (*object->build_id && g_str_equal(ours->build_id, object->build_id)) {
				name = ours->name;
				break;
			}
			if (object->kind == OBJECT_USER && g_str_equal(ours->name, object->name) &&
			    !g_str_equal(ours->build_id, object->build_id))
				name = object->path;
		}
		name = coverage_intern(coverage, name);
		if (!g_str_equal(name, object->name))
			array_each (struct coverage_file, file, other->files)
				array_each (struct coverage_branch, branch, file->branches)
					if (g_str_equal(branch->object, object->name))
						branch->object = coverage_intern(other, name);
		if (!coverage_has_build(coverage, object))
			array_add(struct coverage_object, coverage->objects, .kind = object->kind,
				  .name = name, .path = coverage_intern(coverage, object->path),
				  .build_id = coverage_intern(coverage, object->build_id));
	}
}

static void file_append(struct coverage *coverage, const struct coverage_file *other)
{
	struct coverage_file *file = coverage_add_file(coverage, other->path);

	if (!*file->location)
		file->location = coverage_intern(coverage, other->location);
	if (!*file->digest)
		file->digest = coverage_intern(coverage, other->digest);
	g_array_append_vals(file->conditions, other->conditions->data, other->conditions->len);
	array_each (struct coverage_line, line, other->lines) {
		struct coverage_line copy = { .line = line->line,
					      .last_line = line->last_line,
					      .hits = line->hits,
					      .reason = coverage_intern(coverage, line->reason),
					      .more_samples = line->more_samples,
					      .time = line->time };

		for (int i = 0; i < COVERAGE_MAX_SAMPLES && line->samples[i]; i++)
			coverage_add_sample(coverage, &copy, line->samples[i], line->at_return[i]);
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
			step->function = coverage_intern(coverage, step->function);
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

bool coverage_merge(struct coverage *coverage, struct coverage *other, GError **error)
{
	paths_unify(coverage, other);
	if (!builds_agree(coverage, other, error))
		return false;
	objects_append(coverage, other);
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

bool coverage_diff(struct coverage *coverage, struct coverage *base, const char *base_name,
		   GError **error)
{
	g_auto(GStrv) warnings = coverage_warnings(base);
	bool overlaps = false;

	paths_unify(coverage, base);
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
