#include "why/capture/tracker.h"

#include <string.h>

#include "lib/util/error.h"

bool tracker_input_find_formats(struct tracker_input *input, GError **error)
{
	struct tep_handle *formats = live_formats(input->live);

	input->function = tep_find_event_by_name(formats, "ftrace", "function");
	input->enter = tep_find_event_by_name(formats, "raw_syscalls", "sys_enter");
	input->exit = tep_find_event_by_name(formats, "raw_syscalls", "sys_exit");
	input->console = tep_find_event_by_name(formats, "printk", "console");
	input->completion = tep_find_event_by_name(formats, "io_uring", "io_uring_complete");
	input->waking = tep_find_event_by_name(formats, "sched", "sched_waking");
	input->stack = tep_find_event_by_name(formats, "ftrace", "kernel_stack");
	if (!input->function || !input->enter || !input->exit)
		return fail(error, "cannot read the formats of function and system call events");
	input->type = tep_find_common_field(input->function, "common_type");
	input->flags = tep_find_common_field(input->function, "common_flags");
	input->pid = tep_find_common_field(input->function, "common_pid");
	input->callee = tep_find_field(input->function, "ip");
	input->caller = tep_find_field(input->function, "parent_ip");
	return true;
}

const struct capture_probe *tracker_input_probe(const struct tracker_input *input,
						struct tep_record *record,
						struct tep_event **format)
{
	const GArray *probes = input->probes->probes;

	*format = tep_find_event_by_record(live_formats(input->live), record);

	struct tep_format_field *site =
		*format ? tep_find_field(*format, DEFINITION_SITE_FIELD) : NULL;

	if (!site || field_number(site, record) >= probes->len)
		return NULL;
	return &g_array_index(probes, struct capture_probe, field_number(site, record));
}

void tracker_input_take_console(const struct tracker_input *input, struct tep_record *record,
				struct call_log *log)
{
	if (!input->console || (int)field_number(input->type, record) != input->console->id ||
	    field_number(input->flags, record) & (TRACE_FLAG_HARDIRQ | TRACE_FLAG_SOFTIRQ))
		return;

	g_autofree char *text = event_text(input->console, "msg", record);

	/* Older kernels give the line as the console has it, after its time. */
	size_t stamp = *text == '[' ? 1 + strspn(text + 1, " .0123456789") : 0;

	call_log_add_message(
		log, stamp > 1 && g_str_has_prefix(text + stamp, "] ") ? text + stamp + 2 : text);
}
