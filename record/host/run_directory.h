/*
 * The directory in which runs keep their journals and share settings. Only root can enter it, and
 * it does not outlast a boot. A file's flock() shows that its owner is alive.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "lib/util/descriptor.h"

#define STATE_DIRECTORY "/run/linetrace"

/*
 * Makes the directory if need be, and waits until no other run has it locked. Files are made and
 * deleted only under this lock. Gives a descriptor, whose closing unlocks, or -1.
 */
int state_lock(GError **error);

/* Opens a file in it. Gives -1 and sets errno on failure. */
int state_open(const char *name, int flags);
char *state_path(const char *name);

/* The names of its files that start with `prefix`. Free it with g_strfreev(). */
char **state_files(const char *prefix);

/* Reserves a name until the descriptor is closed. Gives -1 if a live run has it. */
int state_claim(const char *name);

/*
 * As it starts and ends, trace-cmd lists every group of events, and dies if one is then gone. So
 * deleting events and those steps wait for each other, though not for ever. Closing unlocks.
 */
int state_lock_events(bool deleting);

/*
 * Held while dead runs are undone: by each watchdog for its own run, or by one process for all
 * runs. So `linetrace clean` and a new run wait for the watchdogs at work, though not for ever.
 */
int state_lock_cleanup(bool all_runs);

/* Tells this boot from others, where /run is on a disk. */
const char *state_boot_id(void);
