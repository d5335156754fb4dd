/* Creates the kprobes and uprobes of a map's sites, enables and disables them, and deletes them. */
#pragma once

#include "lib/map/probe_definition.h"
#include "record/host/session.h"

#define INSTALL_DEFAULT_MAX_SITES 50000

struct install_options {
	struct definition_options events; /* leave it zero for a map that is embedded */
	const char *filter;		  /* for all its events, besides their own; or NULL */
	unsigned int max_sites;		  /* 0 for the default */
	bool embed_map;			  /* put the map in the group too, for a trace file */
	const char *group;		  /* from session_claim_group(), or NULL for a new one */
	bool allow_none;		  /* it is no error if the kernel takes no site */
	bool persistent;    /* the probes outlive the run, so their modules must be loaded */
	bool check_only;    /* check and guard the objects, but leave the probes to the caller */
	bool name_refusals; /* use definition_identity_with_refusals() */
};

/* One installed map. A session can hold several, together or in turn. */
struct probes {
	struct session *session;
	const struct map *map;
	const char *group;
	const char *instance; /* where they were last enabled */
	/*
	 * Of struct definition_event: those that exist, each with the sites that the kernel took.
	 * Their order is that of the event's rows in the profile files.
	 */
	GPtrArray *events;
	unsigned int installed, refused;
	int *programs; /* for each object that is a probed program, the open file; the session owns
			  them */
};

/*
 * Checks the limit, the kernel's abilities and each object's build id, then creates the probes,
 * turned off. A site that the kernel refuses moves if it can, and the map is changed to match; if
 * not it gets a `refusal`, and its block `unprobeable`. Sites with a refusal already are left out.
 * Fails if none is taken, or with ERROR_INTERRUPTED.
 */
struct probes *probes_install(struct session *session, struct map *map,
			      const struct install_options *options, GError **error);

/* Sets the events' filters in an instance, NULL being the top level. */
bool probes_set_filters(struct probes *probes, const char *instance, GError **error);

/*
 * Sets the filters and turns the events on. Arming takes time: keep tracing_on 0 meanwhile. Those
 * of a module follow the session's module gate until probes_disable().
 */
bool probes_enable(struct probes *probes, const char *instance, GError **error);
bool probes_disable(struct probes *probes, const char *instance, GError **error);

/* How often the kernel had to pass over one of the kprobes, as it does inside another's handler. */
uint64_t probes_missed_hits(const struct probes *probes);

/* Adds to the group an event that never fires, for the sake of its field names. */
bool probes_embed(const struct probes *probes, const char *event, const char *arguments,
		  GError **error);

/*
 * Deletes the events now, rather than at the session's end. That clears buffers that had them on.
 */
bool probes_remove(struct probes *probes, GError **error);

/* Frees the memory alone. */
void probes_free(struct probes *probes);

typedef struct probes Probes;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Probes, probes_free)
