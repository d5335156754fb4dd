/* What the libFuzzer targets share. */
#pragma once

#include "annotate/coverage/coverage.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Writes every report, and aborts unless the JSON reads back. */
void fuzz_reports(struct coverage *coverage);

/* Walks the map with three bytes for each hit, prints the lines, and reports on the result. */
void fuzz_hits(const struct map *map, const uint8_t *data, size_t size);

/*
 * Aborts if the map can add a word or a line to a definition. Then reads the bytes as records of
 * its events, and prints their lines, values and stacks.
 */
void fuzz_records(struct map *map, const uint8_t *data, size_t size);
