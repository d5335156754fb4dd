/* Turns --kmod with no -L into SPECs for all of those modules. */
#pragma once

#include "debuginfo/finder.h"

/*
 * A struct spec for each of the modules' own source files: those that they are compiled from, and
 * the headers beside or below those.
 */
GPtrArray *module_specs(const struct finder_options *options, GError **error);
