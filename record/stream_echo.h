/*
 * Breaks the loop in which printing a line makes traced code run, which prints a line. Whoever
 * passes our output on may be a terminal, a kernel worker or an interrupt, so it is found by
 * experiment: now and then output is held back for a moment. What runs just after each of several
 * writes, and never in the silence between them, is an echo, and is left out just after writes.
 *
 * Times are in nanoseconds, on the trace's clock.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct echo *echo_new(void);
void echo_free(struct echo *echo);

typedef struct echo Echo;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Echo, echo_free)

/* Notes a hit in `routine` by `who`, a kind of task, and tells whether to print it. */
bool echo_admits(struct echo *echo, const char *routine, const char *who, uint64_t time);

/* Whether there may be a write now that all hits up to `horizon` have been noted. */
bool echo_may_write(struct echo *echo, uint64_t horizon);

void echo_note_write(struct echo *echo, uint64_t began, uint64_t ended);

/* The hits that were not admitted. */
uint64_t echo_dropped(const struct echo *echo);

/* The pid_t of the processes that our output is piped through, but for those that started us. */
GArray *echo_find_readers(int fd);
