#include "debuginfo/die_scanner.h"

#include <dwarf.h>

#include "debuginfo/byte_reader.h"
#include "debuginfo/elf_file.h"
#include "lib/util/array.h"

#define MAX_CODE (1U << 20)
#define VARIES (-1)
#define PREFETCH_DISTANCE 1024

/* Pass `skip` bytes, then read one attribute, or if `form` is 0 stop. */
struct step {
	uint32_t skip;
	uint16_t attribute, form;
};

/* An abbreviation, with its attributes of fixed size folded together. */
struct shape {
	uint32_t tag, first_step;
	bool has_children, has_code;
};

struct skim {
	struct reader reader;
	uint8_t *start; /* of the unit's header */
	Dwarf_CU *unit;
	Dwarf_Half version;
	uint8_t address_size, offset_size;
	GArray *shapes, *steps; /* the first by code */
};

struct skim *skim_new(void)
{
	struct skim *skim = g_new0(struct skim, 1);

	skim->shapes = array_new(struct shape);
	skim->steps = array_new(struct step);
	return skim;
}

void skim_free(struct skim *skim)
{
	g_array_unref(skim->shapes);
	g_array_unref(skim->steps);
	g_free(skim);
}

static int form_size(const struct skim *skim, uint64_t form)
{
	/* clang-format off */
	switch (form) {
	case DW_FORM_flag_present: case DW_FORM_implicit_const:
		return 0;
	case DW_FORM_data1: case DW_FORM_ref1: case DW_FORM_flag: case DW_FORM_strx1:
	case DW_FORM_addrx1:
		return 1;
	case DW_FORM_data2: case DW_FORM_ref2: case DW_FORM_strx2: case DW_FORM_addrx2:
		return 2;
	case DW_FORM_strx3: case DW_FORM_addrx3:
		return 3;
	case DW_FORM_data4: case DW_FORM_ref4: case DW_FORM_ref_sup4: case DW_FORM_strx4:
	case DW_FORM_addrx4:
		return 4;
	case DW_FORM_data8: case DW_FORM_ref8: case DW_FORM_ref_sup8: case DW_FORM_ref_sig8:
		return 8;
	case DW_FORM_data16:
		return 16;
	case DW_FORM_addr:
		return skim->address_size;
	case DW_FORM_ref_addr:
		return skim->version == 2 ? skim->address_size : skim->offset_size;
	case DW_FORM_strp: case DW_FORM_line_strp: case DW_FORM_strp_sup: case DW_FORM_sec_offset:
	case DW_FORM_GNU_ref_alt: case DW_FORM_GNU_strp_alt:
		return skim->offset_size;
	default:
		return VARIES;
	}
	/* clang-format on */
}

static void skim_read_attributes(struct skim *skim, struct reader *reader, struct shape *shape)
{
	struct step step = { 0 };

	for (;;) {
		uint64_t attribute = read_leb128(reader), form = read_leb128(reader);
		int size = form_size(skim, form);

		if (!form)
			break;
		if (form == DW_FORM_implicit_const)
			read_leb128(reader);
		shape->has_code |= attribute == DW_AT_low_pc || attribute == DW_AT_ranges;
		if (size != VARIES && attribute != DW_AT_sibling &&
		    attribute != DW_AT_abstract_origin) {
			step.skip += size;
			continue;
		}
		array_add(struct step, skim->steps, step.skip, attribute, form);
		step.skip = 0;
	}
	g_array_append_val(skim->steps, step);
}

static bool skim_read_shapes(struct skim *skim, Elf *elf, Dwarf_Off offset)
{
	const struct elf_file file = { .elf = elf };
	const Elf_Data *data =
		elf_file_data(&file, ".debug_abbrev") ?: elf_file_data(&file, ".debug_abbrev.dwo");

	if (!data || offset >= data->d_size)
		return false;

	const uint8_t *bytes = data->d_buf;
	struct reader reader = { .at = bytes + offset, .end = bytes + data->d_size };

	g_array_set_size(skim->shapes, 0);
	g_array_set_size(skim->steps, 0);
	for (uint64_t code; reader.at < reader.end && (code = read_leb128(&reader));) {
		struct shape shape = { .tag = read_leb128(&reader),
				       .first_step = skim->steps->len };

		if (code > MAX_CODE)
			return false;
		shape.has_children = read_number(&reader, 1);
		skim_read_attributes(skim, &reader, &shape);
		g_array_set_size(skim->shapes, MAX(skim->shapes->len, code + 1));
		g_array_index(skim->shapes, struct shape, code) = shape;
	}
	return !reader.failed;
}

void skim_begin(struct skim *skim, Dwarf_Die *unit)
{
	Elf *elf = dwarf_getelf(dwarf_cu_getdwarf(unit->cu));
	const struct elf_file file = { .elf = elf };
	Dwarf_Off abbreviations;
	Dwarf_Die same;

	skim->unit = unit->cu;
	skim->reader.failed = true;
	if (!dwarf_cu_die(unit->cu, &same, &skim->version, &abbreviations, &skim->address_size,
			  &skim->offset_size, NULL, NULL) ||
	    !skim_read_shapes(skim, elf, abbreviations))
		return;

	const Elf_Data *data =
		elf_file_data(&file, ".debug_info") ?: elf_file_data(&file, ".debug_info.dwo");
	struct reader *reader = &skim->reader;

	if (!data)
		return;
	skim->start = (uint8_t *)unit->addr - dwarf_cuoffset(unit);
	*reader = (struct reader){ skim->start, (const uint8_t *)data->d_buf + data->d_size,
				   elf_getident(elf, NULL)[EI_DATA] == ELFDATA2MSB, false };

	read_bytes(reader, skim->offset_size == 8 ? 4 : 0);

	uint64_t length = read_number(reader, skim->offset_size);

	if (read_bytes(reader, length))
		*reader = (struct reader){ unit->addr, reader->at, reader->big_endian,
					   reader->at < (const uint8_t *)unit->addr };
}

/* Passes a value, and gives it if it is a reference within the unit; otherwise 0. */
static uint64_t skim_value(struct skim *skim, uint64_t form)
{
	struct reader *reader = &skim->reader;

	while (form == DW_FORM_indirect)
		form = read_leb128(reader);
	/* clang-format off */
	switch (form) {
	case DW_FORM_ref1: case DW_FORM_ref2: case DW_FORM_ref4: case DW_FORM_ref8:
		return read_number(reader, form_size(skim, form));
	case DW_FORM_ref_udata:
		return read_leb128(reader);
	case DW_FORM_udata: case DW_FORM_sdata: case DW_FORM_strx: case DW_FORM_addrx:
	case DW_FORM_loclistx: case DW_FORM_rnglistx: case DW_FORM_GNU_addr_index:
	case DW_FORM_GNU_str_index:
		read_leb128(reader);
		return 0;
	case DW_FORM_string:
		read_string(reader);
		return 0;
	case DW_FORM_block: case DW_FORM_exprloc:
		read_bytes(reader, read_leb128(reader));
		return 0;
	case DW_FORM_block1: case DW_FORM_block2: case DW_FORM_block4:
		read_bytes(reader, read_number(reader, form == DW_FORM_block1 ? 1 :
						       form == DW_FORM_block2 ? 2 : 4));
		return 0;
	default:
		/* A form that is not known fails here, by its size. */
		read_bytes(reader, (uint64_t)form_size(skim, form));
		return 0;
	}
	/* clang-format on */
}

bool skim_next(struct skim *skim, struct skim_entry *entry)
{
	struct reader *reader = &skim->reader;
	const uint8_t *address = reader->at;
	uint64_t code = reader->at < reader->end ? read_leb128(reader) : 0;

	if (code >= skim->shapes->len && code)
		reader->failed = true;
	if (!code || reader->failed)
		return false;

	const struct shape *shape = &g_array_index(skim->shapes, struct shape, code);
	const struct step *step = &g_array_index(skim->steps, struct step, shape->first_step);

	/* Jumping from sibling to sibling defeats the processor's own prefetching. */
	__builtin_prefetch(address + PREFETCH_DISTANCE);
	*entry = (struct skim_entry){ .die = { .addr = (void *)address, .cu = skim->unit },
				      .tag = shape->tag,
				      .has_children = shape->has_children,
				      .has_code = shape->has_code };
	for (reader->failed = !shape->tag; read_bytes(reader, step->skip) && step->form; step++) {
		uint64_t offset = skim_value(skim, step->form);

		if (!offset || offset >= (size_t)(reader->end - skim->start))
			continue;
		if (step->attribute == DW_AT_sibling)
			entry->sibling = skim->start + offset;
		else if (step->attribute == DW_AT_abstract_origin)
			entry->origin = skim->start + offset;
	}
	return !reader->failed;
}

/* Takes the short cut that an entry's DW_AT_sibling offers. */
static bool skim_jump(struct skim *skim, const struct skim_entry *entry)
{
	if (!entry->sibling || (const uint8_t *)entry->sibling < skim->reader.at)
		return false;
	skim->reader.at = entry->sibling;
	return true;
}

void skim_past_children(struct skim *skim, const struct skim_entry *entry)
{
	struct skim_entry child;

	if (!entry->has_children || skim_jump(skim, entry))
		return;
	for (size_t depth = 1; depth;)
		if (!skim_next(skim, &child))
			depth--;
		else if (child.has_children && !skim_jump(skim, &child))
			depth++;
}

bool skim_failed(const struct skim *skim)
{
	return skim->reader.failed;
}
