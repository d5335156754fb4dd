#include "record/count_family.h"

#include <unistd.h>

#include "lib/array.h"
#include "record/count_rings.h"

#define RING_SIZE (64 << 10)

#define LAPSE_LATE \
	"a task came and went so soon after its parent's start that this kernel may have dropped their probes"
#define LAPSE_SETUID \
	"a set-user-ID program ran, and the kernel takes a task's probes away when one starts"
#define LAPSE_LOST "tasks started faster than they could be followed"

struct pin {
	uint64_t event;
	int fd;
};

struct member {
	pid_t thread;
	gint64 pinned_at; /* microseconds; G_MAXINT64 if it was gone by then */
	GArray *pins;
};

struct family {
	struct rings *rings;
	GArray *fds;
	bool swaps; /* the kernel cannot be told not to swap events */
	GMutex lock;
	GHashTable *members; /* by thread */
	GArray *events;	     /* of uint64_t */
	const char *lapse;
};

/* PERF_RECORD_FORK and PERF_RECORD_EXIT. */
struct task_record {
	struct perf_event_header header;
	uint32_t process, parent_process, thread, parent_thread;
	uint64_t time;
};

static const struct perf_event_attr idle_event = { .type = PERF_TYPE_SOFTWARE,
						   .config = PERF_COUNT_SW_DUMMY,
						   .disabled = true };

/* Kernels that take an inherited event which reads counts never swap it. */
static struct perf_event_attr follower_event(bool forbid_swaps)
{
	struct perf_event_attr attr = idle_event;

	attr.inherit = true;
	attr.task = true;
	attr.sample_type = forbid_swaps ? PERF_SAMPLE_READ | PERF_SAMPLE_TID : 0;
	return attr;
}

static bool perf_can_open(struct perf_event_attr attr, pid_t task)
{
	int fd = perf_open(attr, task, -1);

	return fd >= 0 && close(fd) == 0;
}

static void pin_close(void *pin)
{
	close(((struct pin *)pin)->fd);
}

static bool member_pin(struct member *member, uint64_t event)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT,
					.config = event,
					.disabled = true };
	struct pin pin = { event, perf_open(attr, member->thread, -1) };

	if (pin.fd >= 0)
		g_array_append_val(member->pins, pin);
	return pin.fd >= 0;
}

static void member_free(void *data)
{
	struct member *member = data;

	g_array_unref(member->pins);
	g_free(member);
}

static struct member *family_member(struct family *family, pid_t thread)
{
	struct member *member = g_hash_table_lookup(family->members, GINT_TO_POINTER(thread));
	bool pinned = true;

	if (member)
		return member;
	member = g_new(struct member, 1);
	*member = (struct member){ .thread = thread, .pins = array_new(struct pin) };
	g_array_set_clear_func(member->pins, pin_close);
	array_each (uint64_t, event, family->events)
		pinned &= member_pin(member, *event);
	member->pinned_at = pinned ? g_get_monotonic_time() : G_MAXINT64;
	g_hash_table_insert(family->members, GINT_TO_POINTER(thread), member);
	return member;
}

/* The child of a pinned task is never swapped with it. Once both are pinned, no swap can harm. */
static void family_note_fork(struct family *family, const struct task_record *fork)
{
	const struct member *parent = family_member(family, (pid_t)fork->parent_thread);
	const struct member *child = family_member(family, (pid_t)fork->thread);

	if (family->swaps && parent->pinned_at > (gint64)(fork->time / 1000) &&
	    MAX(parent->pinned_at, child->pinned_at) == G_MAXINT64)
		family->lapse = LAPSE_LATE;
}

/* The kernel reports an exit for a task that it merely stops watching, too. */
static void family_note_exit(struct family *family, pid_t thread)
{
	g_hash_table_remove(family->members, GINT_TO_POINTER(thread));
	if (perf_can_open(idle_event, thread))
		family->lapse = LAPSE_SETUID;
}

static void family_take(void *context, unsigned int ring G_GNUC_UNUSED,
			const struct perf_event_header *record)
{
	struct family *family = context;
	const struct task_record *task = (const void *)record;

	g_mutex_lock(&family->lock);
	if (record->type == PERF_RECORD_FORK)
		family_note_fork(family, task);
	else if (record->type == PERF_RECORD_EXIT)
		family_note_exit(family, (pid_t)task->thread);
	else if (record->type == PERF_RECORD_LOST && family->swaps)
		family->lapse = LAPSE_LOST;
	g_mutex_unlock(&family->lock);
}

struct family *family_new(GError **error)
{
	struct family *family = g_new0(struct family, 1);
	struct ring_options options = { RING_SIZE, 1, family_take, family };

	g_mutex_init(&family->lock);
	family->fds = descriptors_new();
	family->swaps = !perf_can_open(follower_event(true), 0);
	family->members = g_hash_table_new_full(NULL, NULL, NULL, member_free);
	family->events = array_new(uint64_t);
	family->rings = rings_new(&options, error);
	if (!family->rings)
		g_clear_pointer(&family, family_free);
	return family;
}

void family_free(struct family *family)
{
	if (!family)
		return;
	g_array_unref(family->fds);
	rings_free(family->rings);
	g_hash_table_unref(family->members);
	g_array_unref(family->events);
	g_mutex_clear(&family->lock);
	g_free(family);
}

bool family_adopt(struct family *family, pid_t thread, GError **error)
{
	g_mutex_lock(&family->lock);

	bool known = g_hash_table_contains(family->members, GINT_TO_POINTER(thread));

	family_member(family, thread);
	g_mutex_unlock(&family->lock);
	return known || rings_attach(family->rings, follower_event(!family->swaps), thread, NULL,
				     family->fds, error);
}

GArray *family_threads(struct family *family)
{
	GArray *threads = array_new(pid_t);
	GHashTableIter iterator;
	struct member *member;

	rings_drain(family->rings);
	g_mutex_lock(&family->lock);
	g_hash_table_iter_init(&iterator, family->members);
	while (g_hash_table_iter_next(&iterator, NULL, (void **)&member))
		g_array_append_val(threads, member->thread);
	g_mutex_unlock(&family->lock);
	return threads;
}

static void member_add_event(void *thread G_GNUC_UNUSED, void *member, void *event)
{
	member_pin(member, *(uint64_t *)event);
}

void family_pin(struct family *family, uint64_t event)
{
	if (!family->swaps)
		return;
	g_mutex_lock(&family->lock);
	g_array_append_val(family->events, event);
	g_hash_table_foreach(family->members, member_add_event, &event);
	g_mutex_unlock(&family->lock);
}

static void member_remove_event(void *thread G_GNUC_UNUSED, void *member, void *event)
{
	GArray *pins = ((struct member *)member)->pins;

	for (unsigned int i = pins->len; i--;)
		if (g_array_index(pins, struct pin, i).event == *(uint64_t *)event)
			g_array_remove_index_fast(pins, i);
}

void family_unpin(struct family *family, uint64_t event)
{
	g_mutex_lock(&family->lock);
	for (unsigned int i = family->events->len; i--;)
		if (g_array_index(family->events, uint64_t, i) == event)
			g_array_remove_index_fast(family->events, i);
	g_hash_table_foreach(family->members, member_remove_event, &event);
	g_mutex_unlock(&family->lock);
}

const char *family_lapse(struct family *family)
{
	rings_drain(family->rings);

	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&family->lock);

	return family->lapse;
}
