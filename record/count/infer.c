#include "record/count/infer.h"

#include "lib/flow/regions.h"
#include "lib/util/worklist.h"

/* What entered and left one region, and the tasks that were asleep in it. */
struct region_balance {
	struct count entered, left;
	uint64_t sleepers_at_start, sleepers_at_stop;
};

/* The most tasks that may have been somewhere in a machine function, besides those asleep in its
 * calls. */
struct tasks_inside {
	uint64_t at_start, at_stop;
};

struct count_snapshot *count_snapshot_new(const struct map *map)
{
	struct count_snapshot *snapshot = g_new0(struct count_snapshot, 1);

	snapshot->sites = g_new0(struct count, map->sites->len);
	snapshot->missed = g_new0(uint64_t, map->sites->len);
	snapshot->concurrent_hits = g_new0(uint64_t, map->sites->len);
	snapshot->sleepers = g_new0(uint32_t, map->blocks->len);
	snapshot->last_hits = g_new0(uint32_t, map->sites->len);
	snapshot->other_frames = g_new0(uint32_t, map->machine_functions->len);
	return snapshot;
}

void count_snapshot_free(struct count_snapshot *snapshot)
{
	if (!snapshot)
		return;
	g_free(snapshot->sites);
	g_free(snapshot->missed);
	g_free(snapshot->concurrent_hits);
	g_free(snapshot->sleepers);
	g_free(snapshot->last_hits);
	g_free(snapshot->other_frames);
	g_free(snapshot);
}

static void count_add(struct count *sum, struct count more)
{
	sum->low = count_sum(sum->low, more.low);
	sum->high = count_sum(sum->high, more.high);
}

static struct region_balance *balances_new(const struct map *map,
					   const struct count_evidence *evidence,
					   struct regions *regions, const struct flow *flow)
{
	struct region_balance *balances = g_new0(struct region_balance, regions_limit(regions));

	for (uint32_t block = 0; block < map->blocks->len; block++) {
		struct region_balance *above = &balances[region_above(regions, block)];
		struct region_balance *below = &balances[region_below(regions, block)];

		below->sleepers_at_start += evidence->start->sleepers[block];
		below->sleepers_at_stop += evidence->stop->sleepers[block];
		if (above != below) {
			count_add(&above->left, flow->blocks[block]);
			count_add(&below->entered, flow->blocks[block]);
		}
	}
	return balances;
}

/*
 * A task that was inside at that instant was either still there when the stacks were read, or hit
 * a counter on its way in or out. User code has no stacks to read, so any task that was runnable
 * may have been paused in it; one that never hit a counter there does not matter.
 */
static uint64_t machine_function_tasks_inside(const struct map *map,
					      const struct count_evidence *evidence,
					      const struct map_machine_function *machine_function,
					      const struct count_snapshot *snapshot)
{
	uint64_t tasks = snapshot->other_frames[map_machine_function_index(map, machine_function)];
	bool ran = false;

	span_each (block, machine_function->blocks) {
		uint32_t site = map_block(map, block)->site;

		if (site != MAP_NONE && evidence->counted[site]) {
			tasks = count_sum(tasks, snapshot->concurrent_hits[site]);
			ran |= evidence->sites[site].high > 0;
		}
	}
	if (ran && map_object(map, machine_function->object)->kind == OBJECT_USER)
		tasks = count_sum(tasks, snapshot->runnable);
	return tasks;
}

static bool balance_is_explained(const struct region_balance *balance, struct tasks_inside inside)
{
	return !inside.at_start && !inside.at_stop && count_is_exact(balance->entered) &&
	       count_is_exact(balance->left) &&
	       balance->entered.low + balance->sleepers_at_start ==
		       balance->left.low + balance->sleepers_at_stop;
}

/* The leak at any one block is at most that of its whole region. */
static struct leak balance_worst_leak(const struct region_balance *balance,
				      struct tasks_inside inside)
{
	uint64_t gained = count_sum(balance->sleepers_at_start, inside.at_start);
	uint64_t supply = count_sum(balance->entered.high, gained);

	if (supply < balance->left.low)
		return (struct leak){ COUNT_UNBOUNDED, COUNT_UNBOUNDED };
	if (supply == COUNT_UNBOUNDED)
		return (struct leak){ COUNT_UNBOUNDED, gained };
	return (struct leak){ supply - balance->left.low, gained };
}

/* Gives whether the entries and exits of all the machine function's closed regions match. */
static bool machine_function_set_leaks(const struct map *map, const struct count_evidence *evidence,
				       const struct map_machine_function *machine_function,
				       struct regions *regions,
				       const struct region_balance *balances, struct leak *leaks)
{
	struct tasks_inside inside = {
		machine_function_tasks_inside(map, evidence, machine_function, evidence->start),
		machine_function_tasks_inside(map, evidence, machine_function, evidence->stop)
	};
	bool balanced = true;

	span_each (block, machine_function->blocks) {
		uint32_t region = region_below(regions, block);
		uint32_t before = evidence->start->sleepers[block];
		uint32_t after = evidence->stop->sleepers[block];

		if (region == REGION_OUTSIDE) {
			/* Nothing checks the flow here, so only what was seen is allowed for. */
			leaks[block].gained = MAX(leaks[block].gained, inside.at_start);
			leaks[block].lost = MAX(leaks[block].lost, inside.at_stop);
		} else if (balance_is_explained(&balances[region], inside)) {
			leaks[block] = (struct leak){ .lost = count_excess(after, before),
						      .gained = count_excess(before, after) };
		} else {
			leaks[block] = balance_worst_leak(&balances[region], inside);
			balanced &= !leaks[block].lost && !leaks[block].gained;
		}
	}
	return balanced;
}

/* For each machine function, the threads whose last hit was in it. */
static uint64_t *machine_functions_count_last_hits(const struct map *map,
						   const struct count_snapshot *stop)
{
	uint64_t *threads = g_new0(uint64_t, map->machine_functions->len);

	map_each (site, map)
		threads[map_block(map, site->block)->machine_function] +=
			stop->last_hits[map_site_index(map, site)];
	return threads;
}

/*
 * Outside closed regions, a thread that crashed or was killed shows only by its last hit. It ended
 * in that block, or in one without a counter that follows.
 */
static void leaks_allow_for_last_hits(const struct map *map, const struct count_snapshot *stop,
				      const bool *measured, struct regions *regions,
				      struct leak *leaks)
{
	g_autofree uint64_t *threads = machine_functions_count_last_hits(map, stop);
	g_auto(Worklist) ends = worklist_new(map->blocks->len);

	map_each (site, map)
		if (stop->last_hits[map_site_index(map, site)] &&
		    (site->kind == SITE_BLOCK || site->flags & SITE_SELECT))
			worklist_add(&ends, site->block);
	for (uint32_t index; worklist_next(&ends, &index);) {
		const struct map_block *block = map_block(map, index);

		if (region_below(regions, index) != REGION_OUTSIDE)
			continue;
		leaks[index].lost = MAX(leaks[index].lost, threads[block->machine_function]);
		span_each (edge, block->edges)
			if (!measured[map_edge(map, edge)->to])
				worklist_add(&ends, map_edge(map, edge)->to);
	}
}

static unsigned int flow_set_leaks(struct flow *flow, const struct map *map,
				   const struct count_evidence *evidence)
{
	g_autofree bool *measured = g_new(bool, map->blocks->len);
	unsigned int unbalanced = 0;

	map_each (block, map)
		measured[map_block_index(map, block)] =
			block->site != MAP_NONE && evidence->counted[block->site];

	g_autoptr(Regions) regions = regions_new(map, measured, evidence->trust_kernel_calls);
	g_autofree struct region_balance *balances = balances_new(map, evidence, regions, flow);

	map_each (machine_function, map)
		unbalanced += !machine_function_set_leaks(map, evidence, machine_function, regions,
							  balances, flow->leaks);
	leaks_allow_for_last_hits(map, evidence->stop, measured, regions, flow->leaks);
	return unbalanced;
}

/* A thread that ended in a block may not have reached its lines, unless it went on to the next. */
static void flow_doubt_unfinished(struct flow *flow, const struct map *map,
				  const struct count_snapshot *stop)
{
	g_autofree uint64_t *threads = machine_functions_count_last_hits(map, stop);

	map_each (block, map) {
		uint32_t index = map_block_index(map, block);
		uint64_t ended = MIN(flow->leaks[index].lost, threads[block->machine_function]),
			 went_on = 0;
		struct count *count = &flow->blocks[index];

		if (block->end == END_CALLS || !block->edges.count || block->flags & BLOCK_OPEN_OUT)
			continue;
		span_each (edge, block->edges)
			went_on = count_sum(went_on, flow->edges[edge].low);
		count->low = MAX(MIN(count->low, went_on), count_excess(count->low, ended));
	}
}

struct count_inference count_infer(const struct map *map, const struct count_evidence *evidence)
{
	struct count_inference inference = { .flow = flow_new(map) };

	for (uint32_t i = 0; i < map->sites->len; i++) {
		if (!evidence->counted[i])
			continue;
		inference.flow->sites[i] = evidence->sites[i];
		if (map_site(map, i)->kind == SITE_BLOCK)
			inference.flow->blocks[map_site(map, i)->block] = evidence->sites[i];
	}
	if (!evidence->once)
		inference.unbalanced = flow_set_leaks(inference.flow, map, evidence);

	unsigned int contradicted = flow_solve(inference.flow, map);

	if (!evidence->once)
		flow_doubt_unfinished(inference.flow, map, evidence->stop);
	inference.unbalanced = MAX(inference.unbalanced, contradicted);
	return inference;
}
