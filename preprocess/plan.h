/* Turns SPECs into a map. It needs no root and no running kernel. */
#pragma once

#include "debuginfo/finder.h"
#include "lib/map/map.h"
#include "source/source_filter.h"

/* Which functions get a probe on their return, with $retval, without a SPEC that asks for one. */
enum result_scope {
	RESULTS_NONE,
	RESULTS_OF_WHOLE_FUNCTIONS, /* those whose lines are all traced */
	RESULTS_ALL,		    /* also those of which only some lines or the entry are */
};

/* A call that a first run made. Its addresses are link-time ones, and its objects the finder's. */
struct observed_call {
	struct object *caller_object, *callee_object;
	uint64_t return_address;
	uint64_t callee; /* at or just after its entry */
};

struct call_condition;

struct plan_options {
	GPtrArray *specs; /* of struct spec */
	struct finder_options finder;
	GPtrArray *source_roots;
	struct source_filter filter;
	uint32_t patch_margin; /* also select this many lines before each that the patch changes */
	bool no_source;	       /* keep source text out of the map */
	bool stacks;
	enum result_scope results;
	const struct call_condition *when; /* the values that it names are fetched. May be NULL */
	/* In the order they were first made, for --follow to go by; NULL follows direct calls. */
	const GArray *observed_calls;
	bool list_values; /* say which values are in reach, in a map that is not to be installed */
	bool return_probes; /* place returns as other tools do, in a map that is not to be installed
			     */
};

/*
 * Each wanted block gets a site if it safely can, as do the neighbours that show which edge was
 * taken. Fails if a SPEC matches nothing. A map may have no sites: its blocks say why.
 */
struct map *plan_make(const struct plan_options *options, GError **error);

/* The same with the caller's finder, for one who plans many times or reads the objects too. */
struct map *plan_make_with(struct finder *finder, const struct plan_options *options,
			   GError **error);
