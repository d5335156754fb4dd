#include "preprocess/values/storage.h"

struct storage storage_of_value(const struct term *value, uint64_t bits)
{
	return (struct storage){ { { .kind = PIECE_VALUE, .term = value, .bits = bits } }, 1 };
}

struct storage storage_in_memory(const struct term *address, unsigned int flags)
{
	return (struct storage){
		{ { .kind = PIECE_MEMORY, .term = address, .bits = UINT64_MAX, .flags = flags } }, 1
	};
}

const struct piece *storage_piece_at(const struct storage *storage, uint64_t *offset)
{
	for (const struct piece *piece = storage->pieces; piece < storage->pieces + storage->count;
	     piece++) {
		if (*offset < piece->bits)
			return piece;
		*offset -= piece->bits;
	}
	return NULL;
}

/* A bit-field is read through the least aligned word that holds it, which cannot fault alone. */
static const struct term *memory_read(const struct piece *piece, uint64_t offset, unsigned int bits,
				      bool big_endian)
{
	unsigned int size = 8;
	uint64_t start = offset - offset % 8;

	while (size < 64 && offset % size + bits > size)
		size *= 2;
	if (offset % 8 == 0 && bits >= 8 && !(bits & (bits - 1)))
		size = bits;
	else if (offset % size + bits <= size)
		start = offset - offset % size;
	if (offset - start + bits > size)
		return term_absent(piece->term->pool, ABSENT_UNREACHABLE);
	return term_bits(term_load(term_add(piece->term, start / 8), size, piece->flags),
			 big_endian ? size - (offset - start) - bits : offset - start, bits);
}

const struct term *storage_read(const struct storage *storage, uint64_t offset, unsigned int bits,
				bool big_endian)
{
	GPtrArray *pool = storage->pieces[0].term->pool;
	const struct piece *piece = storage_piece_at(storage, &offset);

	if (!piece)
		return term_absent(pool, ABSENT_OPTIMISED);
	if (piece->term->kind == TERM_ABSENT)
		return piece->term;
	if (bits > piece->bits - offset || bits == 0 || bits > 64)
		return term_absent(pool, ABSENT_UNREACHABLE);
	if (piece->kind == PIECE_MEMORY)
		return memory_read(piece, offset, bits, big_endian);

	uint64_t shift = big_endian ? piece->bits - offset - bits : offset;

	if (shift + bits > 64)
		return term_absent(pool, ABSENT_UNREACHABLE);
	return shift ? term_bits(piece->term, shift, bits) : piece->term;
}
