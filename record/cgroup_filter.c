#include "record/cgroup_filter.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "lib/util/error.h"
#include "record/host/cgroup.h"
#include "record/host/tracefs.h"

#define TRACED "set_event_pid"
#define UNTRACED "set_event_notrace_pid"

/* clone3() can start a task in a group, and inotify does not tell of that. */
#define SCAN_PERIOD (100 * G_TIME_SPAN_MILLISECOND)
/* For a group so large that listing it is slow, the pause is this many times as long. */
#define SCAN_PAUSE_FACTOR 20
#define PF_EXITING 0x4

struct filtered_instance {
	char *name;
	char *excluded; /* what UNTRACED holds besides the tasks that have left */
};

struct cgroup_filter {
	struct session *session;
	char *directory;
	int inotify;
	GArray *instances;
	GHashTable *departed;
	gint64 next_scan;
	bool has_arrivals, has_departures;
};

struct cgroup_filter *cgroup_filter_new(struct session *session, const char *path, GError **error)
{
	char *directory = cgroup_directory(path, error);

	if (!directory)
		return NULL;

	struct cgroup_filter *filter = g_new(struct cgroup_filter, 1);

	*filter = (struct cgroup_filter){ .session = session,
					  .directory = directory,
					  .inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
					  .instances = array_new(struct filtered_instance),
					  .departed = g_hash_table_new(NULL, NULL) };
	return filter;
}

void cgroup_filter_free(struct cgroup_filter *filter)
{
	if (!filter)
		return;
	array_each (struct filtered_instance, instance, filter->instances) {
		g_free(instance->name);
		g_free(instance->excluded);
	}
	g_array_unref(filter->instances);
	g_hash_table_unref(filter->departed);
	if (filter->inotify >= 0)
		close(filter->inotify);
	g_free(filter->directory);
	g_free(filter);
}

int cgroup_filter_descriptor(const struct cgroup_filter *filter)
{
	return filter->inotify;
}

/* An empty list would let every task through, so we are always on it, and always excluded. */
bool cgroup_filter_add_instance(struct cgroup_filter *filter, const char *instance, GError **error)
{
	g_autofree char *self = g_strdup_printf("%d", getpid());
	char *excluded = NULL;

	if (!control_write(instance, "options/event-fork", "1", error) ||
	    !control_append(instance, UNTRACED, self, error) ||
	    !control_write(instance, TRACED, self, error) ||
	    !(excluded = control_read(instance, UNTRACED, error)))
		return false;
	array_add(struct filtered_instance, filter->instances, g_strdup(instance), excluded);
	return true;
}

static GHashTable *pids_read(const char *instance)
{
	g_autofree char *text = control_read(instance, TRACED, NULL);
	GHashTable *pids = g_hash_table_new(NULL, NULL);

	for (char *rest = text, *row; (row = strsep(&rest, "\n")) && *row;)
		g_hash_table_add(pids, GINT_TO_POINTER(strtol(row, NULL, 10)));
	return pids;
}

/* The members of `pids` that are in neither of the others, which may be NULL. */
static GString *pids_format(GHashTable *pids, GHashTable *but, GHashTable *nor)
{
	GString *text = g_string_new(NULL);
	GHashTableIter iterator;
	void *pid;

	for (g_hash_table_iter_init(&iterator, pids);
	     g_hash_table_iter_next(&iterator, &pid, NULL);)
		if (!(but && g_hash_table_contains(but, pid)) &&
		    !(nor && g_hash_table_contains(nor, pid)))
			g_string_append_printf(text, "%d ", GPOINTER_TO_INT(pid));
	return text;
}

/* A task leaves its group as it exits, and should be traced to its end. */
static bool task_lives_on(pid_t task)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/stat", task);
	g_autofree char *stat = NULL;
	unsigned int flags;

	return g_file_get_contents(path, &stat, NULL, NULL) && strrchr(stat, ')') &&
	       sscanf(strrchr(stat, ')'), ") %*c %*d %*d %*d %*d %*d %u", &flags) == 1 &&
	       !(flags & PF_EXITING);
}

/* A PID cannot be taken off the list without emptying that, which would trace everyone. */
static void filter_exclude_departed(struct cgroup_filter *filter, GHashTable *listed,
				    GHashTable *members)
{
	g_autoptr(GHashTable) earlier = filter->departed;
	GHashTableIter iterator;
	void *pid;

	filter->departed = g_hash_table_new(NULL, NULL);
	for (g_hash_table_iter_init(&iterator, listed);
	     g_hash_table_iter_next(&iterator, &pid, NULL);)
		if (!g_hash_table_contains(members, pid) && GPOINTER_TO_INT(pid) != getpid() &&
		    task_lives_on(GPOINTER_TO_INT(pid)))
			g_hash_table_add(filter->departed, pid);

	g_autoptr(GString) new = pids_format(filter->departed, earlier, NULL);
	g_autoptr(GString) all = pids_format(filter->departed, NULL, NULL);
	g_autoptr(GString) gone = pids_format(earlier, filter->departed, NULL);

	filter->has_departures |= new->len > 0;
	array_each (struct filtered_instance, instance, filter->instances) {
		g_autofree char *whole = g_strconcat(instance->excluded, all->str, NULL);

		if (gone->len)
			control_write(instance->name, UNTRACED, whole, NULL);
		else if (new->len)
			control_append(instance->name, UNTRACED, new->str, NULL);
	}
}

/* The list is read before and after the group, so that a task which forks or exits is no move. */
static void filter_scan(struct cgroup_filter *filter, bool all_instances)
{
	gint64 start = g_get_monotonic_time();
	const char *first = g_array_index(filter->instances, struct filtered_instance, 0).name;
	g_autoptr(GHashTable) before = pids_read(first);
	g_autoptr(GHashTable) members = cgroup_threads(filter->directory, filter->inotify);
	g_autoptr(GHashTable) after = pids_read(first);
	g_autoptr(GString) arrivals = all_instances ? pids_format(members, NULL, NULL)
						    : pids_format(members, before, after);
	gint64 now = g_get_monotonic_time();

	filter->next_scan = now + MAX(SCAN_PERIOD, SCAN_PAUSE_FACTOR * (now - start));
	if (arrivals->len) {
		filter->has_arrivals = true;
		/* A task that is running is traced only after a grace period. */
		session_expedite_rcu_begin(filter->session);
		array_each (struct filtered_instance, instance, filter->instances)
			control_append(instance->name, TRACED, arrivals->str, NULL);
		session_expedite_rcu_end(filter->session);
	}
	filter_exclude_departed(filter, before, members);
}

/* Tells whether anything has happened. A task that is moved in may be gone before it is listed. */
static bool filter_read_inotify(struct cgroup_filter *filter)
{
	static const char *const lists[] = { "cgroup.procs", "cgroup.threads", "tasks", NULL };
	char buffer[4096] __attribute__((aligned(__alignof__(struct inotify_event))));
	bool any = false;

	for (ssize_t size; (size = read(filter->inotify, buffer, sizeof(buffer))) > 0; any = true)
		for (const char *at = buffer; at < buffer + size;) {
			const struct inotify_event *event = (const void *)at;

			filter->has_arrivals |= event->len && g_strv_contains(lists, event->name);
			at += sizeof(*event) + event->len;
		}
	return any;
}

void cgroup_filter_start(struct cgroup_filter *filter)
{
	filter_read_inotify(filter);
	filter_scan(filter, true);
	filter->has_arrivals = filter->has_departures = false;
}

void cgroup_filter_update(struct cgroup_filter *filter)
{
	if (filter_read_inotify(filter) || g_get_monotonic_time() >= filter->next_scan)
		filter_scan(filter, false);
}

static struct probe_gap *gap_add(GArray *gaps, const struct map *map, const char *reason)
{
	struct probe_gap *gap = probe_gaps_add(gaps, map, reason);

	memset(gap->sites, true, map->sites->len);
	return gap;
}

void cgroup_filter_add_gaps(const struct cgroup_filter *filter, GArray *gaps, const struct map *map)
{
	if (filter->has_arrivals)
		gap_add(gaps, map, "a task joined the cgroup, and was traced only a moment later");
	if (filter->has_departures)
		gap_add(gaps, map, "a task left the cgroup, and was traced for a moment more")
			->overcounts = true;
}
