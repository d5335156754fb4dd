/*
 * Follows the mappings of all tasks through perf events, since a task may be gone by the time that
 * its stack is read. It sees nothing outside its own PID namespace.
 */
#pragma once

#include "record/host/mapping_history.h"

struct mappings *mappings_watch(void);

/* Takes in all that has happened, and no more after that. */
void mappings_stop(struct mappings *mappings);
void mappings_free(struct mappings *mappings);

/* Calls mapping_history_prune() if the history has grown enough. Call it about once a second. */
void mappings_prune(struct mappings *mappings, uint64_t time, mapping_test *keep,
		    const void *context);

/*
 * The path of the file that was at `address` while the task had the known address, and the offset
 * there. NULL if that is not known, or another file has taken its place. Free it.
 */
char *mappings_find(struct mappings *mappings, int task, struct known_address known,
		    uint64_t address, uint64_t *offset);
