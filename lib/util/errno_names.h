/* The names of Linux's error numbers, with those that only the kernel uses. */
#pragma once

#include <stdint.h>

#define MAX_ERRNO 4095

/* NULL if it has none. */
const char *errno_symbol(uint64_t number);

/* 0 if there is no such name. */
int errno_by_symbol(const char *name);
