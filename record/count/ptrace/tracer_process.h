/*
 * Runs the tracer in a process and session of its own, so that it outlives linetrace and can take
 * the breakpoints out however that ends. It asks linetrace for each file's breakpoints.
 */
#pragma once

#include <limits.h>

#include "record/count/ptrace/breakpoint_table.h"
#include "record/ptrace/tracer.h"

enum tracer_message_kind {
	MESSAGE_ATTACHED, /* `number` is 0, or the errno */
	MESSAGE_FILE,	  /* `path` has been loaded; it waits for tracer_process_answer() */
	MESSAGE_GAP,	  /* `number` is an enum tracer_gap, and `path` the program */
	MESSAGE_FINISHED, /* it has let go of every process */
};

struct tracer_message {
	int kind, number;
	char path[PATH_MAX];
};

/* A breakpoint table in memory that the tracer shares. */
struct shared_table {
	uint64_t offset, size; /* the size is 0 if there is no table */
	void *memory;
};

/* Attaches to a held child. The error says why ptrace is forbidden, if it is. */
struct tracer_process *tracer_process_start(pid_t child, GError **error);

/* Has it release the processes that are left, waits for that, and unmaps the tables. */
void tracer_process_free(struct tracer_process *process);

/* It is readable when a message has come. */
int tracer_process_fd(const struct tracer_process *process);

/* Waits for a message. False if the tracer has exited. */
bool tracer_process_receive(struct tracer_process *process, struct tracer_message *message);

bool tracer_process_allocate(struct tracer_process *process, size_t size,
			     struct shared_table *table, GError **error);
void tracer_process_answer(struct tracer_process *process, struct shared_table table);

/* Asks it to release the processes that are left. Go on receiving until it has finished. */
void tracer_process_stop(struct tracer_process *process);
