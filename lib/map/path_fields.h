/*
 * The fields of a value of type :path. A probe cannot loop, so it fetches a fixed number of names
 * up from the dentry, and then up from the mount point of each of a few mounts. The reader finds
 * where each of those chains has really ended. The value's formula lists their positions.
 */
#pragma once

#include "lib/map/map.h"

#define PATH_MOUNTS 6
#define PATH_NAMES 7

struct path_chain {
	/* The struct mount and its root dentry; MAP_NONE for a dentry alone. */
	uint32_t mount, root;
	uint32_t count; /* of names; there is one dentry more */
	uint32_t dentries[PATH_NAMES + 1], names[PATH_NAMES];
};

struct path_fields {
	uint32_t count;
	struct path_chain chains[PATH_MOUNTS];
	uint32_t last_mount; /* the parent of the last chain's, or MAP_NONE */
};

void path_fields_append(GString *formula, const struct path_fields *path);

/* Takes any text. */
bool path_fields_parse(const char *formula, struct path_fields *path);
