#include "why/merged_tests.h"

#include "why/source_queries.h"
#include "why/tested_values.h"
#include "why/variables.h"

struct merged_tests {
	const struct kernel_function *function;
	uint32_t scope;
	const struct function_source *source;
	GArray *variables;
	GArray *tests; /* the test that has the branches, then similar ones with none */
};

static const struct source_test *test_at(const struct merged_tests *merged, guint index)
{
	return &g_array_index(merged->tests, struct source_test, index);
}

/* The test's conditional instructions: with `helpers`, those of what is inlined in it too. */
static GArray *test_choices(const struct merged_tests *merged, const struct source_test *test,
			    bool helpers)
{
	const struct kernel_function *function = merged->function;
	GArray *choices = array_new(uint32_t);

	for (uint32_t i = 0; i < function->count; i++) {
		if (disassembly_at(function->disassembly, i)->kind != INSTRUCTION_BRANCH &&
		    !operation_selects(&function->operations[i]))
			continue;

		struct place place = function_place(function, i);

		if ((helpers || place.scope == merged->scope) &&
		    function_info_project(function->debuginfo, &place, merged->scope) &&
		    place.line >= test->line && place.line <= test->last_line)
			g_array_append_val(choices, i);
	}
	return choices;
}

static void merged_tests_find(struct merged_tests *merged, uint32_t line)
{
	struct source_test own;

	if (!source_test_at(merged->source, line, &own))
		return;
	g_array_append_val(merged->tests, own);
	for (int direction = -1; direction <= 1; direction += 2)
		for (struct source_test test = own;
		     source_next_similar_test(merged->source, &test, direction);) {
			g_autoptr(GArray) choices = test_choices(merged, &test, true);

			if (choices->len)
				break;
			g_array_append_val(merged->tests, test);
		}
}

/* The instruction of its block that sets the flags for a choice, or MAP_NONE. */
static uint32_t choice_comparison(const struct kernel_function *function, uint32_t choice)
{
	if (function->operations[choice].has_own_test)
		return choice;
	for (uint32_t i = choice; !function_starts_block(function, i) && i-- > 0;)
		if (function->operations[i].clobbers_flags)
			return i;
	return MAP_NONE;
}

static bool variable_is_compared(struct variable *variable, const struct kernel_function *function,
				 uint32_t comparison)
{
	const struct operation *operation = &function->operations[comparison];
	const struct operand *operands[] = { &operation->left, &operation->from };
	uint8_t number = variable_register(function, &variable->die, comparison);

	for (size_t i = 0; i < G_N_ELEMENTS(operands); i++)
		if (operands[i]->kind == OPERAND_REGISTER && operands[i]->base == number)
			return true;
	return false;
}

/* The test that calls the inlined helper which the comparison is in, or NULL. */
static const struct source_test *helper_test(const struct merged_tests *merged, uint32_t comparison)
{
	struct place place = function_place(merged->function, comparison);

	if (place.scope == merged->scope ||
	    !function_info_project(merged->function->debuginfo, &place, merged->scope))
		return NULL;
	array_each (struct source_test, test, merged->tests)
		if (place.line >= test->line && place.line <= test->last_line)
			return test;
	return NULL;
}

/* The only test that names a variable which the choice compares, or NULL. */
static const struct source_test *choice_test(const struct merged_tests *merged, uint32_t choice)
{
	uint32_t comparison = choice_comparison(merged->function, choice);
	const struct source_test *found =
		comparison == MAP_NONE ? NULL : helper_test(merged, comparison);

	if (found)
		return found;
	array_each (struct variable, variable, merged->variables) {
		if (comparison == MAP_NONE ||
		    !variable_is_compared(variable, merged->function, comparison))
			continue;
		array_each (struct source_test, test, merged->tests) {
			if (!source_mentions(merged->source, test, variable->name))
				continue;
			if (found && found != test)
				return NULL;
			found = test;
		}
	}
	return found;
}

/*
 * Given two tests with one branch for each condition: if other branches account for all the
 * conditions of one test, returns the other.
 */
static const struct source_test *choice_test_by_elimination(const struct merged_tests *merged,
							    GArray *choices)
{
	if (merged->tests->len != 2 ||
	    choices->len != test_at(merged, 0)->conditions + test_at(merged, 1)->conditions)
		return NULL;
	for (guint i = 0; i < 2; i++) {
		unsigned int count = 0;

		array_each (uint32_t, choice, choices)
			count += choice_test(merged, *choice) == test_at(merged, i);
		if (count == test_at(merged, i)->conditions)
			return test_at(merged, !i);
	}
	return NULL;
}

/* The only test that names the variable which one of the compared values is, or is part of. */
static const struct source_test *values_test(const struct merged_tests *merged, GArray *values)
{
	const struct source_test *found = NULL;

	for (guint i = 0; values && i < values->len; i++) {
		const struct tested_value *value = &g_array_index(values, struct tested_value, i);
		g_autofree char *variable = g_strndup(value->name, strcspn(value->name, ".-["));
		const struct source_test *only = NULL;
		unsigned int count = 0;

		array_each (struct source_test, test, merged->tests) {
			if (value->role != VALUE_COMPARED ||
			    !source_mentions(merged->source, test, variable))
				continue;
			only = test;
			count++;
		}
		if (count == 1 && found && found != only)
			return NULL;
		found = count == 1 ? only : found;
	}
	return found;
}

uint32_t merged_tests_resolve(const struct finding *finding, struct place *place)
{
	const struct kernel_function *function = finding->frame->function;
	const struct function_source *source = function_source(function, *place);
	g_autoptr(GArray) variables = variables_of_scope(function->debuginfo, place->scope);
	g_autoptr(GArray) tests = array_new(struct source_test);
	struct merged_tests merged = { function, place->scope, source, variables, tests };

	merged_tests_find(&merged, place->line);
	if (tests->len < 2)
		return 0;

	const struct source_test *own = test_at(&merged, 0);
	g_autoptr(GArray) choices = test_choices(&merged, own, false);
	const struct source_test *found =
		choice_test(&merged, frame_step(finding->frame, finding->step)->instruction)
			?: choice_test_by_elimination(&merged, choices) ?: values_test(&merged, finding->values);

	if (found) {
		place->line = found == own ? place->line : found->line;
		return 0;
	}
	/* Another test may also have no code because it is never true in this kernel. */
	for (guint i = 1; i < tests->len; i++)
		if (choices->len > own->conditions ||
		    source_tests_share_variable(source, own, test_at(&merged, i)))
			return test_at(&merged, i)->line;
	return 0;
}
