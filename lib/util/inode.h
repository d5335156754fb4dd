/* Tells whether two names or descriptors lead to one file. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

static inline bool inode_is_same(const struct stat *one, const struct stat *other)
{
	return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

/* False if either does not exist. */
static inline bool paths_are_same_file(const char *one, const char *other)
{
	struct stat first, second;

	return stat(one, &first) == 0 && stat(other, &second) == 0 &&
	       inode_is_same(&first, &second);
}
