/* The machine's CPUs, and their trace buffers. A CPU gets a buffer when it comes online. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* The numbers, as int and in order, of all the CPUs that the machine can ever have. */
GArray *cpus_possible(void);

/* Those of them that are offline now, or not plugged in. */
GArray *cpus_offline(void);

/* A row of per_cpu/cpuN/stats, such as "entries" or "overrun". It is 0 if it cannot be read. */
uint64_t cpu_buffer_statistic(const char *instance, int cpu, const char *name);
