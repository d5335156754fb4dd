/* Turns SIGINT, SIGTERM, SIGHUP and SIGQUIT into a request to stop, so that we can tidy up. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Until signals_catch(), when there is nothing to undo yet, they call this signal handler. */
void signals_catch_early(void (*handler)(int number));

/* session_begin() and child_hold() call it. System calls are restarted, but poll() is not. */
void signals_catch(void);

/* How many of them have arrived. */
unsigned int signals_count(void);

/* The number of the first to arrive, or 0. */
int signals_first(void);

/* Fails with ERROR_INTERRUPTED if any has. `doing` reads like "installing probes". */
bool signals_check(const char *doing, GError **error);

/* From now on they are passed on to this process, or with 0 to none. */
void signals_pass_to(pid_t pid);

/* poll(), which also returns 0 if one of them, or SIGCHLD, has arrived since it last returned. */
int signals_poll(GPollFD *fds, unsigned int count, int timeout_ms);

/* For a child between fork() and exec: gives them their default actions. */
void signals_forget(void);
