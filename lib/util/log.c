#include "lib/util/log.h"

#include <stdio.h>

#include "lib/util/text.h"

static log_handler *current_handler;

log_handler *log_set_handler(log_handler *handler)
{
	log_handler *earlier = current_handler;

	current_handler = handler;
	return earlier;
}

void log_to_stderr(const char *message)
{
	g_auto(GStrv) lines = g_strsplit(message, "\n", -1);
	g_autoptr(GString) out = g_string_new("linetrace: ");

	for (char **line = lines; *line; line++) {
		text_append_printable(out, *line);
		g_string_append_c(out, '\n');
	}
	fputs(out->str, stderr);
}

void log_notice(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *message = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	if (current_handler)
		current_handler(message);
}
