/*
 * Runs `trace-cmd record` for a session. COMMAND is our child, because trace-cmd would hide its
 * exit status. trace-cmd runs a placeholder, which tells us when recording has begun and exits when
 * told.
 */
#pragma once

#include "record/install.h"
#include "record/tracecmd_options.h"

/* Where trace-cmd writes the trace. */
struct tracecmd_output {
	const char *name; /* the user's name for it, for messages */
	const char *path; /* from output_stage(), or NULL if the trace goes to another machine */
	int directory;	  /* the descriptor that `path` goes through, or -1 */
};

bool tracecmd_check_installed(GError **error);

/*
 * Takes the buffers that trace-cmd will use, and journals their state. It warns of any that someone
 * else is using, and leaves the top level for an instance if another of our runs has that.
 */
bool tracecmd_prepare(struct session *session, struct tracecmd_options *options, GError **error);

/* Returns once trace-cmd is recording. The probes are still off. */
struct tracecmd *tracecmd_start(struct probes *probes, const struct tracecmd_options *options,
				const struct tracecmd_output *output, GError **error);

/* Pauses it until tracecmd_finish(), so that the kernel overwrites old events with new ones. */
bool tracecmd_keep_latest(struct tracecmd *tracecmd, const struct tracecmd_options *options,
			  GError **error);

/* Writes to tracing_on in each buffer that trace-cmd records. */
void tracecmd_set_tracing(const struct tracecmd_options *options, bool on);

/* Keeps the kernel's own probe handlers out of the output of function_graph. */
void tracecmd_hide_probe_handlers(const struct tracecmd_options *options,
				  const struct probes *probes);

bool tracecmd_has_died(const struct tracecmd *tracecmd);

/* Has it write the trace and exit. Fails unless the trace is complete. */
bool tracecmd_finish(struct tracecmd *tracecmd, GError **error);

/* Waits for it, if that has not been done, and keeps no trace. */
void tracecmd_free(struct tracecmd *tracecmd);

typedef struct tracecmd Tracecmd;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tracecmd, tracecmd_free)
