/* The kprobes of a capture: plans and installs them, and says what each one's hits mean. */
#pragma once

#include "record/install.h"
#include "why/kernel_code.h"
#include "why/recording.h"

/* The fields that the probes fetch. */
#define PROBE_FIELD_VALUE "result"
#define PROBE_FIELD_FLAGS "cpu_flags"
#define PROBE_FIELD_TEXT "text"
#define PROBE_FIELD_MEMORY "memory"
#define PROBE_FIELD_CALLER "caller" /* the return address, at a function's entry */
#define PROBE_FIELD_SOCKET "socket"
#define PROBE_FIELD_MODULE_TEXT "module_text"

/* With its number in struct semantics, the field of a register. No later field starts so. */
#define PROBE_FIELD_REGISTER "r"

enum probe_purpose {
	PURPOSE_CONTROL_FLOW,  /* the registers and the flags, at an instruction */
	PURPOSE_NETLINK_ERROR, /* the error and the text that netlink is about to send back */
	PURPOSE_FILE_NAME,     /* the address and text of a path that a system call reads */
	PURPOSE_WRITTEN_TEXT,  /* the buffer of a write, up to the next NUL */
	PURPOSE_COPIED_NAME,   /* the kernel's copy of such a path, as it is freed */
	PURPOSE_KERNEL_NAME,   /* the text of a path that the kernel looks up by itself */
	PURPOSE_MOUNT_MESSAGE, /* a line for the log of a filesystem context */
	PURPOSE_VERIFIER_TEXT, /* a piece of the BPF verifier's log */
	PURPOSE_SOCKET_ERROR,  /* a socket's pending error, as getsockopt() begins */
	PURPOSE_MODULE_INIT,   /* a module's name and addresses, just before its init function */
	PURPOSE_MEMORY,	       /* the registers at an entry, and then each of `reads` */
	PURPOSE_RETURN,	       /* the result of the function of --call */
};

struct capture_probe {
	enum probe_purpose purpose;
	uint64_t address;	 /* at run time */
	uint64_t function_entry; /* likewise */
	const GArray *reads;	 /* of struct memory_read, each after the one that it extends */
	bool duplicate;		 /* the instruction already has a probe, so it is not installed */
};

struct probe_set {
	struct kernel_code *code;
	GArray *probes;	    /* indexed by site number */
	GHashTable *armed;  /* the addresses of the control-flow probes */
	GPtrArray *batches; /* of struct probes. The module gate arms only those that are kept */
	GPtrArray *groups;  /* the names of their event groups */
	unsigned int installed;
	uint64_t socket_error_offset;
	unsigned int max_sites;
	const GPtrArray *calls; /* the copies of the function of --call, or NULL */
};

struct probe_set *probe_set_new(struct kernel_code *code, unsigned int max_sites);
void probe_set_free(struct probe_set *set);

/*
 * Installs and enables a control-flow probe at or just after each of the requested addresses, and
 * sends an ENTRY_PROBE for each outcome. The first call also installs the probes of other purposes.
 * The new probes are also enabled in the instance `elsewhere`, unless that is NULL.
 */
bool probe_set_arm(struct probe_set *set, const struct probe_request *request,
		   struct session *session, const char *instance, const char *elsewhere,
		   const struct recording_sink *sink, GError **error);
