/* Saves and puts back what trace-cmd changes in a buffer. NULL names the top-level one. */
#pragma once

#include <glib.h>
#include <stdbool.h>

char *snapshot_take(const char *instance);

/* Writes only what differs. What is gone, such as an event that was deleted, is passed over. */
void snapshot_restore(const char *instance, const char *snapshot);

/* Whether it has a tracer or an enabled event. */
bool snapshot_buffer_is_used(const char *instance);
