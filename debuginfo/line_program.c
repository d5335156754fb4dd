#include "debuginfo/line_program.h"

#include <dwarf.h>

#define ROWS_BETWEEN_LANDMARKS 64

/* The state of the machine as it gives a row. */
struct landmark {
	struct line_row row;
	const uint8_t *next;
	bool ends; /* the row is the end of a sequence */
};

struct line_machine {
	const struct line_program *program;
	struct reader code;
	struct line_row row;
	bool ended;
};

void line_program_init(struct line_program *program, struct reader *header, uint64_t version)
{
	program->instruction_size = read_number(header, 1);
	read_bytes(header, version >= 4);
	program->begins_by_default = read_number(header, 1);
	program->line_base = (int8_t)read_number(header, 1);
	program->line_range = read_number(header, 1);
	program->opcode_base = read_number(header, 1);
	program->operand_counts = read_bytes(header, program->opcode_base - 1ULL);
	header->failed |= !program->line_range;
}

void line_program_clear(struct line_program *program)
{
	g_clear_pointer(&program->landmarks, g_array_unref);
}

static uint32_t read_signed_leb128(struct reader *reader)
{
	const uint8_t *start = reader->at;
	uint64_t number = read_leb128(reader);
	size_t bits = 7 * (reader->at - start);

	return bits && bits < 64 && number >> (bits - 1) ? number | UINT64_MAX << bits : number;
}

static void machine_run_extended(struct line_machine *machine)
{
	uint64_t size = read_leb128(&machine->code);
	const uint8_t *bytes = read_bytes(&machine->code, size);

	if (!bytes || !size)
		return;

	struct reader operand = { bytes + 1, bytes + size, machine->code.big_endian, false };

	machine->ended = *bytes == DW_LNE_end_sequence;
	if (*bytes == DW_LNE_set_address)
		machine->row.address = read_number(&operand, size - 1);
}

static void machine_run_standard(struct line_machine *machine, uint8_t opcode)
{
	const struct line_program *program = machine->program;
	struct line_row *row = &machine->row;
	struct reader *code = &machine->code;

	switch (opcode) {
	case DW_LNS_advance_pc:
		row->address += read_leb128(code) * program->instruction_size;
		break;
	case DW_LNS_advance_line:
		row->line += read_signed_leb128(code);
		break;
	case DW_LNS_set_file:
		row->file = read_leb128(code);
		break;
	case DW_LNS_set_column:
		row->column = read_leb128(code);
		break;
	case DW_LNS_negate_stmt:
		row->begins = !row->begins;
		break;
	case DW_LNS_const_add_pc:
		row->address += (255ULL - program->opcode_base) / program->line_range *
				program->instruction_size;
		break;
	case DW_LNS_fixed_advance_pc:
		row->address += read_number(code, 2);
		break;
	default:
		for (int i = 0; i < program->operand_counts[opcode - 1]; i++)
			read_leb128(code);
	}
}

/* Runs to the next row, which ends a sequence if machine->ended. False at the program's end. */
static bool machine_step(struct line_machine *machine)
{
	const struct line_program *program = machine->program;

	if (machine->ended)
		machine->row = (struct line_row){ 0, 1, 1, 0, program->begins_by_default };
	machine->ended = false;
	while (!machine->ended && !machine->code.failed && machine->code.at &&
	       machine->code.at < machine->code.end) {
		unsigned int opcode = *machine->code.at++;

		if (opcode >= program->opcode_base) {
			opcode -= program->opcode_base;
			machine->row.address += (uint64_t)(opcode / program->line_range) *
						program->instruction_size;
			machine->row.line += program->line_base + opcode % program->line_range;
			return true;
		}
		if (opcode == DW_LNS_copy)
			return true;
		if (opcode == 0)
			machine_run_extended(machine);
		else
			machine_run_standard(machine, opcode);
	}
	return machine->ended;
}

/* Where one sequence ends at the address that another starts at, the end comes first. */
static int landmark_compare(const void *left, const void *right)
{
	const struct landmark *a = left, *b = right;

	return address_compare(a, b) ?: COMPARE(b->ends, a->ends);
}

void line_program_index(struct line_program *program, struct object *object)
{
	struct line_machine machine = { program, program->code, .ended = true };
	uint64_t previous = 0;
	uint32_t since_landmark = 0;
	bool alive = false;

	if (program->landmarks)
		return;
	program->landmarks = array_new(struct landmark);
	for (bool starts = true; machine_step(&machine); starts = machine.ended) {
		bool moved = starts || machine.row.address != previous;

		if (starts) {
			const struct section *section =
				object_section_at(object, machine.row.address);

			alive = section && section->executable;
		}
		program->has_markers |= !moved && !machine.row.begins && !machine.ended;
		previous = machine.row.address;
		if (!alive || !(starts || machine.ended ||
				(++since_landmark >= ROWS_BETWEEN_LANDMARKS && moved)))
			continue;
		array_add(struct landmark, program->landmarks, machine.row, machine.code.at,
			  machine.ended);
		since_landmark = 0;
	}
	g_array_sort(program->landmarks, landmark_compare);
}

/* Gives the address at which the sequence ends, or the range does. */
static uint64_t sequence_read(const struct line_program *program, const struct landmark *from,
			      struct range range, GArray *rows)
{
	struct line_machine machine = { program, program->code, from->row, from->ends };

	machine.code.at = from->next;
	while (!machine.ended && machine.row.address < range.end) {
		/* A damaged program can go backwards. */
		if (machine.row.address >= range.start) {
			range.start = machine.row.address;
			g_array_append_val(rows, machine.row);
		}
		if (!machine_step(&machine))
			return range.end;
	}
	return MAX(range.start, machine.row.address);
}

void line_program_rows(const struct line_program *program, struct range range, GArray *rows)
{
	uint32_t index = address_search(program->landmarks, range.start + 1);

	for (index -= index > 0; index < program->landmarks->len && range.start < range.end;
	     index++) {
		const struct landmark *landmark =
			&g_array_index(program->landmarks, struct landmark, index);

		if (landmark->row.address >= range.end)
			break;
		if (!landmark->ends)
			range.start = sequence_read(program, landmark, range, rows);
	}
}
