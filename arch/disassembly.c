#include "arch/disassembly.h"

void disassembly_free(struct disassembly *disassembly)
{
	if (!disassembly)
		return;
	g_array_unref(disassembly->ranges);
	g_array_unref(disassembly->instructions);
	g_array_unref(disassembly->links);
	g_free(disassembly);
}

uint32_t disassembly_find(const struct disassembly *disassembly, uint64_t address)
{
	uint32_t after = address_search(disassembly->instructions, address + 1);

	if (after == 0)
		return MAP_NONE;

	const struct instruction *instruction = disassembly_at(disassembly, after - 1);

	return address - instruction->address < instruction->size ? after - 1 : MAP_NONE;
}

uint32_t disassembly_find_start(const struct disassembly *disassembly, uint64_t address)
{
	uint32_t index = disassembly_find(disassembly, address);

	return index != MAP_NONE && disassembly_at(disassembly, index)->address == address
		       ? index
		       : MAP_NONE;
}

bool disassembly_same_range(const struct disassembly *disassembly, uint64_t a, uint64_t b)
{
	array_each (struct range, range, disassembly->ranges)
		if (a >= range->start && a < range->end)
			return b >= range->start && b < range->end;
	return false;
}

const uint8_t *disassembly_bytes(const struct disassembly *disassembly,
				 const struct instruction *instruction)
{
	const struct code_image *image = &disassembly->decoder->image;
	size_t size;

	return image->code_at(image->file, instruction->address, &size);
}

void disassembly_mark_data(struct disassembly *disassembly, uint64_t start, uint64_t end,
			   const char *hazard)
{
	for (uint32_t i = disassembly_find(disassembly, start);
	     i < disassembly->instructions->len && disassembly_at(disassembly, i)->address < end;
	     i++) {
		disassembly_at(disassembly, i)->hazard = hazard;
		disassembly_at(disassembly, i)->padding = true;
	}
}
