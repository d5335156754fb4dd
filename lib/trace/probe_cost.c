#include "lib/trace/probe_cost.h"

#include "lib/util/error.h"

/* A histogram has 16 buckets for each power of two, so a quantile is right to 3%. */
#define SUB_BITS 4
#define BUCKETS (64 << SUB_BITS)
/* Tasks that share a slot only lose some samples. */
#define TASK_SLOTS 256
/* An unoptimised kprobe, or a uprobe that is stepped, costs up to this many times a cheap one. */
#define PROBE_COST_RANGE 10
/* A site's fastest time says what its probe costs once it has had this many. */
#define SITE_SAMPLES 4
#define NO_CALL_NOISE_FACTOR 5

struct site_samples {
	uint64_t count, least;
};

struct cost_samples {
	uint64_t histogram[BUCKETS];
	uint64_t count;
	uint64_t least_gap; /* between any two hits of a task, or 0 */
	GHashTable *sites;  /* from struct map_site to struct site_samples */
	struct probe_overhead overhead;
	uint64_t hits, hits_at_estimate;
};

struct latest_hit {
	gint64 task;
	const struct map_site *site;
	uint64_t time, era, frame;
	bool is_brief; /* its next hit follows without a call */
};

struct probe_cost {
	struct cost_samples kinds[2]; /* by whether they are of a program */
	struct latest_hit latest[TASK_SLOTS];
};

struct probe_cost *probe_cost_new(void)
{
	struct probe_cost *cost = g_new0(struct probe_cost, 1);

	for (size_t i = 0; i < G_N_ELEMENTS(cost->kinds); i++)
		cost->kinds[i].sites = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return cost;
}

void probe_cost_free(struct probe_cost *cost)
{
	if (!cost)
		return;
	for (size_t i = 0; i < G_N_ELEMENTS(cost->kinds); i++)
		g_hash_table_unref(cost->kinds[i].sites);
	g_free(cost);
}

static unsigned int bucket_of(uint64_t time)
{
	unsigned int shift = MAX(64 - __builtin_clzll(time | 1), SUB_BITS + 1) - (SUB_BITS + 1);

	return (shift << SUB_BITS) + (unsigned int)(time >> shift);
}

static uint64_t bucket_middle(unsigned int bucket)
{
	unsigned int shift = MAX(bucket >> SUB_BITS, 1) - 1;

	return ((uint64_t)(bucket - (shift << SUB_BITS)) << shift) + (1ULL << shift) / 2;
}

static void samples_add(struct cost_samples *samples, const struct map_site *site, uint64_t time)
{
	struct site_samples *own = g_hash_table_lookup(samples->sites, site);

	if (!own) {
		own = g_new(struct site_samples, 1);
		*own = (struct site_samples){ .least = time };
		g_hash_table_insert(samples->sites, (void *)site, own);
	}
	own->count++;
	own->least = MIN(own->least, time);
	samples->histogram[bucket_of(time)]++;
	samples->count++;
}

/* Whether nothing but the code of one function ran between the two hits. */
static bool hits_are_adjacent(const struct latest_hit *latest, const struct reading *reading)
{
	const struct map_site *site = map_site(reading->map, reading->hit.site);

	return latest->is_brief && latest->era == reading->extension->era &&
	       site->kind == SITE_BLOCK && latest->frame == reading->extension->frame;
}

void probe_cost_add(struct probe_cost *cost, const struct reading *reading)
{
	const struct path_extension *path = reading->extension;
	const struct map_site *site = map_site(reading->map, reading->hit.site);
	struct cost_samples *samples =
		&cost->kinds[map_site_object(reading->map, site)->kind == OBJECT_USER];
	gint64 task = hit_task_key(&reading->hit);
	struct latest_hit *latest = &cost->latest[(uint64_t)task % TASK_SLOTS];

	samples->hits++;
	if (latest->site && latest->task == task && reading->hit.time > latest->time) {
		uint64_t gap = reading->hit.time - latest->time;

		samples->least_gap = MIN(samples->least_gap ?: gap, gap);
		if (hits_are_adjacent(latest, reading))
			samples_add(samples, latest->site, gap);
	}
	*latest = (struct latest_hit){ .task = task,
				       .site = site,
				       .time = reading->hit.time,
				       .era = path->era,
				       .frame = path->frame,
				       .is_brief =
					       path->count && !path->may_call && !path->may_leave };
}

static uint64_t samples_percentile(const struct cost_samples *samples, unsigned int percent)
{
	uint64_t rank = (samples->count - 1) * percent / 100, seen = 0;
	unsigned int bucket = 0;

	while ((seen += samples->histogram[bucket]) <= rank)
		bucket++;
	return bucket_middle(bucket);
}

/* What the most costly probe takes at least. A site far above the median is slow code. */
static uint64_t samples_costliest_site(const struct cost_samples *samples, uint64_t median)
{
	const struct site_samples *site;
	GHashTableIter iterator;
	uint64_t most = 0;

	g_hash_table_iter_init(&iterator, samples->sites);
	while (g_hash_table_iter_next(&iterator, NULL, (void **)&site))
		if (site->count >= SITE_SAMPLES && site->least / PROBE_COST_RANGE <= median)
			most = MAX(most, site->least);
	return most;
}

static struct probe_overhead samples_estimate(const struct cost_samples *samples)
{
	/* Then any gap may be all overhead, which the least of them bounds. */
	if (!samples->count)
		return (struct probe_overhead){ .noise_per_hit = 2 * samples->least_gap };

	uint64_t median = samples_percentile(samples, 50);
	uint64_t high =
		MAX(samples_percentile(samples, 90), 2 * samples_costliest_site(samples, median));

	return (struct probe_overhead){ .samples = samples->count,
					.per_hit = median,
					.noise_per_hit = MAX(high, 2 * median) - median,
					.noise = 2 * samples_percentile(samples, 99) };
}

const struct probe_overhead *probe_cost_overhead(struct probe_cost *cost, bool user)
{
	struct cost_samples *samples = &cost->kinds[user];

	/* A live stream asks after every call, and the estimate moves slowly. */
	if (samples->hits - samples->hits_at_estimate > samples->hits_at_estimate / 16) {
		samples->overhead = samples_estimate(samples);
		samples->hits_at_estimate = samples->hits;
	}
	return &samples->overhead;
}

struct net_time probe_cost_subtract(struct probe_cost *cost, const struct task_clock *spent,
				    bool calls)
{
	const uint32_t hits[] = { spent->kernel_hits, spent->user_hits };
	uint64_t off_cpu = MIN(spent->asleep + spent->preempted, spent->time);
	uint64_t running = spent->time - off_cpu, overhead = 0, noise = 0;

	for (size_t user = 0; user < G_N_ELEMENTS(hits); user++) {
		const struct probe_overhead *kind = probe_cost_overhead(cost, user);

		overhead += hits[user] * kind->per_hit;
		noise += hits[user] * kind->noise_per_hit;
		if (hits[user])
			noise += kind->noise * (calls ? 1 : NO_CALL_NOISE_FACTOR);
	}
	running -= MIN(running, overhead);
	return (struct net_time){ .elapsed = running + off_cpu,
				  .total = (running > noise ? running : 0) + off_cpu,
				  .asleep = MIN(spent->asleep, off_cpu),
				  .measurable = running > noise || spent->asleep };
}

static const struct {
	const char *name;
	uint64_t nanoseconds;
} units[] = { { "s", 1000000000 }, { "ms", 1000000 }, { "us", 1000 }, { "ns", 1 } };

void duration_format(GString *out, uint64_t nanoseconds)
{
	size_t unit = 0;

	while (unit + 1 < G_N_ELEMENTS(units) && nanoseconds < units[unit].nanoseconds)
		unit++;

	double amount = (double)nanoseconds / (double)units[unit].nanoseconds;
	int decimals = amount >= 99.95 || units[unit].nanoseconds == 1 ? 0
		       : amount >= 9.995			       ? 1
								       : 2;

	g_string_append_printf(out, "%.*f %s", decimals, amount, units[unit].name);
}

bool duration_parse(const char *text, uint64_t *nanoseconds, GError **error)
{
	char *end;
	double amount = g_ascii_strtod(text, &end);
	const char *name = g_str_equal(end, "µs") ? "us" : end;

	for (size_t i = 0; i < G_N_ELEMENTS(units) && end != text; i++) {
		double scaled = amount * (double)units[i].nanoseconds;

		if (g_str_equal(name, units[i].name) && scaled >= 0 && scaled < (double)INT64_MAX) {
			*nanoseconds = (uint64_t)scaled;
			return true;
		}
	}
	return fail_usage(error, "'%s' is not a time with a unit, such as 200us, 50ms or 2s", text);
}
