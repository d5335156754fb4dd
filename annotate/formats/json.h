/* Coverage as JSON, which is both a report and a result that can be read back (docs/formats.md). */
#pragma once

#include "annotate/coverage/coverage.h"

#define SAVED_VERSION 1
#define SAVED_MAX_BYTES (256U << 20)

/* "kernel", "module" and "user". */
extern const char *const object_kind_names[OBJECT_KINDS];

/* json_write() with the tasks' paths as well, to hand a whole coverage to another process. */
void json_write_with_paths(GString *out, const struct coverage *coverage);

/* Takes any bytes at all. The marks of a diff are dropped. */
struct coverage *json_read_coverage(const char *data, size_t size, GError **error);
