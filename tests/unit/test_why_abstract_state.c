/* The arithmetic by which `why` settles branches, against that of C. */
#include "why/abstract_state.h"

#define ROUNDS 20000

static const struct provenance here = { .kind = FROM_INSTRUCTION };

static struct operand in_register(uint8_t number, uint8_t size)
{
	return (struct operand){ OPERAND_REGISTER, size, .base = number };
}

static struct operand on_stack(int64_t offset)
{
	return (struct operand){ OPERAND_MEMORY, 4, x86_semantics.stack, NO_REGISTER,
				 .number = offset };
}

static void move(struct abstract_state *state, struct operand to, int64_t number,
		 uint32_t instruction)
{
	struct operation operation = { OPERATION_MOVE, .to = to,
				       .from = { OPERAND_NUMBER, to.size, .number = number } };

	state_run(state, &operation, false, (struct provenance){ .instruction = instruction });
}

/* Mostly near zero or the ends of a type, where the flags differ. */
static int64_t edgy_number(void)
{
	uint64_t base =
		g_test_rand_bit() ? 0 : 1ULL << (8 * (1 << g_test_rand_int_range(0, 4)) - 1);

	return (int64_t)(base + g_test_rand_int_range(-3, 4));
}

static void assert_condition(const struct abstract_state *state, uint8_t condition, bool holds)
{
	g_assert_cmpint(condition_holds(condition, state->flags, state->flags_known), ==, holds);
	g_assert_cmpint(condition_holds(condition + 1, state->flags, state->flags_known), ==,
			!holds);
}

static void test_comparisons_agree_with_c(void)
{
	for (int i = 0; i < ROUNDS; i++) {
		uint8_t size = 1 << g_test_rand_int_range(0, 4);
		int64_t a = sign_extend(edgy_number(), size), b = sign_extend(edgy_number(), size);
		struct operation compare = { OPERATION_SUBTRACT,
					     .flags_set = FLAGS_ALL,
					     .discards = true,
					     .to = in_register(0, size),
					     .left = in_register(0, size),
					     .from = in_register(1, size) };
		struct abstract_state state;

		state_init(&state, &x86_semantics);
		move(&state, compare.to, a, 0);
		move(&state, compare.from, b, 0);
		state_run(&state, &compare, false, here);
		assert_condition(&state, CONDITION_EQUAL, a == b);
		assert_condition(&state, CONDITION_LESS, a < b);
		assert_condition(&state, CONDITION_LESS_OR_EQUAL, a <= b);
		assert_condition(&state, CONDITION_BELOW, (uint64_t)a < (uint64_t)b);
		assert_condition(&state, CONDITION_BELOW_OR_EQUAL, (uint64_t)a <= (uint64_t)b);
	}
}

static void test_a_byte_says_nothing_of_the_rest_of_its_register(void)
{
	struct abstract_state state;

	state_init(&state, &x86_semantics);
	move(&state, in_register(0, 1), 1, 0);
	g_assert_true(value_is(&state.registers[0], 1, 1));
	g_assert_false(value_is(&state.registers[0], 1, 4));
}

static void test_paths_that_meet_keep_a_source_only_if_no_other_could_give_the_errno(void)
{
	struct abstract_state state, other_errno, same_errno;

	state_init(&state, &x86_semantics);
	other_errno = same_errno = state;
	move(&state, in_register(0, 4), -22, 1);
	move(&other_errno, in_register(0, 4), -14, 2);
	move(&same_errno, in_register(0, 4), -22, 3);
	g_assert_true(state_join(&state, &other_errno, -22, here));
	g_assert_cmpint(state.registers[0].kind, ==, ABSTRACT_UNKNOWN);
	g_assert_cmpuint(state.registers[0].provenance.instruction, ==, 1);
	g_assert_true(state_join(&state, &same_errno, -22, here));
	g_assert_cmpint(state.registers[0].provenance.kind, ==, FROM_SEVERAL);
	g_assert_false(state_join(&state, &same_errno, -22, here));
}

static void test_a_call_may_write_a_variable_whose_address_it_is_given(void)
{
	struct operand variable = on_stack(-8);
	struct operation take = { OPERATION_ADDRESS,
				  .to = in_register(x86_semantics.arguments[1], 8),
				  .from = variable };
	struct operation call = { .clobbers = 1 };
	struct abstract_state state;

	state_init(&state, &x86_semantics);
	move(&state, variable, -22, 0);
	state_skip_call(&state, &call, here);
	g_assert_true(value_is(&state_slot(&state, -8)->value, -22, 4));
	state_run(&state, &take, false, here);
	state_skip_call(&state, &call, here);
	g_assert_cmpint(state_slot(&state, -8)->value.provenance.kind, ==, FROM_CALL_STORE);
}

static void test_a_variable_is_followed_on_a_stack_that_was_aligned(void)
{
	struct operand variable = on_stack(0);
	struct operation align = { OPERATION_AND, .to = in_register(x86_semantics.stack, 8),
				   .left = in_register(x86_semantics.stack, 8),
				   .from = { OPERAND_NUMBER, 8, .number = -16 } };
	struct operation load = { OPERATION_MOVE, .to = in_register(0, 4), .from = variable };
	struct abstract_state state;

	state_init(&state, &x86_semantics);
	state_run(&state, &align, false, here);
	move(&state, variable, -22, 0);
	state_run(&state, &load, false, here);
	g_assert_true(value_is(&state.registers[0], -22, 4));
}

static void test_a_variable_that_only_one_of_two_paths_sets_is_mixed(void)
{
	struct operand variable = on_stack(-8);
	struct abstract_state state, other;

	state_init(&state, &x86_semantics);
	other = state;
	move(&other, variable, -22, 0);
	g_assert_true(state_join(&state, &other, -22, here));
	g_assert_cmpint(state_slot(&state, -8)->value.provenance.kind, ==, FROM_SEVERAL);
	g_assert_false(state_join(&state, &other, -22, here));
}

static void test_a_branch_rules_an_errno_out_for_every_copy_of_the_value(void)
{
	struct operation copy = { OPERATION_MOVE, .to = in_register(3, 4),
				  .from = in_register(0, 4) };
	struct operation test = { OPERATION_AND,    .flags_set = FLAGS_ALL, .clobbers_flags = true,
				  .discards = true, .to = copy.from,	    .left = copy.from,
				  .from = copy.from };
	struct operation branch = { .condition = CONDITION_NEGATIVE };
	struct abstract_state state, negative;

	state_init(&state, &x86_semantics);
	state.sought = -22;
	state.sought_size = 4;
	state_run(&state, &copy, false, here);
	state_run(&state, &test, false, here);
	negative = state;
	state_assume(&negative, &branch, true);
	state_assume(&state, &branch, false);
	g_assert_false(value_is_excluded(&negative, &negative.registers[3]));
	g_assert_true(value_is_excluded(&state, &state.registers[3]));
	g_assert_false(value_is_excluded(&state, &state.registers[1]));
	state_join(&state, &negative, -22, here);
	g_assert_false(value_is_excluded(&state, &state.registers[3]));
}

static void test_a_later_call_may_write_a_variable_whose_address_was_stored(void)
{
	struct operation take = { OPERATION_ADDRESS, .to = in_register(3, 8),
				  .from = on_stack(-8) };
	struct operation store = { OPERATION_MOVE, .from = take.to,
				   .to = { OPERAND_MEMORY, 8, 5, NO_REGISTER, .number = 0 } };
	struct abstract_state state;

	state_init(&state, &x86_semantics);
	move(&state, on_stack(-8), 0, 0);
	state_run(&state, &take, false, here);
	state_run(&state, &store, false, here);
	state_skip_call(&state, &(struct operation){ .clobbers = 1 }, here);
	g_assert_cmpint(state_slot(&state, -8)->value.kind, ==, ABSTRACT_UNKNOWN);
}

#define ADD(name) g_test_add_func("/why/" #name, test_##name)

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	ADD(comparisons_agree_with_c);
	ADD(a_byte_says_nothing_of_the_rest_of_its_register);
	ADD(paths_that_meet_keep_a_source_only_if_no_other_could_give_the_errno);
	ADD(a_call_may_write_a_variable_whose_address_it_is_given);
	ADD(a_variable_is_followed_on_a_stack_that_was_aligned);
	ADD(a_variable_that_only_one_of_two_paths_sets_is_mixed);
	ADD(a_branch_rules_an_errno_out_for_every_copy_of_the_value);
	ADD(a_later_call_may_write_a_variable_whose_address_was_stored);
	return g_test_run();
}
