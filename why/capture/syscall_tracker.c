#include "why/capture/syscall_tracker.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/util/error.h"
#include "why/syscall_names.h"

#define MAX_EVENTS (4 << 20) /* in one system call; it bounds a task's memory to 100 MB */
#define MAX_MESSAGE 1024     /* a longer write is taken for data */
#define TRACE_FLAG_NMI 0x40

/* The calls that say something of what a task made of its failures. */
enum syscall_role {
	ROLE_OTHER,
	ROLE_WRITE,
	ROLE_WRITEV,
	ROLE_EXEC,
	ROLE_EXIT_THREAD,
	ROLE_EXIT_PROCESS,
};

struct traced_task {
	int pid;
	GArray *events;	  /* of struct recorded_event, in its current call */
	GString *message; /* the line that it is writing */
	enum syscall_role role;
	bool prints;  /* the call writes to standard output or standard error */
	bool inside;  /* it is in a system call whose start was seen */
	bool outside; /* the end of one was seen last */
	bool lossy;
	bool compat, was_compat; /* this call, and the one before, came through the 32-bit entry */
	uint64_t arguments[SYSCALL_ARGUMENTS];
	char *path;
	int path_argument;
	uint32_t reply;
	int reply_error;
};

/* The run-time addresses of a function that takes system calls from user space. */
struct syscall_entry {
	uint64_t start, size;
	bool compat;
};

struct syscall_tracker {
	struct live *live;
	struct tep_handle *formats;
	const struct probe_set *probes;
	const struct recording_sink *sink;
	GArray *entries;
	GHashTable *tasks;	    /* by PID */
	struct traced_task *latest; /* the one that was looked up last, or NULL */
	GArray *cpu_times;	    /* of each CPU's latest record */
	struct tep_event *function, *enter, *exit;
	struct tep_format_field *type, *flags, *pid, *callee, *caller;
};

static void task_free(struct traced_task *task)
{
	g_array_unref(task->events);
	g_string_free(task->message, TRUE);
	g_free(task->path);
	g_free(task);
}

static void entries_add(GArray *entries, struct kernel_code *code, const char *name, bool compat)
{
	const struct symbol *symbol = name ? object_symbol_named(code->kernel, name) : NULL;

	if (symbol)
		array_add(struct syscall_entry, entries, .start = code_symbol_address(code, symbol),
			  .size = symbol->size, .compat = compat);
}

static GArray *entries_find(struct kernel_code *code)
{
	GArray *entries = array_new(struct syscall_entry);

	entries_add(entries, code, code->arch->compat.native_entry, false);
	for (int i = 0; i < MAX_COMPAT_ENTRIES; i++)
		entries_add(entries, code, code->arch->compat.entries[i], true);
	return entries;
}

struct syscall_tracker *syscall_tracker_new(struct live *live, const struct probe_set *probes,
					    const struct recording_sink *sink, GError **error)
{
	struct tep_handle *formats = live_formats(live);
	struct tep_event *function = tep_find_event_by_name(formats, "ftrace", "function");
	struct tep_event *enter = tep_find_event_by_name(formats, "raw_syscalls", "sys_enter");
	struct tep_event *exit = tep_find_event_by_name(formats, "raw_syscalls", "sys_exit");

	if (!function || !enter || !exit) {
		(void)fail(error, "cannot read the formats of function and system call events");
		return NULL;
	}

	struct syscall_tracker *tracker = g_new(struct syscall_tracker, 1);

	*tracker = (struct syscall_tracker){
		.live = live,
		.formats = formats,
		.probes = probes,
		.sink = sink,
		.entries = entries_find(probes->code),
		.tasks = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)task_free),
		.cpu_times = array_new(uint64_t),
		.function = function,
		.enter = enter,
		.exit = exit,
		.type = tep_find_common_field(function, "common_type"),
		.flags = tep_find_common_field(function, "common_flags"),
		.pid = tep_find_common_field(function, "common_pid"),
		.callee = tep_find_field(function, "ip"),
		.caller = tep_find_field(function, "parent_ip"),
	};
	return tracker;
}

void syscall_tracker_free(struct syscall_tracker *tracker)
{
	g_array_unref(tracker->entries);
	g_hash_table_unref(tracker->tasks);
	g_array_unref(tracker->cpu_times);
	g_free(tracker);
}

/* 0 for a field that the event lacks. */
static uint64_t number_of(struct tep_format_field *field, const struct tep_record *record)
{
	unsigned long long number = 0;

	tep_read_number_field(field, record->data, &number);
	return number;
}

static uint64_t number_named(struct tep_event *event, const char *name,
			     const struct tep_record *record)
{
	return number_of(tep_find_field(event, name), record);
}

/* The same without calls, for the fields of the millions of function records. */
static inline uint64_t number_at(const struct tep_format_field *field,
				 const struct tep_record *record)
{
	union {
		uint8_t u8;
		uint16_t u16;
		uint32_t u32;
		uint64_t u64;
	} __attribute__((packed, may_alias)) const *at =
		(void *)((char *)record->data + field->offset);

	if (field->size <= 2)
		return field->size == 1 ? at->u8 : at->u16;
	return field->size == 4 ? at->u32 : at->u64;
}

static void task_add_event(struct traced_task *task, struct recorded_event event)
{
	if (task->events->len < MAX_EVENTS)
		g_array_append_val(task->events, event);
	else
		task->lossy = true;
}

static void task_forget_call(struct traced_task *task)
{
	g_array_set_size(task->events, 0);
	g_free(task->path);
	*task = (struct traced_task){ .pid = task->pid,
				      .events = task->events,
				      .message = task->message,
				      .compat = task->compat,
				      .was_compat = task->was_compat,
				      .reply = MAP_NONE };
}

static struct traced_task *task_of(struct syscall_tracker *tracker, int pid)
{
	if (tracker->latest && tracker->latest->pid == pid)
		return tracker->latest;

	struct traced_task *task = g_hash_table_lookup(tracker->tasks, GINT_TO_POINTER(pid));

	if (!task) {
		task = g_new(struct traced_task, 1);
		*task = (struct traced_task){ .pid = pid,
					      .events = array_new(struct recorded_event),
					      .message = g_string_new(NULL),
					      .reply = MAP_NONE };
		g_hash_table_insert(tracker->tasks, GINT_TO_POINTER(pid), task);
	}
	return tracker->latest = task;
}

/*
 * The system call events do not say which ABI their number belongs to, and one task may use both.
 * The kernel's entry function does. It is not traced itself, but it is the caller of the traced
 * function that runs seccomp and emits those events.
 */
static void task_note_caller(const struct syscall_tracker *tracker, struct traced_task *task,
			     uint64_t return_address)
{
	array_each (struct syscall_entry, entry, tracker->entries)
		if (return_address - entry->start < entry->size)
			task->compat = entry->compat;
}

/* If the entry may be among the lost events, the task is taken to use the ABI that it used last. */
static bool task_is_compat(const struct traced_task *task)
{
	return task->compat || (task->lossy && task->was_compat);
}

static enum syscall_role syscall_role(const struct syscall_tracker *tracker, bool is_compat,
				      int64_t number)
{
	const struct compat_syscalls *compat = &tracker->probes->code->arch->compat;
	const struct {
		int native, compat;
		enum syscall_role role;
	} roles[] = {
		{ SYS_write, compat->write, ROLE_WRITE },
		{ SYS_writev, compat->writev, ROLE_WRITEV },
		{ SYS_execve, compat->execve, ROLE_EXEC },
		{ SYS_execveat, compat->execveat, ROLE_EXEC },
		{ SYS_exit, compat->exit, ROLE_EXIT_THREAD },
		{ SYS_exit_group, compat->exit_group, ROLE_EXIT_PROCESS },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(roles); i++)
		if (number == (is_compat ? roles[i].compat : roles[i].native))
			return roles[i].role;
	return ROLE_OTHER;
}

static bool task_emit(const struct syscall_tracker *tracker, const struct traced_task *task,
		      struct recording_entry entry)
{
	entry.pid = task->pid;
	return recording_emit(tracker->sink, entry);
}

static void call_begin(struct syscall_tracker *tracker, struct traced_task *task,
		       const struct tep_record *record)
{
	const struct tep_format_field *arguments = tep_find_field(tracker->enter, "args");
	int64_t number = (int64_t)number_named(tracker->enter, "id", record);

	task->compat = task_is_compat(task);
	task_forget_call(task);
	task->inside = true;
	task->role = syscall_role(tracker, task->compat, number);
	memcpy(task->arguments, (char *)record->data + arguments->offset, sizeof(task->arguments));
	for (int i = 0; task->compat && i < SYSCALL_ARGUMENTS; i++)
		task->arguments[i] = (uint32_t)task->arguments[i];
	task->prints = task->role == ROLE_WRITE && task->arguments[0] - STDOUT_FILENO <= 1;
	if ((task->role == ROLE_WRITE || task->role == ROLE_WRITEV) &&
	    task->arguments[0] == STDERR_FILENO)
		task_emit(tracker, task, (struct recording_entry){ .kind = ENTRY_STDERR_WRITE });
	if (task->role == ROLE_EXIT_PROCESS)
		task_emit(tracker, task,
			  (struct recording_entry){ .kind = ENTRY_EXIT,
						    .exit_status = (uint8_t)task->arguments[0] });
	if (task->role == ROLE_EXIT_PROCESS || task->role == ROLE_EXIT_THREAD) {
		/* Its function events go on for a while, and no event marks the end of the call. */
		task->inside = task->compat = task->was_compat = false;
		g_array_unref(task->events);
		task->events = array_new(struct recorded_event);
	}
}

/* `error` is 0 if the call succeeded, and sent its error as a netlink reply. */
static bool call_emit_failure(struct syscall_tracker *tracker, struct traced_task *task, int error,
			      const struct tep_record *record)
{
	struct recorded_failure failure = {
		.comm = live_comm(tracker->live, task->pid),
		.path = task->lossy ? NULL : task->path,
		.time = record->ts,
		.number = (int64_t)number_named(tracker->exit, "id", record),
		.error = error ?: task->reply_error,
		.reply = error ? MAP_NONE : task->reply,
		.compat = task_is_compat(task),
		.entered = task->inside && !task->lossy,
		.lossy = task->lossy,
		.events = (const struct recorded_event *)task->events->data,
		.event_count = task->events->len,
	};

	memcpy(failure.arguments, task->arguments, sizeof(failure.arguments));
	return task_emit(tracker, task,
			 (struct recording_entry){ .kind = ENTRY_FAILURE, .failure = failure });
}

static bool call_end(struct syscall_tracker *tracker, struct traced_task *task,
		     const struct tep_record *record)
{
	int64_t result = (int64_t)number_named(tracker->exit, "ret", record);
	int number = (int)number_named(tracker->exit, "id", record);
	/* sigreturn() has no number by now, and its result is that of the interrupted call. */
	bool failed = result < 0 && result >= -MAX_ERRNO && number != -1;
	bool stop = false;

	/* An exec may change the task's ABI, and so the number; or its PID, and so the task. */
	if (!result && (task->role == ROLE_EXEC ||
			syscall_role(tracker, task_is_compat(task), number) == ROLE_EXEC))
		task_emit(tracker, task, (struct recording_entry){ .kind = ENTRY_EXEC });
	if ((task->inside || task->outside || task->lossy) &&
	    (failed || (task->reply_error && !task->lossy)))
		stop = call_emit_failure(tracker, task, failed ? (int)-result : 0, record);
	task->was_compat = task_is_compat(task);
	task->compat = false;
	task_forget_call(task);
	task->outside = true;
	return stop;
}

static void reply_note(struct traced_task *task, const struct capture_probe *probe, int error)
{
	if (task->reply_error || error >= 0 || error < -MAX_ERRNO)
		return;
	for (uint32_t i = task->events->len; !task->reply_error && i-- > 0;) {
		const struct recorded_event *event =
			&g_array_index(task->events, struct recorded_event, i);

		if (!event->is_hit && entry_matches(probe->function_entry, event->address)) {
			task->reply = i;
			task->reply_error = -error;
		}
	}
}

/* Keeps the path that comes first among the call's arguments. */
static void path_note(struct traced_task *task, struct tep_event *format, struct tep_record *record,
		      uint64_t address)
{
	int size = 0, argument = 0;
	const char *path = tep_get_field_raw(NULL, format, PROBE_FIELD_TEXT, record, &size, 0);

	while (argument < SYSCALL_ARGUMENTS && task->arguments[argument] != address)
		argument++;
	if (!path || size <= 1 || (task->path && task->path_argument <= argument))
		return;
	g_free(task->path);
	task->path = g_strndup(path, size);
	task->path_argument = argument;
}

static void message_note(struct syscall_tracker *tracker, struct traced_task *task,
			 struct tep_event *format, struct tep_record *record)
{
	int size = 0;
	const char *text = tep_get_field_raw(NULL, format, PROBE_FIELD_TEXT, record, &size, 0);
	size_t length =
		text && task->prints ? strnlen(text, MIN((uint64_t)size, task->arguments[2])) : 0;

	task->prints = false;
	if (!length || length > MAX_MESSAGE)
		return;
	g_string_append_len(task->message, text, (gssize)length);
	if (!memchr(text, '\n', length) && task->message->len < MAX_MESSAGE)
		return;
	task_emit(
		tracker, task,
		(struct recording_entry){ .kind = ENTRY_OUTPUT_LINE, .line = task->message->str });
	g_string_truncate(task->message, 0);
}

static void hit_take(struct syscall_tracker *tracker, struct traced_task *task,
		     struct tep_record *record)
{
	const GArray *probes = tracker->probes->probes;
	struct tep_event *format = tep_find_event_by_record(tracker->formats, record);
	struct tep_format_field *site =
		format ? tep_find_field(format, DEFINITION_SITE_FIELD) : NULL;

	if (!site || number_of(site, record) >= probes->len)
		return;

	const struct capture_probe *probe =
		&g_array_index(probes, struct capture_probe, number_of(site, record));
	uint64_t value = number_named(format, PROBE_FIELD_VALUE, record);

	switch (probe->purpose) {
	case PURPOSE_NETLINK_ERROR:
		reply_note(task, probe, (int)value);
		break;
	case PURPOSE_WRITTEN_TEXT:
		message_note(tracker, task, format, record);
		break;
	case PURPOSE_FILE_NAME:
		path_note(task, format, record, value);
		break;
	case PURPOSE_CONTROL_FLOW:
		task_add_event(task,
			       (struct recorded_event){
				       .address = probe->address,
				       .value = value,
				       .cpu_flags = number_named(format, PROBE_FIELD_FLAGS, record),
				       .is_hit = true,
			       });
		break;
	}
}

static void loss_note(struct syscall_tracker *tracker, uint64_t since)
{
	GHashTableIter iterator;
	struct traced_task *task;

	for (g_hash_table_iter_init(&iterator, tracker->tasks);
	     g_hash_table_iter_next(&iterator, NULL, (void **)&task);)
		task->lossy = true;
	recording_emit(tracker->sink,
		       (struct recording_entry){ .kind = ENTRY_LOSS, .lost_since = since });
}

bool syscall_tracker_take(struct syscall_tracker *tracker, struct tep_record *record)
{
	int type = (int)number_at(tracker->type, record);

	if (record->cpu >= (int)tracker->cpu_times->len)
		g_array_set_size(tracker->cpu_times, record->cpu + 1);
	if (record->missed_events)
		loss_note(tracker, g_array_index(tracker->cpu_times, uint64_t, record->cpu));
	g_array_index(tracker->cpu_times, uint64_t, record->cpu) = record->ts;

	struct traced_task *task = task_of(tracker, (int)number_at(tracker->pid, record));

	if (type == tracker->exit->id)
		return call_end(tracker, task, record);
	if (type == tracker->enter->id) {
		call_begin(tracker, task, record);
	} else if (type != tracker->function->id) {
		if (task->inside)
			hit_take(tracker, task, record);
	} else if (!task->inside) {
		task_note_caller(tracker, task, number_at(tracker->caller, record));
	} else if (!(number_at(tracker->flags, record) & TRACE_FLAG_NMI)) {
		/* x86 handles a breakpoint as an NMI, so that test drops what the probes call. */
		task_add_event(task, (struct recorded_event){
					     .address = number_at(tracker->callee, record),
					     .value = number_at(tracker->caller, record),
				     });
	}
	return false;
}
