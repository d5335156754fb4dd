#include "why/merger.h"

#include <dwarf.h>

#include "why/passage.h"

/* How many conditional instructions the test has: with `helpers`, those inlined in it too. */
static unsigned int test_count_choices(const struct routine *routine, uint32_t scope,
				       const struct written_test *test, bool helpers)
{
	unsigned int count = 0;

	for (uint32_t i = 0; i < routine->count; i++) {
		if (listing_at(routine->listing, i)->kind != INSTRUCTION_BRANCH &&
		    !operation_chooses(&routine->operations[i]))
			continue;

		struct place place = routine_place(routine, i);

		count += (helpers || place.scope == scope) &&
			 body_project(routine->body, &place, scope) && place.line >= test->line &&
			 place.line <= test->last_line;
	}
	return count;
}

static bool variable_is_in(Dwarf_Die *variable, uint64_t address, uint8_t dwarf_register)
{
	Dwarf_Attribute attribute;
	Dwarf_Op *location;
	size_t length;

	return dwarf_attr(variable, DW_AT_location, &attribute) &&
	       dwarf_getlocation_addr(&attribute, address, &location, &length, 1) == 1 &&
	       length == 1 && location->atom == DW_OP_reg0 + dwarf_register;
}

static void names_add(GPtrArray *names, Dwarf_Die *block, uint64_t address, uint8_t dwarf_register)
{
	Dwarf_Die die;

	for (int end = dwarf_child(block, &die); !end; end = dwarf_siblingof(&die, &die))
		if (dwarf_tag(&die) == DW_TAG_lexical_block)
			names_add(names, &die, address, dwarf_register);
		else if (variable_is_in(&die, address, dwarf_register) && dwarf_diename(&die))
			g_ptr_array_add(names, (char *)dwarf_diename(&die));
}

/* The variables of `scope` that are in the registers which the finding's test compares. */
static GPtrArray *compared_names(const struct finding *finding, uint32_t scope)
{
	const struct routine *routine = finding->frame->routine;
	GPtrArray *names = g_ptr_array_new();

	if (finding->comparison == MAP_NONE)
		return names;

	const struct operation *comparison = &routine->operations[finding->comparison];
	const struct operand *operands[] = { &comparison->to, &comparison->from };

	for (size_t i = 0; i < G_N_ELEMENTS(operands); i++)
		if (operands[i]->kind == OPERAND_REGISTER)
			names_add(names, &body_scope(routine->body, scope)->die,
				  listing_at(routine->listing, finding->comparison)->address,
				  routine->code->isa->dwarf_registers[operands[i]->base]);
	return names;
}

/* The test at `place`, and then the like ones around it that have no code of their own. */
static GArray *suspects_find(const struct routine *routine, const struct passage *passage,
			     struct place place)
{
	GArray *tests = array_new(struct written_test);
	struct written_test own;

	if (!passage_test_at(passage, place.line, &own))
		return tests;
	g_array_append_val(tests, own);
	for (int direction = -1; direction <= 1; direction += 2)
		for (struct written_test test = own;
		     passage_like_test(passage, &test, direction) &&
		     !test_count_choices(routine, place.scope, &test, true);)
			g_array_append_val(tests, test);
	return tests;
}

/* The only one of the tests that names one of the variables, or NULL. */
static const struct written_test *tests_pick(const struct passage *passage, GArray *tests,
					     const GPtrArray *names)
{
	const struct written_test *picked = NULL;

	array_each (struct written_test, test, tests)
		for (guint i = 0; i < names->len; i++) {
			if (!passage_mentions(passage, test, names->pdata[i]))
				continue;
			if (picked && picked != test)
				return NULL;
			picked = test;
		}
	return picked;
}

uint32_t merger_resolve(const struct finding *finding, struct place *place)
{
	const struct routine *routine = finding->frame->routine;
	g_autoptr(Passage) passage = passage_read(routine->body, *place);
	g_autoptr(GArray) tests = suspects_find(routine, passage, *place);

	if (tests->len < 2)
		return 0;

	const struct written_test *own = &g_array_index(tests, struct written_test, 0);
	g_autoptr(GPtrArray) names = compared_names(finding, place->scope);
	const struct written_test *picked = tests_pick(passage, tests, names);
	bool has_extra = test_count_choices(routine, place->scope, own, false) > own->conditions;

	if (picked) {
		place->line = picked == own ? place->line : picked->line;
		return 0;
	}
	/* Another test may also have no code because it is never true in this kernel. */
	for (const struct written_test *other = own + 1; other < own + tests->len; other++)
		if (has_extra || passage_tests_share_variable(passage, own, other))
			return other->line;
	return 0;
}
