/* Turns hits and losses into the lines that `linetrace stream` prints, as text or as JSON. */
#pragma once

#include "lib/trace/line_format.h"
#include "lib/trace/reader.h"
#include "lib/trace/stack.h"
#include "record/live_reader.h"

struct stream_style {
	struct line_style line;
	int depth; /* of inlined functions, as line_format() takes it */
};

struct stream_format {
	/* Appends whole lines for the latest record of `live`. */
	void (*hit)(GString *out, const struct stream_style *style, const struct reading *reading,
		    struct live *live);
	/* Appends one line of a call that was kept. `stack` may be NULL. */
	void (*line)(GString *out, const struct stream_style *style, const struct reading *reading,
		     const char *comm, const struct map_statement *statement,
		     const struct stack *stack);
	/* Says that the middle of a long call is left out. */
	void (*omission)(GString *out, int pid, uint64_t count);
	/* Adds to the last line of a call how long that took. */
	void (*duration)(GString *out, uint64_t nanoseconds);
	/* `record` is the first after the loss; see live_next() for its `missed_events`. */
	void (*loss)(GString *out, const struct tep_record *record);
	const char *header; /* names the columns, or is NULL */
};

extern const struct stream_format stream_format_text, stream_format_json;

/* The kernel stack that follows the latest record, or NULL. `joined` is for stacks_of_record(). */
const struct stack *stream_kernel_stack(const struct stream_style *style, struct live *live,
					bool joined);
