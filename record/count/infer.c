#include "record/count/infer.h"

#include "lib/flow/regions.h"

/* The books of one region. */
struct ledger {
	struct count entered, left;
	uint64_t sleepers_at_start, sleepers_at_stop;
};

/* What a routine's stacks and counters leave open, beyond the sleepers in its calls. */
struct unrest {
	uint64_t at_start, at_stop; /* the most tasks that may have been somewhere in it */
};

struct moment *moment_new(const struct map *map)
{
	struct moment *moment = g_new0(struct moment, 1);

	moment->sites = g_new0(struct count, map->sites->len);
	moment->missed = g_new0(uint64_t, map->sites->len);
	moment->stirred = g_new0(uint64_t, map->sites->len);
	moment->sleepers = g_new0(uint32_t, map->blocks->len);
	moment->last_hits = g_new0(uint32_t, map->sites->len);
	moment->strays = g_new0(uint32_t, map->routines->len);
	return moment;
}

void moment_free(struct moment *moment)
{
	if (!moment)
		return;
	g_free(moment->sites);
	g_free(moment->missed);
	g_free(moment->stirred);
	g_free(moment->sleepers);
	g_free(moment->last_hits);
	g_free(moment->strays);
	g_free(moment);
}

static void count_add(struct count *sum, struct count more)
{
	sum->low = count_sum(sum->low, more.low);
	sum->high = count_sum(sum->high, more.high);
}

static struct ledger *ledgers_new(const struct map *map, const struct evidence *evidence,
				  struct regions *regions, const struct flow *flow)
{
	struct ledger *ledgers = g_new0(struct ledger, regions_limit(regions));

	for (uint32_t block = 0; block < map->blocks->len; block++) {
		struct ledger *above = &ledgers[region_above(regions, block)];
		struct ledger *below = &ledgers[region_below(regions, block)];

		below->sleepers_at_start += evidence->start->sleepers[block];
		below->sleepers_at_stop += evidence->stop->sleepers[block];
		if (above != below) {
			count_add(&above->left, flow->blocks[block]);
			count_add(&below->entered, flow->blocks[block]);
		}
	}
	return ledgers;
}

/*
 * A task that was inside at that moment was either still there when the stacks were read, or hit a
 * counter on its way in or out. User code has no stacks to read, so any task that was awake may
 * have been paused in it; one that never hit a counter there does not matter.
 */
static uint64_t routine_unrest(const struct map *map, const struct evidence *evidence,
			       const struct map_routine *routine, const struct moment *moment)
{
	uint64_t tasks = moment->strays[map_routine_index(map, routine)];
	bool ran = false;

	span_each (block, routine->blocks) {
		uint32_t site = map_block(map, block)->site;

		if (site != MAP_NONE && evidence->counted[site]) {
			tasks = count_sum(tasks, moment->stirred[site]);
			ran |= evidence->sites[site].high > 0;
		}
	}
	if (ran && map_object(map, routine->object)->kind == OBJECT_USER)
		tasks = count_sum(tasks, moment->awake);
	return tasks;
}

static bool ledger_is_explained(const struct ledger *ledger, struct unrest unrest)
{
	return !unrest.at_start && !unrest.at_stop && count_is_exact(ledger->entered) &&
	       count_is_exact(ledger->left) &&
	       ledger->entered.low + ledger->sleepers_at_start ==
		       ledger->left.low + ledger->sleepers_at_stop;
}

/* The leak at any one block is at most that of its whole region. */
static struct leak ledger_worst_leak(const struct ledger *ledger, struct unrest unrest)
{
	uint64_t gained = count_sum(ledger->sleepers_at_start, unrest.at_start);
	uint64_t supply = count_sum(ledger->entered.high, gained);

	if (supply < ledger->left.low)
		return (struct leak){ COUNT_UNBOUNDED, COUNT_UNBOUNDED };
	if (supply == COUNT_UNBOUNDED)
		return (struct leak){ COUNT_UNBOUNDED, gained };
	return (struct leak){ supply - ledger->left.low, gained };
}

/* Tells whether all that flowed in the routine's closed regions is accounted for. */
static bool routine_set_leaks(const struct map *map, const struct evidence *evidence,
			      const struct map_routine *routine, struct regions *regions,
			      const struct ledger *ledgers, struct leak *leaks)
{
	struct unrest unrest = { routine_unrest(map, evidence, routine, evidence->start),
				 routine_unrest(map, evidence, routine, evidence->stop) };
	bool calm = true;

	span_each (block, routine->blocks) {
		uint32_t region = region_below(regions, block);
		uint32_t before = evidence->start->sleepers[block];
		uint32_t after = evidence->stop->sleepers[block];

		if (region == REGION_OUTSIDE) {
			/* Nothing checks the flow here, so only what was seen is allowed for. */
			leaks[block].gained = MAX(leaks[block].gained, unrest.at_start);
			leaks[block].lost = MAX(leaks[block].lost, unrest.at_stop);
		} else if (ledger_is_explained(&ledgers[region], unrest)) {
			leaks[block] = (struct leak){ .lost = count_excess(after, before),
						      .gained = count_excess(before, after) };
		} else {
			leaks[block] = ledger_worst_leak(&ledgers[region], unrest);
			calm &= !leaks[block].lost && !leaks[block].gained;
		}
	}
	return calm;
}

/* For each routine, the threads whose last hit was in it. */
static uint64_t *routines_count_last_hits(const struct map *map, const struct moment *stop)
{
	uint64_t *threads = g_new0(uint64_t, map->routines->len);

	map_each (site, map)
		threads[map_block(map, site->block)->routine] +=
			stop->last_hits[map_site_index(map, site)];
	return threads;
}

/*
 * Outside closed regions, a thread that crashed or was killed shows only by its last hit. It ended
 * in that block, or in one without a counter that follows.
 */
static void leaks_allow_for_last_hits(const struct map *map, const struct moment *stop,
				      const bool *measured, struct regions *regions,
				      struct leak *leaks)
{
	g_autofree bool *reached = g_new0(bool, map->blocks->len);
	g_autofree uint64_t *threads = routines_count_last_hits(map, stop);
	g_autoptr(GArray) ends = array_new(uint32_t);

	map_each (site, map)
		if (stop->last_hits[map_site_index(map, site)] && site->kind == SITE_BLOCK)
			g_array_append_val(ends, site->block);
	for (unsigned int i = 0; i < ends->len; i++) {
		uint32_t index = g_array_index(ends, uint32_t, i);
		const struct map_block *block = map_block(map, index);

		if (region_below(regions, index) != REGION_OUTSIDE)
			continue;
		leaks[index].lost = MAX(leaks[index].lost, threads[block->routine]);
		span_each (edge, block->edges) {
			uint32_t to = map_edge(map, edge)->to;

			if (!measured[to] && !reached[to])
				g_array_append_val(ends, to);
			reached[to] = true;
		}
	}
}

static unsigned int flow_set_leaks(struct flow *flow, const struct map *map,
				   const struct evidence *evidence)
{
	g_autofree bool *measured = g_new(bool, map->blocks->len);
	unsigned int disturbed = 0;

	map_each (block, map)
		measured[map_block_index(map, block)] =
			block->site != MAP_NONE && evidence->counted[block->site];

	g_autoptr(Regions) regions = regions_new(map, measured, evidence->trust_kernel_calls);
	g_autofree struct ledger *ledgers = ledgers_new(map, evidence, regions, flow);

	map_each (routine, map)
		disturbed +=
			!routine_set_leaks(map, evidence, routine, regions, ledgers, flow->leaks);
	leaks_allow_for_last_hits(map, evidence->stop, measured, regions, flow->leaks);
	return disturbed;
}

/* A thread that ended in a block may not have reached its lines, unless it went on to the next. */
static void flow_doubt_unfinished(struct flow *flow, const struct map *map,
				  const struct moment *stop)
{
	g_autofree uint64_t *threads = routines_count_last_hits(map, stop);

	map_each (block, map) {
		uint32_t index = map_block_index(map, block);
		uint64_t ended = MIN(flow->leaks[index].lost, threads[block->routine]), went_on = 0;
		struct count *count = &flow->blocks[index];

		if (block->end == END_CALLS || !block->edges.count || block->flags & BLOCK_OPEN_OUT)
			continue;
		span_each (edge, block->edges)
			went_on = count_sum(went_on, flow->edges[edge].low);
		count->low = MAX(MIN(count->low, went_on), count_excess(count->low, ended));
	}
}

struct inference count_infer(const struct map *map, const struct evidence *evidence)
{
	struct inference inference = { .flow = flow_new(map) };

	for (uint32_t i = 0; i < map->sites->len; i++) {
		if (!evidence->counted[i])
			continue;
		inference.flow->sites[i] = evidence->sites[i];
		if (map_site(map, i)->kind == SITE_BLOCK)
			inference.flow->blocks[map_site(map, i)->block] = evidence->sites[i];
	}
	if (!evidence->once)
		inference.disturbed = flow_set_leaks(inference.flow, map, evidence);

	unsigned int contradicted = flow_solve(inference.flow, map);

	if (!evidence->once)
		flow_doubt_unfinished(inference.flow, map, evidence->stop);
	inference.disturbed = MAX(inference.disturbed, contradicted);
	return inference;
}
