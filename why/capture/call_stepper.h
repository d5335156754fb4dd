/*
 * Single-steps each call of one function of a program or library, with ptrace, and keeps every
 * instruction of the last call that failed. It runs in a process of its own, which needs no root.
 */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "why/capture/return_condition.h"

/* 300 MB, and some tens of seconds. A longer call runs on at full speed, and is not judged. */
#define STEPPER_MAX_STEPS (2 << 20)
#define STEPPER_MAX_FILES 256

#define STEPPER_REGISTERS 16 /* of x86-64, the one machine that is stepped */

/* The registers just before an instruction ran. */
struct machine_step {
	uint64_t pc, flags;
	uint64_t registers[STEPPER_REGISTERS]; /* in the order of struct semantics */
};

struct stepped_file {
	char path[PATH_MAX];
	uint64_t bias;
};

/* In memory that the stepper shares with its parent. */
struct stepped_call {
	uint64_t failures;   /* of all calls; the rest is of the last of them */
	uint64_t unfinished; /* calls that were too long */
	bool has_gaps;	     /* a process was let go, as for a set-user-ID program */
	pid_t pid;
	char comm[32];
	int64_t result;
	uint64_t return_address;
	uint32_t file_count, step_count;
	struct stepped_file files[STEPPER_MAX_FILES];
	struct machine_step steps[STEPPER_MAX_STEPS];
};

struct stepper_target {
	const char *path;	    /* of the program or library */
	const GArray *entries;	    /* of the function's copies, at link time */
	const uint8_t *first_bytes; /* of each, which its breakpoint replaces */
	struct result_type type;
	const struct return_condition *condition;
};

/* Attaches to a child that has yet to exec. */
struct call_stepper *call_stepper_start(pid_t child, const struct stepper_target *target,
					GError **error);

/* Lets go of the processes that are left. The result lasts until the stepper is freed. */
const struct stepped_call *call_stepper_finish(struct call_stepper *stepper);
void call_stepper_free(struct call_stepper *stepper);
