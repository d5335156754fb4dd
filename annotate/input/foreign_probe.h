/* What foreign*.c share: a probe of another tool, from its event to its site in a map. */
#pragma once

#include "annotate/input/input.h"

/* Loading moves code by whole pages, so these bits of an address stay. */
#define PROBE_PAGE_BITS 0xfffU

struct foreign_probe {
	struct tep_event *event;
	bool returns, user;
	uint64_t ip; /* at run time, of its first hit; 0 if it had none */
	int pid;     /* of that hit */
	uint64_t hits;

	/*
	 * What a name like user_namespace_c_L928_C1_0xffffffff81180180 says; `file` is NULL for
	 * others.
	 */
	char *file;
	uint32_t line, column;

	/* Where it was found to be. `function` is NULL if it was not. */
	char *function;
	const char *program; /* NULL for the kernel */
	bool in_module;	     /* `address` is then an offset from the function */
	uint64_t address;    /* link-time */

	uint32_t site; /* MAP_NONE if it has none, or another probe stands for it */
	bool placed;   /* it has a site, its own or not */
};

/* Sets `file`, `line`, `column` and `address` if the event's name gives them. */
void probe_read_name(struct foreign_probe *probe);

/* Places the kprobes by the trace's symbols. Fails if the finder's kernel is not the trace's. */
bool probes_locate_in_kernel(GPtrArray *probes, struct tep_handle *tep, struct finder *finder,
			     GError **error);

/* Places those uprobes that fit just one address in the programs. */
bool probes_locate_in_programs(GPtrArray *probes, const GPtrArray *programs, struct finder *finder,
			       GError **error);

/* A map of the probes that have been placed. It sets their sites. */
struct map *probes_plan(GPtrArray *probes, struct finder *finder,
			const struct plan_options *options, GError **error);

/* The same from their names alone. */
struct map *probes_map_names(GPtrArray *probes, struct tep_handle *tep);
