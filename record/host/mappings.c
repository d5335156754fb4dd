#include "record/host/mappings.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "debuginfo/process_maps.h"
#include "lib/util/array.h"
#include "record/host/perf_rings.h"
#include "record/host/pid_namespace.h"

#define RING_SIZE (256 << 10)
/* A history this small is not worth pruning: some 200 KB. */
#define MIN_PRUNED_SIZE 4096

struct mappings {
	struct rings *rings;
	GArray *fds;
	GMutex lock; /* of `history` */
	struct mapping_history *history;
	size_t pruned_size; /* what the latest pruning left */
};

static void change_add(struct mappings *mappings, int task, struct mapping_change change)
{
	g_mutex_lock(&mappings->lock);
	mapping_history_add(mappings->history, task, change);
	g_mutex_unlock(&mappings->lock);
}

/* The layouts are in linux/perf_event.h, as comments only. Each record ends with its time. */
static void record_take(void *context, unsigned int ring G_GNUC_UNUSED,
			const struct perf_event_header *record)
{
	const struct {
		uint32_t pid, tid;
		uint64_t start, size, offset;
		uint32_t major, minor;
		uint64_t inode, generation;
		uint32_t protection, flags;
		char path[];
	} *map = (const void *)(record + 1);
	const struct {
		uint32_t pid, parent, tid;
	} *task = (const void *)(record + 1);
	struct mapping_change change = { .kind = MAPPING_EXEC };

	memcpy(&change.time, (const char *)record + record->size - sizeof(change.time),
	       sizeof(change.time));
	if (record->type == PERF_RECORD_MMAP2) {
		change_add(context, map->pid,
			   (struct mapping_change){ .time = change.time,
						    .kind = MAPPING_MAP,
						    .start = map->start,
						    .size = map->size,
						    .offset = map->offset,
						    .inode = map->inode,
						    .path = map->path });
	} else if (record->type == PERF_RECORD_FORK) {
		change.kind = task->pid == task->tid ? MAPPING_FORK : MAPPING_THREAD;
		change.parent = task->pid == task->tid ? task->parent : task->pid;
		change_add(context, task->tid, change);
	} else if (record->type == PERF_RECORD_EXIT) {
		change.kind = MAPPING_EXIT;
		change_add(context, task->tid, change);
	} else if (record->type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC) {
		change_add(context, map->pid, change);
	}
}

static void process_read(struct mappings *mappings, int pid)
{
	g_autoptr(GArray) maps = process_maps_read(pid);
	g_autofree char *tasks = g_strdup_printf("/proc/%d/task", pid);

	if (!maps->len)
		return;
	array_each (struct process_mapping, map, maps)
		change_add(mappings, pid,
			   (struct mapping_change){ .kind = MAPPING_MAP,
						    .start = map->start,
						    .size = map->end - map->start,
						    .offset = map->offset,
						    .inode = map->inode,
						    .path = map->path });

	g_autoptr(GDir) threads = g_dir_open(tasks, 0, NULL);

	for (const char *name; threads && (name = g_dir_read_name(threads));)
		if (atoi(name) != pid)
			change_add(
				mappings, atoi(name),
				(struct mapping_change){ .kind = MAPPING_THREAD, .parent = pid });
}

struct mappings *mappings_watch(void)
{
	const struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					      .config = PERF_COUNT_SW_DUMMY,
					      .sample_type = PERF_SAMPLE_TIME,
					      .sample_id_all = true,
					      .mmap = true,
					      .mmap2 = true,
					      .comm = true,
					      .comm_exec = true,
					      .task = true };
	struct mappings *mappings = g_new0(struct mappings, 1);

	g_mutex_init(&mappings->lock);
	mappings->fds = descriptors_new();
	mappings->history = mapping_history_new();
	mappings->rings = rings_new(&(struct ring_options){ .size = RING_SIZE,
							    .wake_at = RING_SIZE / 4,
							    .take = record_take,
							    .context = mappings },
				    NULL);
	if (!mappings->rings || !rings_attach(mappings->rings, attr, -1, NULL, mappings->fds, NULL))
		return mappings;

	g_autoptr(GArray) processes = processes_list();

	array_each (pid_t, process, processes)
		process_read(mappings, *process);
	return mappings;
}

void mappings_stop(struct mappings *mappings)
{
	g_array_set_size(mappings->fds, 0);
	if (mappings->rings)
		rings_drain(mappings->rings);
	g_clear_pointer(&mappings->rings, rings_free);
}

void mappings_free(struct mappings *mappings)
{
	if (!mappings)
		return;
	mappings_stop(mappings);
	g_array_unref(mappings->fds);
	mapping_history_free(mappings->history);
	g_mutex_clear(&mappings->lock);
	g_free(mappings);
}

/* Waiting for the history to double keeps the total work linear. */
void mappings_prune(struct mappings *mappings, uint64_t time, mapping_test *keep,
		    const void *context)
{
	/* A ring may still hold the birth of a child, which needs its parent's mappings. */
	if (mappings->rings)
		rings_drain(mappings->rings);

	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&mappings->lock);

	if (mapping_history_size(mappings->history) <
	    MAX(MIN_PRUNED_SIZE, 2 * mappings->pruned_size))
		return;
	mapping_history_prune(mappings->history, time, keep, context);
	mappings->pruned_size = mapping_history_size(mappings->history);
}

/* An overlay changes the top bits of an inode's number. */
static bool path_has_inode(const char *path, uint64_t inode)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
	       (uint32_t)status.st_ino == (uint32_t)inode;
}

char *mappings_find(struct mappings *mappings, int task, struct known_address known,
		    uint64_t address, uint64_t *offset)
{
	if (mappings->rings)
		rings_drain(mappings->rings);

	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&mappings->lock);
	/* In a PID namespace, a trace has other numbers for tasks than we have. */
	const struct mapping_change *map =
		in_pid_namespace()
			? mapping_history_find_any(mappings->history, &task, known, address)
			: mapping_history_find(mappings->history, task, known, address);

	if (!map)
		return NULL;

	g_autofree char *contained = g_strdup_printf("/proc/%d/root%s", task, map->path);

	*offset = address - map->start + map->offset;
	if (path_has_inode(map->path, map->inode))
		return g_strdup(map->path);
	return path_has_inode(contained, map->inode) ? g_steal_pointer(&contained) : NULL;
}
