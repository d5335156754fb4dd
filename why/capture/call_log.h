/* Collects what happens during one call: the functions entered, the hits, and the messages. */
#pragma once

#include "why/capture/event_fields.h"
#include "why/capture/probe_set.h"

struct call_log {
	GArray *events, *samples;
	GString *messages;
	GString *verifier; /* the end of the BPF verifier's log */
	char *lookup;
	uint32_t lookup_event;
	bool overflowed;
};

void call_log_init(struct call_log *log);
void call_log_clear(struct call_log *log);

/* Empties it for the next call. */
void call_log_reset(struct call_log *log);

/* It bounds a task's memory to 100 MB. */
#define CALL_LOG_MAX_EVENTS (4 << 20)

static inline void call_log_add_call(struct call_log *log, uint64_t callee, uint64_t return_address)
{
	if (log->events->len < CALL_LOG_MAX_EVENTS)
		array_add(struct recorded_event, log->events, .address = callee,
			  .value = return_address);
	else
		log->overflowed = true;
}

/* The latest event that is a call of the function at `entry`, or MAP_NONE. */
uint32_t call_log_find_call(const struct call_log *log, uint64_t entry);

void call_log_add_message(struct call_log *log, const char *text);

/* Takes the hit of a probe whose purpose is control flow, memory, a message or a kernel's path. */
void call_log_add_hit(struct call_log *log, const struct capture_probe *probe,
		      struct tep_event *format, struct tep_record *record);

/* Points a failure at the events from `first` on, and at all else that was collected. */
void call_log_describe(struct call_log *log, uint32_t first, struct recorded_failure *failure);
