/*
 * The three ways to count the hits of an event's sites. No one of them serves everywhere:
 *
 * - kprobe_profile is the cheapest, but knows neither tasks nor filters.
 * - A histogram trigger knows both, but a uprobe that tracefs arms traps in every process.
 * - perf arms a uprobe in chosen tasks alone. It has just one count for an event, and
 *   uprobe_profile includes hits in processes that others trace, so each hit is tallied here.
 */
#pragma once

#include "lib/map/probe_definition.h"
#include "record/probe_monitor.h"
#include "record/scope.h"

enum meter {
	METER_PROFILE,
	METER_HISTOGRAM,
	METER_PERF,
	METERS
};

/* A reading of one site. It was hit at least `hits` times, and at most the sum of all three. */
struct ticks {
	uint64_t hits;
	uint64_t missed;       /* hits that the kernel skipped; it only grows */
	uint64_t unattributed; /* samples that a full ring lost; a later reading may place them */
};

/* The hits of a site that fetches its caller, from one return address. */
struct arrival {
	uint32_t site;
	bool disguised; /* a tracer had put its own address in place of the caller's */
	uint64_t caller, hits;
};

/* An installed event, and how it is counted. */
struct gauge {
	const struct definition_event *event;
	const char *group;
	enum meter meter;
	bool armed;
	bool by_caller;	  /* its sites fetch their callers: see count_callers.h */
	struct tap *tap;  /* the sampler's */
	uint64_t dropped; /* hits that its meter knows of, but not whose they were */
	/* For each of the event's sites. */
	struct ticks *shown;   /* the latest reading */
	struct ticks *profile; /* its row of the profile file */
};

/* The sum of the hits that it shows. */
uint64_t gauge_total(const struct gauge *gauge);

/* Fills in `profile` for those of the gauges that are uprobes, or for those that are kprobes. */
bool profile_read(GPtrArray *gauges, bool user, GError **error);

/* The same from the text of the file. It is false if a row is missing. */
bool profile_parse(GPtrArray *gauges, bool user, char *text);

bool histogram_is_offered(void);
bool histogram_arm(const struct gauge *gauge, const char *instance, GError **error);
bool histogram_disarm(const struct gauge *gauge, const char *instance, GError **error);

/* Sets `shown`, with the misses from `profile`, and adds to `arrivals` if it is by caller. */
bool histogram_read(struct gauge *gauge, const char *instance, GArray *arrivals, GError **error);

/* Counts by METER_PERF. `child` is the held command, or NULL. */
struct sampler *sampler_new(const struct scope_options *scope, struct child *child, GError **error);
void sampler_free(struct sampler *sampler);

/* `at_exec` leaves out what the held command does until then. */
bool sampler_arm(struct sampler *sampler, struct gauge *gauge, bool at_exec, GError **error);
void sampler_disarm(struct sampler *sampler, struct gauge *gauge);

/* Sets `shown`. */
bool sampler_read(struct sampler *sampler, struct gauge *gauge, GError **error);

/* Adds to each site the number of threads whose latest hit it was. */
void sampler_count_last_hits(struct sampler *sampler, uint32_t *last_hits);

/* As family_lapse(). The sampler may be NULL. */
const char *sampler_lapse(struct sampler *sampler);

/* All the gauges of a run. */
struct panel {
	struct session *session;
	struct map *map;
	const struct scope_options *scope;
	struct child *child;
	GPtrArray *probes, *gauges;
	const char *instance;	       /* made when first needed */
	struct sampler *sampler;       /* likewise */
	struct callers *callers;       /* or NULL */
	struct probe_monitor *monitor; /* made by panel_monitor() */
	bool once;		       /* gauges will be replaced while counting goes on */
	bool running;		       /* the command has been released */
};

struct panel panel_new(struct session *session, struct map *map, const struct scope_options *scope,
		       struct child *child);
void panel_clear(struct panel *panel);

/* Makes gauges for the `chosen` sites. Those that the kernel refuses are no error. */
bool panel_install(struct panel *panel, const bool *chosen, GError **error);

/* Arms the gauges from this one on. */
bool panel_arm(struct panel *panel, unsigned int first, GError **error);

/* From now on, `monitor` notices what keeps the armed gauges, and later ones, from counting. */
void panel_monitor(struct panel *panel);

/* Whether some gauge reads kprobe_profile, which counts every task. */
bool panel_counts_own_work(const struct panel *panel);

/* Moves those gauges to histograms, which leave us out, if any has shown a hit so far. */
bool panel_shun_own_work(struct panel *panel, GError **error);

/* The gauge keeps its latest reading. */
bool panel_disarm(struct panel *panel, struct gauge *gauge, GError **error);

/* Reads the armed gauges, and gives the sum over all gauges for each site. Free it. */
struct ticks *panel_read(struct panel *panel, GError **error);

/* The hits that were skipped or dropped, as of the latest reading. */
uint64_t panel_missed(const struct panel *panel);
