/* Finds out, before anything is changed, whether this machine can run a map. */
#pragma once

#include "lib/map/map.h"

/* We are root, tracefs is there, and lockdown allows its use. */
bool preflight_tracefs(GError **error);

/* The kernel has uprobes, or kprobes. */
bool preflight_probes(bool user, GError **error);

/* No site can make the kernel warn, if that would stop this machine. */
bool preflight_strings(const struct map *map, GError **error);

/* The kernel, or the module that is loaded, is the build that the object describes. */
bool preflight_kernel_object(const struct map_object *object, GError **error);

/* The same for a program or library. Gives a descriptor of the file that was checked, or -1. */
int preflight_open_program(const struct map_object *object, GError **error);
