#include "lib/util/worklist.h"

static void assert_next(struct worklist *work, uint32_t expected)
{
	uint32_t node = UINT32_MAX;

	g_assert_true(worklist_next(work, &node));
	g_assert_cmpuint(node, ==, expected);
}

static void test_a_search_visits_each_node_once_in_order(void)
{
	g_auto(Worklist) work = worklist_new(4);
	uint32_t node = 0;

	g_assert_true(worklist_add(&work, 2));
	g_assert_true(worklist_add(&work, 0));
	g_assert_false(worklist_add(&work, 2));
	g_assert_false(worklist_add(&work, UINT32_MAX));
	assert_next(&work, 2);
	g_assert_false(worklist_add(&work, 2));
	assert_next(&work, 0);
	g_assert_false(worklist_next(&work, &node));
	g_assert_true(worklist_has_seen(&work, 0));
	g_assert_false(worklist_has_seen(&work, 1));
}

static void test_a_node_can_be_revisited_any_number_of_times(void)
{
	g_auto(Worklist) work = worklist_new(2);
	uint32_t node = 0;

	worklist_add(&work, 0);
	for (uint32_t round = 0; round < 9; round++) {
		worklist_revisit(&work, (round + 1) % 2);
		worklist_revisit(&work, (round + 1) % 2);
		assert_next(&work, round % 2);
	}
	assert_next(&work, 1);
	g_assert_false(worklist_next(&work, &node));
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/worklist/a-search-visits-each-node-once-in-order",
			test_a_search_visits_each_node_once_in_order);
	g_test_add_func("/worklist/a-node-can-be-revisited-any-number-of-times",
			test_a_node_can_be_revisited_any_number_of_times);
	return g_test_run();
}
