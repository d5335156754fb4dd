#include "record/live_reader.h"

#include <errno.h>
#include <kbuffer.h>
#include <string.h>
#include <tracefs.h>
#include <unistd.h>

#include "lib/util/array.h"
#include "lib/util/error.h"
#include "lib/util/string_list.h"
#include "record/host/cpus.h"
#include "record/host/tracefs.h"
#include "record/scope.h"

/* A record is stamped before it can be read. In a virtual machine that can take a time slice. */
#define COMMIT_TIME_NS (30 * 1000 * 1000)
#define MAX_BUFFER_KB 8192
#define MIN_BUFFER_KB 1024
#define ALL_BUFFERS_KB (128 * 1024)
/* Past this many, the names of tasks are forgotten, and looked up again if they are needed. */
#define MAX_NAMES 65536

struct live_cpu {
	struct tracefs_cpu *pipe;
	struct kbuffer *parser;
	void *pages[2]; /* the record that was given last may still be in the other */
	bool page;
	struct tep_record head; /* its `data` is NULL if there is none */
	bool dry;		/* it had nothing more since live_advance() */
	uint64_t lost;
};

struct live {
	char *instance;
	struct tep_handle *formats;
	struct live_cpu *cpus;
	int cpu_count;
	uint64_t horizon;
	struct tep_record latest;
	struct live_cpu *latest_cpu;
	GHashTable *names; /* by PID */
	struct tep_event *newtask, *rename;
};

/* Only online CPUs get memory, and a small virtual machine may have 240 possible ones. */
unsigned int live_default_buffer_kb(void)
{
	return CLAMP(ALL_BUFFERS_KB / sysconf(_SC_NPROCESSORS_ONLN), MIN_BUFFER_KB, MAX_BUFFER_KB);
}

static bool instance_prepare(const struct live_options *options, GError **error)
{
	const char *instance = options->instance;
	g_autofree char *size =
		g_strdup_printf("%u", options->buffer_kb ?: live_default_buffer_kb());

	/*
	 * Without overwriting, the kernel would not mark the place of a loss. The size comes last:
	 * before 6.7, setting it before any event is on leaves the top-level buffer tiny for good.
	 */
	return control_write(instance, "trace_clock", "mono", error) &&
	       control_write(instance, "options/overwrite", "1", error) &&
	       control_write(instance, "events/task/task_newtask/enable", "1", error) &&
	       control_write(instance, "events/task/task_rename/enable", "1", error) &&
	       control_write(instance, "buffer_size_kb", size, error);
}

/*
 * tracefs_local_events_system() would also load all of kallsyms, which took 1.5 s in a guest where
 * this takes 0.015 s.
 */
static bool live_load_formats(struct live *live, const char *const *groups, GError **error)
{
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

	string_list_add(builder, "ftrace", "task");
	string_list_extend(builder, groups);

	g_auto(GStrv) systems = g_strv_builder_end(builder);

	live->formats = tep_alloc();
	tep_set_long_size(live->formats, sizeof(long));
	tep_set_file_bigendian(live->formats, tep_is_bigendian());
	for (char **system = systems; *system; system++) {
		char *only = strchr(*system, '/');

		if (only)
			*only++ = '\0';

		char **events =
			only ? tracefs_list_add(NULL, only) : tracefs_system_events(NULL, *system);

		for (char **event = events; events && *event; event++) {
			g_autofree char *file =
				g_strdup_printf("events/%s/%s/format", *system, *event);
			g_autofree char *format = control_read(NULL, file, NULL);

			if (format)
				tep_parse_event(live->formats, format, strlen(format), *system);
		}
		tracefs_list_free(events);
	}
	live->newtask = tep_find_event_by_name(live->formats, "task", "task_newtask");
	live->rename = tep_find_event_by_name(live->formats, "task", "task_rename");
	return (live->newtask && live->rename) ||
	       fail(error, "cannot read the formats of the kernel's events");
}

/* An offline CPU is opened too. Reading it fails until it comes online, and then works. */
static bool cpu_open(struct live *live, struct tracefs_instance *instance, int number,
		     GError **error)
{
	struct live_cpu *cpu = &live->cpus[live->cpu_count];

	cpu->pipe = tracefs_cpu_open(instance, number, true);
	if (!cpu->pipe)
		return fail(error, "cannot open the trace buffer of CPU %d: %s", number,
			    g_strerror(errno));
	cpu->head.cpu = number;
	/* libtraceevent takes KBUFFER_ENDIAN_SAME_AS_HOST for little-endian on any host. */
	cpu->parser =
		kbuffer_alloc(KBUFFER_LSIZE_SAME_AS_HOST,
			      tep_is_bigendian() ? KBUFFER_ENDIAN_BIG : KBUFFER_ENDIAN_LITTLE);
	for (size_t i = 0; i < G_N_ELEMENTS(cpu->pages); i++)
		cpu->pages[i] = g_malloc0(tracefs_cpu_read_size(cpu->pipe));
	live->cpu_count++;
	return true;
}

struct live *live_open(const struct live_options *options, GError **error)
{
	g_autoptr(Live) live = g_new0(struct live, 1);
	g_autoptr(GArray) cpus = cpus_possible();

	live->instance = g_strdup(options->instance);
	live->cpus = g_new0(struct live_cpu, cpus->len);
	live->names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	if (!instance_prepare(options, error) || !live_load_formats(live, options->groups, error))
		return NULL;

	struct tracefs_instance *instance = tracefs_instance_alloc(NULL, options->instance);
	bool opened = instance || fail(error, "cannot open the buffer instance %s", live->instance);

	array_each (int, cpu, cpus)
		opened = opened && cpu_open(live, instance, *cpu, error);
	tracefs_instance_free(instance);
	return opened ? g_steal_pointer(&live) : NULL;
}

void live_free(struct live *live)
{
	if (!live)
		return;
	for (struct live_cpu *cpu = live->cpus; cpu < live->cpus + live->cpu_count; cpu++) {
		tracefs_cpu_close(cpu->pipe);
		kbuffer_free(cpu->parser);
		g_free(cpu->pages[0]);
		g_free(cpu->pages[1]);
	}
	tep_free(live->formats);
	g_hash_table_unref(live->names);
	g_free(live->cpus);
	g_free(live->instance);
	g_free(live);
}

struct tep_handle *live_formats(const struct live *live)
{
	return live->formats;
}

uint64_t live_advance(struct live *live, bool stopped)
{
	for (int i = 0; i < live->cpu_count; i++)
		live->cpus[i].dry = false;
	live->horizon =
		stopped ? UINT64_MAX : (uint64_t)g_get_monotonic_time() * 1000 - COMMIT_TIME_NS;
	return live->horizon;
}

/* A full page has no room for the number, so it is always taken from the statistics. */
static long long cpu_count_loss(const struct live *live, struct live_cpu *cpu)
{
	uint64_t before = cpu->lost;

	cpu->lost = MAX(before, cpu_buffer_statistic(live->instance, cpu->head.cpu, "overrun"));
	return cpu->lost > before ? (long long)(cpu->lost - before) : -1;
}

static void cpu_set_head(struct live_cpu *cpu, void *data, unsigned long long time)
{
	cpu->head.data = data;
	cpu->head.ts = time;
	cpu->head.size = data ? kbuffer_event_size(cpu->parser) : 0;
}

/* A page can hold nothing but padding, where a filter discarded its records. */
static void cpu_refill(const struct live *live, struct live_cpu *cpu)
{
	void *page = cpu->pages[!cpu->page];
	unsigned long long time = 0;

	while (!cpu->head.data && !cpu->dry) {
		cpu->dry = tracefs_cpu_read(cpu->pipe, page, true) <= 0;
		if (cpu->dry || kbuffer_load_subbuffer(cpu->parser, page) != 0)
			continue;
		if (kbuffer_missed_events(cpu->parser)) {
			long long lost = cpu_count_loss(live, cpu);

			cpu->head.missed_events =
				MAX(cpu->head.missed_events, 0) + MAX(lost, 0) ?: -1;
		}

		void *data = kbuffer_read_event(cpu->parser, &time);

		cpu_set_head(cpu, data, time);
		if (data)
			cpu->page = !cpu->page;
	}
}

static char *field_string(struct tep_event *event, const char *name, struct tep_record *record)
{
	int size = 0;
	const char *text = tep_get_field_raw(NULL, event, name, record, &size, 0);

	return g_strndup(text ? text : "", size);
}

/* /proc would be too late for a task that is short-lived, or that has run another program since. */
static void live_note_name(struct live *live, struct tep_record *record)
{
	int type = tep_data_type(live->formats, record);
	struct tep_event *event = type == live->newtask->id  ? live->newtask
				  : type == live->rename->id ? live->rename
							     : NULL;
	unsigned long long pid;

	if (!event)
		return;
	if (g_hash_table_size(live->names) >= MAX_NAMES)
		g_hash_table_remove_all(live->names);
	if (tep_get_field_val(NULL, event, "pid", record, &pid, 0) != 0)
		pid = tep_data_pid(live->formats, record);
	g_hash_table_insert(
		live->names, GINT_TO_POINTER(pid),
		field_string(event, event == live->rename ? "newcomm" : "comm", record));
}

struct tep_record *live_next(struct live *live)
{
	struct live_cpu *first = NULL;
	unsigned long long time = 0;

	for (struct live_cpu *cpu = live->cpus; cpu < live->cpus + live->cpu_count; cpu++) {
		cpu_refill(live, cpu);
		if (cpu->head.data && (!first || cpu->head.ts < first->head.ts))
			first = cpu;
	}
	if (!first || first->head.ts > live->horizon)
		return NULL;
	live->latest = first->head;
	live->latest_cpu = first;
	first->head.missed_events = 0;

	void *next = kbuffer_next_event(first->parser, &time);

	cpu_set_head(first, next, time);
	live_note_name(live, &live->latest);
	return &live->latest;
}

struct tep_record *live_peek(struct live *live)
{
	struct live_cpu *cpu = live->latest_cpu;

	cpu->dry = false;
	cpu_refill(live, cpu);
	return cpu->head.data ? &cpu->head : NULL;
}

/* The kernel remembers the names of the last few tasks that it traced, by the PIDs that it uses. */
static char *name_from_kernel(int pid)
{
	g_autofree char *saved = control_read(NULL, "saved_cmdlines", NULL);
	g_autofree char *key = g_strdup_printf("%d ", pid);

	for (char *rest = saved, *row; (row = strsep(&rest, "\n"));)
		if (g_str_has_prefix(row, key))
			return g_strdup(row + strlen(key));
	return g_strdup("<...>");
}

static char *name_look_up(int pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/comm", pid);
	char *name = NULL;

	if (!pid)
		return g_strdup("<idle>");
	if (in_pid_namespace() || !g_file_get_contents(path, &name, NULL, NULL))
		return name_from_kernel(pid);
	return g_strchomp(name);
}

const char *live_comm(struct live *live, int pid)
{
	char *name = g_hash_table_lookup(live->names, GINT_TO_POINTER(pid));

	if (!name) {
		name = name_look_up(pid);
		g_hash_table_insert(live->names, GINT_TO_POINTER(pid), name);
	}
	return name;
}
