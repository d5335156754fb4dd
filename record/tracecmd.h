/*
 * Runs `trace-cmd record` for a session. COMMAND is our child, not trace-cmd's, which would hide
 * its exit status; trace-cmd gets a stand-in that tells us when it is recording and exits when
 * told.
 */
#pragma once

#include "record/host/child.h"
#include "record/install.h"
#include "record/tracecmd_options.h"

#define TRACECMD_DEFAULT_OUTPUT "trace.dat"

bool tracecmd_check_installed(GError **error);

/*
 * Takes the buffers that trace-cmd will use, and journals their state. It warns of any that someone
 * else is using, and leaves the top level for an instance if another of our runs has that.
 */
bool tracecmd_prepare(struct session *session, struct tracecmd_options *options, GError **error);

/* Returns once trace-cmd is recording. The probes are still off. */
struct tracecmd *tracecmd_start(struct probes *probes, const struct tracecmd_options *options,
				GError **error);

/* These turn the probes on and off while the buffers are stopped, so that no path lacks a part. */
bool tracecmd_arm(struct probes *probes, const struct tracecmd_options *options,
		  struct child *child, GError **error);
void tracecmd_disarm(struct probes *probes, const struct tracecmd_options *options);

bool tracecmd_has_died(const struct tracecmd *tracecmd);

/* Lets it write the trace. Only a whole one takes the place of an earlier file. */
bool tracecmd_finish(struct tracecmd *tracecmd, GError **error);

/* Waits for it, if that has not been done, and keeps no trace. */
void tracecmd_free(struct tracecmd *tracecmd);

typedef struct tracecmd Tracecmd;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tracecmd, tracecmd_free)
