#include "lib/error.h"

#include <stdio.h>

#include "lib/text.h"

G_DEFINE_QUARK(linetrace_error, linetrace_error)

void notice(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *message = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	g_auto(GStrv) lines = g_strsplit(message, "\n", -1);
	g_autoptr(GString) out = g_string_new("linetrace: ");

	for (char **line = lines; *line; line++) {
		text_append_printable(out, *line);
		g_string_append_c(out, '\n');
	}
	fputs(out->str, stderr);
}
