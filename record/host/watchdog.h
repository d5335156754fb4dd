/*
 * A process that outlives a run that is killed, and undoes its journal at once. It also guards the
 * probed programs against writes (write_guard.h), so that the guard lasts as long as the probes do.
 * When a program's code is about to change, it sends the run SIGIO.
 */
#pragma once

#include "record/host/journal.h"

/* It forks without an exec, so call it while the process has one thread. */
struct watchdog *watchdog_start(const struct journal *journal, GError **error);

/* Returns once the file, which is open for reading, is guarded. The caller keeps `fd`. */
void watchdog_guard_file(struct watchdog *watchdog, int fd);

/* Ends it and waits for it, with the journal left as it is. NULL is allowed. */
void watchdog_stop(struct watchdog *watchdog);
