/* Sorts and searches GArrays of structs whose first member is a uint64_t address. */
#pragma once

#include <stdint.h>

#include "lib/util/array.h"

struct range {
	uint64_t start, end;
};

static inline int address_compare(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* The index of the first element at or after `address`; the length if there is none. */
static inline uint32_t address_search(GArray *array, uint64_t address)
{
	size_t size = g_array_get_element_size(array);
	uint32_t low = 0, high = array->len;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (address_compare(array->data + middle * size, &address) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}
