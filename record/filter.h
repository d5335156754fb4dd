/* Finds a mistyped name in a --filter before any probe is set. The kernel checks the syntax. */
#pragma once

#include "lib/map.h"

/* The error points at the name, and lists the names that there are. */
bool filters_check(const struct map *map, GError **error);
