#include "record/count/task_tracker.h"

#include <unistd.h>

#include "lib/util/array.h"
#include "record/host/perf_rings.h"

#define RING_SIZE (64 << 10)
#define NEVER UINT64_MAX

#define LAPSE_LATE \
	"a task came and went so soon after its parent's start that this kernel may have dropped their probes"
#define LAPSE_SETUID \
	"a set-user-ID program ran, and the kernel takes a task's probes away when one starts"
#define LAPSE_LOST "tasks started faster than they could be followed"

struct pin {
	uint64_t event;
	int fd;
};

/* Its times are in nanoseconds, and NEVER until they come. */
struct member {
	pid_t thread;
	uint64_t born, pinned, exited;
	bool entangled; /* its events may have been swapped with a relative's */
	GArray *pins;
};

struct family {
	struct rings *rings;
	GArray *fds;
	bool swaps; /* the kernel cannot be told not to swap events */
	GMutex lock;
	GPtrArray *members;
	GHashTable *latest; /* the member that last had each thread id */
	GArray *events;	    /* of uint64_t */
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

/* Records of different CPUs come in any order, so any mention of a task at `time` adds it. */
static struct member *family_member(struct family *family, pid_t thread, uint64_t time)
{
	struct member *member = g_hash_table_lookup(family->latest, GINT_TO_POINTER(thread));
	bool pinned = true;

	if (member && member->exited >= time)
		return member;
	member = g_new(struct member, 1);
	*member =
		(struct member){ .thread = thread, .exited = NEVER, .pins = array_new(struct pin) };
	g_array_set_clear_func(member->pins, pin_close);
	array_each (uint64_t, event, family->events)
		pinned &= member_pin(member, *event);
	member->pinned = pinned ? (uint64_t)g_get_monotonic_time() * 1000 : NEVER;
	g_ptr_array_add(family->members, member);
	g_hash_table_insert(family->latest, GINT_TO_POINTER(thread), member);
	return member;
}

/* The child of a task that is pinned already is never swapped with it, or with its siblings. */
static void family_note_fork(struct family *family, const struct task_record *fork)
{
	struct member *parent = family_member(family, (pid_t)fork->parent_thread, fork->time);
	struct member *child = family_member(family, (pid_t)fork->thread, fork->time);

	child->born = fork->time;
	if (family->swaps && parent->pinned > fork->time)
		parent->entangled = child->entangled = true;
}

/* The kernel reports an exit for a task that it merely stops watching, too. */
static void family_note_exit(struct family *family, const struct task_record *exit)
{
	struct member *member = family_member(family, (pid_t)exit->thread, exit->time);

	member->exited = MIN(member->exited, exit->time);
	g_array_set_size(member->pins, 0);
	if (perf_can_open(idle_event, member->thread))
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
		family_note_exit(family, task);
	g_mutex_unlock(&family->lock);
}

struct family *family_new(GError **error)
{
	struct family *family = g_new0(struct family, 1);

	g_mutex_init(&family->lock);
	family->fds = descriptors_new();
	family->swaps = !perf_can_open(follower_event(true), 0);
	family->members = g_ptr_array_new_with_free_func(member_free);
	family->latest = g_hash_table_new(NULL, NULL);
	family->events = array_new(uint64_t);
	family->rings = rings_new(&(struct ring_options){ .size = RING_SIZE,
							  .wake_at = 1,
							  .take = family_take,
							  .context = family,
							  .preempt_writer = family->swaps },
				  error);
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
	g_ptr_array_unref(family->members);
	g_hash_table_unref(family->latest);
	g_array_unref(family->events);
	g_mutex_clear(&family->lock);
	g_free(family);
}

bool family_adopt(struct family *family, pid_t thread, GError **error)
{
	g_mutex_lock(&family->lock);

	bool known = g_hash_table_contains(family->latest, GINT_TO_POINTER(thread));

	family_member(family, thread, 0);
	g_mutex_unlock(&family->lock);
	return known || rings_attach(family->rings, follower_event(!family->swaps), thread, NULL,
				     family->fds, error);
}

static void member_list(void *data, void *threads)
{
	const struct member *member = data;

	if (member->exited == NEVER)
		g_array_append_val((GArray *)threads, member->thread);
}

static void family_each(struct family *family, GFunc visit, void *context)
{
	g_mutex_lock(&family->lock);
	g_ptr_array_foreach(family->members, visit, context);
	g_mutex_unlock(&family->lock);
}

GArray *family_threads(struct family *family)
{
	GArray *threads = array_new(pid_t);

	rings_drain(family->rings);
	family_each(family, member_list, threads);
	return threads;
}

static void member_add_event(void *member, void *event)
{
	if (((struct member *)member)->exited == NEVER)
		member_pin(member, *(uint64_t *)event);
}

void family_pin(struct family *family, uint64_t event)
{
	if (!family->swaps)
		return;
	g_mutex_lock(&family->lock);
	g_array_append_val(family->events, event);
	g_mutex_unlock(&family->lock);
	family_each(family, member_add_event, &event);
}

static void member_remove_event(void *member, void *event)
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
	g_mutex_unlock(&family->lock);
	family_each(family, member_remove_event, &event);
}

/* From `time` on, one more or one fewer task is exposed; or, with a `change` of 0, one exits. */
struct turn {
	uint64_t time;
	int change;
};

static int turn_compare(const void *one, const void *other)
{
	const struct turn *a = one, *b = other;

	return COMPARE(a->time, b->time) ?: COMPARE(a->change, b->change);
}

static void member_add_turns(void *data, void *turns)
{
	const struct member *member = data;

	if (!member->entangled)
		return;
	array_add(struct turn, turns, member->born, 1);
	array_add(struct turn, turns, MIN(member->pinned, member->exited), -1);
	if (member->exited != NEVER)
		array_add(struct turn, turns, member->exited, 0);
}

/* Probes can be lost only if one entangled task exits while another has no pin yet. */
static bool family_was_exposed(struct family *family)
{
	g_autoptr(GArray) turns = array_new(struct turn);
	int exposed = 0;

	family_each(family, member_add_turns, turns);
	g_array_sort(turns, turn_compare);
	array_each (struct turn, turn, turns) {
		if (!turn->change && exposed > 0)
			return true;
		exposed += turn->change;
	}
	return false;
}

const char *family_lapse(struct family *family)
{
	rings_drain(family->rings);
	if (rings_overflowed(family->rings))
		return LAPSE_LOST;
	return family_was_exposed(family) ? LAPSE_LATE : g_atomic_pointer_get(&family->lapse);
}
