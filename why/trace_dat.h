/*
 * Writes and reads a trace.dat of file version 6 whose events are our own. `trace-cmd report`
 * prints it. The file describes each event's fields, so a reader finds them by name, and a later
 * release can add events and fields.
 *
 * libtracecmd has no public writer, and its reader trusts its input. This reader first compares the
 * file with the checksum in its last page.
 */
#pragma once

#include <event-parse.h>
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* A record must fit in a page. It has room for one text of this length, and some short ones. */
#define TRACE_DAT_MAX_TEXT 3072

struct trace_dat_event {
	const char *name;
	/* Separated by spaces. Each is NAME:d (signed), NAME:x (hexadecimal) or NAME:s (text). */
	const char *fields;
};

union trace_dat_value {
	uint64_t number;
	const char *text;
};

/* `system` and `events` must outlive it. */
struct trace_dat_writer *trace_dat_writer_new(const char *system,
					      const struct trace_dat_event *events, size_t count);
void trace_dat_writer_free(struct trace_dat_writer *writer);

/* Adds a record of events[event], with one value for each field. Text that does not fit is cut. */
void trace_dat_add(struct trace_dat_writer *writer, size_t event, int pid,
		   const union trace_dat_value *values);

/* Writes the file. Nothing can be added afterwards. */
bool trace_dat_save(struct trace_dat_writer *writer, const char *path, GError **error);

struct trace_dat_record {
	struct tep_event *format;
	int pid;
	const char *data; /* it lasts as long as the reader */
	size_t size;
};

/* Fails if the file is damaged, or was not written for `system`. */
struct trace_dat_reader *trace_dat_open(const char *path, const char *system, GError **error);
void trace_dat_close(struct trace_dat_reader *reader);

/* The next record, or NULL after the last. trace_dat_advance() uses it up. */
const struct trace_dat_record *trace_dat_peek(const struct trace_dat_reader *reader);
void trace_dat_advance(struct trace_dat_reader *reader);

/* These give 0 and "" for a field that the record lacks. */
uint64_t trace_dat_number(const struct trace_dat_record *record, const char *field);
const char *trace_dat_text(const struct trace_dat_record *record, const char *field);
