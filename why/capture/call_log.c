#include "why/capture/call_log.h"

#include <string.h>

#define MAX_SAMPLES (128 << 10) /* 35 MB */
#define MAX_MESSAGE_BYTES 4096	/* of one call; the latest are kept */
/* The verifier ends with the instruction that it refused, the reason, and a line of statistics. */
#define VERIFIER_LINES 4

void call_log_init(struct call_log *log)
{
	*log = (struct call_log){ .events = array_new(struct recorded_event),
				  .samples = array_new(struct recorded_sample),
				  .messages = g_string_new(NULL),
				  .verifier = g_string_new(NULL) };
}

void call_log_clear(struct call_log *log)
{
	g_array_unref(log->events);
	g_array_unref(log->samples);
	g_string_free(log->messages, TRUE);
	g_string_free(log->verifier, TRUE);
	g_free(log->lookup);
}

void call_log_reset(struct call_log *log)
{
	g_array_set_size(log->events, 0);
	g_array_set_size(log->samples, 0);
	g_string_truncate(log->messages, 0);
	g_string_truncate(log->verifier, 0);
	g_clear_pointer(&log->lookup, g_free);
	log->overflowed = false;
}

/* Appends text, and drops whole lines from the start to stay within the limit. */
static void text_append_bounded(GString *out, const char *text)
{
	g_string_append(out, text);
	if (out->len <= MAX_MESSAGE_BYTES)
		return;

	const char *cut = out->str + out->len - MAX_MESSAGE_BYTES;

	g_string_erase(out, 0, (strchr(cut, '\n') ?: cut) + 1 - out->str);
}

void call_log_add_message(struct call_log *log, const char *text)
{
	if (!*text)
		return;
	/* A piece of a line that pr_cont() will continue ends with a space. */
	if (g_str_has_suffix(log->messages->str, " \n"))
		g_string_truncate(log->messages, log->messages->len - 1);
	text_append_bounded(log->messages, text);
	text_append_bounded(log->messages, "\n");
}

/* Returns the field after the registers, or NULL. */
static const struct tep_format_field *registers_read(const struct tep_format_field *field,
						     const struct tep_record *record,
						     struct recorded_sample *sample)
{
	for (; field && field->name[0] == PROBE_FIELD_REGISTER[0] &&
	       sample->register_count < MAX_REGISTERS;
	     field = field->next)
		sample->registers[sample->register_count++] = field_number(field, record);
	return field;
}

static void sample_add(struct call_log *log, const struct capture_probe *probe,
		       struct tep_event *format, const struct tep_record *record)
{
	struct recorded_event event = {
		.address = probe->address,
		.value = event_number(format, PROBE_FIELD_VALUE, record),
		.cpu_flags = event_number(format, PROBE_FIELD_FLAGS, record),
		.is_hit = true,
	};
	const struct tep_format_field *field = tep_find_field(format, PROBE_FIELD_REGISTER "0");

	if (log->events->len >= CALL_LOG_MAX_EVENTS) {
		log->overflowed = true;
		return;
	}
	if (field && log->samples->len < MAX_SAMPLES) {
		struct recorded_sample sample = { 0 };

		field = registers_read(field, record, &sample);
		sample.has_memory = field && g_str_equal(field->name, PROBE_FIELD_MEMORY);
		sample.memory = sample.has_memory ? field_number(field, record) : 0;
		event.sample = array_append(log->samples, &sample) + 1;
	}
	g_array_append_val(log->events, event);
}

/* The address of a read's last load, from the words that have been added for the shorter ones. */
static uint64_t read_address(const struct recorded_sample *entry, const struct memory_read *read)
{
	uint64_t address = entry->registers[read->base] + read->offsets[0];

	for (int i = 1; i < read->depth; i++) {
		uint64_t pointer = 0;

		sample_read_memory(entry, address, sizeof(pointer), &pointer);
		address = pointer + read->offsets[i];
	}
	return address;
}

/* Gives the call that has just been made its sample. */
static void words_add(struct call_log *log, const struct capture_probe *probe,
		      struct tep_event *format, const struct tep_record *record)
{
	const struct tep_format_field *field = tep_find_field(format, PROBE_FIELD_REGISTER "0");
	struct recorded_sample entry[1 + MAX_MEMORY_READS] = { 0 };
	uint32_t call = call_log_find_call(log, probe->function_entry);

	if (call == MAP_NONE || log->samples->len >= MAX_SAMPLES)
		return;
	field = registers_read(field, record, entry);
	for (; field && entry->words < probe->reads->len; field = field->next, entry->words++)
		entry[1 + entry->words] = (struct recorded_sample){
			.registers = { read_address(
				entry,
				&g_array_index(probe->reads, struct memory_read, entry->words)) },
			.memory = field_number(field, record),
		};
	g_array_index(log->events, struct recorded_event, call).sample = log->samples->len + 1;
	g_array_append_vals(log->samples, entry, 1 + entry->words);
}

uint32_t call_log_find_call(const struct call_log *log, uint64_t entry)
{
	for (uint32_t i = log->events->len; i-- > 0;) {
		const struct recorded_event *event =
			&g_array_index(log->events, struct recorded_event, i);

		if (!event->is_hit && entry_matches(entry, event->address))
			return i;
	}
	return MAP_NONE;
}

void call_log_add_hit(struct call_log *log, const struct capture_probe *probe,
		      struct tep_event *format, struct tep_record *record)
{
	if (probe->purpose == PURPOSE_CONTROL_FLOW) {
		sample_add(log, probe, format, record);
		return;
	}
	if (probe->purpose == PURPOSE_MEMORY) {
		words_add(log, probe, format, record);
		return;
	}

	g_autofree char *text = event_text(format, PROBE_FIELD_TEXT, record);

	if (probe->purpose == PURPOSE_KERNEL_NAME) {
		g_free(log->lookup);
		log->lookup = g_steal_pointer(&text);
		log->lookup_event = call_log_find_call(log, probe->function_entry) + 1;
	} else if (probe->purpose == PURPOSE_VERIFIER_TEXT) {
		text_append_bounded(log->verifier, text);
	} else if (probe->purpose == PURPOSE_MOUNT_MESSAGE && strlen(text) > 2) {
		call_log_add_message(log, text + 2); /* after its level, as in "e " */
	}
}

static void verifier_flush(struct call_log *log)
{
	g_auto(GStrv) lines = g_strsplit(g_strchomp(log->verifier->str), "\n", 0);
	guint count = g_strv_length(lines);

	for (guint i = count - MIN(count, VERIFIER_LINES); i < count; i++)
		call_log_add_message(log, lines[i]);
	g_string_truncate(log->verifier, 0);
}

void call_log_describe(struct call_log *log, uint32_t first, struct recorded_failure *failure)
{
	verifier_flush(log);
	failure->events = (const struct recorded_event *)log->events->data + first;
	failure->event_count = log->events->len - first;
	failure->samples = (const struct recorded_sample *)log->samples->data;
	failure->sample_count = log->samples->len;
	failure->messages = log->messages->str;
	failure->lossy |= log->overflowed;
	if (log->lookup && log->lookup_event >= first) {
		failure->lookup = log->lookup;
		failure->lookup_event = log->lookup_event - first;
	}
}
