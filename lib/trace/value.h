/* Reads the values of a hit, and shows them as text or JSON. docs/values.md has the forms. */
#pragma once

#include "lib/trace/reader.h"

#define VALUE_MAX_ERRNO 4095
#define VALUE_RESULT_NAME "$retval"
#define VALUE_LEAST_POINTER 4096 /* nothing is mapped below this */

/* Appends one of the statement's values, with nothing that could act on a terminal. */
void value_append_text(GString *out, const struct reading *reading,
		       const struct map_statement *statement, const struct map_value *value);

/* The same in JSON, where a missing value is null. False if it is only the start of the value. */
bool value_append_json(GString *out, const struct reading *reading,
		       const struct map_statement *statement, const struct map_value *value);

/*
 * JSON has a big-endian number or a mode as it was fetched, and a name in an `unsigned char *` as
 * the pointer. This appends the form that text shows, in JSON. False if it has just the one.
 */
bool value_append_readable_json(GString *out, const struct reading *reading,
				const struct map_statement *statement,
				const struct map_value *value);

/* Whether it is $retval itself, under any name, and `site` a return. */
bool value_is_result(const struct map *map, const struct map_site *site,
		     const struct map_value *value);

/* False if its formula is empty or rests on memory that could not be read. */
bool value_read_number(const struct reading *reading, const struct map_value *value,
		       uint64_t *number);

/* The 64-bit word `index` of a value that is an array of those. */
bool value_read_word(const struct reading *reading, const struct map_value *value, uint32_t index,
		     uint64_t *word);

/* How far the hit's object was moved when it was loaded. A module has no single such distance. */
uint64_t value_load_bias(const struct reading *reading);
