/* Reads source files out of an archive, whose top directory may have any name. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Fails unless `path` can be read as an archive. */
bool tarball_check(const char *path, GError **error);

/*
 * `wanted` maps relative paths to NULL, and gets a GBytes for each that the archive has. A pass
 * through a kernel's takes many seconds, so its results are cached, and it also caches the paths
 * that `likely` adds to the set that it is given.
 */
bool tarball_read(const char *path, GHashTable *wanted,
		  void (*likely)(void *context, GHashTable *set), void *context, GError **error);
