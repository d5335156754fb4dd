#include "why/run_reader.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "why/failure_ranking.h"
#include "why/failure_selection.h"
#include "why/syscall_names.h"

/* The handler is called within so many events of the start, unless interrupts come between. */
#define HANDLER_REACH 20000
#define PATH_REACH 64 /* a call reads its path within so many events */
#define MAX_CONNECTING 64

struct run_reader {
	struct kernel_code *code;
	const struct failure *awaited;
	bool stops_at_failure;
	const char *call;      /* the function of --call, or NULL */
	GPtrArray *connecting; /* the latest calls that failed with EINPROGRESS */
	struct recorded_run run;
	GPtrArray *probed; /* the functions that got probes for this run */
};

static GArray *functions_wanted_addresses(const GPtrArray *functions)
{
	GArray *addresses = array_new(uint64_t);

	for (guint i = 0; i < functions->len; i++) {
		const struct kernel_function *function = functions->pdata[i];

		for (uint32_t j = 0; j < function->count; j++)
			if (function->info[j].probe == PROBE_WANTED)
				array_add(uint64_t, addresses, function_address(function, j));
	}
	return addresses;
}

static bool function_is_fully_probed(const struct kernel_function *function)
{
	for (uint32_t i = 0; i < function->count; i++)
		if (function->info[i].probe < PROBE_ARMED && function_starts_block(function, i))
			return false;
	return true;
}

/* A probe there fires before the tracer reports the call, and tells no more than that does. */
static bool is_ftrace_stub(const struct kernel_function *function, uint32_t index)
{
	return disassembly_at(function->disassembly, index)->traced;
}

static void reader_take_probe(struct run_reader *reader, uint64_t address, bool armed)
{
	uint32_t index;
	struct kernel_function *function = code_instruction_at(reader->code, address, &index);

	if (!function)
		return;
	function->info[index].probe =
		armed && !is_ftrace_stub(function, index) ? PROBE_ARMED : PROBE_REFUSED;
	if (!g_ptr_array_find(reader->probed, function, NULL))
		g_ptr_array_add(reader->probed, function);
}

static void failure_add_event(struct failure *failure, struct kernel_code *code,
			      const struct recorded_event *recorded)
{
	struct trace_event event = { .callee = recorded->address,
				     .return_address = recorded->value };

	if (!recorded->is_hit && recorded->sample)
		event.entry = &failure->samples[recorded->sample - 1];
	if (recorded->is_hit) {
		event = (struct trace_event){ .result = recorded->value };
		event.function = code_instruction_at(code, recorded->address, &event.instruction);
		event.flags = code->semantics->flags_read(recorded->cpu_flags);
		if (recorded->sample)
			event.sample = &failure->samples[recorded->sample - 1];
		failure->ran_probes = true;
		/* A hit that cannot be used is a call from nowhere to nowhere. */
		if (!event.function || is_ftrace_stub(event.function, event.instruction))
			event = (struct trace_event){ 0 };
	}
	g_array_append_val(failure->events, event);
}

/* The name that sys_call_table gives a number, or NULL. */
static const char *syscall_from_table(struct kernel_code *code, uint64_t number)
{
	const struct symbol *table = object_symbol_named(code->kernel, "sys_call_table");
	const struct symbol *handler = NULL;
	int64_t address;

	if (table && number < table->size / 8 &&
	    object_read_number(code->kernel, table->address + 8 * number, 8, &address))
		handler = object_symbol_at(code->kernel, address);
	return handler ? syscall_of_handler(handler->name) : NULL;
}

/* Finds the event of the system call's handler, and returns the name that it implies or NULL. */
static const char *failure_find_handler(struct failure *failure, struct kernel_code *code)
{
	const char *name = NULL;
	/* After a loss, the events may be those of an earlier call. */
	uint32_t reach = failure->lossy ? 0 : MIN(failure->events->len, HANDLER_REACH);

	for (uint32_t i = 0; !name && i < reach; i++)
		if (!event_at(failure->events, i)->function &&
		    (name = syscall_of_handler(
			     code_symbol_at(code, event_at(failure->events, i)->callee))))
			failure->handler = i;
	return name;
}

static bool failure_reads_path(const struct failure *failure, struct kernel_code *code)
{
	for (uint32_t i = failure->handler;
	     i < MIN(failure->events->len, failure->handler + PATH_REACH); i++) {
		const char *name =
			event_at(failure->events, i)->function
				? NULL
				: code_symbol_at(code, event_at(failure->events, i)->callee);

		if (name &&
		    (g_str_has_prefix(name, "getname") || g_str_has_prefix(name, "do_getname")))
			return true;
	}
	return false;
}

static bool syscall_is_implemented(const char *name)
{
	return name && !g_str_equal(name, "ni_syscall");
}

static void failure_name(struct failure *failure, struct kernel_code *code)
{
	const char *name = failure_find_handler(failure, code);

	/* The table is the native ABI's. Recent kernels have none for the 32-bit ABI. */
	if (!syscall_is_implemented(name) && !failure->compat)
		name = syscall_from_table(code, failure->number);
	failure->syscall =
		syscall_is_implemented(name)
			? g_strdup(name)
			: g_strdup_printf("%ssyscall_%" PRId64, failure->compat ? "compat_" : "",
					  failure->number);
}

static char **messages_split(const char *text)
{
	g_autofree char *lines = g_strchomp(g_strdup(text ?: ""));

	return g_strsplit(lines, "\n", 0);
}

static struct failure *failure_new(const struct run_reader *reader, int pid,
				   const struct recorded_failure *recorded)
{
	struct failure *failure = g_new(struct failure, 1);

	*failure = (struct failure){
		.pid = pid,
		.comm = g_strdup(recorded->comm),
		.number = recorded->number,
		.compat = recorded->compat,
		.path = g_strdup(recorded->path),
		.error = recorded->error,
		.delivery = recorded->delivery,
		.returned = recorded->returned,
		.time = recorded->time,
		.events = g_array_sized_new(FALSE, FALSE, sizeof(struct trace_event),
					    recorded->event_count),
		.samples = g_memdup2(recorded->samples,
				     recorded->sample_count * sizeof(*recorded->samples)),
		.messages = messages_split(recorded->messages),
		.lookup = g_strdup(recorded->lookup),
		.lookup_event = recorded->lookup_event,
		.member = recorded->member,
		.waker = g_array_append_vals(array_new(uint64_t), recorded->waker,
					     recorded->waker_count),
		.handler = MAP_NONE,
		.reply = recorded->reply,
		.entered = recorded->entered,
		.lossy = recorded->lossy,
	};
	memcpy(failure->arguments, recorded->arguments, sizeof(failure->arguments));
	for (size_t i = 0; i < recorded->event_count; i++)
		failure_add_event(failure, reader->code, &recorded->events[i]);
	if (recorded->delivery == DELIVERY_RETURN) {
		failure->syscall = g_strdup(reader->call);
		failure->handler = 0;
		failure->returned_kind =
			code_result_at(reader->code, recorded->events[0].address).kind;
	} else {
		failure_name(failure, reader->code);
		failure->has_path = !failure->path && failure_reads_path(failure, reader->code);
	}
	return failure;
}

/* An error from SO_ERROR belongs to the call that began to connect that socket, if there was one.
 */
static struct failure *connection_take(struct run_reader *reader, int pid,
				       const struct recorded_failure *recorded)
{
	GPtrArray *connecting = reader->connecting;

	if (recorded->error == EINPROGRESS && recorded->delivery == DELIVERY_RESULT) {
		if (connecting->len == MAX_CONNECTING)
			g_ptr_array_remove_index(connecting, 0);
		g_ptr_array_add(connecting, failure_new(reader, pid, recorded));
	}
	for (guint i = connecting->len; recorded->delivery == DELIVERY_SOCKET_ERROR && i-- > 0;) {
		struct failure *failure = connecting->pdata[i];

		if (failure->pid != pid ||
		    (int)failure->arguments[0] != (int)recorded->arguments[0])
			continue;
		failure->error = recorded->error;
		failure->delivery = recorded->delivery;
		failure->time = recorded->time;
		failure->member = recorded->member;
		g_array_append_vals(g_array_set_size(failure->waker, 0), recorded->waker,
				    recorded->waker_count);
		return g_ptr_array_steal_index(connecting, i);
	}
	return NULL;
}

/* Returns whether it is the failure that a watched process was awaited for. */
static bool reader_take_failure(struct run_reader *reader, int pid,
				const struct recorded_failure *recorded)
{
	struct failures *failures = reader->run.failures;
	struct failure *failure =
		connection_take(reader, pid, recorded) ?: failure_new(reader, pid, recorded);

	if (!failures_add(failures, failure) || !reader->stops_at_failure || failure->lossy)
		return false;
	return reader->awaited ? failure_resembles(failure, reader->awaited)
			       : failure_is_wanted(failure, failures->filter);
}

/* A loss shows only at its end, when tasks may have gone on and failed on another CPU. */
static void reader_take_loss(struct run_reader *reader, uint64_t since)
{
	const struct failures *failures = reader->run.failures;

	reader->run.lossy = true;
	for (guint i = 0; i < failures->kept->len; i++)
		failures_at(failures, i)->lossy |= failures_at(failures, i)->time >= since;
}

static void reader_take_elsewhere(struct run_reader *reader, const struct recording_entry *entry)
{
	struct failure *context = failure_new(reader, entry->pid, &entry->failure);

	array_each (struct trace_event, event, context->events)
		if (!event->function)
			event->is_sparse = true;
	g_ptr_array_add(reader->run.failures->elsewhere, context);
}

static bool reader_take(void *context, const struct recording_entry *entry)
{
	struct run_reader *reader = context;
	struct failures *failures = reader->run.failures;

	switch (entry->kind) {
	case ENTRY_PROBE:
		reader_take_probe(reader, entry->probe.address, entry->probe.armed);
		break;
	case ENTRY_FAILURE:
		return reader_take_failure(reader, entry->pid, &entry->failure);
	case ENTRY_ELSEWHERE:
		reader_take_elsewhere(reader, entry);
		break;
	case ENTRY_STDERR_WRITE:
		failures_note_stderr_write(failures, entry->pid, entry->output.discarded);
		break;
	case ENTRY_OUTPUT_LINE:
		failures_note_message(failures, entry->pid, entry->output.line,
				      entry->output.discarded);
		break;
	case ENTRY_EXEC:
		failures_note_exec(failures, entry->pid);
		break;
	case ENTRY_EXIT:
		failures_note_exit(failures, entry->pid, entry->exit_status);
		break;
	case ENTRY_LOSS:
		reader_take_loss(reader, entry->lost_since);
		break;
	case ENTRY_RUN_END:
		reader->run.status = entry->end.status;
		reader->run.final = entry->end.final;
		code_update_layout(reader->code, entry->end.layout);
		break;
	default:
		break;
	}
	return false;
}

bool run_read(struct recording_source *source, struct kernel_code *code,
	      const struct failure_filter *filter, const GPtrArray *functions,
	      const struct failure *awaited, struct recorded_run *run, GError **error)
{
	g_autoptr(GArray) addresses = functions_wanted_addresses(functions);
	g_autoptr(Failures) failures = failures_new(filter);
	g_autoptr(GPtrArray) probed = g_ptr_array_new();
	g_autoptr(GPtrArray) connecting =
		g_ptr_array_new_with_free_func((GDestroyNotify)failure_free);
	struct run_reader reader = { .code = code,
				     .call = source->header->call,
				     .connecting = connecting,
				     .awaited = awaited,
				     .stops_at_failure = !source->header->reruns,
				     .run = { .failures = failures },
				     .probed = probed };
	struct recording_sink sink = { .take = reader_take, .context = &reader };
	g_autoptr(GArray) reads = array_new(struct read_request);
	struct probe_request request = { .addresses = addresses, .reads = reads };

	for (guint i = 0; i < functions->len; i++) {
		struct kernel_function *function = functions->pdata[i];

		request.everywhere |= function->runs_elsewhere;
		if (function->reads && !function->reads_requested)
			array_add(struct read_request, reads, function->entry, function->reads);
		function->reads_requested = function->reads;
	}
	if (!source->next_run(source, &request, &sink, error))
		return false;
	for (guint i = 0; i < probed->len; i++) {
		struct kernel_function *function = probed->pdata[i];

		function->fully_probed = function_is_fully_probed(function);
	}
	*run = reader.run;
	run->failures = g_steal_pointer(&failures);
	return true;
}
