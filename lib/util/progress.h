/*
 * Shows on standard error how far a long step is, and how long it has to go. Short steps are
 * silent.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct progress {
	const char *doing;
	uint64_t total;
	gint64 began, next_report;
	bool on_screen;
};

/* `doing` reads like "installing probes", and must outlive the step. */
struct progress progress_begin(const char *doing, uint64_t total);

/* Cheap enough to call for every item. */
void progress_update(struct progress *progress, uint64_t done);

/* Clears the line. `g_auto(Progress) progress = progress_begin(...)` calls it. */
void progress_end(struct progress *progress);

typedef struct progress Progress;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Progress, progress_end)
