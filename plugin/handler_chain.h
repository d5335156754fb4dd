/*
 * Lets the plugin see the records of other events as they are printed. libtraceevent has one
 * handler an event, so this takes each one's place and calls it.
 */
#pragma once

#include <event-parse.h>
#include <stdbool.h>

/* `printed` is what the event's own handler has just made of the record. */
typedef void watch_listener(void *context, struct tep_event *event, struct tep_record *record,
			    const char *printed);

/* Prints a record in place of its event's own handler, and says whether it did. */
typedef bool watch_usurper(void *context, struct trace_seq *out, struct tep_event *event,
			   struct tep_record *record);

struct watch *watch_new(struct tep_handle *tep, watch_listener *listener, watch_usurper *usurper,
			void *context);

/* Gives the events their handlers back. */
void watch_free(struct watch *watch);

/* Watches one event from its first record. Call it before the formats are parsed. */
void watch_early(struct watch *watch, const char *system, const char *name);

/* Gives `ours`, with the context, to every line event, and watches all the others. */
void watch_all(struct watch *watch, tep_event_handler_func ours);
