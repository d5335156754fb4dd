/*
 * The one way to write a result: a report, a map, a stream or a trace.
 *
 * A regular file is replaced whole or not at all, and keeps its owner and permissions. Symbolic
 * links are written through. Devices, FIFOs and descriptors such as /dev/fd/3 are written in place
 * and never replaced. What another user has put in a sticky directory is refused. A path that is
 * NULL or "-" means standard output.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Opens, writes and commits. A reader that has gone away is no error. */
bool output_write(const char *path, const void *data, size_t size, GError **error);

/* Fails now if `path` could not be written later, so that a long run is not made for nothing. */
bool output_check(const char *path, GError **error);

/* Fails with ERROR_USAGE if `path` is the file `input`, which may be NULL. */
bool output_spares(const char *path, const char *input, GError **error);

bool output_is_stdout(const char *path);

/*
 * A program that catches the signals that ask it to stop passes a function that counts them. A wait
 * for the reader of a FIFO then fails with ERROR_INTERRUPTED.
 */
void output_set_signal_counter(unsigned int (*count)(void));

/* Waits for a reader if `path` is a FIFO. A regular file is untouched until output_commit(). */
struct output *output_open(const char *path, GError **error);

/* Puts what was written in place of the earlier file. */
bool output_commit(struct output *output, GError **error);

/* Without a commit, this leaves the earlier file as it was, or puts it back. */
void output_free(struct output *output);

typedef struct output Output;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Output, output_free)

/* For a caller that does its own writing. It may be non-blocking, and the output owns it. */
int output_fd(const struct output *output);

/*
 * The two functions after this one need a private directory, which is made beside a regular file,
 * or else in the temporary directory. This gives it a name, and returns the absolute path that it
 * will have, so that the caller can arrange for its removal after a crash.
 */
const char *output_name_scratch(struct output *output, const char *name);

/* Where a file cannot be made without a name, it has that path and this, until it is complete. */
#define OUTPUT_DRAFT_SUFFIX ".draft"

/*
 * For a stream: shows the file under its name at once, so that `tail -f` can follow it. The earlier
 * file waits in the private directory until the commit.
 */
bool output_publish(struct output *output, GError **error);

/*
 * For another program that must write the file: gives a path in the private directory. The path
 * goes through the descriptor `*inherit`, which that program must inherit. The commit delivers that
 * file, and any others that the program leaves beside it.
 */
const char *output_stage(struct output *output, int *inherit, GError **error);
