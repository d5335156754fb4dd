/*
 * A compiler may choose between the arms of a test with a conditional select, such as cmov or
 * setcc, and no branch. A block then starts at that instruction, and its site fetches the flags,
 * which tell the arm.
 */
#pragma once

#include "lib/map/map.h"

#define SELECT_FIELD "_flags"
#define FLAGS_TEST_MAX_BITS 4

/* The flags that give row `index` of the test's truth table. */
uint32_t flags_test_row(struct flags_test test, uint32_t index);

bool flags_test_holds(struct flags_test test, uint64_t flags);

/* The same as a filter in the kernel's syntax. Free it. */
char *flags_test_filter(struct flags_test test);
