/* The names of what an administrator can set: sysctls, resource limits and capabilities. */
#pragma once

#include "debuginfo/object.h"

/* Maps the address of each variable that a sysctl table of vmlinux points at to the entry's name.
 */
GHashTable *sysctls_find(struct object *kernel);

/* Like "CAP_SYS_ADMIN" and "RLIMIT_NOFILE". NULL for a number that has no name. */
const char *capability_name(uint64_t number);
const char *resource_limit_name(uint64_t number);
