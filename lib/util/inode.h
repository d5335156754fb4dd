/* Tells whether two names or descriptors lead to one file. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

static inline bool inode_is_same(const struct stat *one, const struct stat *other)
{
	return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}
