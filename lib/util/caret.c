#include "lib/util/caret.h"

#include "lib/util/near_names.h"

#define MAX_CHOICES 60

void caret_set(GError **error, enum error_kind kind, const char *text, const char *where,
	       const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *reason = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	g_autofree char *shown = g_strdelimit(g_strdup(text), "\t\n\r\v\f", ' ');
	g_autofree char *before = g_utf8_make_valid(text, where - text);

	(void)fail_with(error, kind, "%s\n  %s\n  %*s^", reason, shown,
			(int)g_utf8_strlen(before, -1), "");
}

static void message_append(GError **error, const char *more)
{
	if (!error)
		return;

	g_autofree char *before = (*error)->message;

	(*error)->message = g_strconcat(before, more, NULL);
}

void caret_advise(GError **error, const char *format, ...)
{
	g_autoptr(GString) line = g_string_new("\n  ");
	va_list arguments;

	va_start(arguments, format);
	g_string_append_vprintf(line, format, arguments);
	va_end(arguments);
	message_append(error, line->str);
}

void caret_offer(GError **error, const char *wanted, const char *heading, const GPtrArray *names)
{
	caret_offer_with(error, wanted, heading, names, NULL);
}

void caret_offer_with(GError **error, const char *wanted, const char *heading,
		      const GPtrArray *names, const GPtrArray *more)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GString) list = g_string_new(NULL);
	g_autoptr(GString) hint = g_string_new(NULL);
	struct near_names near = { .wanted = wanted };

	for (guint i = 0; i < names->len; i++) {
		char *name = names->pdata[i];

		if (!g_hash_table_add(seen, name))
			continue;
		near_names_add(&near, name, name);
		if (g_hash_table_size(seen) <= MAX_CHOICES)
			g_string_append_printf(list, "%s%s", list->len ? ", " : "", name);
	}
	if (g_hash_table_size(seen) > MAX_CHOICES)
		g_string_append_printf(list, " and %u more", g_hash_table_size(seen) - MAX_CHOICES);
	for (guint i = 0; more && i < more->len; i++)
		if (!g_hash_table_contains(seen, more->pdata[i]))
			near_names_add(&near, more->pdata[i], more->pdata[i]);
	near_names_append(&near, hint);
	message_append(error, hint->str);
	caret_advise(error, "%s: %s", heading, list->len ? list->str : "none");
}
