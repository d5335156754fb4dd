#include "why/recording_file.h"

#include <inttypes.h>
#include <string.h>

#include "lib/util/array.h"
#include "lib/util/error.h"
#include "lib/util/log.h"
#include "lib/util/span.h"
#include "why/trace_dat.h"

#define SYSTEM "linetrace_why"
/* It changes only if an event or a field changes its meaning. Readers pass over new ones. */
#define FORMAT_VERSION 1

enum file_event {
	/* The first are the values of enum recording_entry_kind. */
	FILE_RECORDING = ENTRY_KINDS,
	FILE_ARGUMENT,
	FILE_NAMED_FUNCTION,
	FILE_KERNEL,
	FILE_MODULE,
	FILE_SECTION,
	FILE_CALL,
	FILE_HIT,
	FILE_MESSAGE,
	FILE_LOOKUP,
	FILE_WAKER,
	FILE_WORD,
	FILE_EVENTS
};

static const struct trace_dat_event file_events[FILE_EVENTS] = {
	[FILE_RECORDING] = { .name = "recording",
			     .fields = "version:d reruns:d named:d call:s program:s" },
	[FILE_ARGUMENT] = { .name = "argument", .fields = "continued:d text:s" },
	[FILE_NAMED_FUNCTION] = { .name = "named_function",
				  .fields = "address:x module:s build_id:s symbol:s" },
	[FILE_KERNEL] = { .name = "kernel", .fields = "text:x release:s build_id:s" },
	[FILE_MODULE] = { .name = "module", .fields = "base:x size:x loading:d name:s build_id:s" },
	[FILE_SECTION] = { .name = "section", .fields = "address:x name:s" },
	[ENTRY_PROBE] = { .name = "probe", .fields = "address:x armed:d" },
	[ENTRY_FAILURE] = { .name = "failure",
			    .fields =
				    "time:d number:d error:d arg0:x arg1:x arg2:x arg3:x arg4:x "
				    "arg5:x reply:d compat:d entered:d lossy:d delivery:d returned:d member:x "
				    "comm:s path:s" },
	[FILE_MESSAGE] = { .name = "message", .fields = "text:s" },
	[FILE_LOOKUP] = { .name = "lookup", .fields = "event:d path:s" },
	[FILE_WORD] = { .name = "word", .fields = "address:x value:x" },
	[FILE_WAKER] = { .name = "waker", .fields = "ip:x" },
	[ENTRY_ELSEWHERE] = { .name = "elsewhere", .fields = "" },
	[FILE_CALL] = { .name = "call", .fields = "ip:x parent_ip:x registers:s" },
	[FILE_HIT] = { .name = "hit", .fields = "ip:x result:x cpu_flags:x registers:s" },
	[ENTRY_STDERR_WRITE] = { .name = "stderr_write", .fields = "discarded:d" },
	[ENTRY_OUTPUT_LINE] = { .name = "output", .fields = "discarded:d text:s" },
	[ENTRY_EXEC] = { .name = "exec", .fields = "" },
	[ENTRY_EXIT] = { .name = "exit", .fields = "status:d" },
	[ENTRY_LOSS] = { .name = "loss", .fields = "since:d" },
	[ENTRY_RUN_END] = { .name = "run_end", .fields = "status:d final:d" },
};

/* The values are in the order of the event's fields. */
#define ADD(file, event, pid, ...) \
	trace_dat_add(file, event, pid, (const union trace_dat_value[]){ __VA_ARGS__ })
#define NUMBER(value) ((union trace_dat_value){ .number = (uint64_t)(value) })
#define TEXT(value) ((union trace_dat_value){ .text = (value) })

struct recording_writer {
	struct recording_source source;
	struct recording_source *inner;
	const struct recording_sink *sink;
	char *path;
	struct trace_dat_writer *file;
};

struct recording_reader {
	struct recording_source source;
	struct recording_header header;
	char *path;
	struct trace_dat_reader *file;
	struct kernel_layout *layout;	  /* at the end of the latest run */
	GArray *events, *samples, *waker; /* of the latest failure */
	GString *messages;
};

static void layout_write(struct trace_dat_writer *file, const struct kernel_layout *layout)
{
	ADD(file, FILE_KERNEL, 0, NUMBER(layout->text), TEXT(layout->release),
	    TEXT(layout->build_id));
	for (guint i = 0; i < layout->modules->len; i++) {
		const struct loaded_module *module = layout->modules->pdata[i];

		ADD(file, FILE_MODULE, 0, NUMBER(module->base), NUMBER(module->size),
		    NUMBER(module->is_loading), TEXT(module->name), TEXT(module->build_id));
		array_each (struct loaded_section, section, module->sections)
			ADD(file, FILE_SECTION, 0, NUMBER(section->address), TEXT(section->name));
	}
}

static void header_write(struct trace_dat_writer *file, const struct recording_header *header)
{
	ADD(file, FILE_RECORDING, 0, NUMBER(FORMAT_VERSION), NUMBER(header->reruns),
	    NUMBER(header->functions != NULL), TEXT(header->call ?: ""),
	    TEXT(header->program ?: ""));
	for (char **word = header->command; word && *word; word++)
		for (size_t at = 0; !at || at < strlen(*word); at += TRACE_DAT_MAX_TEXT) {
			g_autofree char *part = g_strndup(*word + at, TRACE_DAT_MAX_TEXT);

			ADD(file, FILE_ARGUMENT, 0, NUMBER(at > 0), TEXT(part));
		}
	if (header->functions)
		array_each (struct recorded_function, function, header->functions)
			ADD(file, FILE_NAMED_FUNCTION, 0, NUMBER(function->address),
			    TEXT(function->module), TEXT(function->build_id),
			    TEXT(function->symbol));
	layout_write(file, header->layout);
}

/* The registers in hexadecimal, with commas between; then "@" and the memory, if there is any. */
static char *sample_format(const struct recorded_sample *sample)
{
	GString *text = g_string_new(NULL);

	for (int i = 0; sample && i < sample->register_count; i++)
		g_string_append_printf(text, "%s%" PRIx64, i ? "," : "", sample->registers[i]);
	if (sample && sample->has_memory)
		g_string_append_printf(text, "@%" PRIx64, sample->memory);
	return g_string_free(text, FALSE);
}

static bool sample_parse(const char *text, struct recorded_sample *sample)
{
	char *end = NULL;

	do {
		if (sample->register_count == MAX_REGISTERS)
			return false;
		sample->registers[sample->register_count++] = g_ascii_strtoull(text, &end, 16);
		if (end == text)
			return false;
		text = end + 1;
	} while (*end == ',');
	sample->has_memory = *end == '@';
	sample->memory = sample->has_memory ? g_ascii_strtoull(text, NULL, 16) : 0;
	return true;
}

static void events_write(struct trace_dat_writer *file, int pid,
			 const struct recorded_failure *failure)
{
	for (size_t i = 0; i < failure->event_count; i++) {
		const struct recorded_event *event = &failure->events[i];
		g_autofree char *sample =
			event->sample ? sample_format(&failure->samples[event->sample - 1]) : NULL;

		if (event->is_hit)
			ADD(file, FILE_HIT, pid, NUMBER(event->address), NUMBER(event->value),
			    NUMBER(event->cpu_flags), TEXT(sample ?: ""));
		else
			ADD(file, FILE_CALL, pid, NUMBER(event->address), NUMBER(event->value),
			    TEXT(sample ?: ""));
		for (uint32_t j = 0; sample && j < failure->samples[event->sample - 1].words; j++)
			ADD(file, FILE_WORD, pid,
			    NUMBER(failure->samples[event->sample + j].registers[0]),
			    NUMBER(failure->samples[event->sample + j].memory));
	}
}

static void failure_write(struct trace_dat_writer *file, int pid,
			  const struct recorded_failure *failure)
{
	const uint64_t *arguments = failure->arguments;
	g_auto(GStrv) messages = g_strsplit(failure->messages ?: "", "\n", 0);

	ADD(file, ENTRY_FAILURE, pid, NUMBER(failure->time), NUMBER(failure->number),
	    NUMBER(failure->error), NUMBER(arguments[0]), NUMBER(arguments[1]),
	    NUMBER(arguments[2]), NUMBER(arguments[3]), NUMBER(arguments[4]), NUMBER(arguments[5]),
	    NUMBER((int32_t)failure->reply), NUMBER(failure->compat), NUMBER(failure->entered),
	    NUMBER(failure->lossy), NUMBER(failure->delivery), NUMBER(failure->returned),
	    NUMBER(failure->member), TEXT(failure->comm), TEXT(failure->path ?: ""));
	for (char **line = messages; *line; line++)
		ADD(file, FILE_MESSAGE, pid, TEXT(*line));
	if (failure->lookup)
		ADD(file, FILE_LOOKUP, pid, NUMBER(failure->lookup_event), TEXT(failure->lookup));
	for (size_t i = 0; i < failure->waker_count; i++)
		ADD(file, FILE_WAKER, pid, NUMBER(failure->waker[i]));
	events_write(file, pid, failure);
}

static bool writer_take(void *context, const struct recording_entry *entry)
{
	struct recording_writer *writer = context;
	struct trace_dat_writer *file = writer->file;

	switch (entry->kind) {
	case ENTRY_PROBE:
		ADD(file, entry->kind, 0, NUMBER(entry->probe.address), NUMBER(entry->probe.armed));
		break;
	case ENTRY_FAILURE:
		failure_write(file, entry->pid, &entry->failure);
		break;
	case ENTRY_ELSEWHERE:
		trace_dat_add(file, entry->kind, entry->pid, NULL);
		events_write(file, entry->pid, &entry->failure);
		break;
	case ENTRY_STDERR_WRITE:
	case ENTRY_OUTPUT_LINE:
		ADD(file, entry->kind, entry->pid, NUMBER(entry->output.discarded),
		    TEXT(entry->output.line));
		break;
	case ENTRY_EXIT:
		ADD(file, entry->kind, entry->pid, NUMBER(entry->exit_status));
		break;
	case ENTRY_LOSS:
		ADD(file, entry->kind, 0, NUMBER(entry->lost_since));
		break;
	case ENTRY_RUN_END:
		ADD(file, entry->kind, 0, NUMBER(entry->end.status), NUMBER(entry->end.final));
		layout_write(file, entry->end.layout);
		break;
	default:
		trace_dat_add(file, entry->kind, entry->pid, NULL);
	}
	return recording_emit(writer->sink, *entry);
}

static bool writer_next_run(struct recording_source *source, const struct probe_request *probes,
			    const struct recording_sink *sink, GError **error)
{
	struct recording_writer *writer = (struct recording_writer *)source;
	struct recording_sink tee = { .take = writer_take, .context = writer };

	writer->sink = sink;
	return writer->inner->next_run(writer->inner, probes, &tee, error);
}

static void writer_pause(struct recording_source *source)
{
	struct recording_source *inner = ((struct recording_writer *)source)->inner;

	if (inner->pause)
		inner->pause(inner);
}

static bool writer_finish(struct recording_source *source, GError **error)
{
	struct recording_writer *writer = (struct recording_writer *)source;

	return (!writer->inner->finish || writer->inner->finish(writer->inner, error)) &&
	       trace_dat_save(writer->file, writer->path, error);
}

static void writer_free(struct recording_source *source)
{
	struct recording_writer *writer = (struct recording_writer *)source;

	recording_source_free(writer->inner);
	trace_dat_writer_free(writer->file);
	g_free(writer->path);
	g_free(writer);
}

struct recording_source *recording_file_tee(struct recording_source *source, const char *path)
{
	struct recording_writer *writer = g_new(struct recording_writer, 1);

	*writer = (struct recording_writer){
		.source = { .header = source->header,
			    .next_run = writer_next_run,
			    .pause = writer_pause,
			    .finish = writer_finish,
			    .free = writer_free },
		.inner = source,
		.path = g_strdup(path),
		.file = trace_dat_writer_new(SYSTEM, file_events, FILE_EVENTS),
	};
	header_write(writer->file, source->header);
	return &writer->source;
}

/* The kind of the next record that this release knows, or FILE_EVENTS at the end of the file. */
static int reader_peek(struct recording_reader *reader)
{
	for (const struct trace_dat_record *record; (record = trace_dat_peek(reader->file));
	     trace_dat_advance(reader->file))
		for (int kind = FILE_EVENTS; kind-- > 0;)
			if (g_str_equal(record->format->name, file_events[kind].name))
				return kind;
	return FILE_EVENTS;
}

/* Uses up the next record, if it is of this kind. */
static bool reader_take(struct recording_reader *reader, int kind, struct trace_dat_record *record)
{
	if (kind == FILE_EVENTS || reader_peek(reader) != kind)
		return false;
	*record = *trace_dat_peek(reader->file);
	trace_dat_advance(reader->file);
	return true;
}

static struct kernel_layout *layout_read(struct recording_reader *reader)
{
	struct trace_dat_record record;

	if (!reader_take(reader, FILE_KERNEL, &record))
		return NULL;

	struct kernel_layout *layout = kernel_layout_new(trace_dat_text(&record, "release"),
							 trace_dat_text(&record, "build_id"),
							 trace_dat_number(&record, "text"));

	while (reader_take(reader, FILE_MODULE, &record)) {
		struct loaded_module *module = kernel_layout_add_module(
			layout, trace_dat_text(&record, "name"),
			trace_dat_text(&record, "build_id"), trace_dat_number(&record, "base"),
			trace_dat_number(&record, "size"));

		module->is_loading = trace_dat_number(&record, "loading");
		while (reader_take(reader, FILE_SECTION, &record))
			loaded_module_add_section(module, trace_dat_text(&record, "name"),
						  trace_dat_number(&record, "address"));
	}
	return layout;
}

static char **command_read(struct recording_reader *reader)
{
	GPtrArray *words = g_ptr_array_new();
	struct trace_dat_record record;

	while (reader_take(reader, FILE_ARGUMENT, &record)) {
		g_autofree char *start = words->len && trace_dat_number(&record, "continued")
						 ? g_ptr_array_steal_index(words, words->len - 1)
						 : NULL;

		g_ptr_array_add(words,
				g_strconcat(start ?: "", trace_dat_text(&record, "text"), NULL));
	}
	g_ptr_array_add(words, NULL);
	return (char **)g_ptr_array_free(words, words->len == 1);
}

static bool reader_damaged(const struct recording_reader *reader, GError **error)
{
	return fail(error, "the recording %s is cut short or damaged", reader->path);
}

static bool header_read(struct recording_reader *reader, GError **error)
{
	struct recording_header *header = &reader->header;
	struct trace_dat_record record;

	if (!reader_take(reader, FILE_RECORDING, &record))
		return reader_damaged(reader, error);
	if (trace_dat_number(&record, "version") != FORMAT_VERSION)
		return fail(error,
			    "the recording %s has format %" PRIu64 ", and this linetrace reads %d\n"
			    "  use a newer linetrace",
			    reader->path, trace_dat_number(&record, "version"), FORMAT_VERSION);
	header->reruns = trace_dat_number(&record, "reruns");
	header->functions = trace_dat_number(&record, "named") ? recorded_functions_new() : NULL;
	if (*trace_dat_text(&record, "call"))
		header->call = g_strdup(trace_dat_text(&record, "call"));
	if (*trace_dat_text(&record, "program"))
		header->program = g_strdup(trace_dat_text(&record, "program"));
	header->command = command_read(reader);
	while (header->functions && reader_take(reader, FILE_NAMED_FUNCTION, &record))
		array_add(struct recorded_function, header->functions,
			  .symbol = g_strdup(trace_dat_text(&record, "symbol")),
			  .module = g_strdup(trace_dat_text(&record, "module")),
			  .build_id = g_strdup(trace_dat_text(&record, "build_id")),
			  .address = trace_dat_number(&record, "address"));
	header->layout = layout_read(reader);
	return (header->layout && (header->command || !header->reruns)) ||
	       reader_damaged(reader, error);
}

/* Reads the words that follow an event too, and returns the event's `sample`. */
static uint32_t sample_read(struct recording_reader *reader, const struct trace_dat_record *event)
{
	struct recorded_sample sample = { 0 };

	if (!sample_parse(trace_dat_text(event, "registers"), &sample))
		return 0;

	uint32_t index = array_append(reader->samples, &sample);

	for (struct trace_dat_record word; reader_take(reader, FILE_WORD, &word);) {
		array_add(struct recorded_sample, reader->samples,
			  .registers = { trace_dat_number(&word, "address") },
			  .memory = trace_dat_number(&word, "value"));
		g_array_index(reader->samples, struct recorded_sample, index).words++;
	}
	return index + 1;
}

static void events_read(struct recording_reader *reader)
{
	struct trace_dat_record record;

	g_array_set_size(reader->events, 0);
	g_array_set_size(reader->samples, 0);
	for (;;) {
		if (reader_take(reader, FILE_CALL, &record))
			array_add(struct recorded_event, reader->events,
				  .address = trace_dat_number(&record, "ip"),
				  .value = trace_dat_number(&record, "parent_ip"),
				  .sample = sample_read(reader, &record));
		else if (reader_take(reader, FILE_HIT, &record))
			array_add(struct recorded_event, reader->events,
				  .address = trace_dat_number(&record, "ip"),
				  .value = trace_dat_number(&record, "result"),
				  .cpu_flags = trace_dat_number(&record, "cpu_flags"),
				  .is_hit = true, .sample = sample_read(reader, &record));
		else
			return;
	}
}

/* False if the failure is not consistent. */
static bool failure_read(struct recording_reader *reader, const struct trace_dat_record *record,
			 struct recorded_failure *failure)
{
	const char *path = trace_dat_text(record, "path");
	struct trace_dat_record extra;

	g_string_truncate(reader->messages, 0);
	while (reader_take(reader, FILE_MESSAGE, &extra))
		g_string_append_printf(reader->messages, "%s\n", trace_dat_text(&extra, "text"));

	bool has_lookup = reader_take(reader, FILE_LOOKUP, &extra);

	g_array_set_size(reader->waker, 0);
	for (struct trace_dat_record frame; reader_take(reader, FILE_WAKER, &frame);)
		array_add(uint64_t, reader->waker, trace_dat_number(&frame, "ip"));
	events_read(reader);
	*failure = (struct recorded_failure){
		.comm = trace_dat_text(record, "comm"),
		.path = *path ? path : NULL,
		.time = trace_dat_number(record, "time"),
		.number = (int64_t)trace_dat_number(record, "number"),
		.error = (int)trace_dat_number(record, "error"),
		.reply = trace_dat_number(record, "reply"),
		.compat = trace_dat_number(record, "compat"),
		.entered = trace_dat_number(record, "entered"),
		.lossy = trace_dat_number(record, "lossy"),
		.events = (const struct recorded_event *)reader->events->data,
		.event_count = reader->events->len,
		.samples = (const struct recorded_sample *)reader->samples->data,
		.sample_count = reader->samples->len,
		.delivery = MIN(trace_dat_number(record, "delivery"), DELIVERIES),
		.returned = (int64_t)trace_dat_number(record, "returned"),
		.member = trace_dat_number(record, "member"),
		.waker = (const uint64_t *)reader->waker->data,
		.waker_count = reader->waker->len,
		.messages = reader->messages->str,
		.lookup = has_lookup ? trace_dat_text(&extra, "path") : NULL,
		.lookup_event = has_lookup ? trace_dat_number(&extra, "event") : 0,
	};
	for (int i = 0; i < SYSCALL_ARGUMENTS; i++)
		failure->arguments[i] =
			trace_dat_number(record, (char[]){ 'a', 'r', 'g', (char)('0' + i), '\0' });
	if (failure->delivery == DELIVERY_RETURN)
		return reader->header.call && failure->error >= 0 && failure->reply == MAP_NONE &&
		       failure->event_count && !failure->events[0].is_hit;
	return failure->error > 0 && failure->delivery < DELIVERIES &&
	       (failure->reply == MAP_NONE ||
		(failure->reply < failure->event_count && !failure->events[failure->reply].is_hit));
}

/* False at the end of the file, or at an entry that makes no sense. */
static bool entry_read(struct recording_reader *reader, struct recording_entry *entry)
{
	struct trace_dat_record record;
	int kind = reader_peek(reader);

	if (kind >= ENTRY_KINDS || !reader_take(reader, kind, &record))
		return false;
	*entry = (struct recording_entry){ .kind = kind, .pid = record.pid };
	switch (entry->kind) {
	case ENTRY_PROBE:
		entry->probe.address = trace_dat_number(&record, "address");
		entry->probe.armed = trace_dat_number(&record, "armed");
		break;
	case ENTRY_FAILURE:
		return failure_read(reader, &record, &entry->failure);
	case ENTRY_ELSEWHERE:
		failure_read(reader, &record, &entry->failure); /* it has only the events */
		entry->failure.reply = MAP_NONE;
		break;
	case ENTRY_STDERR_WRITE:
	case ENTRY_OUTPUT_LINE:
		entry->output.line = trace_dat_text(&record, "text");
		entry->output.discarded = trace_dat_number(&record, "discarded");
		break;
	case ENTRY_EXIT:
		entry->exit_status = (int)trace_dat_number(&record, "status");
		break;
	case ENTRY_LOSS:
		entry->lost_since = trace_dat_number(&record, "since");
		break;
	case ENTRY_RUN_END:
		entry->end.status = (int)trace_dat_number(&record, "status");
		entry->end.final = trace_dat_number(&record, "final");
		g_clear_pointer(&reader->layout, kernel_layout_free);
		entry->end.layout = reader->layout = layout_read(reader);
		return reader->layout;
	default:
		break;
	}
	return true;
}

static bool reader_next_run(struct recording_source *source, const struct probe_request *probes,
			    const struct recording_sink *sink, GError **error)
{
	struct recording_reader *reader = (struct recording_reader *)source;
	g_autoptr(GHashTable) missing = g_hash_table_new(g_int64_hash, g_int64_equal);
	struct recording_entry entry;
	bool stopped = false;

	if (reader->layout && reader_peek(reader) == FILE_EVENTS) {
		log_notice("%s lacks a further run that the analysis asks for", reader->path);
		return fail_with(error, ERROR_INTERRUPTED, "the recording has no further run");
	}
	array_each (uint64_t, address, probes->addresses)
		g_hash_table_add(missing, address);
	do {
		if (!entry_read(reader, &entry))
			return reader_damaged(reader, error);
		if (entry.kind == ENTRY_PROBE)
			g_hash_table_remove(missing, &entry.probe.address);
		if (!stopped || entry.kind == ENTRY_RUN_END)
			stopped = recording_emit(sink, entry);
	} while (entry.kind != ENTRY_RUN_END);
	if (g_hash_table_size(missing))
		log_notice("%s lacks %u probes that the analysis asks for", reader->path,
			   g_hash_table_size(missing));
	return true;
}

static void reader_free(struct recording_source *source)
{
	struct recording_reader *reader = (struct recording_reader *)source;

	recording_header_clear(&reader->header);
	g_clear_pointer(&reader->layout, kernel_layout_free);
	g_clear_pointer(&reader->file, trace_dat_close);
	g_array_unref(reader->events);
	g_array_unref(reader->samples);
	g_array_unref(reader->waker);
	g_string_free(reader->messages, TRUE);
	g_free(reader->path);
	g_free(reader);
}

struct recording_source *recording_file_open(const char *path, GError **error)
{
	struct recording_reader *reader = g_new(struct recording_reader, 1);

	*reader = (struct recording_reader){
		.source = { .header = &reader->header,
			    .next_run = reader_next_run,
			    .free = reader_free },
		.path = g_strdup(path),
		.file = trace_dat_open(path, SYSTEM, error),
		.events = array_new(struct recorded_event),
		.samples = array_new(struct recorded_sample),
		.waker = array_new(uint64_t),
		.messages = g_string_new(NULL),
	};
	if (reader->file && header_read(reader, error))
		return &reader->source;
	reader_free(&reader->source);
	return NULL;
}
