/* Lists the tasks of a control group, of either version, and of the groups below it. */
#pragma once

#include <glib.h>

/* The directory that --cgroup names: itself, or a path as /proc/PID/cgroup has it. Free it. */
char *cgroup_directory(const char *path, GError **error);

/* A set of their thread ids. With an `inotify` that is not -1, it watches each group for writes. */
GHashTable *cgroup_threads(const char *directory, int inotify);
