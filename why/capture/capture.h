/*
 * Watches the command or the process, any number of times, in a buffer instance of its own: system
 * calls, the function tracer, and the probes that have been asked for so far.
 */
#pragma once

#include "record/scope.h"
#include "why/failure.h"

struct observer_options {
	struct scope_options scope;
	struct child_options child;
	struct failure_filter filter;
	unsigned int max_sites;
};

struct observation {
	struct failures *failures; /* the caller's to free */
	int status;		   /* the command's, if it ran to its end */
	bool lossy;
	bool final; /* there can be no further look: a signal came, or what was watched is over */
};

/* The arguments must outlive it. */
struct observer *observer_new(struct kernel_code *code, const struct observer_options *options,
			      GError **error);

/* Puts the kernel back as it was. */
bool observer_end(struct observer *observer, GError **error);
void observer_free(struct observer *observer);

typedef struct observer Observer;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Observer, observer_free)

/* Whether each look runs the command anew. If not, it waits for the next failure. */
bool observer_reruns(const struct observer_options *options);

/*
 * Adds the wanted probes of `routines`, and looks. `awaited` is the failure to wait for, or NULL.
 */
bool observer_look(struct observer *observer, GPtrArray *functions, const struct failure *awaited,
		   struct observation *observation, GError **error);

/* Stops the function tracer, which slows the whole kernel a little, until the next look. */
void observer_rest(struct observer *observer);
