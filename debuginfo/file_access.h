/*
 * Opens the files that a program names: its source, debug file and .dwo files. Whoever built the
 * program chose those names, and results are shared, so root must not read on their behalf what
 * they could not read themselves.
 *
 * A file is opened only if every user who had a say in its path could open it: those who own the
 * program and its debuginfo, and those who own a symbolic link on the way. A path in a container is
 * resolved inside the container's root, links and ".." included.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

/* `root` is "/proc/PID/root" for a program in a container, and otherwise "". */
struct file_access *file_access_new(const char *root);
void file_access_free(struct file_access *access);

typedef struct file_access FileAccess;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FileAccess, file_access_free)

const char *file_access_root(const struct file_access *access);

/* Limits access to what this user can read too. Root, and the user that we run as, add no limit. */
void file_access_add_user(struct file_access *access, uid_t user);

/*
 * Opens a regular file for reading, or gives -1 and sets errno. A path that starts with the root is
 * in the container. If `base` is not NULL, `path` is below it: it is a directory that our own user
 * named, and it is reached with our rights. If only another user's rights were lacking, *refusal is
 * set to a clause that says whose; free it.
 */
int file_access_open(const struct file_access *access, const char *base, const char *path,
		     char **refusal);

/*
 * For a library that opens files itself: calls `function` with the rights of the first user that
 * was added, if we are able to take them on.
 */
void file_access_call(const struct file_access *access, void (*function)(void *), void *context);
