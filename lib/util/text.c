#include "lib/util/text.h"

#include <unistd.h>

void text_append_printable(GString *out, const char *text)
{
	while (*text) {
		const char *plain = text;

		while (g_ascii_isprint(*text) || *text == '\t')
			text++;
		g_string_append_len(out, plain, text - plain);
		if (!*text)
			return;

		gunichar character = g_utf8_get_char_validated(text, -1);

		/* Format characters include those that reverse the direction of text. */
		if (g_unichar_validate(character) && g_unichar_isprint(character)) {
			g_string_append_unichar(out, character);
			text = g_utf8_next_char(text);
		} else {
			g_string_append_printf(out, "\\x%02x", (unsigned char)*text++);
		}
	}
}

char *text_printable(const char *text)
{
	GString *out = g_string_new(NULL);

	text_append_printable(out, text);
	return g_string_free(out, FALSE);
}

bool text_wants_colour(FILE *stream)
{
	const char *no_colour = g_getenv("NO_COLOR");

	return isatty(fileno(stream)) && !(no_colour && *no_colour) &&
	       g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}
