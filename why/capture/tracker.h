/* What the system call tracker and the function tracker have in common. */
#pragma once

#include "record/live_reader.h"
#include "why/capture/call_log.h"

#define TRACE_FLAG_HARDIRQ 0x08
#define TRACE_FLAG_SOFTIRQ 0x10
/* x86 handles a breakpoint as an NMI, so this also marks the calls that the probes make. */
#define TRACE_FLAG_NMI 0x40

/* The live trace, and the formats of its events. */
struct tracker_input {
	struct live *live;
	const struct probe_set *probes;
	const struct recording_sink *sink;
	struct kernel_layout *failed_modules; /* see failed_module.h */
	struct tep_event *function, *enter, *exit;
	struct tep_event *console, *completion, *waking,
		*stack; /* NULL where the kernel lacks them */
	struct tep_format_field *type, *flags, *pid, *callee, *caller;
};

/* Fills in the formats, given the first four members. */
bool tracker_input_find_formats(struct tracker_input *input, GError **error);

/* The probe whose hit the record is, with its format; or NULL. */
const struct capture_probe *tracker_input_probe(const struct tracker_input *input,
						struct tep_record *record,
						struct tep_event **format);

/* If the record is a line of the kernel's log that the task itself printed, adds it to `log`. */
void tracker_input_take_console(const struct tracker_input *input, struct tep_record *record,
				struct call_log *log);

struct tracker {
	/* Takes records in time order. Returns true if the sink asks to end the run at this one. */
	bool (*take)(struct tracker *tracker, struct tep_record *record);
	/* Events were lost, so the calls that are under way are incomplete. */
	void (*note_loss)(struct tracker *tracker);
	void (*free)(struct tracker *tracker);
};

static inline void tracker_free(struct tracker *tracker)
{
	tracker->free(tracker);
}

typedef struct tracker Tracker;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tracker, tracker_free)
