/*
 * Holds other processes in open() or execve() of chosen files, with fanotify, until we let them go
 * on. A thread answers our own opens, which would otherwise wait for ourselves.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/stat.h>

enum open_event_kind {
	OPEN_EVENT_OPEN,
	OPEN_EVENT_EXEC,
	OPEN_EVENT_CLOSE, /* it is only reported, not held */
};

struct open_event {
	enum open_event_kind kind;
	struct stat file;
	int fd;
};

/* NULL, with errno set, if the kernel has no permission events. */
struct open_holder *open_holder_new(void);

/* Lets all that is held go on. */
void open_holder_free(struct open_holder *holder);

/* Holds opens of the file and reports its closes; or holds only its execs. They set errno. */
bool open_holder_add_file(struct open_holder *holder, const char *path);
bool open_holder_add_program(struct open_holder *holder, const char *path);

/* The execs of this process, or with 0 of none, are not held. */
void open_holder_exempt(struct open_holder *holder, pid_t process);

/* It is readable when open_holder_next() has an event. Release each event. */
int open_holder_fd(const struct open_holder *holder);
bool open_holder_next(struct open_holder *holder, struct open_event *event);
void open_holder_release(struct open_holder *holder, const struct open_event *event);
