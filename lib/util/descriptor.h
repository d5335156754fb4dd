/* Helpers for file descriptors. */
#pragma once

#include <glib.h>
#include <unistd.h>

/* For g_auto(Descriptor) fd = ... */
typedef int Descriptor;
G_DEFINE_AUTO_CLEANUP_FREE_FUNC(Descriptor, close, -1)

/* A path that leads to the very file that `fd` has open, whatever has become of its name. */
static inline char *descriptor_path(int fd)
{
	return g_strdup_printf("/proc/self/fd/%d", fd);
}
