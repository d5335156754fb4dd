/* Reads sched_switch, which tells how long a task was off the CPU and whether it slept. */
#pragma once

#include <event-parse.h>
#include <stdbool.h>
#include <stdint.h>

#define TASK_SWITCH_SYSTEM "sched"
#define TASK_SWITCH_EVENT "sched_switch"

struct task_switch {
	uint64_t time;
	int previous, next; /* PIDs */
	bool sleeps;	    /* the previous task was not preempted */
};

/* Start it as { 0 }. */
struct task_switch_format {
	struct tep_event *event; /* set once a record of it has been read */
	struct tep_format_field *previous, *next, *state;
};

/* False unless the record is a whole sched_switch. */
bool task_switch_read(struct task_switch_format *format, struct tep_event *event,
		      const struct tep_record *record, struct task_switch *change);
