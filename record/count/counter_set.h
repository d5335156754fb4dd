/* All the counters of a run: installs their events, picks the kind of each, arms and reads them. */
#pragma once

#include "record/count/counter.h"
#include "record/probe_monitor.h"
#include "record/run.h"

struct counter_set {
	struct run *run;
	struct session *session;
	struct map *map;
	GPtrArray *probes, *counters;
	const char *instance;	       /* made by counter_set_need_instance() */
	struct perf_sampler *sampler;  /* made when the first perf counter is armed */
	struct bpf_tasks *bpf_tasks;   /* NULL unless BPF counts all the uprobes */
	struct probe_monitor *monitor; /* made by counter_set_start_monitor() */
	struct callers *callers;       /* NULL unless calls are counted at their callees */
	GArray *caller_hits; /* of struct caller_hits: what the latest reading gave for those */
	bool once;	     /* counters will be replaced during the run */
};

/* `session` is the run's. */
struct counter_set counter_set_new(struct run *run, struct session *session, struct map *map);

/* Closes its descriptors, which must come before the end of the session. */
void counter_set_clear(struct counter_set *set);

/* Adds counters for the `chosen` sites. A site that the kernel refuses is marked in the map. */
bool counter_set_install(struct counter_set *set, const bool *chosen, GError **error);

/* Arms the counters from index `first` on. */
bool counter_set_arm(struct counter_set *set, unsigned int first, GError **error);

/* The counter keeps its latest reading. */
bool counter_set_disarm(struct counter_set *set, struct counter *counter, GError **error);

/* Starts to monitor the counters, and those that are armed later. Call it once all are armed. */
void counter_set_start_monitor(struct counter_set *set);

/* Reads the armed counters, and gives for each site the sum over all counters. Free it. */
struct site_counts *counter_set_read(struct counter_set *set, GError **error);

/* The hits that were skipped or dropped, as of the latest reading. */
uint64_t counter_set_missed(const struct counter_set *set);

/* Whether some counter reads kprobe_profile, which counts linetrace's own work too. */
bool counter_set_uses_profile(const struct counter_set *set);

/* Replaces those counters with histograms, which leave linetrace out, if any has been hit. */
bool counter_set_leave_profile(struct counter_set *set, GError **error);

/* For the counters: makes `instance`, a buffer instance that is limited to the run's scope. */
bool counter_set_need_instance(struct counter_set *set, GError **error);
