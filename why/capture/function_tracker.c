#include "why/capture/function_tracker.h"

#include "why/syscall_names.h"

struct calling_task {
	struct call_log log;
	GArray *entries; /* the events at which its unfinished calls of the function began */
};

struct function_tracker {
	struct tracker tracker;
	const struct tracker_input *input;
	const struct return_condition *condition;
	GHashTable *tasks;
	uint64_t trampoline; /* the return address that a return probe puts in place; or 0 */
};

static void task_free(struct calling_task *task)
{
	call_log_clear(&task->log);
	g_array_unref(task->entries);
	g_free(task);
}

/* Every CPU has an idle task of PID 0. */
static void *task_key(const struct function_tracker *tracker, const struct tep_record *record)
{
	return GINT_TO_POINTER((int)field_number(tracker->input->pid, record) ?: -1 - record->cpu);
}

static const struct kernel_function *function_entered_at(const struct function_tracker *tracker,
							 uint64_t address)
{
	const GPtrArray *calls = tracker->input->probes->calls;

	for (guint i = 0; i < calls->len; i++)
		if (entry_matches(((struct kernel_function *)calls->pdata[i])->entry, address))
			return calls->pdata[i];
	return NULL;
}

static void call_take(struct function_tracker *tracker, struct calling_task *task,
		      const struct tep_record *record)
{
	uint64_t callee = field_number(tracker->input->callee, record);

	if (function_entered_at(tracker, callee)) {
		if (!task) {
			task = g_new0(struct calling_task, 1);
			call_log_init(&task->log);
			task->entries = array_new(uint32_t);
			g_hash_table_insert(tracker->tasks, task_key(tracker, record), task);
		}
		if (!task->log.overflowed)
			array_add(uint32_t, task->entries, task->log.events->len);
	}
	if (task)
		call_log_add_call(&task->log, callee, field_number(tracker->input->caller, record));
}

static bool call_emit_if_failed(const struct function_tracker *tracker, struct calling_task *task,
				uint32_t entry, struct tep_event *format,
				const struct tep_record *record)
{
	struct recorded_event *events = (struct recorded_event *)task->log.events->data;
	struct result_type type =
		scope_result(function_entered_at(tracker, events[entry].address)->debuginfo, 0);
	int64_t result = result_extend(type, event_number(format, PROBE_FIELD_VALUE, record));
	int pid = (int)field_number(tracker->input->pid, record);

	for (uint32_t i = entry; i < task->log.events->len; i++)
		if (!events[i].is_hit && events[i].value == tracker->trampoline)
			events[i].value = event_number(format, "__probe_ret_ip", record);
	if (!return_condition_holds(tracker->condition, type, result))
		return false;

	struct recording_entry failed = {
		.kind = ENTRY_FAILURE,
		.pid = pid,
		.failure = { .comm = live_comm(tracker->input->live, pid),
			     .time = record->ts,
			     .error = result < 0 && result >= -MAX_ERRNO ? (int)-result : 0,
			     .reply = MAP_NONE,
			     .entered = true,
			     .delivery = DELIVERY_RETURN,
			     .returned = result },
	};

	call_log_describe(&task->log, entry, &failed.failure);
	return recording_emit(tracker->input->sink, failed);
}

static bool return_take(struct function_tracker *tracker, struct calling_task *task,
			struct tep_event *format, const struct tep_record *record)
{
	uint32_t entry = g_array_index(task->entries, uint32_t, task->entries->len - 1);
	bool stop = entry < task->log.events->len &&
		    call_emit_if_failed(tracker, task, entry, format, record);

	if (!g_array_set_size(task->entries, task->entries->len - 1)->len)
		g_hash_table_remove(tracker->tasks, task_key(tracker, record));
	return stop;
}

static bool function_tracker_take(struct tracker *base, struct tep_record *record)
{
	struct function_tracker *tracker = (struct function_tracker *)base;
	const struct tracker_input *input = tracker->input;
	struct calling_task *task = g_hash_table_lookup(tracker->tasks, task_key(tracker, record));
	struct tep_event *format;

	if ((int)field_number(input->type, record) == input->function->id) {
		if (!(field_number(input->flags, record) & TRACE_FLAG_NMI))
			call_take(tracker, task, record);
		return false;
	}
	if (!task)
		return false;

	const struct capture_probe *probe = tracker_input_probe(input, record, &format);

	if (!probe)
		tracker_input_take_console(input, record, &task->log);
	else if (probe->purpose == PURPOSE_RETURN)
		return return_take(tracker, task, format, record);
	else
		call_log_add_hit(&task->log, probe, format, record);
	return false;
}

/* A call whose return was among the lost events would never end. */
static void function_tracker_note_loss(struct tracker *base)
{
	g_hash_table_remove_all(((struct function_tracker *)base)->tasks);
}

static void function_tracker_free(struct tracker *base)
{
	g_hash_table_unref(((struct function_tracker *)base)->tasks);
	g_free(base);
}

struct tracker *function_tracker_new(const struct tracker_input *input,
				     const struct return_condition *condition)
{
	static const char *const trampolines[] = { "arch_rethook_trampoline",
						   "__kretprobe_trampoline",
						   "kretprobe_trampoline" };
	struct function_tracker *tracker = g_new(struct function_tracker, 1);

	*tracker = (struct function_tracker){
		.tracker = { .take = function_tracker_take,
			     .note_loss = function_tracker_note_loss,
			     .free = function_tracker_free },
		.input = input,
		.condition = condition,
		.tasks = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)task_free),
	};
	for (size_t i = 0; !tracker->trampoline && i < G_N_ELEMENTS(trampolines); i++)
		tracker->trampoline = code_address_of(input->probes->code, trampolines[i]);
	return &tracker->tracker;
}
