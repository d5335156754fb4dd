/*
 * Detects a write to the code of a probed program before anything can run the new code. A uprobe
 * belongs to an inode and an offset, so it would be planted in the middle of whatever was written.
 *
 * Each file has a read lease, which makes an open for writing wait. If that open truncates the
 * file, it goes on waiting until the guard is freed. Any other open may well change no code, so it
 * is let through. Until the writer has closed the file, fanotify then holds each new open, exec
 * included, while the code is compared with what it was.
 *
 * The guard blocks SIGIO, and is meant for a process of its own: see watchdog.h.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Opens by the process `exempt` are never held: it is the one that has to remove the probes. */
struct write_guard *write_guard_new(pid_t exempt);

/* Lets all that was held go on. Call it when the probes are gone. */
void write_guard_free(struct write_guard *guard);

/* Takes over `fd`, which is open for reading. A file system without leases is left unguarded. */
void write_guard_add(struct write_guard *guard, int fd);

enum write_guard_event {
	WRITE_GUARD_READABLE,
	WRITE_GUARD_CODE_CHANGES, /* returned only once */
};

/* Guards the files until `fd` is readable, or the code of one is changing. */
enum write_guard_event write_guard_wait(struct write_guard *guard, int fd);
