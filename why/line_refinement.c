#include "why/line_refinement.h"

#include "why/abstract_state.h"
#include "why/merged_tests.h"
#include "why/source_queries.h"

/* A test's `return -E...` is at most this many lines below it. */
#define RETURN_REACH 2

struct source_location location_of(const struct kernel_function *function, struct place place)
{
	return (struct source_location){ function_info_scope_name(function->debuginfo, place.scope),
					 place.file, place.file ? place.line : 0 };
}

const char *location_text(const struct source_location *location, int lines_on)
{
	const struct source_file *file = location->file;
	uint32_t index = location->line + lines_on - 1;

	if (!file || !file->lines || !location->line || index >= file->lines->len)
		return NULL;
	return file->lines->pdata[index];
}

static struct place place_caller(const struct kernel_function *function, struct place place)
{
	return function_info_scope(function->debuginfo, place.scope)->call;
}

static void place_list_files(const struct kernel_function *function, struct place place,
			     GPtrArray *files)
{
	for (; place.scope != MAP_NONE; place = place_caller(function, place)) {
		if (place.file && !g_ptr_array_find(files, place.file, NULL))
			g_ptr_array_add(files, place.file);
	}
}

void refine_list_files(const struct finding *finding, GPtrArray *files)
{
	for (; finding; finding = finding->inner) {
		const struct kernel_function *function = finding->frame->function;

		place_list_files(function, function_place(function, finding->instruction), files);
		if (finding->made != MAP_NONE)
			place_list_files(function, function_place(function, finding->made), files);
	}
}

bool place_names_errno(const struct kernel_function *function, struct place place, int error)
{
	g_autoptr(FunctionSource) source = function_source_read(function->debuginfo, place);

	return source_find_errno(source, error, 0, UINT32_MAX);
}

static bool place_is_in_header(struct place place)
{
	return !place.file || g_str_has_suffix(place.file->path, ".h");
}

struct place place_outside_headers(const struct kernel_function *function, struct place place)
{
	while (place.scope && place_is_in_header(place))
		place = place_caller(function, place);
	return place;
}

bool place_is_reduced_to_bool(const struct kernel_function *function, struct place place,
			      uint32_t scope)
{
	for (; place.scope > scope; place = place_caller(function, place))
		if (scope_result(function->debuginfo, place.scope).kind == RESULT_BOOL)
			return true;
	return false;
}

/* 0 if the value is none. */
static int finding_errno(const struct finding *finding)
{
	return finding->number < 0 && finding->number >= -MAX_ERRNO ? (int)-finding->number : 0;
}

/*
 * Whether the errno constant was loaded within `scope`. An instruction that several returns share
 * can have the line of any of them, so the source must confirm it where it is available.
 */
static bool scope_holds_constant(const struct finding *finding, uint32_t scope)
{
	const struct kernel_function *function = finding->frame->function;
	struct place made = function_place(function, finding->made), projected = made;

	if (!function_info_project(function->debuginfo, &projected, scope))
		return false;
	if (!projected.file || !projected.file->lines || projected.file->suspect)
		return !place_is_in_header(projected);
	for (; made.scope > scope; made = place_caller(function, made))
		if (place_names_errno(function, made, finding_errno(finding)))
			return true;
	return false;
}

static bool scope_made_error(const struct finding *finding, struct place place)
{
	const struct kernel_function *function = finding->frame->function;
	enum result_kind kind = scope_result(function->debuginfo, place.scope).kind;
	g_autoptr(FunctionSource) source = function_source_read(function->debuginfo, place);

	if (source_find_errno(source, finding_errno(finding), 0, UINT32_MAX))
		return true;
	if (kind != RESULT_NUMBER && kind != RESULT_POINTER)
		return false;
	/* The compiler leaves no trace of an errno that the caller replaces. */
	return source_find_errno(source, ANY_ERRNO, place.line, place.line + RETURN_REACH) ||
	       (finding->made != MAP_NONE && scope_holds_constant(finding, place.scope));
}

static struct place place_of_test(const struct finding *finding, struct place place)
{
	const struct kernel_function *function = finding->frame->function;
	uint32_t helper = MAP_NONE;

	/* A system call's body is inlined in wrappers that are declared on its first line. */
	while (place.scope &&
	       !function_info_scope(function->debuginfo, place_caller(function, place).scope)
			->wraps &&
	       !function_info_scope_is_split_tail(function->debuginfo, place.scope) &&
	       !(finding_errno(finding) && scope_made_error(finding, place))) {
		helper = place.scope;
		place = place_caller(function, place);
	}
	if (helper == MAP_NONE)
		return place;

	g_autoptr(FunctionSource) source = function_source_read(function->debuginfo, place);
	uint32_t line = source_test_of_result(source, place);

	/* `if (err) return err;` only passes on what the helper has decided. */
	if (scope_result(function->debuginfo, helper).kind != RESULT_NUMBER ||
	    source_find_errno(source, ANY_ERRNO, line, line + RETURN_REACH))
		place.line = line;
	return place;
}

/* In a function with no test, the constant is often attributed to the closing brace. */
static struct place place_of_return(const struct finding *finding, struct place place)
{
	g_autoptr(FunctionSource) source =
		function_source_read(finding->frame->function->debuginfo, place);

	place.line = source_only_errno_line(source, finding_errno(finding)) ?: place.line;
	return place;
}

/* The compiler may reorder tests, so the last one executed may not be the last in the source. */
static struct place place_in_source_order(const struct finding *finding, struct place place)
{
	g_autoptr(FunctionSource) source =
		function_source_read(finding->frame->function->debuginfo, place);

	if (finding->made == MAP_NONE || scope_holds_constant(finding, place.scope))
		return place;
	return source_later_guard(source, place, finding_errno(finding));
}

static enum line_role place_role(const struct kernel_function *function, struct place place)
{
	g_autoptr(FunctionSource) source = function_source_read(function->debuginfo, place);

	return source_role(source, place.line);
}

/* The last statement of that role which begins at the instruction, or NULL. */
static const struct row *statement_at(const struct kernel_function *function, uint32_t instruction,
				      enum line_role role)
{
	const struct function_info *debuginfo = function->debuginfo;
	uint64_t address = disassembly_at(function->disassembly, instruction)->address;

	for (uint32_t i = address_search(debuginfo->rows, address + 1);
	     i-- > 0 && function_info_row(debuginfo, i)->address == address;)
		if (function_info_row(debuginfo, i)->begins &&
		    place_role(function, function_info_row(debuginfo, i)->place) == role)
			return function_info_row(debuginfo, i);
	return NULL;
}

/* The same for the path that led to the test, back to the branch before it. */
static const struct row *statement_before(const struct finding *finding, enum line_role role)
{
	const struct kernel_function *function = finding->frame->function;
	const struct row *row = NULL;
	bool reached = false;

	for (uint32_t i = finding->step + 1; !row && i-- > 0;) {
		const struct frame_step *step = frame_step(finding->frame, i);

		if (step->gap ||
		    (reached && disassembly_at(function->disassembly, step->instruction)->kind ==
					INSTRUCTION_BRANCH))
			break;
		reached |= step->instruction == finding->instruction;
		row = reached ? statement_at(function, step->instruction, role) : NULL;
	}
	return row;
}

/*
 * A conditional select often has the line of some `return` of the same errno. The is_stmt rows of
 * the line table are still right, so use those.
 */
static struct place place_of_choice(const struct finding *finding, struct place place)
{
	const struct row *row =
		finding_errno(finding) && place_role(finding->frame->function, place) == LINE_PLAIN
			? statement_before(finding, LINE_TESTS)
			: NULL;

	return row ? row->place : place;
}

/* For a return chain: the last test that guards a jump, which skips clean-up code. */
static struct place place_of_last_exit(const struct finding *finding, struct place place)
{
	const struct kernel_function *function = finding->frame->function;
	struct source_test test;

	for (uint32_t i = finding->step + 1; i-- > 0;) {
		uint32_t instruction = frame_step(finding->frame, i)->instruction;

		if (disassembly_at(function->disassembly, instruction)->kind != INSTRUCTION_BRANCH)
			continue;
		for (struct place at = function_place(function, instruction); at.scope != MAP_NONE;
		     at = place_caller(function, at)) {
			g_autoptr(FunctionSource) source =
				function_source_read(function->debuginfo, at);

			if (source_find_errno(source, finding_errno(finding), 0, UINT32_MAX) &&
			    source_test_at(source, at.line, &test))
				return at;
		}
	}
	return place;
}

static struct place finding_place(const struct finding *finding)
{
	const struct kernel_function *function = finding->frame->function;
	struct place place = function_place(function, finding->instruction);

	if (!function->operations && finding->step != MAP_NONE)
		return place_of_last_exit(finding, place_outside_headers(function, place));
	if (finding->inexact_reason)
		return place_outside_headers(function, place);
	if (finding->unconditional)
		return place_of_return(finding, place_of_test(finding, place));
	place = place_of_test(finding, place_of_choice(finding, place));
	return place_in_source_order(finding, place);
}

struct place refine_place(const struct finding *finding)
{
	struct place place = finding_place(finding);

	if (!finding->inexact_reason && !finding->unconditional)
		merged_tests_resolve(finding, &place);
	return place;
}

/* Without the source, only an is_stmt row can confirm the line of a conditional select. */
static bool choice_is_unconfirmed(const struct finding *finding, struct place place)
{
	const struct kernel_function *function = finding->frame->function;
	uint32_t selector = frame_step(finding->frame, finding->step)->instruction;

	if (location_text(&(struct source_location){ .file = place.file, .line = place.line }, 0) ||
	    !operation_selects(&function->operations[selector]))
		return false;

	const struct row *row = statement_before(finding, LINE_UNKNOWN);
	struct place marked = row ? row->place : place;

	return !row || !function_info_project(function->debuginfo, &marked, place.scope) ||
	       marked.line != place.line;
}

char *refine_inexact_reason(const struct finding *finding)
{
	struct place place = finding_place(finding);

	if (finding->inexact_reason)
		return g_strdup(finding->inexact_reason);
	if (!place.file || !place.line)
		return g_strdup("the debuginfo gives the test no line");
	if (finding->unconditional)
		return NULL;
	if (place_role(finding->frame->function, place) == LINE_PLAIN)
		return g_strdup("the debuginfo puts the test on this line, which has none");
	if (choice_is_unconfirmed(finding, place))
		return g_strdup(
			"the test has no branch, and its line cannot be checked without the source");

	uint32_t other = merged_tests_resolve(finding, &place);

	return other ? g_strdup_printf("the compiler made one test of this and line %u", other)
		     : NULL;
}
