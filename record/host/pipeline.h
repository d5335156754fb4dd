/* Finds the rest of the shell pipeline that this process writes to. */
#pragma once

#include <glib.h>

/* The pid_t of each process that the output on `fd` is piped through, apart from our ancestors. */
GArray *pipeline_find_readers(int fd);
