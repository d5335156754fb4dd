/* Reads from /proc/PID/maps which files a running process has its code from. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* What /proc adds to the path of a file that has been deleted or replaced. */
#define PROC_DELETED " (deleted)"

/* An executable mapping of a file. */
struct process_mapping {
	uint64_t start, end, offset, inode;
	char *path;   /* where the file is or was, in the process's mount namespace */
	bool deleted; /* the path names another file now, or none */
	char *link;   /* a path under /proc/PID that opens the mapped file itself */
};

/* The pid_t of each process in /proc. */
GArray *processes_list(void);

/* An array of struct process_mapping. It is empty if the process is gone or is not ours to read. */
GArray *process_maps_read(pid_t pid);

/* Whether the mapping is of the file that `path` names for us. */
bool process_mapping_is_of(const struct process_mapping *mapping, const char *path);

/* Whether two paths end in the same name, but for a version: libz.so.1.2 and libz.so.1.3 do. */
bool program_names_agree(const char *one, const char *other);
