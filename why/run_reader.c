#include "why/run_reader.h"

#include <inttypes.h>
#include <string.h>

#include "why/failure_ranking.h"
#include "why/failure_selection.h"
#include "why/syscall_names.h"

/* The handler is called within so many events of the start, unless interrupts come between. */
#define HANDLER_REACH 20000

struct run_reader {
	struct kernel_code *code;
	const struct failure *awaited;
	bool stops_at_failure;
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

static void reader_take_probe(struct run_reader *reader, uint64_t address, bool armed)
{
	uint32_t index;
	struct kernel_function *function = code_instruction_at(reader->code, address, &index);

	if (!function)
		return;
	function->info[index].probe = armed ? PROBE_ARMED : PROBE_REFUSED;
	if (!g_ptr_array_find(reader->probed, function, NULL))
		g_ptr_array_add(reader->probed, function);
}

static void failure_add_event(struct failure *failure, struct kernel_code *code,
			      const struct recorded_event *recorded)
{
	struct trace_event event = { .callee = recorded->address,
				     .return_address = recorded->value };

	if (recorded->is_hit) {
		event = (struct trace_event){ .result = recorded->value };
		event.function = code_instruction_at(code, recorded->address, &event.instruction);
		if (code->semantics)
			event.flags = code->semantics->flags_read(recorded->cpu_flags);
		failure->ran_probes = true;
		/* Without debuginfo for its module, a hit is a call from nowhere to nowhere. */
		if (!event.function)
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

/* Returns whether it is the failure that a watched process was awaited for. */
static bool reader_take_failure(struct run_reader *reader, int pid,
				const struct recorded_failure *recorded)
{
	struct failures *failures = reader->run.failures;
	struct failure *failure = g_new(struct failure, 1);

	*failure = (struct failure){
		.pid = pid,
		.comm = g_strdup(recorded->comm),
		.number = recorded->number,
		.compat = recorded->compat,
		.path = g_strdup(recorded->path),
		.error = recorded->error,
		.time = recorded->time,
		.events = g_array_sized_new(FALSE, FALSE, sizeof(struct trace_event),
					    recorded->event_count),
		.handler = MAP_NONE,
		.reply = recorded->reply,
		.entered = recorded->entered,
		.lossy = recorded->lossy,
	};
	memcpy(failure->arguments, recorded->arguments, sizeof(failure->arguments));
	for (size_t i = 0; i < recorded->event_count; i++)
		failure_add_event(failure, reader->code, &recorded->events[i]);
	failure_name(failure, reader->code);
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
	case ENTRY_STDERR_WRITE:
		failures_note_stderr_write(failures, entry->pid);
		break;
	case ENTRY_OUTPUT_LINE:
		failures_note_message(failures, entry->pid, entry->line);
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
	struct run_reader reader = { .code = code,
				     .awaited = awaited,
				     .stops_at_failure = !source->header->reruns,
				     .run = { .failures = failures },
				     .probed = probed };
	struct recording_sink sink = { .take = reader_take, .context = &reader };

	if (!source->next_run(source, addresses, &sink, error))
		return false;
	for (guint i = 0; i < probed->len; i++) {
		struct kernel_function *function = probed->pdata[i];

		function->fully_probed = function_is_fully_probed(function);
	}
	*run = reader.run;
	run->failures = g_steal_pointer(&failures);
	return true;
}
