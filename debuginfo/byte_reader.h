/* Reads DWARF's raw bytes. Past the end it gives zeros and sets `failed`, to be checked once. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct reader {
	const uint8_t *at, *end;
	bool big_endian, failed;
};

static inline const uint8_t *read_bytes(struct reader *reader, uint64_t size)
{
	if (reader->failed || size > (size_t)(reader->end - reader->at)) {
		reader->failed = true;
		return NULL;
	}
	reader->at += size;
	return reader->at - size;
}

static inline uint64_t read_number(struct reader *reader, size_t size)
{
	const uint8_t *bytes = read_bytes(reader, size);
	uint64_t number = 0;

	for (size_t i = 0; bytes && i < size; i++)
		number = number << 8 | bytes[reader->big_endian ? i : size - 1 - i];
	return number;
}

static inline uint64_t read_leb128(struct reader *reader)
{
	uint64_t number = 0, byte = 0x80;

	for (int shift = 0; shift < 64 && byte & 0x80; shift += 7) {
		byte = read_number(reader, 1);
		number |= (byte & 0x7f) << shift;
	}
	return number;
}

static inline const char *read_string(struct reader *reader)
{
	size_t length = strnlen((const char *)reader->at, reader->end - reader->at);

	return (const char *)read_bytes(reader, length + 1) ?: "";
}
