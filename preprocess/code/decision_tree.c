#include "preprocess/code/decision_tree.h"

#include "arch/arithmetic.h"

/* A binary search of thousands of cases takes fewer, and so does a compiler's chain of tests. */
#define MAX_BLOCKS 256

static uint32_t block_of_instruction(const struct flowgraph *graph, uint32_t instruction)
{
	return graph->block_of[instruction] - graph->blocks.first;
}

uint32_t instruction_before(const struct flowgraph *graph, uint32_t instruction)
{
	const struct block_code *code = flowgraph_code(graph, graph->block_of[instruction]);

	if (instruction > code->instructions.first)
		return instruction - 1;
	if (code->in_edges.count != 1)
		return MAP_NONE;

	uint32_t from = map_edge(graph->map, graph->in_edges[code->in_edges.first])->from;

	return map_block(graph->map, from)->end == END_FALLS ? instruction - 1 : MAP_NONE;
}

uint32_t flags_setter_find(const struct flowgraph *graph, const struct operation *operations,
			   uint32_t instruction)
{
	do
		instruction = instruction_before(graph, instruction);
	while (instruction != MAP_NONE && !operation_changes_flags(&operations[instruction]));
	return instruction;
}

static struct operand register_operand(uint8_t number)
{
	return (struct operand){ .kind = OPERAND_REGISTER,
				 .size = sizeof(uint64_t),
				 .base = number };
}

/* What an operation copies or adds a constant to, or OPERAND_UNKNOWN. */
static struct operand operation_origin(const struct operation *operation)
{
	const struct operand *from = &operation->from;

	if (operation->kind == OPERATION_MOVE || operation->kind == OPERATION_EXTEND)
		return from->kind == OPERAND_NUMBER ? (struct operand){ 0 } : *from;
	if (operation->kind == OPERATION_ADDRESS && from->base != NO_REGISTER &&
	    from->index == NO_REGISTER)
		return register_operand(from->base);
	if ((operation->kind == OPERATION_ADD || operation->kind == OPERATION_SUBTRACT) &&
	    from->kind == OPERAND_NUMBER)
		return operation->left;
	return (struct operand){ 0 };
}

/* What is compared for the branch at *at, or indexes its table. It moves *at to that use. */
static struct operand subject_find(const struct flowgraph *graph,
				   const struct operation *operations, uint32_t *at)
{
	bool has_table = disassembly_at(graph->disassembly, *at)->indirect;

	for (; *at != MAP_NONE; *at = instruction_before(graph, *at)) {
		const struct operation *operation = &operations[*at];

		if (has_table && operation->from.kind == OPERAND_MEMORY &&
		    operation->from.index != NO_REGISTER)
			return register_operand(operation->from.index);
		if (!has_table && (operation->has_own_test || operation_changes_flags(operation)))
			return operation->tests_bit ? operation->from : operation->left;
	}
	return (struct operand){ 0 };
}

GArray *decision_tree_origins(const struct flowgraph *graph, const struct operation *operations,
			      uint32_t at)
{
	GArray *origins = array_new(struct value_origin);
	struct operand subject = subject_find(graph, operations, &at);

	while (subject.kind == OPERAND_MEMORY || operand_is_plain_register(&subject)) {
		array_add(struct value_origin, origins, .instruction = at, .operand = subject);
		if (subject.kind == OPERAND_MEMORY)
			break;
		do
			at = instruction_before(graph, at);
		while (at != MAP_NONE && !operation_writes(&operations[at], subject.base));
		if (at == MAP_NONE) {
			g_array_index(origins, struct value_origin, origins->len - 1).is_live_in =
				true;
			break;
		}
		subject = operation_origin(&operations[at]);
	}
	return origins;
}

static void register_assume(struct emulator *emulator, const struct lifted_code *lifted,
			    uint32_t at, uint8_t number)
{
	const GArray *constants = number == NO_REGISTER || emulator->known_sizes[number]
					  ? NULL
					  : lifted_code_constants(lifted, at, number);
	struct operand holder = register_operand(number);

	if (constants && constants->len == 1)
		emulator_assume(emulator, &holder, g_array_index(constants, uint64_t, 0));
}

void constants_assume(struct emulator *emulator, const struct lifted_code *lifted, uint32_t at)
{
	const struct operation *operation = &lifted->operations[at];

	if (operation->from.kind == OPERAND_REGISTER ||
	    (operation->from.kind == OPERAND_MEMORY && operation->from.index != NO_REGISTER))
		register_assume(emulator, lifted, at, operation->from.base);
	if ((operation->discards || operation_selects(operation)) &&
	    operation->left.kind == OPERAND_REGISTER)
		register_assume(emulator, lifted, at, operation->left.base);
}

/* Where control goes after the instruction, or 0 if that is not known. */
static uint64_t instruction_run(struct emulator *emulator, const struct instruction *instruction,
				const struct operation *operation)
{
	uint64_t next = instruction->address + instruction->size;

	switch (instruction->kind) {
	case INSTRUCTION_PLAIN:
		emulator_run(emulator, operation);
		return next;
	case INSTRUCTION_INERT:
		return next;
	case INSTRUCTION_JUMP:
		if (!instruction->indirect)
			return instruction->target;
		return emulator_read(emulator, &operation->from, &next) ? next : 0;
	case INSTRUCTION_BRANCH: {
		enum truth taken = emulator_condition(emulator, operation);

		return taken == TRUTH_UNKNOWN ? 0 : taken == TRUTH_YES ? instruction->target : next;
	}
	default:
		return 0;
	}
}

static uint32_t edge_find(const struct flowgraph *graph, const struct map_block *from,
			  uint64_t address)
{
	span_each (edge, from->edges)
		if (map_block(graph->map, map_edge(graph->map, edge)->to)->address == address)
			return edge;
	return MAP_NONE;
}

static void origin_assume(struct emulator *emulator, const struct value_origin *origin,
			  int64_t value)
{
	struct operand holder = origin->operand;
	uint64_t held = (uint64_t)value;

	if (origin->is_index) {
		held -= origin->subtracted;
		/* A value between two entries is out of bounds. */
		held = (held % (1ULL << origin->shifted) ? UINT64_MAX : held >> origin->shifted) &
		       size_mask(holder.size);
		/* Code that indexes by the whole register has extended the index. */
		if (operand_is_plain_register(&holder))
			holder = register_operand(holder.base);
	}
	emulator_assume(emulator, &holder, held);
}

uint32_t decision_tree_follow(const struct flowgraph *graph, const struct lifted_code *lifted,
			      const struct value_origin *origin, int64_t value, GArray *edges)
{
	const struct operation *operations = lifted->operations;
	struct emulator emulator = { .image = &graph->disassembly->decoder->image };
	uint32_t at = origin->instruction, root = block_of_instruction(graph, at), block = root;

	origin_assume(&emulator, origin, value);
	for (int i = 0; i < MAX_BLOCKS && (!i || block != root); i++) {
		const struct map_block *row = map_block(graph->map, graph->blocks.first + block);
		struct map_span instructions = graph->code[block].instructions;
		uint64_t next = 0;

		for (; at < instructions.first + instructions.count; at++) {
			constants_assume(&emulator, lifted, at);
			next = instruction_run(&emulator, disassembly_at(graph->disassembly, at),
					       &operations[at]);
		}
		/* The kernel patches a static branch, so its instruction does not tell. */
		if (!next ||
		    (row->edges.count > 1 && operations[at - 1].condition == CONDITION_UNKNOWN &&
		     !disassembly_at(graph->disassembly, at - 1)->indirect))
			break;

		uint32_t edge = edge_find(graph, row, next);

		if (edge == MAP_NONE)
			return row->end == END_SWITCHES ? MAP_NONE : block;
		g_array_append_val(edges, edge);
		block = map_edge(graph->map, edge)->to - graph->blocks.first;
		at = graph->code[block].instructions.first;
	}
	return block;
}
