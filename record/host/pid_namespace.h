/* Tells whether we run inside a PID namespace, such as a container's. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#define INITIAL_PID_NAMESPACE 0xEFFFFFFCU /* PROC_PID_INIT_INO */

/* If so, the PIDs that we see are not those that tracefs takes and reports. */
static inline bool in_pid_namespace(void)
{
	struct stat status;

	return stat("/proc/self/ns/pid", &status) == 0 && status.st_ino != INITIAL_PID_NAMESPACE;
}
