/*
 * Remembers which files tasks have had their code from, since a task may be gone by the time that
 * its stack is read. It sees nothing without perf events, nor outside its own PID namespace.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct mappings *mappings_watch(void);

/* Takes in all that has happened, and no more after that. */
void mappings_stop(struct mappings *mappings);
void mappings_free(struct mappings *mappings);

/* An address that a task is known to have had, and its offset in its file. */
struct landmark {
	uint64_t address, offset;
};

/*
 * The path of the file that was at `address` while the task had the landmark, and the offset there.
 * NULL if that is not known, or another file has taken its place. Free it.
 */
char *mappings_find(struct mappings *mappings, int task, struct landmark landmark, uint64_t address,
		    uint64_t *offset);
