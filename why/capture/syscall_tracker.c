#include "why/capture/syscall_tracker.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "why/capture/failed_module.h"
#include "why/syscall_names.h"

#define MAX_MESSAGE 1024 /* a longer write is taken for data */

/* The calls that say something of what a task made of its failures. */
enum syscall_role {
	ROLE_OTHER,
	ROLE_WRITE,
	ROLE_WRITEV,
	ROLE_EXEC,
	ROLE_EXIT_THREAD,
	ROLE_EXIT_PROCESS,
	ROLE_GETSOCKOPT,
};

struct traced_task {
	int pid;
	struct call_log log; /* of its current call */
	GString *output;     /* the line that it is writing */
	bool ends_line;	     /* and this call completes */
	enum syscall_role role;
	bool prints;  /* the call writes to standard output or standard error */
	bool inside;  /* it is in a system call whose start was seen */
	bool outside; /* the end of one was seen last */
	bool lossy;
	bool compat, was_compat; /* this call, and the one before, came through the 32-bit entry */
	uint64_t arguments[SYSCALL_ARGUMENTS];
	char *path;
	int path_argument;
	bool path_unread; /* its page was not yet in memory */
	uint32_t reply;
	int late_error; /* one that the call gives by other means than its result */
	enum delivery delivery;
	uint64_t member;
	struct module_load load;
	GArray *waker; /* the stack of what last woke it in a system call */
};

/* The run-time addresses of a function that takes system calls from user space. */
struct syscall_entry {
	uint64_t start, size;
	bool compat;
};

struct syscall_tracker {
	struct tracker tracker;
	const struct tracker_input *input;
	GArray *entries;
	GHashTable *tasks;	    /* by PID */
	struct traced_task *latest; /* the one that was looked up last, or NULL */
	GPtrArray *woken;	    /* for each CPU, the task whose waker's stack is to follow */
	uint64_t null_writers[2];   /* the functions that write to /dev/null */
};

static void task_free(struct traced_task *task)
{
	call_log_clear(&task->log);
	g_string_free(task->output, TRUE);
	g_array_unref(task->waker);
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

static void task_forget_call(struct traced_task *task)
{
	call_log_reset(&task->log);
	g_free(task->path);
	*task = (struct traced_task){ .pid = task->pid,
				      .log = task->log,
				      .output = task->output,
				      .waker = task->waker,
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
					      .output = g_string_new(NULL),
					      .waker = array_new(uint64_t),
					      .reply = MAP_NONE };
		call_log_init(&task->log);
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
	const struct compat_syscalls *compat = &tracker->input->probes->code->arch->compat;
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
		{ SYS_getsockopt, INT_MIN, ROLE_GETSOCKOPT },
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
	return recording_emit(tracker->input->sink, entry);
}

static void call_begin(struct syscall_tracker *tracker, struct traced_task *task,
		       const struct tep_record *record)
{
	const struct tep_format_field *arguments = tep_find_field(tracker->input->enter, "args");
	int64_t number = (int64_t)event_number(tracker->input->enter, "id", record);

	task->compat = task_is_compat(task);
	task_forget_call(task);
	task->inside = true;
	task->role = syscall_role(tracker, task->compat, number);
	memcpy(task->arguments, (char *)record->data + arguments->offset, sizeof(task->arguments));
	for (int i = 0; task->compat && i < SYSCALL_ARGUMENTS; i++)
		task->arguments[i] = (uint32_t)task->arguments[i];
	task->prints = task->role == ROLE_WRITE && task->arguments[0] - STDOUT_FILENO <= 1;
	if (task->role == ROLE_EXIT_PROCESS)
		task_emit(tracker, task,
			  (struct recording_entry){ .kind = ENTRY_EXIT,
						    .exit_status = (uint8_t)task->arguments[0] });
	if (task->role == ROLE_EXIT_PROCESS || task->role == ROLE_EXIT_THREAD) {
		/* Its function events go on for a while, and no event marks the end of the call. */
		task->inside = task->compat = task->was_compat = false;
		call_log_clear(&task->log);
		call_log_init(&task->log);
	}
}

/* `error` is 0 if the call succeeded, and gave its error by other means. */
static bool call_emit_failure(struct syscall_tracker *tracker, struct traced_task *task, int error,
			      const struct tep_record *record)
{
	struct recorded_failure failure = {
		.comm = live_comm(tracker->input->live, task->pid),
		.path = task->lossy ? NULL : task->path,
		.time = record->ts,
		.number = (int64_t)event_number(tracker->input->exit, "id", record),
		.error = error ?: task->late_error,
		.delivery = error ? DELIVERY_RESULT : task->delivery,
		.reply = error ? MAP_NONE : task->reply,
		.compat = task_is_compat(task),
		.entered = task->inside && !task->lossy,
		.lossy = task->lossy,
		.member = task->member,
		.waker = (const uint64_t *)task->waker->data,
		.waker_count = task->waker->len,
	};

	if (*task->load.name)
		failed_module_move_events(tracker->input->probes->code, &task->load,
					  tracker->input->failed_modules, task->log.events);
	call_log_describe(&task->log, 0, &failure);
	memcpy(failure.arguments, task->arguments, sizeof(failure.arguments));
	return task_emit(tracker, task,
			 (struct recording_entry){ .kind = ENTRY_FAILURE, .failure = failure });
}

static bool call_writes_to_null(const struct syscall_tracker *tracker,
				const struct traced_task *task)
{
	array_each (struct recorded_event, event, task->log.events)
		for (size_t i = 0; !event->is_hit && i < G_N_ELEMENTS(tracker->null_writers); i++)
			if (entry_matches(tracker->null_writers[i], event->address))
				return true;
	return false;
}

static void call_emit_output(const struct syscall_tracker *tracker, struct traced_task *task)
{
	struct recording_entry entry = { .kind = ENTRY_STDERR_WRITE };

	if ((task->role != ROLE_WRITE && task->role != ROLE_WRITEV) ||
	    task->arguments[0] - STDOUT_FILENO > 1)
		return;
	entry.output.discarded = call_writes_to_null(tracker, task);
	if (task->arguments[0] == STDERR_FILENO)
		task_emit(tracker, task, entry);
	if (!task->ends_line)
		return;
	entry.kind = ENTRY_OUTPUT_LINE;
	entry.output.line = task->output->str;
	task_emit(tracker, task, entry);
	g_string_truncate(task->output, 0);
}

static bool call_end(struct syscall_tracker *tracker, struct traced_task *task,
		     const struct tep_record *record)
{
	int64_t result = (int64_t)event_number(tracker->input->exit, "ret", record);
	int number = (int)event_number(tracker->input->exit, "id", record);
	/* sigreturn() has no number by now, and its result is that of the interrupted call. */
	bool failed = result < 0 && result >= -MAX_ERRNO && number != -1;
	bool stop = false;

	call_emit_output(tracker, task);
	/* An exec may change the task's ABI, and so the number; or its PID, and so the task. */
	if (!result && (task->role == ROLE_EXEC ||
			syscall_role(tracker, task_is_compat(task), number) == ROLE_EXEC))
		task_emit(tracker, task, (struct recording_entry){ .kind = ENTRY_EXEC });
	if ((task->inside || task->outside || task->lossy) &&
	    (failed || (task->late_error && !task->lossy)))
		stop = call_emit_failure(tracker, task, failed ? (int)-result : 0, record);
	task->was_compat = task_is_compat(task);
	task->compat = false;
	task_forget_call(task);
	task->outside = true;
	return stop;
}

static void reply_note(struct traced_task *task, const struct capture_probe *probe, int error,
		       const char *message)
{
	if (task->late_error || error >= 0 || error < -MAX_ERRNO)
		return;
	task->reply = call_log_find_call(&task->log, probe->function_entry);
	if (task->reply == MAP_NONE)
		return;
	task->late_error = -error;
	call_log_add_message(&task->log, message);
}

/* Keeps the path that comes first among the call's arguments. */
static void path_note(struct traced_task *task, const char *path, uint64_t address)
{
	int argument = 0;

	while (argument < SYSCALL_ARGUMENTS && task->arguments[argument] != address)
		argument++;
	task->path_unread = !*path;
	if (!*path || (task->path && task->path_argument <= argument))
		return;
	g_free(task->path);
	task->path = g_strdup(path);
	task->path_argument = argument;
}

static void output_note(struct traced_task *task, const char *text)
{
	size_t length = task->prints ? strnlen(text, task->arguments[2]) : 0;

	task->prints = false;
	if (!length || length > MAX_MESSAGE)
		return;
	g_string_append_len(task->output, text, (gssize)length);
	task->ends_line = memchr(text, '\n', length) || task->output->len >= MAX_MESSAGE;
}

static void socket_error_note(struct traced_task *task, uint32_t error, uint64_t member)
{
	if (task->role != ROLE_GETSOCKOPT || (int)task->arguments[1] != SOL_SOCKET ||
	    (int)task->arguments[2] != SO_ERROR || !error || error > MAX_ERRNO)
		return;
	task->late_error = (int)error;
	task->delivery = DELIVERY_SOCKET_ERROR;
	task->member = member;
}

static void load_note(struct traced_task *task, const char *name, uint64_t text, uint64_t init)
{
	task->load = (struct module_load){ .text = text, .init = init };
	g_strlcpy(task->load.name, name, sizeof(task->load.name));
}

static void hit_take(const struct syscall_tracker *tracker, struct traced_task *task,
		     const struct capture_probe *probe, struct tep_event *format,
		     struct tep_record *record)
{
	if (probe->purpose == PURPOSE_CONTROL_FLOW) {
		call_log_add_hit(&task->log, probe, format, record);
		return;
	}

	uint64_t value = event_number(format, PROBE_FIELD_VALUE, record);
	g_autofree char *text = event_text(format, PROBE_FIELD_TEXT, record);

	if (probe->purpose == PURPOSE_NETLINK_ERROR)
		reply_note(task, probe, (int)value, text);
	else if (probe->purpose == PURPOSE_WRITTEN_TEXT)
		output_note(task, text);
	else if (probe->purpose == PURPOSE_MODULE_INIT)
		load_note(task, text, event_number(format, PROBE_FIELD_MODULE_TEXT, record), value);
	else if (probe->purpose == PURPOSE_FILE_NAME)
		path_note(task, text, value);
	else if (probe->purpose == PURPOSE_COPIED_NAME && task->path_unread && !task->path && *text)
		task->path = g_steal_pointer(&text);
	else if (probe->purpose == PURPOSE_SOCKET_ERROR)
		socket_error_note(task, value,
				  event_number(format, PROBE_FIELD_SOCKET, record) +
					  tracker->input->probes->socket_error_offset);
	else
		call_log_add_hit(&task->log, probe, format, record);
}

static void completion_note(const struct syscall_tracker *tracker, struct traced_task *task,
			    const struct tep_record *record)
{
	int result = (int)event_number(tracker->input->completion, "res", record);

	/* The requests that are linked to one that fails are cancelled. */
	if (result >= 0 || result < -MAX_ERRNO ||
	    (task->late_error && task->late_error != ECANCELED))
		return;
	task->late_error = -result;
	task->delivery = DELIVERY_COMPLETION;
}

static void event_take(struct syscall_tracker *tracker, struct traced_task *task,
		       struct tep_record *record)
{
	struct tep_event *format;
	const struct capture_probe *probe = tracker_input_probe(tracker->input, record, &format);

	if (probe)
		hit_take(tracker, task, probe, format, record);
	else if (format && format == tracker->input->completion)
		completion_note(tracker, task, record);
	else
		tracker_input_take_console(tracker->input, record, &task->log);
}

/* The kernel reports the waking of a traced task whoever does it, and then that one's stack. */
static void wakeup_take(struct syscall_tracker *tracker, int type, const struct tep_record *record)
{
	const struct tracker_input *input = tracker->input;

	if (record->cpu >= (int)tracker->woken->len)
		g_ptr_array_set_size(tracker->woken, record->cpu + 1);

	struct traced_task *task = g_steal_pointer(&tracker->woken->pdata[record->cpu]);
	const struct tep_format_field *callers = tep_find_field(input->stack, "caller");

	if (type == input->waking->id) {
		task = g_hash_table_lookup(tracker->tasks, GINT_TO_POINTER(event_number(
								   input->waking, "pid", record)));
		/* A wait for a page to be read in says nothing of the task's calls. */
		tracker->woken->pdata[record->cpu] = task && task->inside ? task : NULL;
	} else if (task && callers && record->size > callers->offset) {
		g_array_set_size(task->waker, 0);
		g_array_append_vals(
			task->waker, (const char *)record->data + callers->offset,
			MIN(MIN(event_number(input->stack, "size", record), MAX_WAKER_DEPTH),
			    (record->size - callers->offset) / sizeof(uint64_t)));
	}
}

static bool syscall_tracker_take(struct tracker *base, struct tep_record *record)
{
	struct syscall_tracker *tracker = (struct syscall_tracker *)base;
	const struct tracker_input *input = tracker->input;
	int type = (int)field_number(input->type, record);

	if (input->waking && input->stack &&
	    (type == input->waking->id || type == input->stack->id)) {
		wakeup_take(tracker, type, record);
		return false;
	}

	struct traced_task *task = task_of(tracker, (int)field_number(input->pid, record));

	if (type == input->exit->id)
		return call_end(tracker, task, record);
	if (type == input->enter->id) {
		call_begin(tracker, task, record);
	} else if (type != input->function->id) {
		if (task->inside)
			event_take(tracker, task, record);
	} else if (!task->inside) {
		task_note_caller(tracker, task, field_number(input->caller, record));
	} else if (!(field_number(input->flags, record) & TRACE_FLAG_NMI)) {
		call_log_add_call(&task->log, field_number(input->callee, record),
				  field_number(input->caller, record));
	}
	return false;
}

static void syscall_tracker_note_loss(struct tracker *base)
{
	GHashTableIter iterator;
	struct traced_task *task;

	for (g_hash_table_iter_init(&iterator, ((struct syscall_tracker *)base)->tasks);
	     g_hash_table_iter_next(&iterator, NULL, (void **)&task);)
		task->lossy = true;
}

static void syscall_tracker_free(struct tracker *base)
{
	struct syscall_tracker *tracker = (struct syscall_tracker *)base;

	g_array_unref(tracker->entries);
	g_hash_table_unref(tracker->tasks);
	g_ptr_array_unref(tracker->woken);
	g_free(tracker);
}

struct tracker *syscall_tracker_new(const struct tracker_input *input)
{
	struct syscall_tracker *tracker = g_new(struct syscall_tracker, 1);
	struct kernel_code *code = input->probes->code;

	*tracker = (struct syscall_tracker){
		.tracker = { .take = syscall_tracker_take,
			     .note_loss = syscall_tracker_note_loss,
			     .free = syscall_tracker_free },
		.input = input,
		.entries = entries_find(code),
		.tasks = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)task_free),
		.woken = g_ptr_array_new(),
		.null_writers = { code_address_of(code, "write_null"),
				  code_address_of(code, "write_iter_null") },
	};
	return &tracker->tracker;
}
