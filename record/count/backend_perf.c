/* METER_PERF: uprobes that are armed in the tasks in scope alone. */
#include <string.h>
#include <unistd.h>

#include "lib/flow/solver.h"
#include "lib/util/error.h"
#include "record/count/counter.h"
#include "record/count/task_tracker.h"
#include "record/host/perf_rings.h"
#include "record/host/tracefs.h"

#define RING_SIZE (512 << 10)
#define MAX_LISTINGS 8
/* A fork in progress has copied its parent's events, and is not yet reported. */
#define FORK_TIME (20 * G_TIME_SPAN_MILLISECOND)

/* An armed gauge. Its counts are written by the rings' threads. */
struct tap {
	struct gauge *gauge;
	uint64_t id;	      /* of its trace event */
	unsigned int offset;  /* of the site in a sample's data */
	GHashTable *position; /* from a site to 1 + its place in the event */
	GArray *fds;
	uint64_t *tally, seen;
};

struct sample {
	struct perf_event_header header;
	uint32_t process, thread;
	uint64_t time;
	uint64_t source; /* the descriptor that the task's event descends from */
	uint32_t size;
	uint8_t data[]; /* the trace record, which begins with the id of its event */
};

/* The latest hit of a thread that was tallied on a CPU. */
struct trail {
	uint32_t thread, site;
	uint64_t time, source;
	const struct tap *tap;
};

struct sampler {
	const struct scope_options *scope;
	struct rings *rings;
	struct family *family; /* NULL for one thread */
	GRWLock lock;	       /* of `taps` */
	GHashTable *taps;      /* by id */
	GPtrArray *trails;     /* for each ring, a table of them by thread */
};

static void tap_free(void *data)
{
	struct tap *tap = data;

	g_array_unref(tap->fds);
	g_hash_table_unref(tap->position);
	g_free(tap->tally);
	g_free(tap);
}

static struct trail *trail_find(GHashTable *trails, uint32_t thread)
{
	struct trail *trail = g_hash_table_lookup(trails, GUINT_TO_POINTER(thread));

	if (!trail) {
		trail = g_new0(struct trail, 1);
		g_hash_table_insert(trails, GUINT_TO_POINTER(thread), trail);
	}
	return trail;
}

/* A thread that starts while we attach can inherit an event and be given it too. */
static void tap_tally(struct tap *tap, const struct sample *sample, struct trail *trail)
{
	uint32_t site;

	memcpy(&site, sample->data + tap->offset, sizeof(site));

	guint place = GPOINTER_TO_UINT(g_hash_table_lookup(tap->position, GUINT_TO_POINTER(site)));
	bool repeats = trail->tap == tap && trail->site == site && trail->source != sample->source;

	if (place && !repeats) {
		__atomic_fetch_add(&tap->tally[place - 1], 1, __ATOMIC_RELAXED);
		*trail = (struct trail){ sample->thread, site, sample->time, sample->source, tap };
	}
	__atomic_fetch_add(&tap->seen, 1, __ATOMIC_RELEASE);
}

static void sampler_take(void *context, unsigned int ring, const struct perf_event_header *record)
{
	struct sampler *sampler = context;
	const struct sample *sample = (const void *)record;
	uint16_t id;

	if (record->type != PERF_RECORD_SAMPLE)
		return;
	memcpy(&id, sample->data, sizeof(id));
	g_rw_lock_reader_lock(&sampler->lock);

	struct tap *tap = g_hash_table_lookup(sampler->taps, GUINT_TO_POINTER(id));

	if (tap && tap->offset + sizeof(uint32_t) <= sample->size)
		tap_tally(tap, sample, trail_find(sampler->trails->pdata[ring], sample->thread));
	g_rw_lock_reader_unlock(&sampler->lock);
}

/* Lists twice, for threads that started meanwhile. */
static bool sampler_adopt_scope(struct sampler *sampler, struct child *child, GError **error)
{
	for (int listing = 0; listing < 2; listing++) {
		g_autoptr(GArray) threads = scope_threads(sampler->scope, child, error);

		if (!threads)
			return false;
		array_each (pid_t, thread, threads)
			if (!family_adopt(sampler->family, *thread, error))
				return false;
	}
	return true;
}

struct sampler *sampler_new(const struct scope_options *scope, struct child *child, GError **error)
{
	struct sampler *sampler = g_new0(struct sampler, 1);
	struct ring_options options = { .size = RING_SIZE,
					.wake_at = RING_SIZE / 4,
					.take = sampler_take,
					.context = sampler };

	sampler->scope = scope;
	g_rw_lock_init(&sampler->lock);
	sampler->taps = g_hash_table_new(NULL, NULL);
	sampler->trails = g_ptr_array_new_with_free_func((GDestroyNotify)g_hash_table_unref);
	sampler->rings = rings_new(&options, error);
	if (sampler->rings) {
		while (sampler->trails->len < rings_count(sampler->rings))
			g_ptr_array_add(sampler->trails,
					g_hash_table_new_full(NULL, NULL, NULL, g_free));
		if (scope_kind(scope) == SCOPE_THREAD)
			return sampler;
		sampler->family = family_new(error);
		if (sampler->family && sampler_adopt_scope(sampler, child, error))
			return sampler;
	}
	sampler_free(sampler);
	return NULL;
}

void sampler_free(struct sampler *sampler)
{
	if (!sampler)
		return;
	family_free(sampler->family);
	rings_free(sampler->rings);
	g_list_free_full(g_hash_table_get_values(sampler->taps), tap_free);
	g_hash_table_unref(sampler->taps);
	g_rw_lock_clear(&sampler->lock);
	g_ptr_array_unref(sampler->trails);
	g_free(sampler);
}

static struct tap *tap_new(struct gauge *gauge, GError **error)
{
	static const char id_label[] = "\nID: ",
			  site_label[] = " " DEFINITION_SITE_FIELD ";\toffset:";
	g_autofree char *file =
		g_strdup_printf("events/%s/%s/format", gauge->group, gauge->event->name.text);
	g_autofree char *format = control_read(NULL, file, error);

	if (!format)
		return NULL;

	const char *id = strstr(format, id_label), *site = strstr(format, site_label);

	if (!id || !site) {
		(void)fail(error, "cannot understand the kernel's %s", file);
		return NULL;
	}

	const GArray *sites = gauge->event->sites;
	struct tap *tap = g_new(struct tap, 1);

	*tap = (struct tap){ .gauge = gauge,
			     .id = g_ascii_strtoull(id + strlen(id_label), NULL, 10),
			     .offset = g_ascii_strtoull(site + strlen(site_label), NULL, 10),
			     .position = g_hash_table_new(NULL, NULL),
			     .fds = descriptors_new(),
			     .tally = g_new0(uint64_t, sites->len) };
	for (unsigned int i = 0; i < sites->len; i++)
		g_hash_table_insert(tap->position,
				    GUINT_TO_POINTER(g_array_index(sites, uint32_t, i)),
				    GUINT_TO_POINTER(i + 1));
	return tap;
}

static bool tap_attach(struct sampler *sampler, struct tap *tap, pid_t thread, bool at_exec,
		       GError **error)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT,
					.config = tap->id,
					.sample_period = 1,
					.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
						       PERF_SAMPLE_ID | PERF_SAMPLE_RAW,
					.inherit = sampler->family != NULL,
					.enable_on_exec = at_exec };

	return rings_attach(sampler->rings, attr, thread, tap->gauge->event->filter, tap->fds,
			    error);
}

static bool tap_attach_family(struct sampler *sampler, struct tap *tap, bool at_exec,
			      GError **error)
{
	g_autoptr(GHashTable) attached = g_hash_table_new(NULL, NULL);

	for (int listing = 0; listing < MAX_LISTINGS; listing++) {
		g_autoptr(GArray) threads = family_threads(sampler->family);
		guint before = g_hash_table_size(attached);

		array_each (pid_t, thread, threads)
			if (g_hash_table_add(attached, GINT_TO_POINTER(*thread)) &&
			    !tap_attach(sampler, tap, *thread, at_exec, error))
				return false;
		if (listing == 0)
			family_pin(sampler->family, tap->id);
		if (at_exec || g_hash_table_size(attached) == before)
			break;
		g_usleep(FORK_TIME);
	}
	return true;
}

bool sampler_arm(struct sampler *sampler, struct gauge *gauge, bool at_exec, GError **error)
{
	struct tap *tap = tap_new(gauge, error);

	if (!tap)
		return false;
	g_rw_lock_writer_lock(&sampler->lock);
	g_hash_table_insert(sampler->taps, GUINT_TO_POINTER(tap->id), tap);
	g_rw_lock_writer_unlock(&sampler->lock);
	gauge->tap = tap;
	if (!sampler->family)
		return tap_attach(sampler, tap, sampler->scope->tid, false, error);
	return tap_attach_family(sampler, tap, at_exec, error);
}

void sampler_disarm(struct sampler *sampler, struct gauge *gauge)
{
	struct tap *tap = g_steal_pointer(&gauge->tap);

	g_rw_lock_writer_lock(&sampler->lock);
	g_hash_table_remove(sampler->taps, GUINT_TO_POINTER(tap->id));
	g_rw_lock_writer_unlock(&sampler->lock);
	/*
	 * The last descriptor takes long to close, and must not be one that is closed under a lock.
	 */
	if (sampler->family)
		family_unpin(sampler->family, tap->id);
	tap_free(tap);
}

/* The kernel's own count of the samples, whether or not the rings had room. */
static uint64_t tap_total(const struct tap *tap)
{
	uint64_t total = 0;

	array_each (int, fd, tap->fds) {
		uint64_t count;

		if (read(*fd, &count, sizeof(count)) == sizeof(count))
			total += count;
	}
	return total;
}

/* uprobe_profile does not count returns. It can be too high or too low, but not 0 after a hit. */
static bool gauge_make_up_for(struct gauge *gauge, uint64_t lost, uint64_t total, GError **error)
{
	g_autoptr(GPtrArray) alone = g_ptr_array_new();
	unsigned int sites = gauge->event->sites->len;
	uint64_t profiled = 0;

	g_ptr_array_add(alone, gauge);
	if (!profile_read(alone, true, error))
		return false;
	for (unsigned int i = 0; i < sites; i++)
		profiled += gauge->profile[i].hits;

	bool profile_is_exact = profiled == total && !gauge->event->filter;

	for (unsigned int i = 0; i < sites; i++) {
		if (profile_is_exact)
			gauge->shown[i] = gauge->profile[i];
		else if (gauge->profile[i].hits || gauge->event->returns)
			gauge->shown[i].unattributed = lost;
	}
	gauge->dropped = profile_is_exact ? 0 : lost;
	return true;
}

bool sampler_read(struct sampler *sampler, struct gauge *gauge, GError **error)
{
	const struct tap *tap = gauge->tap;

	rings_drain(sampler->rings);

	uint64_t seen = __atomic_load_n(&tap->seen, __ATOMIC_ACQUIRE);

	for (unsigned int i = 0; i < gauge->event->sites->len; i++)
		gauge->shown[i] =
			(struct ticks){ .hits = __atomic_load_n(&tap->tally[i], __ATOMIC_RELAXED) };
	gauge->dropped = 0;
	if (!rings_overflowed(sampler->rings))
		return true;

	/* The total is read last, or samples that arrived meanwhile would hide lost ones. */
	uint64_t total = tap_total(tap), lost = count_excess(total, seen);

	return !lost || gauge_make_up_for(gauge, lost, total, error);
}

static void trail_keep_latest(void *thread, void *trail, void *latest)
{
	const struct trail *other = g_hash_table_lookup(latest, thread);

	if (!other || other->time < ((struct trail *)trail)->time)
		g_hash_table_insert(latest, thread, trail);
}

static void trail_count(void *thread G_GNUC_UNUSED, void *trail, void *last_hits)
{
	((uint32_t *)last_hits)[((struct trail *)trail)->site]++;
}

void sampler_count_last_hits(struct sampler *sampler, uint32_t *last_hits)
{
	g_autoptr(GHashTable) latest = g_hash_table_new(NULL, NULL);

	g_rw_lock_writer_lock(&sampler->lock);
	for (unsigned int i = 0; i < sampler->trails->len; i++)
		g_hash_table_foreach(sampler->trails->pdata[i], trail_keep_latest, latest);
	g_hash_table_foreach(latest, trail_count, last_hits);
	g_rw_lock_writer_unlock(&sampler->lock);
}

const char *sampler_lapse(struct sampler *sampler)
{
	if (sampler && rings_miss_a_cpu(sampler->rings))
		return "a CPU was plugged in during the run, and perf events do not extend to it";
	return sampler && sampler->family ? family_lapse(sampler->family) : NULL;
}
