/* Puts a value of type :path together from the fields that lib/map/path_fields.h describes. */
#pragma once

#include "lib/map/path_fields.h"

/* These are false and NULL for a field that could not be read. The caller frees the string. */
struct field_source {
	bool (*number)(const void *context, uint64_t position, uint64_t *number);
	char *(*string)(const void *context, uint64_t position);
	const void *context;
};

/* NULL if it could not be read. Sets *is_cut, and starts with "...", if it has only the end. */
char *value_path_read(const struct path_fields *path, const struct field_source *source,
		      bool *is_cut);
