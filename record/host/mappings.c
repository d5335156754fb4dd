#include "record/host/mappings.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/util/array.h"
#include "record/host/perf_rings.h"
#include "record/scope.h"

#define RING_SIZE (256 << 10)
#define MAX_ANCESTORS 64

enum change_kind {
	CHANGE_MAP,
	CHANGE_EXEC,
	CHANGE_FORK,
	CHANGE_THREAD, /* the task shares the memory of `parent` from then on */
};

struct change {
	uint64_t time; /* 0 for what was there before */
	enum change_kind kind;
	int parent;
	uint64_t start, size, offset, inode;
	const char *path;
};

struct mappings {
	struct rings *rings;
	GArray *fds;
	GMutex lock;
	GHashTable *histories; /* by task: struct change, in order of time */
	GStringChunk *paths;
};

static void change_add(struct mappings *mappings, int task, struct change change)
{
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&mappings->lock);
	GArray *history = g_hash_table_lookup(mappings->histories, GINT_TO_POINTER(task));

	if (!history) {
		history = array_new(struct change);
		g_hash_table_insert(mappings->histories, GINT_TO_POINTER(task), history);
	}

	guint place = history->len;

	while (place && g_array_index(history, struct change, place - 1).time > change.time)
		place--;
	if (change.path)
		change.path = g_string_chunk_insert_const(mappings->paths, change.path);
	g_array_insert_val(history, place, change);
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
	} *birth = (const void *)(record + 1);
	struct change change = { .kind = CHANGE_EXEC };

	memcpy(&change.time, (const char *)record + record->size - sizeof(change.time),
	       sizeof(change.time));
	if (record->type == PERF_RECORD_MMAP2) {
		change_add(context, map->pid,
			   (struct change){ change.time, CHANGE_MAP, 0, map->start, map->size,
					    map->offset, map->inode, map->path });
	} else if (record->type == PERF_RECORD_FORK) {
		change.kind = birth->pid == birth->tid ? CHANGE_FORK : CHANGE_THREAD;
		change.parent = birth->pid == birth->tid ? birth->parent : birth->pid;
		change_add(context, birth->tid, change);
	} else if (record->type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC) {
		change_add(context, map->pid, change);
	}
}

static void process_read(struct mappings *mappings, int pid)
{
	g_autofree char *maps = g_strdup_printf("/proc/%d/maps", pid);
	g_autofree char *tasks = g_strdup_printf("/proc/%d/task", pid);
	g_autofree char *text = NULL;

	if (!g_file_get_contents(maps, &text, NULL, NULL) || !*text)
		return;
	for (char *rest = text, *row; (row = strsep(&rest, "\n"));) {
		struct change change = { .path = strchr(row, '/') };
		char executable;

		if (!change.path ||
		    sscanf(row, "%" SCNx64 "-%" SCNx64 " %*2c%c%*c %" SCNx64 " %*s %" SCNu64,
			   &change.start, &change.size, &executable, &change.offset,
			   &change.inode) != 5 ||
		    executable != 'x')
			continue;
		change.size -= change.start;
		change_add(mappings, pid, change);
	}

	g_autoptr(GDir) threads = g_dir_open(tasks, 0, NULL);

	for (const char *name; threads && (name = g_dir_read_name(threads));)
		if (atoi(name) != pid)
			change_add(mappings, atoi(name),
				   (struct change){ .kind = CHANGE_THREAD, .parent = pid });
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
	mappings->histories =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	mappings->paths = g_string_chunk_new(4096);
	mappings->rings = rings_new(&(struct ring_options){ .size = RING_SIZE,
							    .wake_at = RING_SIZE / 4,
							    .take = record_take,
							    .context = mappings },
				    NULL);
	if (!mappings->rings || !rings_attach(mappings->rings, attr, -1, NULL, mappings->fds, NULL))
		return mappings;

	g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);

	for (const char *name; processes && (name = g_dir_read_name(processes));)
		if (g_ascii_isdigit(*name))
			process_read(mappings, atoi(name));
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
	g_hash_table_unref(mappings->histories);
	g_string_chunk_free(mappings->paths);
	g_mutex_clear(&mappings->lock);
	g_free(mappings);
}

/* Goes back in time through one task's programs, and then its parent's. */
struct search {
	struct landmark landmark;
	uint64_t address;
	bool is_there;	   /* this program has the landmark */
	bool is_ambiguous; /* it has had two things at the address */
	const struct change *found;
};

static bool changes_agree(const struct change *a, const struct change *b)
{
	return a->inode == b->inode && a->start - a->offset == b->start - b->offset;
}

static void search_note(struct search *search, const struct change *map)
{
	const struct change *found = search->found;
	uint64_t distance = search->landmark.address - map->start;

	search->is_there |=
		distance < map->size && map->offset + distance == search->landmark.offset;
	if (search->address - map->start >= map->size)
		return;
	search->is_ambiguous |= found && !changes_agree(found, map);
	search->found = found ?: map;
}

static void search_run(struct search *search, const struct mappings *mappings, int task,
		       uint64_t until, int ancestors)
{
	GArray *history = g_hash_table_lookup(mappings->histories, GINT_TO_POINTER(task));

	for (guint i = history && ancestors ? history->len : 0; i-- > 0;) {
		const struct change *change = &g_array_index(history, struct change, i);

		if (change->time > until)
			continue;
		if (change->kind == CHANGE_MAP) {
			search_note(search, change);
		} else if (change->kind != CHANGE_EXEC) {
			search_run(search, mappings, change->parent,
				   change->kind == CHANGE_FORK ? change->time : until,
				   ancestors - 1);
			return;
		} else if (search->is_there) {
			return;
		} else {
			*search = (struct search){ search->landmark, .address = search->address };
		}
	}
}

/* An overlay changes the top bits of an inode's number. */
static bool path_has_inode(const char *path, uint64_t inode)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
	       (uint32_t)status.st_ino == (uint32_t)inode;
}

static const struct change *task_find(const struct mappings *mappings, int task,
				      struct landmark landmark, uint64_t address)
{
	struct search search = { landmark, .address = address };

	search_run(&search, mappings, task, UINT64_MAX, MAX_ANCESTORS);
	return search.is_there && !search.is_ambiguous ? search.found : NULL;
}

/* In a PID namespace a trace has other numbers for tasks, so all with the landmark must agree. */
static const struct change *any_task_find(const struct mappings *mappings, int *task,
					  struct landmark landmark, uint64_t address)
{
	const struct change *found = NULL;
	GHashTableIter iterator;
	void *key;

	for (g_hash_table_iter_init(&iterator, mappings->histories);
	     g_hash_table_iter_next(&iterator, &key, NULL);) {
		const struct change *map =
			key ? task_find(mappings, GPOINTER_TO_INT(key), landmark, address) : NULL;

		if (!map)
			continue;
		if (found && !changes_agree(found, map))
			return NULL;
		found = map;
		*task = GPOINTER_TO_INT(key);
	}
	return found;
}

char *mappings_find(struct mappings *mappings, int task, struct landmark landmark, uint64_t address,
		    uint64_t *offset)
{
	if (mappings->rings)
		rings_drain(mappings->rings);

	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&mappings->lock);
	const struct change *map = scope_in_pid_namespace()
					   ? any_task_find(mappings, &task, landmark, address)
					   : task_find(mappings, task, landmark, address);

	if (!map)
		return NULL;

	g_autofree char *contained = g_strdup_printf("/proc/%d/root%s", task, map->path);

	*offset = address - map->start + map->offset;
	if (path_has_inode(map->path, map->inode))
		return g_strdup(map->path);
	return path_has_inode(contained, map->inode) ? g_steal_pointer(&contained) : NULL;
}
