/*
 * What a run has to undo. An entry is written before its change is made, so undoing one must be
 * harmless if the change never was, or has been undone already. clean.h does the undoing.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* In the order in which they are undone. */
enum journal_kind {
	JOURNAL_RECORDER, /* name: the id of trace-cmd's process group; detail: its pid namespace */
	JOURNAL_BUFFER,	  /* name: an instance that is not ours, or ""; detail: its snapshot */
	JOURNAL_INSTANCE, /* name: an instance to remove */
	JOURNAL_GROUP,	  /* name: a group of events to delete */
	JOURNAL_DIRECTORY, /* name: a directory of partial output */
	JOURNAL_KINDS
};

struct journal_entry {
	enum journal_kind kind;
	char *name, *detail;
	bool undone; /* by this process */
};

struct journal {
	char *token; /* unique to the run, and fit for the name of a group or instance */
	GArray *entries;
	int fd;
};

struct journal *journal_create(GError **error);
bool journal_add(struct journal *journal, enum journal_kind kind, const char *name,
		 const char *detail, GError **error);

/* Takes over the journal of each run that is dead. The array owns them. */
GPtrArray *journal_adopt_dead(GError **error);

/* Takes over the journal of a run that is dying. Returns NULL if it has been undone already. */
struct journal *journal_adopt(const char *token);

/* A file beside the journal that goes when it does. Its flock() shows that trace-cmd is alive. */
int journal_open_recorder_lock(const struct journal *journal);

/* Deletes the file, once there is nothing left to undo. */
void journal_discard(struct journal *journal);

/* Leaves the file, if it is still there, to the next run. */
void journal_free(struct journal *journal);
