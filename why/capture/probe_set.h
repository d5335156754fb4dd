/* The kprobes of a capture: plans and installs them, and says what each one's hits mean. */
#pragma once

#include "record/install.h"
#include "why/kernel_code.h"
#include "why/recording.h"

/* The fields that the probes fetch. */
#define PROBE_FIELD_VALUE "result"
#define PROBE_FIELD_FLAGS "cpu_flags"
#define PROBE_FIELD_TEXT "text"

enum probe_purpose {
	PURPOSE_CONTROL_FLOW,  /* the result register and the flags, at an instruction */
	PURPOSE_NETLINK_ERROR, /* the error that netlink is about to send back */
	PURPOSE_FILE_NAME,     /* the address and text of a path that a system call reads */
	PURPOSE_WRITTEN_TEXT,  /* the buffer of a write, up to the next NUL */
};

struct capture_probe {
	enum probe_purpose purpose;
	uint64_t address;	 /* at run time */
	uint64_t function_entry; /* likewise */
	bool duplicate;		 /* the instruction already has a probe, so it is not installed */
};

struct probe_set {
	struct kernel_code *code;
	GArray *probes;	   /* indexed by site number */
	GHashTable *armed; /* the addresses of the control-flow probes */
	GPtrArray *groups; /* the names of their event groups */
	unsigned int installed;
	unsigned int max_sites;
};

struct probe_set *probe_set_new(struct kernel_code *code, unsigned int max_sites);
void probe_set_free(struct probe_set *set);

/*
 * Installs and enables a control-flow probe at or just after each of the run-time `addresses`, and
 * sends an ENTRY_PROBE for each outcome. The first call also installs the probes of other purposes.
 */
bool probe_set_arm(struct probe_set *set, const GArray *addresses, struct session *session,
		   const char *instance, const struct recording_sink *sink, GError **error);
