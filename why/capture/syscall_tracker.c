#include "why/capture/syscall_tracker.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/util/error.h"
#include "why/abstract_state.h"
#include "why/failure_ranking.h"
#include "why/syscall_names.h"

#define MAX_EVENTS (4 << 20) /* in one system call */
/* The handler is called within so many events of the start, unless interrupts come between. */
#define HANDLER_REACH 20000
#define MAX_MESSAGE 1024 /* what is longer is data */
#define TRACE_FLAG_NMI 0x40

struct traced_task {
	GArray *events;
	GString *message; /* the line that it is writing */
	bool prints;
	bool inside;  /* a system call whose start was seen */
	bool outside; /* the end of one was seen last */
	bool lossy, ran_probes;
	uint64_t arguments[ARGUMENTS];
	char *path;
	int path_argument;
	uint32_t reply;
	int reply_error;
};

struct collector {
	struct live *live;
	struct tep_handle *formats;
	const struct sensors *sensors;
	struct failures *failures;
	GHashTable *tasks;	    /* by PID */
	struct traced_task *latest; /* the one that was looked up last, or NULL */
	int latest_pid;
	GArray *cpu_times; /* of each CPU's latest record */
	struct tep_event *function, *enter, *exit;
	struct tep_format_field *type, *flags, *pid, *callee, *caller;
	bool saw_loss;
};

static void task_free(struct traced_task *task)
{
	g_array_unref(task->events);
	g_string_free(task->message, TRUE);
	g_free(task->path);
	g_free(task);
}

struct collector *collector_new(struct live *live, const struct sensors *sensors,
				struct failures *failures, GError **error)
{
	struct tep_handle *formats = live_formats(live);
	struct tep_event *function = tep_find_event_by_name(formats, "ftrace", "function");
	struct tep_event *enter = tep_find_event_by_name(formats, "raw_syscalls", "sys_enter");
	struct tep_event *exit = tep_find_event_by_name(formats, "raw_syscalls", "sys_exit");

	if (!function || !enter || !exit) {
		(void)fail(error, "cannot read the formats of function and system call events");
		return NULL;
	}

	struct collector *collector = g_new(struct collector, 1);

	*collector = (struct collector){
		.live = live,
		.formats = formats,
		.sensors = sensors,
		.failures = failures,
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
	return collector;
}

void collector_free(struct collector *collector)
{
	g_hash_table_unref(collector->tasks);
	g_array_unref(collector->cpu_times);
	g_free(collector);
}

bool collector_saw_loss(const struct collector *collector)
{
	return collector->saw_loss;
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

static void task_add_event(struct traced_task *task, struct trace_event event)
{
	if (task->events->len < MAX_EVENTS)
		g_array_append_val(task->events, event);
	else
		task->lossy = true;
}

static void task_reset(struct traced_task *task)
{
	g_array_set_size(task->events, 0);
	g_free(task->path);
	*task = (struct traced_task){ .events = task->events,
				      .message = task->message,
				      .reply = MAP_NONE };
}

static struct traced_task *task_of(struct collector *collector, int pid)
{
	if (collector->latest && collector->latest_pid == pid)
		return collector->latest;

	struct traced_task *task = g_hash_table_lookup(collector->tasks, GINT_TO_POINTER(pid));

	if (!task) {
		task = g_new(struct traced_task, 1);
		*task = (struct traced_task){ .events = array_new(struct trace_event),
					      .message = g_string_new(NULL),
					      .reply = MAP_NONE };
		g_hash_table_insert(collector->tasks, GINT_TO_POINTER(pid), task);
	}
	collector->latest = task;
	collector->latest_pid = pid;
	return task;
}

static void call_begin(struct collector *collector, int pid, const struct tep_record *record)
{
	const struct tep_format_field *arguments = tep_find_field(collector->enter, "args");
	uint64_t number = number_named(collector->enter, "id", record);
	struct traced_task *task = task_of(collector, pid);

	task_reset(task);
	task->inside = true;
	memcpy(task->arguments, (char *)record->data + arguments->offset, sizeof(task->arguments));
	task->prints = number == SYS_write && task->arguments[0] - STDOUT_FILENO <= 1;
	if ((number == SYS_write || number == SYS_writev) && task->arguments[0] == STDERR_FILENO)
		failures_note_stderr_write(collector->failures, pid);
	if (number == SYS_exit_group)
		failures_note_exit(collector->failures, pid, (uint8_t)task->arguments[0]);
	if (number == SYS_exit_group || number == SYS_exit) {
		/* The tracer reports it for a while yet, and nothing marks its end. */
		task->inside = false;
		g_array_unref(task->events);
		task->events = array_new(struct trace_event);
	}
}

/* For a call whose handler was not seen. */
static char *syscall_from_table(struct kernel_code *code, uint64_t number)
{
	const struct symbol *table = object_symbol_named(code->kernel, "sys_call_table");
	const struct symbol *handler = NULL;
	int64_t address;

	if (table && number < table->size / 8 &&
	    object_read_number(code->kernel, table->address + 8 * number, 8, &address))
		handler = object_symbol_at(code->kernel, address);

	const char *name = handler ? syscall_of_handler(handler->name) : NULL;

	return name && !g_str_equal(name, "ni_syscall")
		       ? g_strdup(name)
		       : g_strdup_printf("syscall_%" G_GINT64_FORMAT, (gint64)number);
}

static void failure_name(struct failure *failure, struct kernel_code *code, uint64_t number)
{
	const char *name = NULL;
	/* After a loss, the events may be those of an earlier call. */
	uint32_t reach = failure->lossy ? 0 : MIN(failure->events->len, HANDLER_REACH);

	for (uint32_t i = 0; !name && i < reach; i++)
		if (!event_at(failure->events, i)->function &&
		    (name = syscall_of_handler(
			     code_symbol_at(code, event_at(failure->events, i)->callee))))
			failure->handler = i;
	failure->syscall = name && !g_str_equal(name, "ni_syscall")
				   ? g_strdup(name)
				   : syscall_from_table(code, number);
}

static struct failure *call_fail(struct collector *collector, int pid, int error,
				 const struct tep_record *record)
{
	struct traced_task *task = task_of(collector, pid);
	struct failure *failure = g_new(struct failure, 1);

	*failure = (struct failure){
		.pid = pid,
		.comm = g_strdup(live_comm(collector->live, pid)),
		.path = task->lossy ? NULL : g_steal_pointer(&task->path),
		.error = error ?: task->reply_error,
		.time = record->ts,
		.events = g_array_copy(task->events),
		.handler = MAP_NONE,
		.reply = error ? MAP_NONE : task->reply,
		.entered = task->inside && !task->lossy,
		.lossy = task->lossy,
		.ran_probes = task->ran_probes,
	};
	memcpy(failure->arguments, task->arguments, sizeof(failure->arguments));
	failure_name(failure, collector->sensors->code,
		     number_named(collector->exit, "id", record));
	return failures_add(collector->failures, failure) ? failure : NULL;
}

static struct failure *call_end(struct collector *collector, int pid,
				const struct tep_record *record)
{
	int64_t result = (int64_t)number_named(collector->exit, "ret", record);
	struct traced_task *task = task_of(collector, pid);
	int number = (int)number_named(collector->exit, "id", record);
	struct failure *failure = NULL;
	/* sigreturn() has no number by now, and its result is that of the interrupted call. */
	bool failed = result < 0 && result >= -MAX_ERRNO && number != -1;

	if (!result && (number == SYS_execve || number == SYS_execveat))
		failures_note_exec(collector->failures, pid);
	if ((task->inside || task->outside || task->lossy) &&
	    (failed || (task->reply_error && !task->lossy)))
		failure = call_fail(collector, pid, failed ? (int)-result : 0, record);
	task_reset(task);
	task->outside = true;
	return failure;
}

static void reply_note(struct traced_task *task, const struct sensor *sensor, int error)
{
	if (task->reply_error || error >= 0 || error < -MAX_ERRNO)
		return;
	for (uint32_t i = task->events->len; !task->reply_error && i-- > 0;) {
		const struct trace_event *event = event_at(task->events, i);

		if (!event->function && entry_matches(sensor->function->entry, event->callee)) {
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
	const char *path = tep_get_field_raw(NULL, format, SENSOR_TEXT, record, &size, 0);

	while (argument < ARGUMENTS && task->arguments[argument] != address)
		argument++;
	if (!path || size <= 1 || (task->path && task->path_argument <= argument))
		return;
	g_free(task->path);
	task->path = g_strndup(path, size);
	task->path_argument = argument;
}

static void message_note(struct collector *collector, struct traced_task *task,
			 struct tep_event *format, struct tep_record *record)
{
	int size = 0;
	const char *text = tep_get_field_raw(NULL, format, SENSOR_TEXT, record, &size, 0);
	size_t length =
		text && task->prints ? strnlen(text, MIN((uint64_t)size, task->arguments[2])) : 0;

	task->prints = false;
	if (!length || length > MAX_MESSAGE)
		return;
	g_string_append_len(task->message, text, (gssize)length);
	if (!memchr(text, '\n', length) && task->message->len < MAX_MESSAGE)
		return;
	failures_note_message(collector->failures, (int)number_at(collector->pid, record),
			      task->message->str);
	g_string_truncate(task->message, 0);
}

static void hit_take(struct collector *collector, struct traced_task *task,
		     struct tep_record *record)
{
	const struct sensors *sensors = collector->sensors;
	struct tep_event *format = tep_find_event_by_record(collector->formats, record);
	struct tep_format_field *site =
		format ? tep_find_field(format, DEFINITION_SITE_FIELD) : NULL;

	if (!site || number_of(site, record) >= sensors->all->len)
		return;

	const struct sensor *sensor =
		&g_array_index(sensors->all, struct sensor, number_of(site, record));
	struct trace_event event = { .function = sensor->function,
				     .result = number_named(format, SENSOR_RESULT, record),
				     .instruction = sensor->instruction };

	if (sensor->kind == SENSOR_REPLY) {
		reply_note(task, sensor, (int)event.result);
	} else if (sensor->kind == SENSOR_MESSAGE) {
		message_note(collector, task, format, record);
	} else if (sensor->kind == SENSOR_NAME) {
		path_note(task, format, record, event.result);
	} else {
		if (sensors->code->semantics)
			event.flags = sensors->code->semantics->flags_read(
				number_named(format, SENSOR_FLAGS, record));
		task->ran_probes = true;
		task_add_event(task, event);
	}
}

/* A loss shows only at its end, when tasks may have gone on and failed on another CPU. */
static void loss_note(struct collector *collector, uint64_t since)
{
	GPtrArray *kept = collector->failures->kept;
	GHashTableIter iterator;
	struct traced_task *task;

	collector->saw_loss = true;
	for (g_hash_table_iter_init(&iterator, collector->tasks);
	     g_hash_table_iter_next(&iterator, NULL, (void **)&task);)
		task->lossy = true;
	for (guint i = 0; i < kept->len; i++)
		((struct failure *)kept->pdata[i])->lossy |=
			((struct failure *)kept->pdata[i])->time >= since;
}

struct failure *collector_take(struct collector *collector, struct tep_record *record)
{
	int type = (int)number_at(collector->type, record);
	int pid = (int)number_at(collector->pid, record);

	if (record->cpu >= (int)collector->cpu_times->len)
		g_array_set_size(collector->cpu_times, record->cpu + 1);
	if (record->missed_events)
		loss_note(collector, g_array_index(collector->cpu_times, uint64_t, record->cpu));
	g_array_index(collector->cpu_times, uint64_t, record->cpu) = record->ts;
	if (type == collector->exit->id)
		return call_end(collector, pid, record);
	if (type == collector->enter->id) {
		call_begin(collector, pid, record);
		return NULL;
	}

	struct traced_task *task = task_of(collector, pid);

	if (!task->inside)
		return NULL;
	/* x86 handles a breakpoint as an NMI, so this drops what the probes themselves call. */
	if (type != collector->function->id)
		hit_take(collector, task, record);
	else if (!(number_at(collector->flags, record) & TRACE_FLAG_NMI))
		task_add_event(task, (struct trace_event){
					     .callee = number_at(collector->callee, record),
					     .return_address = number_at(collector->caller, record),
				     });
	return NULL;
}
