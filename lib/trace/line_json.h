/* An executed line as a JSON object, the same in `stream` and `annotate --timeline`. */
#pragma once

#include "lib/trace/line_format.h"

/* Appends an object and a newline. `stack` may be NULL. */
void line_json_append(GString *out, const struct reading *reading, const char *comm,
		      const struct map_statement *statement, const struct stack *stack,
		      const struct line_style *style);

/* The same for the events that a CPU lost just before the record `next`. */
void line_json_append_loss(GString *out, const struct tep_record *next);

/* These add a member to the object that `out` ends with. */
void line_json_add_string(GString *out, const char *key, const char *text);
void line_json_add_number(GString *out, const char *key, uint64_t number);

/* Appends `, "values": {...}`, and `, "values_cut": [...]` if there are any such. */
void line_json_append_values(GString *out, const struct reading *reading,
			     const struct map_statement *statement);

/* Appends a string in ASCII. Bytes that are not UTF-8 become U+FFFD. */
void json_append_string(GString *out, const char *text);
