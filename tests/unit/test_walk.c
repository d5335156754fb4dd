/* Simulated tasks run random flow graphs, and the walk must agree with what they did. */
#include "lib/trace/path_tracker.h"
#include "tests/unit/random_flow.h"

#define GRAPHS 1500
#define TASKS 3
#define MAX_NESTING 6

struct conditions {
	unsigned int unprobed; /* percent of blocks */
	bool interrupts, recursion, loss;
};

struct activation {
	uint32_t block;
	enum context context;
};

struct simulation {
	const struct conditions *conditions;
	const struct map *map;
	GRand *random;
	struct path_tracker *tracker;
	struct execution truth;
	struct activation stacks[TASKS][MAX_NESTING];
	unsigned int depths[TASKS];
	uint64_t time, deaf_until;
};

static void simulation_hit(struct simulation *run, int task, uint32_t edge)
{
	const struct activation *top = &run->stacks[task][run->depths[task] - 1];
	const struct map_block *block = map_block(run->map, top->block);
	/* Task 0 is an idle task, which stays on its CPU. The others move at every step. */
	struct hit hit = { .site = block->site,
			   .pid = task,
			   .context = top->context,
			   .time = ++run->time,
			   .cpu = task ? (int)random_below(run->random, 2) : 0 };

	run->truth.blocks[top->block]++;
	if (edge != MAP_NONE)
		run->truth.edges[edge]++;
	if (block->site == MAP_NONE || run->time <= run->deaf_until)
		return;

	const struct path_extension *extension = path_tracker_hit(run->tracker, &hit);

	for (uint32_t i = 0; i < extension->count; i++)
		if (extension->steps[i].block == top->block && extension->steps[i].edge != MAP_NONE)
			g_assert_cmpuint(extension->steps[i].edge, ==, edge);
}

static void simulation_enter(struct simulation *run, int task, enum context context)
{
	run->stacks[task][run->depths[task]++] = (struct activation){ 0, context };
	simulation_hit(run, task, MAP_NONE);
}

static void simulation_step(struct simulation *run, int task, bool winding_down)
{
	if (run->depths[task] == 0) {
		if (!winding_down)
			simulation_enter(run, task, CONTEXT_TASK);
		return;
	}

	struct activation *top = &run->stacks[task][run->depths[task] - 1];
	const struct map_block *block = map_block(run->map, top->block);
	bool nests = !winding_down && run->depths[task] < MAX_NESTING &&
		     random_below(run->random, 4) == 0;

	if (nests && run->conditions->recursion && block->end == END_CALLS) {
		simulation_enter(run, task, top->context);
	} else if (nests && run->conditions->interrupts && top->context < CONTEXT_HARDIRQ) {
		simulation_enter(run, task, top->context + 1);
	} else if (block->edges.count) {
		uint32_t edge = block->edges.first + random_below(run->random, block->edges.count);

		top->block = map_edge(run->map, edge)->to;
		simulation_hit(run, task, edge);
	} else {
		run->depths[task]--;
	}
}

/* Tells whether every task came to its end, which an endless loop prevents. */
static bool simulation_run(struct simulation *run)
{
	for (int i = 0; i < 120; i++) {
		if (run->conditions->loss && random_below(run->random, 40) == 0) {
			run->deaf_until = run->time + 1 + random_below(run->random, 8);
			path_tracker_lose(run->tracker, run->deaf_until);
		}
		simulation_step(run, (int)random_below(run->random, TASKS), false);
	}
	for (int i = 0; i < 3000; i++)
		simulation_step(run, i % TASKS, true);
	return run->depths[0] + run->depths[1] + run->depths[2] == 0;
}

static void assert_exact(const struct count *counts, guint size)
{
	for (guint i = 0; i < size; i++)
		g_assert_true(count_is_exact(counts[i]));
}

static void test_agrees_with_what_ran(const void *data)
{
	const struct conditions *conditions = data;
	unsigned int finished = 0;

	for (unsigned int seed = 0; seed < GRAPHS; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		g_autoptr(Map) map = random_map(random, 2 + seed % 14, OBJECT_KERNEL);

		map_each (block, map)
			if (random_below(random, 100) < conditions->unprobed)
				block->site = MAP_NONE;

		g_autoptr(PathTracker) tracker = path_tracker_new(map);
		g_auto(Execution) truth = execution_new(map);
		struct simulation run = { .conditions = conditions,
					  .map = map,
					  .random = random,
					  .tracker = tracker,
					  .truth = truth };

		if (!simulation_run(&run))
			continue;

		g_autoptr(Flow) flow = path_tracker_finish(tracker);

		g_test_message("seed %u", seed);
		finished++;
		execution_assert_within(&truth, map, flow);
		if (conditions->unprobed || conditions->loss)
			continue;
		assert_exact(flow->blocks, map->blocks->len);
		g_assert_cmpuint(path_tracker_breaks(tracker), ==, 0);
	}
	g_assert_cmpuint(finished, >, GRAPHS / 4);
}

/* Block 0 branches to 1 and 2, which both lead to 3. Block N has line N + 1, and 2 -> 3 line 9. */
static struct map *diamond(uint32_t flags_of_last)
{
	static const struct map_edge edges[] = {
		{ 0, 1, 0 }, { 0, 2, 0 }, { 1, 3, 0 }, { 2, 3, 0 }
	};
	static const struct map_span leaving[] = { { 0, 2 }, { 2, 1 }, { 3, 1 }, { 4, 0 } };
	g_autoptr(GRand) random = g_rand_new_with_seed(0);
	struct map *map = random_map(random, 4, OBJECT_KERNEL);

	g_array_append_vals(g_array_set_size(map->edges, 0), edges, G_N_ELEMENTS(edges));
	for (uint32_t i = 0; i < 4; i++) {
		struct map_block *block = map_block(map, i);

		block->end = i == 3 ? END_RETURNS : END_BRANCHES;
		block->edges = leaving[i];
		block->statements = (struct map_span){ i, i == 3 ? 2 : 1 };
		if (i == 3)
			map_add(statement, map, .reason = "", .place.line = 9, .block = 3,
				.edge = 3);
		map_add(statement, map, .reason = "",
			.place.line = i == 3 && flags_of_last ? 2 : i + 1, .block = i,
			.edge = MAP_NONE, .flags = i == 3 ? flags_of_last : 0);
	}
	return map;
}

/* `hits` has a digit for each site, or '!' for a loss. */
static void assert_lines(struct path_tracker *tracker, const char *hits, const char *expected)
{
	g_autoptr(GString) shown = g_string_new(NULL);

	for (uint64_t i = 0; hits[i]; i++) {
		if (hits[i] == '!') {
			path_tracker_lose(tracker, i + 1);
			continue;
		}
		path_tracker_hit(tracker,
				 &(struct hit){ .site = hits[i] - '0', .pid = 1, .time = i + 1 });

		const GPtrArray *lines = path_tracker_lines(tracker, 0);

		for (guint j = 0; j < lines->len; j++)
			g_string_append_printf(
				shown, "%u", ((struct map_statement *)lines->pdata[j])->place.line);
	}
	g_assert_cmpstr(shown->str, ==, expected);
}

static void assert_diamond(uint32_t flags_of_last, const char *unprobed, const char *hits,
			   const char *expected)
{
	g_autoptr(Map) map = diamond(flags_of_last);

	for (; *unprobed; unprobed++)
		map_block(map, *unprobed - '0')->site = MAP_NONE;

	g_autoptr(PathTracker) tracker = path_tracker_new(map);

	assert_lines(tracker, hits, expected);
}

static void test_path_decides_the_lines(void)
{
	assert_diamond(0, "", "013023", "1241394");
	assert_diamond(0, "", "02!3", "134");
	assert_diamond(0, "2", "03", "1394");
	assert_diamond(0, "12", "03", "14");
	assert_diamond(STATEMENT_CONTINUES, "", "013023", "121392");
	assert_diamond(STATEMENT_DOUBTFUL, "", "023", "139");
	assert_diamond(STATEMENT_IMPLIED, "", "023", "139");
}

static bool calls_block_2_missed(const char *hits, const char *lines)
{
	g_autoptr(Map) map = diamond(0);
	g_autoptr(PathTracker) tracker = path_tracker_new(map);

	assert_lines(tracker, hits, lines);

	g_autoptr(Flow) flow = path_tracker_finish(tracker);

	return flow->blocks[2].high == 0;
}

static void test_only_whole_paths_prove_a_miss(void)
{
	g_assert_true(calls_block_2_missed("013013", "124124"));
	g_assert_false(calls_block_2_missed("013!013", "124124"));
	g_assert_false(calls_block_2_missed("13013", "24124"));
	g_assert_false(calls_block_2_missed("0130", "1241"));
	g_assert_false(calls_block_2_missed("01303013", "12414124"));
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		struct conditions conditions;
	} cases[] = {
		{ "/walk/counts-under-recursion-and-interrupts", { 0, true, true, false } },
		{ "/walk/bounds-unprobed-blocks", { 35, false, false, false } },
		{ "/walk/bounds-unprobed-blocks-under-interrupts", { 35, true, false, false } },
		{ "/walk/bounds-unprobed-blocks-under-recursion", { 35, true, true, false } },
		{ "/walk/never-stitches-across-a-gap", { 15, true, true, true } },
	};

	g_test_init(&argc, &argv, NULL);
	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		g_test_add_data_func(cases[i].name, &cases[i].conditions,
				     test_agrees_with_what_ran);
	g_test_add_func("/walk/path-decides-the-lines", test_path_decides_the_lines);
	g_test_add_func("/walk/only-whole-paths-prove-a-miss", test_only_whole_paths_prove_a_miss);
	return g_test_run();
}
