/* The executable mappings that tasks have had over time, across fork and exec. It has no lock. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum mapping_change_kind {
	MAPPING_MAP,
	MAPPING_EXEC,
	MAPPING_FORK,
	MAPPING_THREAD, /* the task shares the memory of `parent` from then on */
	MAPPING_EXIT,
};

struct mapping_change {
	uint64_t time; /* CLOCK_MONOTONIC in nanoseconds, or 0 for what was there before */
	enum mapping_change_kind kind;
	int parent;
	uint64_t start, size, offset, inode;
	const char *path;
};

struct mapping_history *mapping_history_new(void);
void mapping_history_free(struct mapping_history *history);

/* Changes may come out of order. The path is copied. */
void mapping_history_add(struct mapping_history *history, int task, struct mapping_change change);

/* The number of changes that it holds. */
size_t mapping_history_size(const struct mapping_history *history);

/* Says whether a mapping is a reason to remember a task that has exited. */
typedef bool mapping_test(const struct mapping_change *mapping, const void *context);

/*
 * Forgets the tasks that exited before `time`, unless they or an ancestor had a mapping that passes
 * `keep`, which may be NULL. The ancestors of the tasks that remain also remain.
 */
void mapping_history_prune(struct mapping_history *history, uint64_t time, mapping_test *keep,
			   const void *context);

/* An address that a task is known to have had, and its offset in its file. */
struct known_address {
	uint64_t address, offset;
};

/* The mapping that was at `address` while the task had the known address, or NULL if unclear. */
const struct mapping_change *mapping_history_find(const struct mapping_history *history, int task,
						  struct known_address known, uint64_t address);

/* The same for any task, which it sets. All the tasks that had the known address must agree. */
const struct mapping_change *mapping_history_find_any(const struct mapping_history *history,
						      int *task, struct known_address known,
						      uint64_t address);
