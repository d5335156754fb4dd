#include "record/count/task_tracker.h"

#include <unistd.h>

#include "lib/util/array.h"
#include "record/host/perf_rings.h"

#define RING_SIZE (64 << 10)
#define NEVER UINT64_MAX

#define LOSS_LATE \
	"a task exited so soon after it or its parent started that this kernel may have removed the probes from the other"
#define LOSS_SETUID \
	"a set-user-ID program ran, and the kernel removes a task's perf events when it starts one"
#define LOSS_LOST "tasks started faster than they could be followed"

/* A disabled perf event that targets one task, and is not inherited: see the header. */
struct pin {
	uint64_t event;
	int fd;
};

/* Its times are in nanoseconds, and NEVER until they come. */
struct tracked_task {
	pid_t thread;
	uint64_t born, pinned, exited;
	bool swappable; /* its events may have been swapped with a relative's */
	GArray *pins;
};

struct task_tracker {
	struct rings *rings;
	GArray *fds;
	bool swaps; /* the kernel cannot be told not to swap events */
	GMutex lock;
	GPtrArray *tasks;
	GHashTable *latest; /* the task that last had each thread id */
	GArray *events;	    /* of uint64_t */
	const char *loss_reason;
};

/* PERF_RECORD_FORK and PERF_RECORD_EXIT. */
struct task_record {
	struct perf_event_header header;
	uint32_t process, parent_process, thread, parent_thread;
	uint64_t time;
};

static const struct perf_event_attr dummy_event = { .type = PERF_TYPE_SOFTWARE,
						    .config = PERF_COUNT_SW_DUMMY,
						    .disabled = true };

/* Reports forks and exits. A kernel that accepts PERF_SAMPLE_READ on it never swaps its events. */
static struct perf_event_attr fork_event(bool forbid_swaps)
{
	struct perf_event_attr attr = dummy_event;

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

static bool task_pin(struct tracked_task *task, uint64_t event)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT,
					.config = event,
					.disabled = true };
	struct pin pin = { event, perf_open(attr, task->thread, -1) };

	if (pin.fd >= 0)
		g_array_append_val(task->pins, pin);
	return pin.fd >= 0;
}

static void task_free(void *data)
{
	struct tracked_task *task = data;

	g_array_unref(task->pins);
	g_free(task);
}

/* Records of different CPUs come in any order, so any mention of a task at `time` adds it. */
static struct tracked_task *task_tracker_get(struct task_tracker *tracker, pid_t thread,
					     uint64_t time)
{
	struct tracked_task *task = g_hash_table_lookup(tracker->latest, GINT_TO_POINTER(thread));
	bool pinned = true;

	if (task && task->exited >= time)
		return task;
	task = g_new(struct tracked_task, 1);
	*task = (struct tracked_task){ .thread = thread,
				       .exited = NEVER,
				       .pins = array_new(struct pin) };
	g_array_set_clear_func(task->pins, pin_close);
	array_each (uint64_t, event, tracker->events)
		pinned &= task_pin(task, *event);
	task->pinned = pinned ? (uint64_t)g_get_monotonic_time() * 1000 : NEVER;
	g_ptr_array_add(tracker->tasks, task);
	g_hash_table_insert(tracker->latest, GINT_TO_POINTER(thread), task);
	return task;
}

/* The child of a task that is pinned already is never swapped with it, or with its siblings. */
static void task_tracker_note_fork(struct task_tracker *tracker, const struct task_record *fork)
{
	struct tracked_task *parent =
		task_tracker_get(tracker, (pid_t)fork->parent_thread, fork->time);
	struct tracked_task *child = task_tracker_get(tracker, (pid_t)fork->thread, fork->time);

	child->born = fork->time;
	if (tracker->swaps && parent->pinned > fork->time)
		parent->swappable = child->swappable = true;
}

/* The kernel also reports an exit when it removes the events of a task that lives on. */
static void task_tracker_note_exit(struct task_tracker *tracker, const struct task_record *exit)
{
	struct tracked_task *task = task_tracker_get(tracker, (pid_t)exit->thread, exit->time);

	task->exited = MIN(task->exited, exit->time);
	g_array_set_size(task->pins, 0);
	if (perf_can_open(dummy_event, task->thread))
		tracker->loss_reason = LOSS_SETUID;
}

static void task_tracker_take(void *context, unsigned int ring G_GNUC_UNUSED,
			      const struct perf_event_header *record)
{
	struct task_tracker *tracker = context;
	const struct task_record *task = (const void *)record;

	g_mutex_lock(&tracker->lock);
	if (record->type == PERF_RECORD_FORK)
		task_tracker_note_fork(tracker, task);
	else if (record->type == PERF_RECORD_EXIT)
		task_tracker_note_exit(tracker, task);
	g_mutex_unlock(&tracker->lock);
}

struct task_tracker *task_tracker_new(GError **error)
{
	struct task_tracker *tracker = g_new0(struct task_tracker, 1);

	g_mutex_init(&tracker->lock);
	tracker->fds = descriptors_new();
	tracker->swaps = !perf_can_open(fork_event(true), 0);
	tracker->tasks = g_ptr_array_new_with_free_func(task_free);
	tracker->latest = g_hash_table_new(NULL, NULL);
	tracker->events = array_new(uint64_t);
	tracker->rings = rings_new(&(struct ring_options){ .size = RING_SIZE,
							   .wake_at = 1,
							   .take = task_tracker_take,
							   .context = tracker,
							   .preempt_writer = tracker->swaps },
				   error);
	if (!tracker->rings)
		g_clear_pointer(&tracker, task_tracker_free);
	return tracker;
}

void task_tracker_free(struct task_tracker *tracker)
{
	if (!tracker)
		return;
	g_array_unref(tracker->fds);
	rings_free(tracker->rings);
	g_ptr_array_unref(tracker->tasks);
	g_hash_table_unref(tracker->latest);
	g_array_unref(tracker->events);
	g_mutex_clear(&tracker->lock);
	g_free(tracker);
}

bool task_tracker_adopt(struct task_tracker *tracker, pid_t thread, GError **error)
{
	g_mutex_lock(&tracker->lock);

	bool known = g_hash_table_contains(tracker->latest, GINT_TO_POINTER(thread));

	task_tracker_get(tracker, thread, 0);
	g_mutex_unlock(&tracker->lock);
	return known || rings_attach(tracker->rings, fork_event(!tracker->swaps), thread, NULL,
				     tracker->fds, error);
}

static void task_list(void *data, void *threads)
{
	const struct tracked_task *task = data;

	if (task->exited == NEVER)
		g_array_append_val((GArray *)threads, task->thread);
}

static void task_tracker_each(struct task_tracker *tracker, GFunc visit, void *context)
{
	g_mutex_lock(&tracker->lock);
	g_ptr_array_foreach(tracker->tasks, visit, context);
	g_mutex_unlock(&tracker->lock);
}

GArray *task_tracker_threads(struct task_tracker *tracker)
{
	GArray *threads = array_new(pid_t);

	rings_drain(tracker->rings);
	task_tracker_each(tracker, task_list, threads);
	return threads;
}

static void task_add_event(void *task, void *event)
{
	if (((struct tracked_task *)task)->exited == NEVER)
		task_pin(task, *(uint64_t *)event);
}

void task_tracker_pin(struct task_tracker *tracker, uint64_t event)
{
	if (!tracker->swaps)
		return;
	g_mutex_lock(&tracker->lock);
	g_array_append_val(tracker->events, event);
	g_mutex_unlock(&tracker->lock);
	task_tracker_each(tracker, task_add_event, &event);
}

static void task_remove_event(void *task, void *event)
{
	GArray *pins = ((struct tracked_task *)task)->pins;

	for (unsigned int i = pins->len; i--;)
		if (g_array_index(pins, struct pin, i).event == *(uint64_t *)event)
			g_array_remove_index_fast(pins, i);
}

void task_tracker_unpin(struct task_tracker *tracker, uint64_t event)
{
	g_mutex_lock(&tracker->lock);
	for (unsigned int i = tracker->events->len; i--;)
		if (g_array_index(tracker->events, uint64_t, i) == event)
			g_array_remove_index_fast(tracker->events, i);
	g_mutex_unlock(&tracker->lock);
	task_tracker_each(tracker, task_remove_event, &event);
}

/*
 * A task is exposed from its start until it is pinned. At `time`, the number of exposed tasks
 * changes by 1 or -1; a `change` of 0 stands for an exit.
 */
struct exposure_change {
	uint64_t time;
	int change;
};

static int exposure_change_compare(const void *one, const void *other)
{
	const struct exposure_change *a = one, *b = other;

	return COMPARE(a->time, b->time) ?: COMPARE(a->change, b->change);
}

static void task_add_exposure(void *data, void *changes)
{
	const struct tracked_task *task = data;

	if (!task->swappable)
		return;
	array_add(struct exposure_change, changes, task->born, 1);
	array_add(struct exposure_change, changes, MIN(task->pinned, task->exited), -1);
	if (task->exited != NEVER)
		array_add(struct exposure_change, changes, task->exited, 0);
}

/* Probes can be lost only if one swappable task exits while another has no pin yet. */
static bool task_tracker_was_exposed(struct task_tracker *tracker)
{
	g_autoptr(GArray) changes = array_new(struct exposure_change);
	int exposed = 0;

	task_tracker_each(tracker, task_add_exposure, changes);
	g_array_sort(changes, exposure_change_compare);
	array_each (struct exposure_change, step, changes) {
		if (!step->change && exposed > 0)
			return true;
		exposed += step->change;
	}
	return false;
}

const char *task_tracker_loss_reason(struct task_tracker *tracker)
{
	rings_drain(tracker->rings);
	if (rings_overflowed(tracker->rings))
		return LOSS_LOST;
	return task_tracker_was_exposed(tracker) ? LOSS_LATE
						 : g_atomic_pointer_get(&tracker->loss_reason);
}
