#include "why/line_refinement.h"

#include "why/abstract_state.h"
#include "why/merged_tests.h"
#include "why/source_queries.h"
#include "why/tested_values.h"

/* A test's `return -E...` is at most this many lines below it. */
#define RETURN_REACH 2
/* Two arms are taken to share at most so many calls and tests before the deciding one. */
#define SHARED_TESTS 3

struct source_location location_of(const struct kernel_function *function, struct place place)
{
	return (struct source_location){ .function = function_info_scope_name(function->debuginfo,
									      place.scope),
					 .file = place.file,
					 .line = place.file ? place.line : 0 };
}

struct source_location location_at(const struct kernel_function *function, uint32_t instruction,
				   struct place place)
{
	struct source_location location = location_of(function, place);
	uint64_t address = disassembly_at(function->disassembly, instruction)->address;
	const struct symbol *symbol =
		function->debuginfo->described
			? NULL
			: object_symbol_at(function->debuginfo->object, address);

	if (symbol)
		location = (struct source_location){ .function = symbol->name,
						     .has_offset = true,
						     .offset = address - symbol->address };
	return location;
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
		for (guint i = 0; i < finding->alternatives->len; i++)
			refine_list_files(finding->alternatives->pdata[i], files);
		if (finding->error_variables)
			array_each (struct error_variable, variable, finding->error_variables)
				refine_list_files(variable->cause, files);
	}
}

bool place_names_errno(const struct kernel_function *function, struct place place, int error)
{
	const struct function_source *source = function_source(function, place);

	return source_find_errno(source, error, 0, UINT32_MAX);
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
	if (code_is_program(finding->frame->function->code))
		return 0;

	/* Some structures keep an errno without its sign. */
	int64_t error = finding->root && finding->root->unfinished ? ABS(finding->number)
								   : -finding->number;

	return error > 0 && error <= MAX_ERRNO ? (int)error : 0;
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
	const struct function_source *source = function_source(function, place);

	if (source_find_errno(source, finding_errno(finding), 0, UINT32_MAX))
		return true;
	if (kind != RESULT_NUMBER && kind != RESULT_POINTER)
		return false;
	if (finding->maker != MAP_NONE)
		return function_info_scope_holds(function->debuginfo, place.scope,
						 function_place(function, finding->maker).scope);
	/* The compiler leaves no trace of an errno that the caller replaces. */
	return source_find_errno(source, ANY_ERRNO, place.line, place.line + RETURN_REACH) ||
	       (finding->made != MAP_NONE && scope_holds_constant(finding, place.scope));
}

/* A library has error codes of its own, which only the instruction that loads one can place. */
static bool scope_made_result(const struct finding *finding, struct place place)
{
	const struct kernel_function *function = finding->frame->function;

	return code_is_program(function->code) && finding->made != MAP_NONE &&
	       !place_is_in_header(place) &&
	       function_info_scope_holds(function->debuginfo, place.scope,
					 function_place(function, finding->made).scope);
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
	       !(finding_errno(finding) ? scope_made_error(finding, place)
					: scope_made_result(finding, place))) {
		helper = place.scope;
		place = place_caller(function, place);
	}
	if (helper == MAP_NONE)
		return place;

	const struct function_source *source = function_source(function, place);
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
	const struct function_source *source = function_source(finding->frame->function, place);

	place.line = source_only_errno_line(source, finding_errno(finding)) ?: place.line;
	return place;
}

/* The compiler may reorder tests, so the last one executed may not be the last in the source. */
static struct place place_in_source_order(const struct finding *finding, struct place place)
{
	const struct function_source *source = function_source(finding->frame->function, place);

	if (finding->made == MAP_NONE || scope_holds_constant(finding, place.scope))
		return place;
	return source_later_guard(source, place, finding_errno(finding));
}

static enum line_role place_role(const struct kernel_function *function, struct place place)
{
	const struct function_source *source = function_source(function, place);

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
	const struct kernel_function *function = finding->frame->function;

	if (!finding_errno(finding) || place_role(function, place) != LINE_PLAIN)
		return place;

	const struct row *row = statement_before(finding, LINE_TESTS);

	if (row)
		return row->place;
	place.line = source_switch_around(function_source(function, place), place.line,
					  finding_errno(finding))
			     ?: place.line;
	return place;
}

/*
 * The compiler keeps one copy of code that ends two arms, with the line of either. Returns a line
 * that ran before the test and cannot be followed by `place`, which shows that; or 0.
 */
static uint32_t line_excluding(const struct finding *finding, struct place place)
{
	const struct kernel_function *function = finding->frame->function;
	const struct function_source *source = function_source(function, place);

	for (uint32_t i = finding->step, count = 0; source && i-- > 0 && count < SHARED_TESTS;) {
		const struct frame_step *step = frame_step(finding->frame, i);
		uint8_t kind = disassembly_at(function->disassembly, step->instruction)->kind;
		struct place ran = function_place(function, step->instruction);

		if (kind != INSTRUCTION_BRANCH && kind != INSTRUCTION_CALL)
			continue;
		if (!function_info_project(function->debuginfo, &ran, place.scope))
			break;
		if (ran.file == place.file && source_lines_exclude(source, ran.line, place.line))
			return ran.line;
		count += ran.line != place.line;
	}
	return 0;
}

static struct place place_in_arm_that_ran(const struct finding *finding, struct place place)
{
	uint32_t ran = line_excluding(finding, place);

	if (ran)
		place.line =
			source_same_test_after(function_source(finding->frame->function, place),
					       place.line, ran)
				?: place.line;
	return place;
}

/* The test that the debuginfo gives, in the function that made the error. */
static struct place place_of_instruction(const struct finding *finding)
{
	return place_of_test(finding,
			     place_of_choice(finding, function_place(finding->frame->function,
								     finding->instruction)));
}

bool refine_changes_test(const struct finding *finding)
{
	if (finding->kind != FINDING_TEST)
		return false;

	struct place place = place_in_arm_that_ran(finding, place_of_instruction(finding));

	return place_in_source_order(finding, place).line != place.line;
}

static struct place finding_place(const struct finding *finding)
{
	const struct kernel_function *function = finding->frame->function;
	struct place place = function_place(function, finding->instruction);

	if (finding->inexact_reason || finding->kind == FINDING_TABLE ||
	    finding->kind == FINDING_CONVERSION || finding->kind == FINDING_SYSTEM_CALL)
		return place_outside_headers(function, place);
	if (finding->kind == FINDING_UNCONDITIONAL)
		return place_of_return(finding, place_of_test(finding, place));
	return place_in_source_order(finding,
				     place_in_arm_that_ran(finding, place_of_instruction(finding)));
}

struct place refine_place(const struct finding *finding)
{
	struct place place = finding_place(finding);

	if (!finding->inexact_reason && finding->kind == FINDING_TEST)
		merged_tests_resolve(finding, &place);
	return place;
}

struct place refine_helper_place(const struct finding *finding, struct place place)
{
	const struct kernel_function *function = finding->frame->function;
	struct place inner =
		place_outside_headers(function, function_place(function, finding->instruction));

	if (finding->kind != FINDING_TEST || !inner.file ||
	    !function_info_scope_holds(function->debuginfo, place.scope, inner.scope) ||
	    place_role(function, inner) == LINE_PLAIN)
		return place;
	return inner;
}

/* The last name in an expression like a->b.c. */
static const char *name_last_part(const char *name)
{
	const char *part = name + strlen(name);

	while (part > name && (g_ascii_isalnum(part[-1]) || part[-1] == '_'))
		part--;
	return part;
}

char *refine_condition(const struct finding *finding, struct place place)
{
	const struct kernel_function *function = finding->frame->function;
	const struct function_source *source = function_source(function, place);
	struct place inner = function_place(function, finding->instruction);
	char *condition = NULL;

	if (finding->kind != FINDING_TEST || !source)
		return NULL;
	/* The branch is in a helper that one of the conditions calls. */
	for (; inner.scope != MAP_NONE && inner.scope != place.scope;
	     inner = place_caller(function, inner))
		if (place_caller(function, inner).scope == place.scope)
			return source_condition_with(
				source, place.line,
				function_info_scope_name(function->debuginfo, inner.scope));
	if (finding->call != MAP_NONE && !finding->by_earlier_test)
		return source_condition_with(
			source, place.line,
			function_info_scope_name(frame_step(finding->frame, finding->call)
							 ->callee->function->debuginfo,
						 0));
	for (guint i = 0; finding->values && i < finding->values->len; i++) {
		const struct tested_value *value =
			&g_array_index(finding->values, struct tested_value, i);

		if (!condition && value->role == VALUE_COMPARED && *name_last_part(value->name))
			condition = source_condition_with(source, place.line,
							  name_last_part(value->name));
	}
	return condition;
}

/* Whether the line table marks the start of another statement of that function at the instruction.
 */
static unsigned int statements_count(const struct kernel_function *function, uint32_t instruction,
				     struct place place, bool *has_own)
{
	const struct function_info *debuginfo = function->debuginfo;
	uint64_t address = disassembly_at(function->disassembly, instruction)->address;
	unsigned int count = 0;

	for (uint32_t i = address_search(debuginfo->rows, address + 1);
	     !*has_own && i-- > 0 && function_info_row(debuginfo, i)->address == address;) {
		const struct row *row = function_info_row(debuginfo, i);

		if (!row->begins || row->place.scope != place.scope)
			continue;
		*has_own = row->place.line == place.line;
		count += !*has_own;
	}
	return count;
}

/*
 * Without the source, a line is trusted only if the debuginfo agrees with itself: the test is a
 * branch of the function that loads the error a line or two away, and its statement is the last to
 * have begun on the path.
 */
static bool debuginfo_confirms(const struct finding *finding, struct place place)
{
	const struct kernel_function *function = finding->frame->function;
	uint32_t test = frame_step(finding->frame, finding->step)->instruction;
	bool has_own = false;

	if (finding->made == MAP_NONE || operation_selects(&function->operations[test]) ||
	    function_place(function, test).scope != place.scope)
		return false;

	struct place made = function_place(function, finding->made);

	if (made.scope != place.scope || made.line + 1 < place.line ||
	    made.line > place.line + RETURN_REACH)
		return false;
	for (uint32_t i = finding->step + 1; !has_own && i-- > 0;)
		if (frame_step(finding->frame, i)->gap ||
		    statements_count(function, frame_step(finding->frame, i)->instruction, place,
				     &has_own))
			return false;
	return has_own;
}

/* Whether the test is one for an error, and the function that it looked at had succeeded. */
static bool test_passed(const struct finding *finding, struct place place)
{
	return finding->call != MAP_NONE && finding->type.kind == RESULT_NUMBER &&
	       !finding->result && finding_errno(finding) &&
	       function_place(finding->frame->function, finding->instruction).scope ==
		       place.scope &&
	       source_tests_for_error(function_source(finding->frame->function, place), place.line);
}

char *refine_inexact_reason(const struct finding *finding)
{
	const struct kernel_function *function = finding->frame->function;
	struct place place = finding_place(finding);

	if (finding->inexact_reason)
		return g_strdup(finding->inexact_reason);
	if (!function->debuginfo->described)
		return g_strdup(
			"without debuginfo this is the test's instruction, and its line is not known");
	if (!place.file || !place.line)
		return g_strdup("the debuginfo gives the test no line");
	if (finding->kind != FINDING_TEST &&
	    (finding->kind != FINDING_UNCONDITIONAL || function_source(function, place)))
		return NULL;
	if (!function_source(function, place))
		return finding->kind == FINDING_TEST && debuginfo_confirms(finding, place)
			       ? NULL
			       : g_strdup(
					 "without the source, the line may be that of a neighbouring test or a helper");
	if (place_role(function, place) == LINE_PLAIN)
		return g_strdup("the debuginfo puts the test on this line, which has none");
	if (test_passed(finding, place))
		return g_strdup("this is the last test before the error, but it passed");

	struct place given = place_of_instruction(finding);
	uint32_t ran = line_excluding(finding, given);

	if (ran && !source_same_test_after(function_source(function, given), given.line, ran))
		return g_strdup_printf(
			"the compiler shares this test's code with one that follows line %u", ran);

	uint32_t other = merged_tests_resolve(finding, &place);

	return other ? g_strdup_printf("the compiler made one test of this and line %u", other)
		     : NULL;
}
