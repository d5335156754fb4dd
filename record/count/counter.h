/*
 * A counter counts the hits of each site of one kprobe or uprobe event. There are four kinds,
 * because none serves everywhere:
 *
 * - kprobe_profile needs nothing more of the kernel, but cannot filter by task or by value.
 * - A histogram trigger can, but a uprobe that tracefs enables traps in every process.
 * - perf enables a uprobe in chosen tasks only. It keeps one count for a whole event, so each hit
 *   is read from a ring buffer and counted here.
 * - A BPF program needs no tracefs event, so thousands of uprobes are quick to set. It needs Linux
 *   6.6, and its uprobes trap in every process.
 */
#pragma once

#include "record/install.h"
#include "record/scope.h"

struct counter_set;

/* A reading of one site. It was hit at least `hits` times, and at most the sum of all three. */
struct site_counts {
	uint64_t hits;
	uint64_t missed;       /* hits that the kernel skipped; it only grows */
	uint64_t unattributed; /* samples that a full ring lost; a later reading may place them */
};

struct counter {
	const struct counter_ops *ops;
	const struct definition_event *event;
	const struct probes *probes; /* which have that event */
	bool armed;
	bool waiting;		       /* it is to be armed when the module gate allows */
	bool by_caller;		       /* its sites fetch their return address: see callers.h */
	struct sampled_event *sampled; /* perf's state, while it is armed */
	struct bpf_counter *bpf;       /* likewise for BPF */
	uint64_t dropped;	       /* hits whose site is not known */
	/* These have an element for each of the event's sites. */
	struct site_counts *counts;  /* the latest reading */
	struct site_counts *earlier; /* the sum of those before it was last armed */
	struct site_counts *profile; /* its row of kprobe_profile or uprobe_profile */
};

struct counter_ops {
	bool keeps_counts; /* they do not start from 0 when it is armed again */
	/* Starts to follow the tasks in scope, for a counter that will be armed in mid-run. */
	bool (*prepare)(struct counter_set *set, GError **error);
	bool (*arm)(struct counter_set *set, struct counter *counter, GError **error);
	bool (*disarm)(struct counter_set *set, struct counter *counter, GError **error);
	/* Sets `counts` and `dropped`. A kprobe's `profile` has just been read. */
	bool (*read)(struct counter_set *set, struct counter *counter, GError **error);
	/* Gives the set's monitor the files through which others could stop it. It may be NULL. */
	void (*monitor)(struct counter_set *set, const struct counter *counter);
};

extern const struct counter_ops profile_counter_ops, histogram_counter_ops, perf_counter_ops,
	bpf_counter_ops;

/* The sum of the hits in its latest reading. */
static inline uint64_t counter_total(const struct counter *counter)
{
	uint64_t total = 0;

	for (unsigned int i = 0; i < counter->event->sites->len; i++)
		total += counter->counts[i].hits;
	return total;
}

/* The tracefs name of one of its event's files, such as "enable". Free it. */
static inline char *counter_file(const struct counter *counter, const char *name)
{
	return g_strdup_printf("events/%s/%s/%s", counter->probes->group, counter->event->name.text,
			       name);
}

/* Fills in `profile` for those of the counters that are uprobes, or for those that are kprobes. */
bool profile_read(GPtrArray *counters, bool user, GError **error);

/* The same from the text of the file. It is false if a row is missing or repeated. */
bool profile_parse(GPtrArray *counters, bool user, char *text);

/* Whether the kernel has CONFIG_HIST_TRIGGERS. */
bool histogram_is_available(void);

/* What a set's perf counters share: the ring buffers, and the tracker of the tasks in scope. */
struct perf_sampler;

void perf_sampler_free(struct perf_sampler *sampler);

/* Adds to each site the number of threads whose latest hit was there. */
void perf_sampler_count_last_hits(struct perf_sampler *sampler, uint32_t *last_hits);

/* Why any number of hits may have gone unseen, as a clause; or NULL. */
const char *perf_sampler_loss_reason(struct perf_sampler *sampler);

/* Whether the `chosen` uprobes are many, and BPF can count them without slowing a bystander. */
bool bpf_counter_suits(const struct map *map, const bool *chosen,
		       const struct scope_options *scope);
void bpf_counter_free(struct bpf_counter *counter);

/* What a set's BPF counters share: a table of the tasks in scope, with the latest hit of each. */
struct bpf_tasks *bpf_tasks_new(struct counter_set *set, GError **error);
void bpf_tasks_free(struct bpf_tasks *tasks);

/* As the functions of perf_sampler. */
void bpf_tasks_count_last_hits(const struct bpf_tasks *tasks, uint32_t *last_hits);
const char *bpf_tasks_loss_reason(const struct bpf_tasks *tasks);
