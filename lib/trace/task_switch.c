#include "lib/trace/task_switch.h"

#include <string.h>

/* A bit for each state that is not "running". A preempted task has the bit above these. */
#define STATE_SLEEPING 0xff

static bool field_read(struct tep_format_field *field, const struct tep_record *record,
		       unsigned long long *number)
{
	return field && field->offset >= 0 && field->size >= 0 &&
	       field->offset <= record->size - field->size &&
	       tep_read_number_field(field, record->data, number) == 0;
}

bool task_switch_read(struct task_switch_format *format, struct tep_event *event,
		      const struct tep_record *record, struct task_switch *change)
{
	unsigned long long previous, next, state;

	if (!event)
		return false;
	if (!format->event && strcmp(event->name, TASK_SWITCH_EVENT) == 0 &&
	    strcmp(event->system, TASK_SWITCH_SYSTEM) == 0)
		*format =
			(struct task_switch_format){ .event = event,
						     .previous = tep_find_field(event, "prev_pid"),
						     .next = tep_find_field(event, "next_pid"),
						     .state = tep_find_field(event, "prev_state") };
	if (event != format->event || !field_read(format->previous, record, &previous) ||
	    !field_read(format->next, record, &next) || !field_read(format->state, record, &state))
		return false;
	*change = (struct task_switch){ .time = record->ts,
					.previous = (int)previous,
					.next = (int)next,
					.sleeps = state & STATE_SLEEPING };
	return true;
}
