/*
 * Produces a recording from the running kernel. In a buffer instance of its own, it traces the
 * system calls of a command or a process, the functions that they enter, and the probes that the
 * analysis has asked for so far. Nothing else in why/ touches the running system.
 */
#pragma once

#include "record/scope.h"
#include "why/capture/return_condition.h"
#include "why/recording.h"

struct capture_options {
	struct scope_options scope;
	struct child_options child;
	const struct map *functions; /* what -L names, or NULL */
	const char *call;	     /* the function of --call, or NULL */
	struct return_condition when;
	off_t input_offset; /* where standard input was at the start, or -1 if it is no file */
	unsigned int max_sites;
};

/*
 * Fails if the kernel hides its addresses. Give `code` the header's layout before the first run.
 * The arguments must outlive the source. The kernel is first changed by a run, and restored by
 * finish() or free().
 */
struct recording_source *capture_source_new(struct kernel_code *code,
					    const struct capture_options *options, GError **error);

/* Lets the next run of the command read the same input. */
void capture_rewind_input(const struct capture_options *options);
