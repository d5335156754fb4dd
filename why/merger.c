#include "why/merger.h"

#include <dwarf.h>

#include "preprocess/values/variable.h"
#include "why/passage.h"

struct merger {
	const struct routine *routine;
	uint32_t scope;
	const struct passage *passage;
	GArray *variables;
	GArray *tests; /* the one that has the branches, then the like ones that have none */
};

static const struct written_test *test_at(const struct merger *merger, guint index)
{
	return &g_array_index(merger->tests, struct written_test, index);
}

/* The test's conditional instructions: with `helpers`, those of what is inlined in it too. */
static GArray *test_choices(const struct merger *merger, const struct written_test *test,
			    bool helpers)
{
	const struct routine *routine = merger->routine;
	GArray *choices = array_new(uint32_t);

	for (uint32_t i = 0; i < routine->count; i++) {
		if (listing_at(routine->listing, i)->kind != INSTRUCTION_BRANCH &&
		    !operation_chooses(&routine->operations[i]))
			continue;

		struct place place = routine_place(routine, i);

		if ((helpers || place.scope == merger->scope) &&
		    body_project(routine->body, &place, merger->scope) &&
		    place.line >= test->line && place.line <= test->last_line)
			g_array_append_val(choices, i);
	}
	return choices;
}

static void merger_find_tests(struct merger *merger, uint32_t line)
{
	struct written_test own;

	if (!passage_test_at(merger->passage, line, &own))
		return;
	g_array_append_val(merger->tests, own);
	for (int direction = -1; direction <= 1; direction += 2)
		for (struct written_test test = own;
		     passage_like_test(merger->passage, &test, direction);) {
			g_autoptr(GArray) choices = test_choices(merger, &test, true);

			if (choices->len)
				break;
			g_array_append_val(merger->tests, test);
		}
}

/* The instruction of its block that sets the flags for a choice, or MAP_NONE. */
static uint32_t choice_comparison(const struct routine *routine, uint32_t choice)
{
	for (uint32_t i = choice; !routine_starts_block(routine, i) && i-- > 0;)
		if (routine->operations[i].spoils_flags)
			return i;
	return MAP_NONE;
}

static bool variable_is_compared(struct variable *variable, const struct routine *routine,
				 uint32_t comparison)
{
	const struct operation *operation = &routine->operations[comparison];
	const struct operand *operands[] = { &operation->to, &operation->from };
	Dwarf_Attribute attribute;
	Dwarf_Op *location;
	size_t length;

	if (!dwarf_attr(&variable->die, DW_AT_location, &attribute) ||
	    dwarf_getlocation_addr(&attribute, listing_at(routine->listing, comparison)->address,
				   &location, &length, 1) != 1 ||
	    length != 1)
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(operands); i++)
		if (operands[i]->kind == OPERAND_REGISTER &&
		    location->atom ==
			    DW_OP_reg0 + routine->code->isa->dwarf_registers[operands[i]->base])
			return true;
	return false;
}

/* The only test that names a variable which the choice compares, or NULL. */
static const struct written_test *choice_test(const struct merger *merger, uint32_t choice)
{
	uint32_t comparison = choice_comparison(merger->routine, choice);
	const struct written_test *found = NULL;

	array_each (struct variable, variable, merger->variables) {
		if (comparison == MAP_NONE ||
		    !variable_is_compared(variable, merger->routine, comparison))
			continue;
		array_each (struct written_test, test, merger->tests) {
			if (!passage_mentions(merger->passage, test, variable->name))
				continue;
			if (found && found != test)
				return NULL;
			found = test;
		}
	}
	return found;
}

/* Of two tests with a choice for each condition: one, if other choices account for the other. */
static const struct written_test *choice_test_by_elimination(const struct merger *merger,
							     GArray *choices)
{
	if (merger->tests->len != 2 ||
	    choices->len != test_at(merger, 0)->conditions + test_at(merger, 1)->conditions)
		return NULL;
	for (guint i = 0; i < 2; i++) {
		unsigned int count = 0;

		array_each (uint32_t, choice, choices)
			count += choice_test(merger, *choice) == test_at(merger, i);
		if (count == test_at(merger, i)->conditions)
			return test_at(merger, !i);
	}
	return NULL;
}

uint32_t merger_resolve(const struct finding *finding, struct place *place)
{
	const struct routine *routine = finding->frame->routine;
	g_autoptr(Passage) passage = passage_read(routine->body, *place);
	g_autoptr(GArray) variables = variables_of_scope(routine->body, place->scope);
	g_autoptr(GArray) tests = array_new(struct written_test);
	struct merger merger = { routine, place->scope, passage, variables, tests };

	merger_find_tests(&merger, place->line);
	if (tests->len < 2)
		return 0;

	const struct written_test *own = test_at(&merger, 0);
	g_autoptr(GArray) choices = test_choices(&merger, own, false);
	const struct written_test *found =
		choice_test(&merger, frame_step(finding->frame, finding->step)->instruction)
			?: choice_test_by_elimination(&merger, choices);

	if (found) {
		place->line = found == own ? place->line : found->line;
		return 0;
	}
	/* Another test may also have no code because it is never true in this kernel. */
	for (guint i = 1; i < tests->len; i++)
		if (choices->len > own->conditions ||
		    passage_tests_share_variable(passage, own, test_at(&merger, i)))
			return test_at(&merger, i)->line;
	return 0;
}
