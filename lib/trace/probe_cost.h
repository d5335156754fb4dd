/*
 * Measures what a probe costs from the trace itself, and takes that off other times.
 *
 * A block without a call runs in nanoseconds, so the time from its hit to the next is almost all
 * the probe's. The median of those times is the overhead, and their spread is the noise.
 */
#pragma once

#include "lib/trace/call.h"

struct probe_cost *probe_cost_new(void);
void probe_cost_free(struct probe_cost *cost);

typedef struct probe_cost ProbeCost;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ProbeCost, probe_cost_free)

/* Takes every hit, in time order. Its memory does not grow with their number. */
void probe_cost_add(struct probe_cost *cost, const struct reading *reading);

/* In nanoseconds, for kprobes or for uprobes. */
struct probe_overhead {
	uint64_t samples; /* with none, the overhead is unknown and 0 */
	uint64_t per_hit;
	uint64_t noise_per_hit; /* how far off that may be for any one probe */
	uint64_t noise;		/* what an interrupt or a cache miss commonly adds */
};

const struct probe_overhead *probe_cost_overhead(struct probe_cost *cost, bool user);

/* A time with the overhead taken off. */
struct net_time {
	uint64_t elapsed;
	uint64_t total; /* the same, without time on the CPU that is below the noise */
	uint64_t asleep;
	bool measurable; /* it slept, or ran for longer than the noise */
};

/* Code without `calls` is held to a higher bar, as it is far more often interrupted than slow. */
struct net_time probe_cost_subtract(struct probe_cost *cost, const struct task_clock *spent,
				    bool calls);

/* Appends three digits and a unit, like "12.3 ms". */
void duration_format(GString *out, uint64_t nanoseconds);

/* Reads "50ms", "1.5s" and the like. Fails with ERROR_USAGE. */
bool duration_parse(const char *text, uint64_t *nanoseconds, GError **error);
