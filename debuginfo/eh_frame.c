#include "debuginfo/eh_frame.h"

#include <dwarf.h>

#include "debuginfo/byte_reader.h"
#include "debuginfo/object_private.h"

/* How every linker lays out .eh_frame_hdr: a version, and the encodings of its three parts. */
static const uint8_t table_format[] = { 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
					DW_EH_PE_datarel | DW_EH_PE_sdata4 };

static struct reader reader_at(struct object *object, uint64_t address)
{
	const struct section *section = object_section_at(object, address);

	if (!section || !section->bytes)
		return (struct reader){ .failed = true };
	return (struct reader){ section->bytes + (address - section->address),
				section->bytes + section->size, object->big_endian, false };
}

static int64_t read_offset(struct reader *reader)
{
	return (int32_t)read_number(reader, 4);
}

static uint64_t table_address(const struct object *object)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(object->private->code->elf, i, &segment); i++)
		if (segment.p_type == PT_GNU_EH_FRAME)
			return segment.p_vaddr;
	return 0;
}

/* An entry has its length, its CIE, and then the function's start and size. */
static bool entry_read(struct object *object, uint64_t entry, uint64_t start,
		       struct symbol *function)
{
	struct reader reader = reader_at(object, entry + 8);

	/* The start agrees with the table's only if the entry has the usual encoding. */
	function->address = entry + 8 + read_offset(&reader);
	function->size = read_number(&reader, 4);
	return !reader.failed && function->address == start;
}

bool eh_frame_find(struct object *object, uint64_t address, struct symbol *function)
{
	uint64_t table = object->kind == OBJECT_USER ? table_address(object) : 0;
	struct reader reader = reader_at(object, table);
	const uint8_t *format = read_bytes(&reader, sizeof(table_format));
	uint64_t start = 0, entry = 0;

	if (!table || !format || memcmp(format, table_format, sizeof(table_format)) != 0)
		return false;
	read_offset(&reader);
	for (uint64_t left = read_number(&reader, 4); left && !reader.failed; left--) {
		uint64_t next = table + read_offset(&reader);

		if (next > address)
			break;
		start = next;
		entry = table + read_offset(&reader);
	}
	return entry && entry_read(object, entry, start, function) &&
	       address - function->address < function->size;
}
