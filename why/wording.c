#include "why/wording.h"

#include "why/merger.h"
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

static enum line_role place_role(const struct routine *routine, struct place place)
{
	g_autoptr(Passage) passage = passage_read(routine->body, place);

	return passage_role(passage, place.line);
}

/* The last statement of that role which begins at the instruction, or NULL. */
static const struct row *statement_at(const struct routine *routine, uint32_t instruction,
				      enum line_role role)
{
	const struct body *body = routine->body;
	uint64_t address = listing_at(routine->listing, instruction)->address;

	for (uint32_t i = address_search(body->rows, address + 1);
	     i-- > 0 && body_row(body, i)->address == address;)
		if (body_row(body, i)->begins &&
		    place_role(routine, body_row(body, i)->place) == role)
			return body_row(body, i);
	return NULL;
}

/* The same for the path that led to the test, back to the branch before it. */
static const struct row *statement_before(const struct finding *finding, enum line_role role)
{
	const struct routine *routine = finding->frame->routine;
	const struct row *row = NULL;
	bool reached = false;

	for (uint32_t i = finding->step + 1; !row && i-- > 0;) {
		const struct step *step = frame_step(finding->frame, i);

		if (step->gap ||
		    (reached &&
		     listing_at(routine->listing, step->instruction)->kind == INSTRUCTION_BRANCH))
			break;
		reached |= step->instruction == finding->instruction;
		row = reached ? statement_at(routine, step->instruction, role) : NULL;
	}
	return row;
}

/*
 * A test that is made with no branch often has the line of some `return` of the same errno. The
 * marks where statements begin stay true.
 */
static struct place place_of_choice(const struct finding *finding, struct place place)
{
	const struct row *row =
		finding_errno(finding) && place_role(finding->frame->routine, place) == LINE_PLAIN
			? statement_before(finding, LINE_TESTS)
			: NULL;

	return row ? row->place : place;
}

/* Where values are not followed, clean-up is passed over by this: its tests jump nowhere. */
static struct place place_of_last_exit(const struct finding *finding, struct place place)
{
	const struct routine *routine = finding->frame->routine;
	struct written_test test;

	for (uint32_t i = finding->step + 1; i-- > 0;) {
		uint32_t instruction = frame_step(finding->frame, i)->instruction;

		if (listing_at(routine->listing, instruction)->kind != INSTRUCTION_BRANCH)
			continue;
		for (struct place at = routine_place(routine, instruction); at.scope != MAP_NONE;
		     at = place_caller(routine, at)) {
			g_autoptr(Passage) passage = passage_read(routine->body, at);

			if (passage_find_errno(passage, finding_errno(finding), 0, UINT32_MAX) &&
			    passage_test_at(passage, at.line, &test))
				return at;
		}
	}
	return place;
}

static struct place finding_place(const struct finding *finding)
{
	const struct routine *routine = finding->frame->routine;
	struct place place = routine_place(routine, finding->instruction);

	if (!routine->operations && finding->step != MAP_NONE)
		return place_of_last_exit(finding, place_outside_headers(routine, place));
	if (finding->doubt)
		return place_outside_headers(routine, place);
	if (finding->unconditional)
		return place_of_return(finding, place_of_test(finding, place));
	place = place_of_test(finding, place_of_choice(finding, place));
	return place_in_source_order(finding, place);
}

struct place wording_place(const struct finding *finding)
{
	struct place place = finding_place(finding);

	if (!finding->doubt && !finding->unconditional)
		merger_resolve(finding, &place);
	return place;
}

/* Without the source, only the mark of a statement can bear out the line of such a test. */
static bool choice_is_unconfirmed(const struct finding *finding, struct place place)
{
	const struct routine *routine = finding->frame->routine;
	uint32_t chooser = frame_step(finding->frame, finding->step)->instruction;

	if (location_text(&(struct location){ .file = place.file, .line = place.line }, 0) ||
	    !operation_chooses(&routine->operations[chooser]))
		return false;

	const struct row *row = statement_before(finding, LINE_UNKNOWN);
	struct place marked = row ? row->place : place;

	return !row || !body_project(routine->body, &marked, place.scope) ||
	       marked.line != place.line;
}

char *wording_doubt(const struct finding *finding)
{
	struct place place = finding_place(finding);

	if (finding->doubt)
		return g_strdup(finding->doubt);
	if (!place.file || !place.line)
		return g_strdup("the debuginfo gives the test no line");
	if (finding->unconditional)
		return NULL;
	if (place_role(finding->frame->routine, place) == LINE_PLAIN)
		return g_strdup("the debuginfo puts the test on this line, which has none");
	if (choice_is_unconfirmed(finding, place))
		return g_strdup(
			"the test has no branch, and its line cannot be checked without the source");

	uint32_t other = merger_resolve(finding, &place);

	return other ? g_strdup_printf("the compiler made one test of this and line %u", other)
		     : NULL;
}
