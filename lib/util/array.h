/* Shorthand for GArrays of structs. */
#pragma once

#include <glib.h>

#define array_new(type) g_array_new(FALSE, TRUE, sizeof(type))

/* Points `item` at each element. The array must not grow meanwhile. */
#define array_each(type, item, array)                                           \
	for (type *item = (type *)(array)->data, /* NOLINT(bugprone-macro-*) */ \
		     *item##_end = item ? item + (array)->len : NULL;           \
	     item != item##_end; item++)

static inline guint array_append(GArray *array, const void *element)
{
	return g_array_append_vals(array, element, 1)->len - 1;
}

/* Appends `(type){ ... }` and gives its index. */
#define array_add(type, array, ...) array_append(array, &(type){ __VA_ARGS__ })

/* -1, 0 or 1, for sort functions. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
