/*
 * Resolves the path of an output one component at a time, on directory descriptors, so that what
 * is checked is what is written. It applies the rules of fs.protected_symlinks, protected_regular
 * and protected_fifos whatever those are set to: the kernel cannot apply them to a rename().
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/stat.h>

enum output_kind {
	OUTPUT_NEW,	   /* nothing has the name yet */
	OUTPUT_REGULAR,	   /* a file that can be replaced */
	OUTPUT_SPECIAL,	   /* a device or a FIFO */
	OUTPUT_PROC_LINK,  /* such as /proc/PID/fd/N, which only the kernel can follow */
	OUTPUT_DESCRIPTOR, /* one that this process inherited, such as /dev/stderr */
};

struct output_path {
	enum output_kind kind;
	int directory; /* O_PATH */
	char *name;    /* in `directory`, after all symbolic links have been followed */
	int descriptor;
	struct stat status; /* unless OUTPUT_NEW */
};

/* Clear `resolved` whether or not this fails. */
bool output_path_resolve(struct output_path *resolved, const char *path, GError **error);
void output_path_clear(struct output_path *resolved);

typedef struct output_path OutputPath;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(OutputPath, output_path_clear)

/* Whether `entry` belongs to another user, in a sticky directory that others can write to. */
bool output_path_is_planted(int directory, const struct stat *entry);

/* Sets "cannot write PATH: CAUSE", and is false. */
bool output_fail(const char *path, int cause, GError **error);
