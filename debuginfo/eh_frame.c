#include "debuginfo/eh_frame.h"

#include <dwarf.h>

#include "debuginfo/byte_reader.h"
#include "debuginfo/object_private.h"
#include "lib/util/array.h"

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

/* The address of the entry that covers `address`, or 0. */
static uint64_t entry_find(struct object *object, uint64_t address, struct symbol *function)
{
	uint64_t table = object->kind == OBJECT_USER ? table_address(object) : 0;
	struct reader reader = reader_at(object, table);
	const uint8_t *format = read_bytes(&reader, sizeof(table_format));
	uint64_t start = 0, entry = 0;

	if (!table || !format || memcmp(format, table_format, sizeof(table_format)) != 0)
		return 0;
	read_offset(&reader);
	for (uint64_t low = 0, high = read_number(&reader, 4); low < high;) {
		uint64_t middle = (low + high) / 2;
		struct reader row = reader;

		read_bytes(&row, 8 * middle);

		uint64_t next = table + read_offset(&row);

		if (row.failed || next > address) {
			high = middle;
			continue;
		}
		low = middle + 1;
		start = next;
		entry = table + read_offset(&row);
	}
	return entry && entry_read(object, entry, start, function) &&
			       address - function->address < function->size
		       ? entry
		       : 0;
}

bool eh_frame_find(struct object *object, uint64_t address, struct symbol *function)
{
	return entry_find(object, address, function);
}

/* The address of an entry's language-specific data, or 0. It is relative in position-independent
 * code. */
static uint64_t entry_lsda(struct object *object, uint64_t entry, const struct section *lsdas)
{
	struct reader reader = reader_at(object, entry + 16);
	uint64_t size = read_leb128(&reader), value = read_offset(&reader);

	if (size != 4 || !value)
		return 0;
	if (entry + 17 + value - lsdas->address < lsdas->size)
		return entry + 17 + value;
	return value - lsdas->address < lsdas->size ? value : 0;
}

static uint64_t call_site_field_read(struct reader *reader, uint8_t encoding)
{
	return encoding == DW_EH_PE_uleb128 ? read_leb128(reader) : read_number(reader, 4);
}

void eh_frame_landing_pads(struct object *object, uint64_t start, GArray *addresses)
{
	const struct section *lsdas = object_section_named(object, ".gcc_except_table");
	struct symbol function;
	uint64_t entry = lsdas ? entry_find(object, start, &function) : 0;
	uint64_t lsda = entry ? entry_lsda(object, entry, lsdas) : 0;
	struct reader reader = reader_at(object, lsda);

	/* The header may give the pads another base than the function, and has the types' offset.
	 */
	if (!lsda || read_number(&reader, 1) != DW_EH_PE_omit)
		return;
	if (read_number(&reader, 1) != DW_EH_PE_omit)
		read_leb128(&reader);

	uint8_t encoding = read_number(&reader, 1);
	uint64_t size = read_leb128(&reader);
	struct reader sites = reader;

	if (!read_bytes(&reader, size) ||
	    (encoding != DW_EH_PE_uleb128 && encoding != DW_EH_PE_udata4))
		return;
	/* A call site has a start, a length, a landing pad or 0, and an action. */
	for (sites.end = reader.at; sites.at < sites.end && !sites.failed; read_leb128(&sites)) {
		call_site_field_read(&sites, encoding);
		call_site_field_read(&sites, encoding);

		uint64_t pad = call_site_field_read(&sites, encoding);

		if (pad)
			array_add(uint64_t, addresses, function.address + pad);
	}
}
