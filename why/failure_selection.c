#include "why/failure_selection.h"

#define MAX_CHOSEN 64

static bool filter_selects(const struct failure_filter *filter)
{
	return filter->errors || filter->syscalls || filter->like;
}

bool failure_is_wanted(const struct failure *failure, const struct failure_filter *filter)
{
	if (filter->prefer_probed && !failure->ran_probes)
		return false;
	return filter_selects(filter) || failure->weight >= WEIGHT_LOOKUP;
}

typedef bool failure_test(const struct failure *failure);

static bool is_probed(const struct failure *failure)
{
	return failure->ran_probes;
}

static bool has_weight(const struct failure *failure)
{
	return failure->weight > WEIGHT_NOISE;
}

static bool has_rank(const struct failure *failure)
{
	return failure->rank > WEIGHT_NOISE;
}

static bool is_serious(const struct failure *failure)
{
	return failure->rank >= WEIGHT_LOOKUP || failure->reported;
}

static bool is_not_recovered(const struct failure *failure)
{
	return !failure->recovered;
}

static bool is_notable(const struct failure *failure)
{
	return failure->rank == WEIGHT_NOTABLE;
}

static bool is_reported(const struct failure *failure)
{
	return failure->reported;
}

static bool was_shown(const struct failure *failure)
{
	return failure->reported && !failure->silenced;
}

static bool is_not_silenced(const struct failure *failure)
{
	return !failure->silenced;
}

static struct failure *latest_such(const GPtrArray *candidates, failure_test *test)
{
	for (guint i = candidates->len; i-- > 0;)
		if (test(candidates->pdata[i]))
			return candidates->pdata[i];
	return NULL;
}

/* Keeps the candidates that pass the test. If none does, it keeps all, unless `must` is set. */
static void candidates_narrow(GPtrArray *candidates, failure_test *test, bool must)
{
	if (!must && !latest_such(candidates, test))
		return;
	for (guint i = candidates->len; i-- > 0;)
		if (!test(candidates->pdata[i]))
			g_ptr_array_remove_index(candidates, i);
}

/*
 * Keeps the last notable failure and the last reported one. It also keeps the very last, unless a
 * reported failure is the later of those two.
 */
static void candidates_keep_last(GPtrArray *candidates)
{
	const struct failure *notable = latest_such(candidates, is_notable);
	const struct failure *reported = latest_such(candidates, is_reported);
	const struct failure *last = latest_such(candidates, has_rank);

	if (reported && (!notable || reported->time >= notable->time))
		last = NULL;
	for (guint i = candidates->len; i-- > 0;)
		if (candidates->pdata[i] != notable && candidates->pdata[i] != reported &&
		    candidates->pdata[i] != last)
			g_ptr_array_remove_index(candidates, i);
}

/* Drops the failures of lowest weight first, and among them the oldest. */
static void candidates_limit(GPtrArray *candidates)
{
	for (enum weight weight = 0; weight < WEIGHTS; weight++)
		for (guint i = 0; i < candidates->len && candidates->len > MAX_CHOSEN;)
			if (((struct failure *)candidates->pdata[i])->weight == weight)
				g_ptr_array_remove_index(candidates, i);
			else
				i++;
}

GPtrArray *failures_select(const struct failures *failures, bool command_failed)
{
	GPtrArray *candidates = g_ptr_array_new();

	g_ptr_array_extend(candidates, failures->kept, NULL, NULL);
	if (failures->filter->prefer_probed)
		candidates_narrow(candidates, is_probed, false);
	if (filter_selects(failures->filter)) {
		candidates_narrow(candidates, has_weight, false);
		candidates_limit(candidates);
		return candidates;
	}
	candidates_narrow(candidates, has_rank, true);
	candidates_narrow(candidates, is_serious, !command_failed);
	candidates_narrow(candidates, is_not_recovered, false);
	/* A script throws away the complaints of the commands that it expects to fail. */
	if (latest_such(candidates, was_shown))
		candidates_narrow(candidates, is_not_silenced, true);
	candidates_keep_last(candidates);
	return candidates;
}
