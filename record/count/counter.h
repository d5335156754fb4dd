/*
 * A counter counts the hits of each site of one kprobe or uprobe event. There are three kinds,
 * because none serves everywhere:
 *
 * - kprobe_profile needs nothing more of the kernel, but cannot filter by task or by value.
 * - A histogram trigger can, but a uprobe that tracefs enables traps in every process.
 * - perf enables a uprobe in chosen tasks only. It keeps one count for a whole event, so each hit
 *   is read from a ring buffer and counted here.
 */
#pragma once

#include "lib/map/probe_definition.h"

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
	const char *group;
	bool armed;
	bool by_caller;		       /* its sites fetch their return address: see callers.h */
	struct sampled_event *sampled; /* perf's state, while it is armed */
	uint64_t dropped;	       /* hits whose site is not known */
	/* These have an element for each of the event's sites. */
	struct site_counts *counts;  /* the latest reading */
	struct site_counts *profile; /* its row of kprobe_profile or uprobe_profile */
};

struct counter_ops {
	bool (*arm)(struct counter_set *set, struct counter *counter, GError **error);
	bool (*disarm)(struct counter_set *set, struct counter *counter, GError **error);
	/* Sets `counts` and `dropped`. A kprobe's `profile` has just been read. */
	bool (*read)(struct counter_set *set, struct counter *counter, GError **error);
	/* Gives the set's monitor the files through which others could stop it. It may be NULL. */
	void (*monitor)(struct counter_set *set, const struct counter *counter);
};

extern const struct counter_ops profile_counter_ops, histogram_counter_ops, perf_counter_ops;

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
	return g_strdup_printf("events/%s/%s/%s", counter->group, counter->event->name.text, name);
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
