/* The choice of counters and the inference from them, together, against random executions. */
#include "lib/flow/needed_counts.h"
#include "preprocess/counter_placement.h"
#include "record/count/task_stacks.h"
#include "tests/unit/random_flow.h"

#define ROUNDS 2000
#define NEVER_CUT 5000

struct trial {
	GRand *random;
	struct map *map;
	struct execution truth;
	struct count_snapshot *start, *stop;
	struct counter_options options;
};

/* Gives a selected line to one block in `sparseness`, and to some edges. */
static void map_add_lines(struct map *map, GRand *random, uint32_t sparseness)
{
	struct map_place nowhere = { .file = MAP_NONE, .scope = MAP_NONE };

	map_each (block, map) {
		uint32_t index = map_block_index(map, block);
		struct map_statement line = { nowhere, index, MAP_NONE,
					      .flags = STATEMENT_SELECTED };

		block->exit = nowhere;
		block->statements.first = map->statements->len;
		if (random_below(random, sparseness) == 0)
			g_array_append_val(map->statements, line);
		for (line.edge = 0; line.edge < map->edges->len; line.edge++)
			if (map_edge(map, line.edge)->to == index && random_below(random, 10) == 0)
				g_array_append_val(map->statements, line);
		block->statements.count = map->statements->len - block->statements.first;
	}
}

static struct trial trial_new_sparse(guint32 seed, uint32_t sparseness)
{
	struct trial trial = { .random = g_rand_new_with_seed(seed) };

	trial.map = random_map(trial.random, 2 + random_below(trial.random, 40), OBJECT_KERNEL);
	map_add_lines(trial.map, trial.random, sparseness);
	trial.truth = execution_new(trial.map);
	trial.start = count_snapshot_new(trial.map);
	trial.stop = count_snapshot_new(trial.map);
	trial.options.trust_kernel_calls = seed % 2;
	return trial;
}

static struct trial trial_new(guint32 seed)
{
	return trial_new_sparse(seed, 1);
}

static void trial_clear(struct trial *trial)
{
	g_rand_free(trial->random);
	map_free(trial->map);
	execution_clear(&trial->truth);
	count_snapshot_free(trial->start);
	count_snapshot_free(trial->stop);
}

typedef struct trial Trial;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Trial, trial_clear)

static void trial_run(struct trial *trial, uint32_t steps)
{
	for (uint32_t calls = 1 + random_below(trial->random, 5); calls; calls--)
		execution_call(&trial->truth, trial->map, trial->random, steps);
}

static bool trial_was_cut(const struct trial *trial)
{
	map_each (block, trial->map)
		if (block->edges.count &&
		    trial->truth.leaks[map_block_index(trial->map, block)].lost)
			return true;
	return false;
}

/* Installs as `cover` does, with a kernel that refuses the sites in `refusing`, a set of bits. */
static bool *trial_install(struct trial *trial, uint64_t refusing)
{
	bool *counted = g_new0(bool, trial->map->sites->len);
	g_autofree bool *needed = g_new(bool, trial->map->sites->len);

	while (counters_choose(trial->map, &trial->options, counted, needed))
		for (uint32_t i = 0; i < trial->map->sites->len; i++)
			if (needed[i] && refusing >> i & 1)
				map_site(trial->map, i)->refusal = "refused";
			else
				counted[i] |= needed[i];
	return counted;
}

static struct flow *trial_infer(const struct trial *trial, const bool *counted)
{
	g_autofree struct count *sites = g_new(struct count, trial->map->sites->len);
	struct count_evidence evidence = { .counted = counted,
					   .sites = sites,
					   .start = trial->start,
					   .stop = trial->stop,
					   .trust_kernel_calls = trial->options.trust_kernel_calls,
					   .once = trial->options.once };

	for (uint32_t i = 0; i < trial->map->sites->len; i++) {
		uint64_t hits = trial->truth.blocks[i];

		sites[i] = evidence.once && hits ? (struct count){ 1, COUNT_UNBOUNDED }
						 : (struct count){ hits, hits };
	}

	struct flow *flow = count_infer(trial->map, &evidence).flow;

	execution_assert_within(&trial->truth, trial->map, flow);
	return flow;
}

static void test_calm_run_gives_every_count_despite_refusals(void)
{
	unsigned int sites = 0, counters = 0;

	for (guint32 seed = 0; seed < ROUNDS; seed++) {
		g_auto(Trial) trial = trial_new(seed);
		uint64_t refusing = seed % 3 ? 0 : 1ULL << seed % 7 | 1ULL << seed % 23;

		trial_run(&trial, NEVER_CUT);
		if (trial_was_cut(&trial))
			continue;

		g_autofree bool *counted = trial_install(&trial, refusing);
		g_autoptr(Flow) flow = trial_infer(&trial, counted);

		for (uint32_t i = 0; i < trial.map->blocks->len; i++) {
			g_assert_true(count_is_exact(flow->blocks[i]) ||
				      *map_site(trial.map, i)->refusal);
			counters += counted[i];
			sites++;
		}
	}
	g_assert_cmpfloat(counters, <, 0.85 * sites);
}

static void assert_as_exact(const struct count *ours, const struct count *best, const bool *read,
			    uint32_t length)
{
	for (uint32_t i = 0; i < length; i++)
		g_assert_true(!read[i] || count_is_exact(ours[i]) || !count_is_exact(best[i]));
}

static void test_blocks_without_lines_are_not_missed_by_the_report(void)
{
	unsigned int counters = 0, dense_counters = 0;

	for (guint32 seed = 0; seed < ROUNDS; seed++) {
		g_auto(Trial) trial = trial_new_sparse(seed, 4);
		g_auto(Trial) dense = trial_new(seed);
		uint64_t refusing = seed % 3 ? 0 : 1ULL << seed % 7;

		trial_run(&trial, NEVER_CUT);
		if (trial_was_cut(&trial))
			continue;

		g_autofree bool *few = trial_install(&trial, refusing);
		g_autofree bool *more = trial_install(&dense, refusing);
		g_autoptr(Flow) ours = trial_infer(&trial, few);

		trial.options.every_block = true;

		g_autofree bool *all = trial_install(&trial, 0);
		g_autoptr(Flow) best = trial_infer(&trial, all);
		g_autoptr(Demand) demand = demand_new(trial.map);

		assert_as_exact(ours->blocks, best->blocks, demand->blocks, trial.map->blocks->len);
		assert_as_exact(ours->edges, best->edges, demand->edges, trial.map->edges->len);
		for (uint32_t i = 0; i < trial.map->sites->len; i++) {
			counters += few[i];
			dense_counters += more[i];
		}
	}
	g_assert_cmpuint(counters, <, dense_counters);
}

static void test_tasks_that_die_midway_falsify_nothing(void)
{
	for (guint32 seed = 0; seed < ROUNDS; seed++) {
		g_auto(Trial) trial = trial_new_sparse(seed, 1 + seed % 3);
		g_autofree bool *counted = trial_install(&trial, 0);

		trial_run(&trial, 1 + random_below(trial.random, 30));
		for (uint32_t i = 0; i < trial.map->blocks->len; i++)
			if (counted[i])
				trial.stop->last_hits[i] = trial.truth.leaks[i].lost;
		flow_free(trial_infer(&trial, counted));
	}
}

static void test_tasks_inside_at_both_ends_falsify_nothing(void)
{
	for (guint32 seed = 0; seed < ROUNDS; seed++) {
		g_auto(Trial) trial = trial_new_sparse(seed, 1 + seed % 3);
		g_autofree bool *counted = trial_install(&trial, 0);

		for (int task = 0; task < 2; task++)
			execution_resume(&trial.truth, trial.map, trial.random,
					 random_below(trial.random, trial.map->blocks->len),
					 random_below(trial.random, 12));
		map_each (block, trial.map) {
			uint32_t i = map_block_index(trial.map, block);
			struct leak leak = trial.truth.leaks[i];
			bool calls = block->end == END_CALLS;

			*(calls ? &trial.start->sleepers[i] : trial.start->other_frames) +=
				leak.gained;
			if (block->edges.count)
				*(calls ? &trial.stop->sleepers[i] : trial.stop->other_frames) +=
					leak.lost;
		}
		flow_free(trial_infer(&trial, counted));
	}
}

static void test_sleeper_that_never_wakes_costs_nothing(void)
{
	for (guint32 seed = 1; seed < ROUNDS; seed += 2) {
		g_auto(Trial) trial = trial_new(seed);
		g_autofree bool *counted = trial_install(&trial, 0);

		trial_run(&trial, NEVER_CUT);
		if (trial_was_cut(&trial))
			continue;
		for (uint32_t i = 0; i < trial.map->blocks->len; i++)
			trial.start->sleepers[i] = trial.stop->sleepers[i] =
				map_block(trial.map, i)->end == END_CALLS;

		g_autoptr(Flow) flow = trial_infer(&trial, counted);

		for (uint32_t i = 0; i < trial.map->blocks->len; i++)
			g_assert_true(count_is_exact(flow->blocks[i]));
	}
}

static void test_once_judges_every_block(void)
{
	for (guint32 seed = 0; seed < ROUNDS; seed++) {
		g_auto(Trial) trial = trial_new(seed);

		trial.options.once = true;
		trial_run(&trial, NEVER_CUT);
		if (trial_was_cut(&trial))
			continue;

		g_autofree bool *counted = trial_install(&trial, 0);
		g_autoptr(Flow) flow = trial_infer(&trial, counted);

		for (uint32_t i = 0; i < trial.map->blocks->len; i++)
			g_assert_true(flow->blocks[i].low || !flow->blocks[i].high);
	}
}

static void test_stack_frames_find_their_calls(void)
{
	g_auto(Trial) trial = trial_new(5);

	map_block(trial.map, 0)->end = END_BRANCHES;
	map_block(trial.map, 1)->end = END_CALLS;
	tasks_note_stack("[<0>] f+0x20/0x400 [tun]\n[<0>] f+0x10/0x400\n[<0>] f.cold+0x20/0x30\n"
			 "[<0>] fg+0x20/0x400\n[<0>] 0xffffffffc0000000\n",
			 trial.map, trial.start);
	g_assert_cmpuint(trial.start->sleepers[1], ==, 1);
	g_assert_cmpuint(trial.start->other_frames[0], ==, 2);
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/counters/balanced-run-gives-every-count-despite-refusals",
			test_calm_run_gives_every_count_despite_refusals);
	g_test_add_func("/counters/blocks-without-lines-are-not-missed-by-the-report",
			test_blocks_without_lines_are_not_missed_by_the_report);
	g_test_add_func("/counters/tasks-that-die-midway-falsify-nothing",
			test_tasks_that_die_midway_falsify_nothing);
	g_test_add_func("/counters/tasks-inside-at-both-ends-falsify-nothing",
			test_tasks_inside_at_both_ends_falsify_nothing);
	g_test_add_func("/counters/sleeper-that-never-wakes-costs-nothing",
			test_sleeper_that_never_wakes_costs_nothing);
	g_test_add_func("/counters/once-judges-every-block", test_once_judges_every_block);
	g_test_add_func("/counters/stack-frames-find-their-calls",
			test_stack_frames_find_their_calls);
	return g_test_run();
}
