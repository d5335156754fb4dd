/* libiberty's demanglers. Debian keeps their header in a folder of its own, and Fedora does not. */
#pragma once

#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif
