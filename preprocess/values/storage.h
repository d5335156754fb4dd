/* Where the bits of a variable are at one program point: in memory, in registers, or nowhere. */
#pragma once

#include <elfutils/libdw.h>

#include "preprocess/values/term.h"

#define MAX_PIECES 12

enum piece_kind {
	PIECE_VALUE,  /* `term` is the value, and may be absent */
	PIECE_MEMORY, /* `term` is its address */
	/* A pointer that was optimised out. What it points at is `offset` bytes into `target`. */
	PIECE_POINTER,
};

struct piece {
	enum piece_kind kind;
	const struct term *term;
	uint64_t bits;
	unsigned int flags; /* of a load from it */
	Dwarf_Die target;
	int64_t offset;
};

/* The pieces are in the order of memory. A single one in memory has no end. */
struct storage {
	struct piece pieces[MAX_PIECES];
	unsigned int count;
};

struct storage storage_of_value(const struct term *value, uint64_t bits);
struct storage storage_in_memory(const struct term *address, unsigned int flags);

/* The piece that holds bit `*offset`, which becomes the offset in that piece; or NULL. */
const struct piece *storage_piece_at(const struct storage *storage, uint64_t *offset);

/* Up to 64 bits. Those above them in the result may be anything. */
const struct term *storage_read(const struct storage *storage, uint64_t offset, unsigned int bits,
				bool big_endian);
