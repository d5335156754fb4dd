/* Adds several strings to a GStrvBuilder, which GLib can do itself only from 2.70. */
#pragma once

#include <glib.h>

/* `strings` ends with NULL. */
static inline void string_list_extend(GStrvBuilder *builder, const char *const *strings)
{
	while (*strings)
		g_strv_builder_add(builder, *strings++);
}

#define string_list_add(builder, ...) \
	string_list_extend(builder, (const char *const[]){ __VA_ARGS__, NULL })
