/* The probes of a search: it sets those that are wanted, and says what a hit of each means. */
#pragma once

#include "record/install.h"
#include "why/kernel_code.h"

#define SENSOR_RESULT "result"
#define SENSOR_FLAGS "cpu_flags"
#define SENSOR_TEXT "text"

enum sensor_kind {
	SENSOR_STEP,	/* part of a path */
	SENSOR_REPLY,	/* its result is the error that netlink is about to send back */
	SENSOR_NAME,	/* it has a path that a system call was given, and its address as result */
	SENSOR_MESSAGE, /* it has the start of what is being written, and what follows in memory */
};

/* One for each site of the code's map. */
struct sensor {
	enum sensor_kind kind;
	struct kernel_function *function;
	uint32_t instruction;
};

struct sensors {
	struct kernel_code *code;
	GArray *all;
	GPtrArray *groups; /* the names of their groups, then NULL */
	unsigned int installed;
	unsigned int max_sites;
};

/*
 * It starts with those for replies, names and messages, which are set by the first sensors_arm().
 */
struct sensors *sensors_new(struct kernel_code *code, unsigned int max_sites);
void sensors_free(struct sensors *sensors);

/* Sets and turns on a probe for each spot of these routines that is PROBE_WANTED. */
bool sensors_arm(struct sensors *sensors, GPtrArray *functions, struct session *session,
		 const char *instance, GError **error);
