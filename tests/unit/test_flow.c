#include "tests/unit/random_flow.h"

#define ROUNDS 3000
#define EXACTLY(n) ((struct count){ n, n })

/* Each word is a block: 'c' if it ends in a call, then the digits of its successors, or '-'. */
static struct map *map_from_words(const char *text)
{
	g_auto(GStrv) words = g_strsplit(text, " ", 0);
	struct map *map = map_new();
	uint32_t machine_function =
		map_add(machine_function, map, .blocks = { 0, g_strv_length(words) });

	for (char **word = words; *word; word++) {
		uint32_t block = map_add(block, map, .machine_function = machine_function,
					 .edges.first = map->edges->len,
					 .end = **word == 'c' ? END_CALLS : END_BRANCHES);

		for (const char *to = *word; *to; to++)
			if (g_ascii_isdigit(*to))
				map_block(map, block)->edges.count =
					map_add(edge, map, .from = block, .to = *to - '0') + 1 -
					map_block(map, block)->edges.first;
	}
	return map;
}

#define assert_count(count, least, most)                  \
	do {                                              \
		g_assert_cmpuint((count).low, ==, least); \
		g_assert_cmpuint((count).high, ==, most); \
	} while (0)

static void test_other_arm_is_the_difference(void)
{
	g_autoptr(Map) map = map_from_words("12 3 3 -");
	g_autoptr(Flow) flow = flow_new(map);

	flow->blocks[0] = EXACTLY(10);
	flow->blocks[1] = (struct count){ 3, 4 };
	g_assert_cmpuint(flow_solve(flow, map), ==, 0);
	assert_count(flow->blocks[2], 6, 7);
	assert_count(flow->blocks[3], 10, 10);
}

static void test_call_is_not_trusted(void)
{
	g_autoptr(Map) map = map_from_words("c1 -");
	g_autoptr(Flow) flow = flow_new(map);

	flow->blocks[0] = EXACTLY(5);
	flow_solve(flow, map);
	assert_count(flow->blocks[1], 0, COUNT_UNBOUNDED);
	flow->leaks[0] = (struct leak){ .lost = 1 };
	flow_solve(flow, map);
	assert_count(flow->blocks[1], 4, 5);
}

static void test_loop_that_is_never_entered_is_idle(void)
{
	g_autoptr(Map) map = map_from_words("13 2 13 -");
	g_autoptr(Flow) flow = flow_new(map);

	flow->blocks[0] = EXACTLY(0);
	flow_solve(flow, map);
	assert_count(flow->blocks[2], 0, 0);
}

static void test_block_between_unmeasured_loops_is_known(void)
{
	g_autoptr(Map) map = map_from_words("1 12 3 34 -");
	g_autoptr(Flow) flow = flow_new(map);

	flow->blocks[0] = EXACTLY(7);
	flow_solve(flow, map);
	assert_count(flow->blocks[1], 7, COUNT_UNBOUNDED);
	assert_count(flow->blocks[2], 7, 7);
	assert_count(flow->blocks[4], 7, 7);
}

static void test_contradiction_keeps_what_was_measured(void)
{
	g_autoptr(Map) map = map_from_words("12 3 3 -");
	g_autoptr(Flow) flow = flow_new(map);

	flow->blocks[0] = EXACTLY(1);
	flow->blocks[1] = EXACTLY(0);
	flow->blocks[3] = EXACTLY(0);
	g_assert_cmpuint(flow_solve(flow, map), ==, 1);
	assert_count(flow->blocks[0], 1, 1);
	assert_count(flow->blocks[2], 0, COUNT_UNBOUNDED);
}

static struct count random_measure(GRand *random, uint64_t truth)
{
	switch (random_below(random, 8)) {
	case 0:
	case 1:
		return (struct count){ 0, COUNT_UNBOUNDED };
	case 2:
		return (struct count){ count_excess(truth, random_below(random, 3)),
				       truth + random_below(random, 3) };
	case 3:
		return truth ? (struct count){ 1, COUNT_UNBOUNDED } : EXACTLY(0);
	default:
		return EXACTLY(truth);
	}
}

static void test_truth_lies_in_every_range(void)
{
	for (guint32 seed = 0; seed < ROUNDS; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		uint32_t size = 1 + random_below(random, 40);
		g_autoptr(Map) map = random_map(random, size, OBJECT_USER);
		g_autoptr(Flow) flow = flow_new(map);
		g_auto(Execution) truth = execution_new(map);

		for (uint32_t calls = random_below(random, 6); calls; calls--)
			execution_call(&truth, map, random, 200);
		if (seed % 3 == 0)
			execution_resume(&truth, map, random, random_below(random, size), 20);
		for (uint32_t i = 0; i < size; i++) {
			struct leak *leak = &flow->leaks[i];

			flow->blocks[i] = random_measure(random, truth.blocks[i]);
			leak->lost = MAX(seed % 2 ? leak->lost : 0, truth.leaks[i].lost);
			leak->gained = MAX(seed % 2 ? leak->gained : 0, truth.leaks[i].gained);
		}
		g_assert_cmpuint(flow_solve(flow, map), ==, 0);
		execution_assert_within(&truth, map, flow);
	}
}

/* A solver that crept round loops, or recursed, would not get to the end of this. */
static void test_huge_machine_function_with_nonsense_counts_ends(void)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autoptr(Map) map = random_map(random, 100000, OBJECT_USER);
	g_autoptr(Flow) flow = flow_new(map);

	for (uint32_t i = 0; i < map->blocks->len; i += 3)
		flow->blocks[i] = (struct count){ g_rand_int(random), (uint64_t)1 << 62 };
	flow_solve(flow, map);
	for (uint32_t i = 0; i < map->blocks->len; i++)
		g_assert_cmpuint(flow->blocks[i].low, <=, flow->blocks[i].high);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/flow/other-arm-is-the-difference", test_other_arm_is_the_difference);
	g_test_add_func("/flow/call-is-not-trusted", test_call_is_not_trusted);
	g_test_add_func("/flow/loop-that-is-never-entered-is-idle",
			test_loop_that_is_never_entered_is_idle);
	g_test_add_func("/flow/block-between-unmeasured-loops-is-known",
			test_block_between_unmeasured_loops_is_known);
	g_test_add_func("/flow/contradiction-keeps-what-was-measured",
			test_contradiction_keeps_what_was_measured);
	g_test_add_func("/flow/truth-lies-in-every-range", test_truth_lies_in_every_range);
	g_test_add_func("/flow/huge-routine-with-nonsense-counts-ends",
			test_huge_machine_function_with_nonsense_counts_ends);
	return g_test_run();
}
