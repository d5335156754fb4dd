#include "why/indirect_reads.h"

#include <dwarf.h>

/* The later the reads are made, the likelier it is that the memory has changed. */
#define CALL_REACH 6

/* The value of a register: a chain of loads, plus a constant. It is unknown without a `base`. */
struct symbolic_value {
	struct memory_read read;
	int64_t addend;
};

static bool register_lasts(const struct call_frame *frame, uint32_t step, uint32_t call,
			   uint8_t number)
{
	const struct semantics *semantics = frame->function->code->semantics;
	bool lasts = number == semantics->stack || semantics->callee_saved >> number & 1;

	for (; lasts && step < call; step++) {
		uint8_t kind =
			frame->function->operations[frame_step(frame, step)->instruction].kind;

		lasts = !step_writes(frame, step, number) &&
			(number != semantics->stack || kind < OPERATION_PUSH ||
			 kind > OPERATION_LEAVE);
	}
	return lasts;
}

static void reads_add(GArray *reads, const struct memory_read *read)
{
	array_each (struct memory_read, earlier, reads)
		if (memcmp(earlier, read, sizeof(*read)) == 0)
			return;
	if (reads->len < MAX_MEMORY_READS)
		g_array_append_val(reads, *read);
}

static struct symbolic_value operand_value(const struct symbolic_value *registers,
					   const struct operand *operand, bool loads, GArray *reads)
{
	struct symbolic_value value = { .read.base = NO_REGISTER };

	if (operand_is_plain_register(operand))
		return operand->size == 8 ? registers[operand->base] : value;
	if (operand->kind != OPERAND_MEMORY || operand->base == NO_REGISTER ||
	    operand->index != NO_REGISTER || registers[operand->base].read.base == NO_REGISTER ||
	    registers[operand->base].read.depth == MAX_READ_DEPTH)
		return value;
	value = registers[operand->base];
	value.addend += operand->number;
	if (!loads)
		return value;
	value.read.offsets[value.read.depth++] = (int32_t)value.addend;
	value.addend = 0;
	reads_add(reads, &value.read);
	value.read.base = operand->size == 8 ? value.read.base : NO_REGISTER;
	return value;
}

static void steps_find_reads(const struct call_frame *frame, uint32_t first, uint32_t end,
			     uint32_t call, GArray *reads)
{
	const struct semantics *semantics = frame->function->code->semantics;
	struct symbolic_value registers[MAX_REGISTERS] = { 0 };

	for (uint8_t i = 0; i < semantics->register_count; i++)
		registers[i].read.base = register_lasts(frame, first, call, i) ? i : NO_REGISTER;
	registers[semantics->stack].addend = semantics->return_address_size;
	for (uint32_t i = first; i < end; i++) {
		const struct frame_step *step = frame_step(frame, i);
		const struct operation *operation = &frame->function->operations[step->instruction];
		bool is_address = operation->kind == OPERATION_ADDRESS;
		struct symbolic_value value =
			operand_value(registers, &operation->from, !is_address, reads);
		struct symbolic_value second =
			operand_value(registers, &operation->second_from, true, reads);

		if (operation_compares(operation))
			operand_value(registers, &operation->to, true, reads);
		for (uint8_t number = 0; number < semantics->register_count; number++)
			if (step_writes(frame, i, number))
				registers[number].read.base = NO_REGISTER;
		if (!step->gap && (is_address || operation->kind == OPERATION_MOVE) &&
		    operation->to.kind == OPERAND_REGISTER && operation->to.size == 8)
			registers[operation->to.base] = value;
		if (!step->gap && operation->kind == OPERATION_MOVE &&
		    operation->second_to.kind == OPERAND_REGISTER && operation->second_to.size == 8)
			registers[operation->second_to.base] = second;
	}
}

/* A probe must not repeat a load from a device's register, so code that may make one is left out.
 */
static bool function_reads_only_memory(const struct kernel_function *function)
{
	const struct source_file *file = function_info_scope(function->debuginfo, 0)->declared.file;

	return file && g_regex_match_simple("^(fs|ipc|kernel|mm|net|security)/(?!irq/|time/)",
					    file->path, G_REGEX_RAW, 0);
}

/*
 * The probe follows its pointers whoever the caller is, and for other callers they are wild. Only a
 * function that is private to the same file is sure not to be called by a driver.
 */
static bool function_is_private_to(const struct kernel_function *callee,
				   const struct kernel_function *caller)
{
	struct scope *own = function_info_scope(callee->debuginfo, 0);

	return !callee->disassembly->unprobeable && own->declared.file &&
	       own->declared.file == function_info_scope(caller->debuginfo, 0)->declared.file &&
	       !dwarf_hasattr_integrate(&own->die, DW_AT_external);
}

/* The first call from `step` on at which the reads can be made. Its callee is put in *reader. */
static uint32_t reader_find(const struct call_frame *frame, uint32_t step,
			    struct kernel_function **reader)
{
	for (int calls = 0; step < frame->steps->len && calls < CALL_REACH; step++) {
		if (frame_step(frame, step)->call == MAP_NONE)
			continue;
		calls++;
		*reader =
			code_function_at(frame->function->code, frame_callee_address(frame, step));
		if (*reader && function_is_private_to(*reader, frame->function))
			return step;
	}
	return MAP_NONE;
}

struct kernel_function *indirect_reads_request(const struct call_frame *frame)
{
	struct kernel_function *function = frame->function, *reader = NULL;
	uint32_t first = frame->steps->len;

	if (!frame->assumed || !function_reads_only_memory(function))
		return NULL;
	while (first > 0 &&
	       !(frame->assumed[frame_step(frame, first - 1)->instruction] &&
		 function_branches_on_flags(function, frame_step(frame, first - 1)->instruction)))
		first--;

	uint32_t tests_end = first;
	uint32_t call = first ? reader_find(frame, first, &reader) : MAP_NONE;

	if (call == MAP_NONE || reader->reads_requested)
		return NULL;
	while (first > 0 && frame_step(frame, first - 1)->call == MAP_NONE)
		first--;
	function->has_indirect_reads = true;
	function->indirect_reads_start = frame_step(frame, first)->instruction;
	reader->reads = reader->reads ?: array_new(struct memory_read);
	steps_find_reads(frame, first, tests_end, call, reader->reads);
	return reader->reads->len ? reader : NULL;
}

void indirect_reads_apply(const struct call_frame *frame, uint32_t step,
			  struct abstract_state *state)
{
	const struct kernel_function *function = frame->function;
	struct kernel_function *reader;

	if (step && frame_step(frame, step - 1)->call == MAP_NONE)
		return;

	uint32_t call = function->has_indirect_reads && frame_step(frame, step)->instruction ==
								function->indirect_reads_start
				? reader_find(frame, step, &reader)
				: MAP_NONE;
	const struct recorded_sample *sample =
		call == MAP_NONE ? NULL
				 : event_at(frame->events, frame_step(frame, call)->call)->entry;
	uint8_t stack = state->semantics->stack;

	state->memory = NULL;
	if (!sample || state->registers[stack].kind != ABSTRACT_STACK ||
	    !register_lasts(frame, step, call, stack))
		return;
	state->memory = sample;
	state->stack_origin = sample->registers[stack] + state->semantics->return_address_size -
			      state->registers[stack].bits;
	for (uint8_t i = 0; i < state->semantics->register_count; i++)
		if (state->registers[i].kind == ABSTRACT_UNKNOWN &&
		    register_lasts(frame, step, call, i))
			state->registers[i] = (struct abstract_value){
				.bits = sample->registers[i],
				.kind = ABSTRACT_NUMBER,
				.size = 8,
				.provenance = state->registers[i].provenance,
			};
}
