#include "why/wording.h"

#include "why/passage.h"
#include "why/state.h"

/* A test's `return -E...` is at most this many lines below it. */
#define RETURN_REACH 2

struct location location_of(const struct routine *routine, struct place place)
{
	return (struct location){ body_scope_name(routine->body, place.scope), place.file,
				  place.file ? place.line : 0 };
}

const char *location_text(const struct location *location, int lines_on)
{
	const struct source_file *file = location->file;
	uint32_t index = location->line + lines_on - 1;

	if (!file || !file->lines || !location->line || index >= file->lines->len)
		return NULL;
	return file->lines->pdata[index];
}

static struct place place_caller(const struct routine *routine, struct place place)
{
	return body_scope(routine->body, place.scope)->call;
}

static void place_list_files(const struct routine *routine, struct place place, GPtrArray *files)
{
	for (; place.scope != MAP_NONE; place = place_caller(routine, place)) {
		if (place.file && !g_ptr_array_find(files, place.file, NULL))
			g_ptr_array_add(files, place.file);
	}
}

void wording_list_files(const struct finding *finding, GPtrArray *files)
{
	for (; finding; finding = finding->inner) {
		const struct routine *routine = finding->frame->routine;

		place_list_files(routine, routine_place(routine, finding->instruction), files);
		if (finding->made != MAP_NONE)
			place_list_files(routine, routine_place(routine, finding->made), files);
	}
}

bool wording_names(const struct routine *routine, struct place place, int error)
{
	g_autoptr(Passage) passage = passage_read(routine->body, place);

	return passage_find_errno(passage, error, 0, UINT32_MAX);
}

static bool place_is_in_header(struct place place)
{
	return !place.file || g_str_has_suffix(place.file->path, ".h");
}

struct place place_outside_headers(const struct routine *routine, struct place place)
{
	while (place.scope && place_is_in_header(place))
		place = place_caller(routine, place);
	return place;
}

bool place_is_reduced_to_truth(const struct routine *routine, struct place place, uint32_t scope)
{
	for (; place.scope > scope; place = place_caller(routine, place))
		if (scope_result(routine->body, place.scope).kind == RESULT_TRUTH)
			return true;
	return false;
}

/* 0 if the value is none. */
static int finding_errno(const struct finding *finding)
{
	return finding->number < 0 && finding->number >= -MAX_ERRNO ? (int)-finding->number : 0;
}

/*
 * Whether the error's constant was put in place within `scope`. An instruction that several
 * returns share can have any line, so the text has to bear it out, if there is any.
 */
static bool scope_holds_constant(const struct finding *finding, uint32_t scope)
{
	const struct routine *routine = finding->frame->routine;
	struct place made = routine_place(routine, finding->made), projected = made;

	if (!body_project(routine->body, &projected, scope))
		return false;
	if (!projected.file || !projected.file->lines || projected.file->suspect)
		return !place_is_in_header(projected);
	for (; made.scope > scope; made = place_caller(routine, made))
		if (wording_names(routine, made, finding_errno(finding)))
			return true;
	return false;
}

static bool scope_made_error(const struct finding *finding, struct place place)
{
	const struct routine *routine = finding->frame->routine;
	enum result_kind kind = scope_result(routine->body, place.scope).kind;
	g_autoptr(Passage) passage = passage_read(routine->body, place);

	if (passage_find_errno(passage, finding_errno(finding), 0, UINT32_MAX))
		return true;
	if (kind != RESULT_NUMBER && kind != RESULT_POINTER)
		return false;
	/* The compiler leaves no trace of an errno that the caller replaces. */
	return passage_find_errno(passage, ANY_ERRNO, place.line, place.line + RETURN_REACH) ||
	       (finding->made != MAP_NONE && scope_holds_constant(finding, place.scope));
}

static struct place place_of_test(const struct finding *finding, struct place place)
{
	const struct routine *routine = finding->frame->routine;
	uint32_t helper = MAP_NONE;

	/* A system call's body is inlined in wrappers that are declared on its first line. */
	while (place.scope &&
	       !body_scope(routine->body, place_caller(routine, place).scope)->wraps &&
	       !body_scope_is_split_tail(routine->body, place.scope) &&
	       !(finding_errno(finding) && scope_made_error(finding, place))) {
		helper = place.scope;
		place = place_caller(routine, place);
	}
	if (helper == MAP_NONE)
		return place;

	g_autoptr(Passage) passage = passage_read(routine->body, place);
	uint32_t line = passage_test_of_result(passage, place);

	/* `if (err) return err;` only passes on what the helper has decided. */
	if (scope_result(routine->body, helper).kind != RESULT_NUMBER ||
	    passage_find_errno(passage, ANY_ERRNO, line, line + RETURN_REACH))
		place.line = line;
	return place;
}

/* The constant of a function that has no test is often put down to its closing brace. */
static struct place place_of_return(const struct finding *finding, struct place place)
{
	g_autoptr(Passage) passage = passage_read(finding->frame->routine->body, place);

	place.line = passage_sole_maker(passage, finding_errno(finding)) ?: place.line;
	return place;
}

/* The compiler may make a test early, and then the last that it makes is not the source's last. */
static struct place place_in_source_order(const struct finding *finding, struct place place)
{
	g_autoptr(Passage) passage = passage_read(finding->frame->routine->body, place);

	if (finding->made == MAP_NONE || scope_holds_constant(finding, place.scope))
		return place;
	return passage_later_guard(passage, place, finding_errno(finding));
}

struct place wording_place(const struct finding *finding)
{
	const struct routine *routine = finding->frame->routine;
	struct place place = routine_place(routine, finding->instruction);

	if (finding->doubt)
		return place_outside_headers(routine, place);
	place = place_of_test(finding, place);
	return finding->unconditional ? place_of_return(finding, place)
				      : place_in_source_order(finding, place);
}

static bool routine_tests_in(const struct routine *routine, struct place function,
			     struct map_span lines)
{
	for (uint32_t i = 0; i < routine->count; i++) {
		const struct instruction *instruction = listing_at(routine->listing, i);

		if (instruction->kind != INSTRUCTION_BRANCH && !instruction->selects &&
		    !operation_chooses(&routine->operations[i]))
			continue;

		struct place place = routine_place(routine, i);

		if (body_project(routine->body, &place, function.scope) &&
		    place.line - lines.first < lines.count)
			return true;
	}
	return false;
}

uint32_t wording_merged_test(const struct finding *finding, struct place place)
{
	const struct routine *routine = finding->frame->routine;
	g_autoptr(Passage) passage = passage_read(routine->body, place);

	for (int direction = -1; direction <= 1; direction += 2) {
		struct map_span lines = passage_like_test(passage, place, direction);

		if (lines.count && !routine_tests_in(routine, place, lines))
			return lines.first;
	}
	return 0;
}
