/* Messages for the user that are not errors. The program's entry point decides where they go. */
#pragma once

#include <glib.h>

/* `message` may have several lines, and any bytes. */
typedef void log_handler(const char *message);

/* Gives the one that it replaces. While there is none, messages are dropped. */
log_handler *log_set_handler(log_handler *handler);

/* The usual handler: standard error, after "linetrace: ", with control characters escaped. */
void log_to_stderr(const char *message);

/* Passes a message to the handler, and goes on. */
void log_notice(const char *format, ...) G_GNUC_PRINTF(1, 2);
