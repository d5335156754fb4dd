/*
 * Counts with perf events, which put a uprobe's breakpoint only in the tasks in scope. They also
 * do the work of histogram triggers where the kernel has none.
 */
#include <string.h>
#include <unistd.h>

#include "lib/flow/solver.h"
#include "lib/util/error.h"
#include "record/count/counter_set.h"
#include "record/count/task_tracker.h"
#include "record/host/perf_rings.h"
#include "record/host/tracefs.h"

#define RING_SIZE (512 << 10)
/* Threads that start while events are being opened are found by listing the threads again. */
#define MAX_LISTINGS 8
/* A fork in progress has copied its parent's events, and is not yet reported. */
#define FORK_TIME (20 * G_TIME_SPAN_MILLISECOND)

/* The perf events of an armed counter. The rings' reader threads write `hits` and `seen`. */
struct sampled_event {
	struct counter *counter;
	uint64_t id;	      /* of its trace event */
	unsigned int offset;  /* of the site in a sample's data */
	GHashTable *position; /* from a site to 1 + its place in the event */
	GArray *fds;
	uint64_t *hits; /* for each site */
	uint64_t seen;	/* samples read, duplicates included */
};

struct sample {
	struct perf_event_header header;
	uint32_t process, thread;
	uint64_t time;
	uint64_t source; /* the descriptor that the task's event descends from */
	uint32_t size;
	uint8_t data[]; /* the trace record, which begins with the id of its event */
};

/* The latest hit of a thread in the ring of one CPU. */
struct last_hit {
	uint32_t site;
	uint64_t time, source;
	const struct sampled_event *sampled;
};

struct perf_sampler {
	const struct scope_options *scope;
	struct rings *rings;
	struct task_tracker *tracker; /* NULL for one thread, and for the whole system */
	uint32_t own_process;	      /* whose hits do not count */
	GRWLock lock;		      /* of `events` */
	GHashTable *events;	      /* by id */
	GPtrArray *last_hits;	      /* for each ring, a table of them by thread */
};

static void sampled_event_free(void *data)
{
	struct sampled_event *sampled = data;

	g_array_unref(sampled->fds);
	g_hash_table_unref(sampled->position);
	g_free(sampled->hits);
	g_free(sampled);
}

static struct last_hit *last_hit_find(GHashTable *last_hits, uint32_t thread)
{
	struct last_hit *last_hit = g_hash_table_lookup(last_hits, GUINT_TO_POINTER(thread));

	if (!last_hit) {
		last_hit = g_new0(struct last_hit, 1);
		g_hash_table_insert(last_hits, GUINT_TO_POINTER(thread), last_hit);
	}
	return last_hit;
}

/*
 * A thread that starts while we attach can both inherit an event and be given its own. Each hit
 * then gives two samples, from different sources.
 */
static void sampled_event_count(struct sampled_event *sampled, const struct sample *sample,
				struct last_hit *last_hit, bool counts)
{
	uint32_t site;

	memcpy(&site, sample->data + sampled->offset, sizeof(site));

	guint place =
		GPOINTER_TO_UINT(g_hash_table_lookup(sampled->position, GUINT_TO_POINTER(site)));
	bool repeats = last_hit->sampled == sampled && last_hit->site == site &&
		       last_hit->source != sample->source;

	if (place && !repeats && counts) {
		__atomic_fetch_add(&sampled->hits[place - 1], 1, __ATOMIC_RELAXED);
		*last_hit = (struct last_hit){ .site = site,
					       .time = sample->time,
					       .source = sample->source,
					       .sampled = sampled };
	}
	__atomic_fetch_add(&sampled->seen, 1, __ATOMIC_RELEASE);
}

static void sampler_take(void *context, unsigned int ring, const struct perf_event_header *record)
{
	struct perf_sampler *sampler = context;
	const struct sample *sample = (const void *)record;
	uint16_t id;

	if (record->type != PERF_RECORD_SAMPLE)
		return;
	memcpy(&id, sample->data, sizeof(id));
	g_rw_lock_reader_lock(&sampler->lock);

	struct sampled_event *sampled = g_hash_table_lookup(sampler->events, GUINT_TO_POINTER(id));

	if (sampled && sampled->offset + sizeof(uint32_t) <= sample->size)
		sampled_event_count(sampled, sample,
				    last_hit_find(sampler->last_hits->pdata[ring], sample->thread),
				    sample->process != sampler->own_process);
	g_rw_lock_reader_unlock(&sampler->lock);
}

/* Lists twice, for threads that started meanwhile. */
static bool sampler_adopt_scope(struct perf_sampler *sampler, struct child *child, GError **error)
{
	for (int listing = 0; listing < 2; listing++) {
		g_autoptr(GArray) threads = scope_threads(sampler->scope, child, error);

		if (!threads)
			return false;
		array_each (pid_t, thread, threads)
			if (!task_tracker_adopt(sampler->tracker, *thread, error))
				return false;
	}
	return true;
}

static struct perf_sampler *perf_sampler_new(const struct scope_options *scope, struct child *child,
					     GError **error)
{
	struct perf_sampler *sampler = g_new0(struct perf_sampler, 1);
	struct ring_options options = { .size = RING_SIZE,
					.wake_at = RING_SIZE / 4,
					.take = sampler_take,
					.context = sampler };

	sampler->scope = scope;
	sampler->own_process = getpid();
	g_rw_lock_init(&sampler->lock);
	sampler->events = g_hash_table_new(NULL, NULL);
	sampler->last_hits = g_ptr_array_new_with_free_func((GDestroyNotify)g_hash_table_unref);
	sampler->rings = rings_new(&options, error);
	if (sampler->rings) {
		while (sampler->last_hits->len < rings_count(sampler->rings))
			g_ptr_array_add(sampler->last_hits,
					g_hash_table_new_full(NULL, NULL, NULL, g_free));
		if (scope_kind(scope) == SCOPE_THREAD || scope_kind(scope) == SCOPE_SYSTEM)
			return sampler;
		sampler->tracker = task_tracker_new(error);
		if (sampler->tracker && sampler_adopt_scope(sampler, child, error))
			return sampler;
	}
	perf_sampler_free(sampler);
	return NULL;
}

void perf_sampler_free(struct perf_sampler *sampler)
{
	if (!sampler)
		return;
	task_tracker_free(sampler->tracker);
	rings_free(sampler->rings);
	g_list_free_full(g_hash_table_get_values(sampler->events), sampled_event_free);
	g_hash_table_unref(sampler->events);
	g_rw_lock_clear(&sampler->lock);
	g_ptr_array_unref(sampler->last_hits);
	g_free(sampler);
}

static struct sampled_event *sampled_event_new(struct counter *counter, GError **error)
{
	struct event_field site;

	if (!control_find_field(counter->probes->group, counter->event->name.text,
				DEFINITION_SITE_FIELD, &site, error))
		return NULL;

	const GArray *sites = counter->event->sites;
	struct sampled_event *sampled = g_new(struct sampled_event, 1);

	*sampled = (struct sampled_event){ .counter = counter,
					   .id = site.event_id,
					   .offset = site.offset,
					   .position = g_hash_table_new(NULL, NULL),
					   .fds = descriptors_new(),
					   .hits = g_new0(uint64_t, sites->len) };
	for (unsigned int i = 0; i < sites->len; i++)
		g_hash_table_insert(sampled->position,
				    GUINT_TO_POINTER(g_array_index(sites, uint32_t, i)),
				    GUINT_TO_POINTER(i + 1));
	return sampled;
}

static bool sampled_event_attach(struct perf_sampler *sampler, struct sampled_event *sampled,
				 pid_t thread, bool at_exec, GError **error)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT,
					.config = sampled->id,
					.sample_period = 1,
					.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
						       PERF_SAMPLE_ID | PERF_SAMPLE_RAW,
					.inherit = sampler->tracker != NULL,
					.enable_on_exec = at_exec };

	return rings_attach(sampler->rings, attr, thread, sampled->counter->event->filter,
			    sampled->fds, error);
}

static bool sampled_event_attach_all(struct perf_sampler *sampler, struct sampled_event *sampled,
				     bool at_exec, GError **error)
{
	g_autoptr(GHashTable) attached = g_hash_table_new(NULL, NULL);

	for (int listing = 0; listing < MAX_LISTINGS; listing++) {
		g_autoptr(GArray) threads = task_tracker_threads(sampler->tracker);
		guint before = g_hash_table_size(attached);

		array_each (pid_t, thread, threads)
			if (g_hash_table_add(attached, GINT_TO_POINTER(*thread)) &&
			    !sampled_event_attach(sampler, sampled, *thread, at_exec, error))
				return false;
		if (listing == 0)
			task_tracker_pin(sampler->tracker, sampled->id);
		if (at_exec || g_hash_table_size(attached) == before)
			break;
		g_usleep(FORK_TIME);
	}
	return true;
}

static bool perf_counter_prepare(struct counter_set *set, GError **error)
{
	if (!set->sampler)
		set->sampler = perf_sampler_new(run_scope(set->run), run_child(set->run), error);
	return set->sampler != NULL;
}

static bool perf_counter_arm(struct counter_set *set, struct counter *counter, GError **error)
{
	const struct scope_options *scope = run_scope(set->run);
	/* What the held command does before its execve() is not counted. */
	bool at_exec = scope_kind(scope) == SCOPE_COMMAND && !run_has_started(set->run);

	if (!perf_counter_prepare(set, error))
		return false;

	struct perf_sampler *sampler = set->sampler;
	struct sampled_event *sampled = sampled_event_new(counter, error);

	if (!sampled)
		return false;
	g_rw_lock_writer_lock(&sampler->lock);
	g_hash_table_insert(sampler->events, GUINT_TO_POINTER(sampled->id), sampled);
	g_rw_lock_writer_unlock(&sampler->lock);
	counter->sampled = sampled;
	if (!sampler->tracker)
		return sampled_event_attach(sampler, sampled,
					    scope_kind(scope) == SCOPE_SYSTEM ? -1 : scope->tid,
					    false, error);
	return sampled_event_attach_all(sampler, sampled, at_exec, error);
}

static bool perf_counter_disarm(struct counter_set *set, struct counter *counter,
				GError **error G_GNUC_UNUSED)
{
	struct perf_sampler *sampler = set->sampler;
	struct sampled_event *sampled = g_steal_pointer(&counter->sampled);

	g_rw_lock_writer_lock(&sampler->lock);
	g_hash_table_remove(sampler->events, GUINT_TO_POINTER(sampled->id));
	g_rw_lock_writer_unlock(&sampler->lock);
	/* The last descriptor is slow to close, so the pins, which close under a lock, go first. */
	if (sampler->tracker)
		task_tracker_unpin(sampler->tracker, sampled->id);
	sampled_event_free(sampled);
	return true;
}

/* The kernel's own count of the samples, whether or not the rings had room. */
static uint64_t sampled_event_total(const struct sampled_event *sampled)
{
	uint64_t total = 0;

	array_each (int, fd, sampled->fds) {
		uint64_t count;

		if (read(*fd, &count, sizeof(count)) == sizeof(count))
			total += count;
	}
	return total;
}

/*
 * Uses uprobe_profile to place the samples that a full ring lost. The profile does not count
 * returns, includes processes that others trace, and on 6.1 can lose increments. So it is exact
 * only if it adds up to perf's total; but a site whose row is 0 was certainly not hit.
 */
static bool counter_place_lost_hits(struct counter *counter, uint64_t lost, uint64_t total,
				    GError **error)
{
	g_autoptr(GPtrArray) alone = g_ptr_array_new();
	unsigned int sites = counter->event->sites->len;
	uint64_t profiled = 0;

	g_ptr_array_add(alone, counter);
	if (!profile_read(alone, counter->event->user, error))
		return false;
	for (unsigned int i = 0; i < sites; i++)
		profiled += counter->profile[i].hits;

	bool profile_is_exact = profiled == total && !counter->event->filter;

	for (unsigned int i = 0; i < sites; i++) {
		if (profile_is_exact)
			counter->counts[i] = counter->profile[i];
		else if (counter->profile[i].hits || counter->event->returns)
			counter->counts[i].unattributed = lost;
	}
	counter->dropped = profile_is_exact ? 0 : lost;
	return true;
}

static bool perf_counter_read(struct counter_set *set, struct counter *counter, GError **error)
{
	struct perf_sampler *sampler = set->sampler;
	const struct sampled_event *sampled = counter->sampled;

	rings_drain(sampler->rings);

	uint64_t seen = __atomic_load_n(&sampled->seen, __ATOMIC_ACQUIRE);

	for (unsigned int i = 0; i < counter->event->sites->len; i++)
		counter->counts[i] =
			(struct site_counts){ .hits = __atomic_load_n(&sampled->hits[i],
								      __ATOMIC_RELAXED),
					      .missed = counter->profile[i].missed };
	counter->dropped = 0;
	if (!rings_overflowed(sampler->rings))
		return true;

	/* The total is read last, or samples that arrived meanwhile would hide lost ones. */
	uint64_t total = sampled_event_total(sampled), lost = count_excess(total, seen);

	return !lost || counter_place_lost_hits(counter, lost, total, error);
}

const struct counter_ops perf_counter_ops = {
	.prepare = perf_counter_prepare,
	.arm = perf_counter_arm,
	.disarm = perf_counter_disarm,
	.read = perf_counter_read,
};

static void last_hit_keep_latest(void *thread, void *last_hit, void *latest)
{
	const struct last_hit *other = g_hash_table_lookup(latest, thread);

	if (!other || other->time < ((struct last_hit *)last_hit)->time)
		g_hash_table_insert(latest, thread, last_hit);
}

static void last_hit_count(void *thread G_GNUC_UNUSED, void *last_hit, void *last_hits)
{
	((uint32_t *)last_hits)[((struct last_hit *)last_hit)->site]++;
}

void perf_sampler_count_last_hits(struct perf_sampler *sampler, uint32_t *last_hits)
{
	g_autoptr(GHashTable) latest = g_hash_table_new(NULL, NULL);

	g_rw_lock_writer_lock(&sampler->lock);
	for (unsigned int i = 0; i < sampler->last_hits->len; i++)
		g_hash_table_foreach(sampler->last_hits->pdata[i], last_hit_keep_latest, latest);
	g_hash_table_foreach(latest, last_hit_count, last_hits);
	g_rw_lock_writer_unlock(&sampler->lock);
}

const char *perf_sampler_loss_reason(struct perf_sampler *sampler)
{
	if (rings_miss_a_cpu(sampler->rings))
		return "a CPU was plugged in during the run, and perf events do not extend to it";
	return sampler->tracker ? task_tracker_loss_reason(sampler->tracker) : NULL;
}
