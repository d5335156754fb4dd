/* What the search for the origin of one value has found, in terms of the machine code. */
#pragma once

#include "why/call_frame.h"

/* One instruction of one function. */
struct code_point {
	struct kernel_function *function;
	uint32_t instruction;
};

/* A value was stored, and later loaded. */
struct memory_hop {
	struct code_point store;
	struct code_point load; /* `function` is NULL if the task itself read it */
};

/* Why a slice ended where it did. */
enum finding_kind {
	FINDING_TEST,
	FINDING_UNCONDITIONAL, /* there is no test: the function always gives this */
	FINDING_TABLE,	       /* the value is read from a table of constants */
	FINDING_CONVERSION,    /* it is computed from what a function returned */
	FINDING_SYSTEM_CALL,   /* it is what a program's system call returned */
	/* The rest are inexact. */
	FINDING_STOPPED,
	FINDING_AMBIGUOUS,   /* it depends on the path within `stop` */
	FINDING_LOADED,	     /* `stop` loads it from memory */
	FINDING_ARGUMENT,    /* the first frame received it, in the register `stop.step` */
	FINDING_SILENT_CALL, /* it came from a call through a pointer that the tracer did not see */
	FINDING_IMPOSSIBLE,  /* the path does not give the value */
};

/* errno, or a global like it, as a library's call left it. */
struct error_variable {
	char *name, *text;
	int64_t number;
	uint32_t event; /* of the store */
	struct finding *cause;
};

void error_variable_clear(struct error_variable *variable);

struct finding {
	enum finding_kind kind;
	int64_t number; /* the value */
	/*
	 * The deciding test. If `inexact_reason` is set, the nearest place that the slice reached.
	 */
	struct call_frame *frame;
	uint32_t instruction;
	uint32_t step; /* the deciding step */
	char *inexact_reason;
	uint32_t made;	/* the instruction of this frame that made the value, or MAP_NONE */
	uint32_t maker; /* or else its call of a function that always makes it, or MAP_NONE */
	struct provenance stop;
	struct provenance tested; /* of the value that the test looked at */
	uint32_t comparison;	  /* the step that set the test's flags, or MAP_NONE */
	struct call_frame *root;  /* the first frame of the slice */

	/* The trace may fit several paths. Each of the others that gives the value has one of
	 * these. */
	GPtrArray *alternatives;
	bool unexplored; /* and there were too many to examine them all */

	struct call_frame *needs_probes; /* more probes here or in its callees may help; or NULL */
	GArray *wanted;			 /* of struct code_point: single probes that would help */

	/* If the test looked at what a function returned: */
	uint32_t call;			/* the step, else MAP_NONE */
	bool by_earlier_test;		/* it was not this test that did, but one just before it */
	bool may_replace;		/* its result is not known, and may have been an errno */
	struct system_call system_call; /* in a program, if that or the value itself is of one */
	struct result_type type;
	int64_t result;
	struct finding *inner; /* why it returned that, or NULL */

	struct code_point suspect; /* a store that the task's waker may have made, or none */
	GArray *hops;		   /* of struct memory_hop, from the origin outwards */
	GArray *values;		   /* of struct tested_value, or NULL */
	GArray *error_variables;   /* of struct error_variable, or NULL */
	GPtrArray *frames;	   /* the first frames that it owns */
};

/* These take ownership of `inexact_reason`. Without one, the kind is FINDING_TEST. */
struct finding *finding_new(struct call_frame *frame, uint32_t instruction, int64_t number,
			    char *inexact_reason);

/* A finding at `instruction` or, if the function cannot be probed, at the call that led to it. */
struct finding *finding_nearest(struct call_frame *frame, uint32_t instruction, int64_t number,
				char *inexact_reason);
void finding_free(struct finding *finding);

typedef struct finding Finding;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Finding, finding_free)

/* Asks for a probe, unless the instruction has one or can have none. */
void finding_want_probe(struct finding *finding, struct kernel_function *function,
			uint32_t instruction);

/* Whether a step of a program is a system call. If that failed, it is put in *call. */
bool step_makes_system_call(const struct call_frame *frame, uint32_t step,
			    struct system_call *call);

/* Whether the function that the test looked at returned an errno. */
bool finding_tests_errno(const struct finding *finding);

/* Whether it is one such as capable(), whose `false` is a reason in itself. */
bool finding_tests_capability(const struct finding *finding);

/* Whether two findings are at the same instruction, by way of the same calls. */
bool findings_coincide(const struct finding *a, const struct finding *b);

/* Whether every path that fits the trace ends at the same instruction. */
bool finding_alternatives_coincide(const struct finding *finding);

/* Whether that is so, and it is exact. It may be NULL. */
bool finding_is_proved(const struct finding *finding);
