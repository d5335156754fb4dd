/*
 * The Makefile includes this in every file. From GLib 2.76, g_str_has_prefix() is a macro that
 * takes the length of the whole string, so a scan of /proc/kallsyms takes minutes. The function
 * does not.
 */
#pragma once

#include <glib.h>

#undef g_str_has_prefix
