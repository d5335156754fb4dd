#include "why/capture/other_contexts.h"

/* Of one context; when it has more, it starts afresh. */
#define MAX_EVENTS 8192
#define MAX_CONTEXTS 256

static void log_free(struct call_log *log)
{
	call_log_clear(log);
	g_free(log);
}

/* A task's own code has its PID. Interrupts and idle tasks go by their CPU. */
static int context_of(const struct tracker_input *input, const struct tep_record *record)
{
	int pid = (int)field_number(input->pid, record);

	return pid && !(field_number(input->flags, record) & TRACE_FLAG_SOFTIRQ) ? pid
										 : -1 - record->cpu;
}

static void hit_take(const struct tracker_input *input, GHashTable *logs, struct tep_record *record)
{
	struct tep_event *format;
	const struct capture_probe *probe = tracker_input_probe(input, record, &format);
	void *context = GINT_TO_POINTER(context_of(input, record));
	struct call_log *log = g_hash_table_lookup(logs, context);

	if (!probe || probe->purpose != PURPOSE_CONTROL_FLOW ||
	    (!log && g_hash_table_size(logs) == MAX_CONTEXTS))
		return;
	if (!log) {
		call_log_init(log = g_new(struct call_log, 1));
		g_hash_table_insert(logs, context, log);
	}
	if (log->events->len >= MAX_EVENTS)
		call_log_reset(log);
	/* This stands in for the function tracer's event. */
	if (event_number(format, PROBE_FIELD_CALLER, record))
		call_log_add_call(log, probe->function_entry,
				  event_number(format, PROBE_FIELD_CALLER, record));
	call_log_add_hit(log, probe, format, record);
}

void other_contexts_emit(const struct tracker_input *input)
{
	g_autoptr(GHashTable) logs =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)log_free);
	GHashTableIter iterator;
	void *context, *log;

	live_advance(input->live, true);
	for (struct tep_record *record; (record = live_next(input->live));) {
		/* A path must not be joined up across a loss. */
		if (record->missed_events)
			g_hash_table_remove_all(logs);
		hit_take(input, logs, record);
	}
	for (g_hash_table_iter_init(&iterator, logs);
	     g_hash_table_iter_next(&iterator, &context, &log);) {
		struct recording_entry entry = { .kind = ENTRY_ELSEWHERE,
						 .pid = MAX(GPOINTER_TO_INT(context), 0),
						 .failure.reply = MAP_NONE };

		call_log_describe(log, 0, &entry.failure);
		recording_emit(input->sink, entry);
	}
}
