#include "preprocess/code/flowgraph.h"

#include <string.h>

#include "debuginfo/eh_frame.h"
#include "preprocess/code/callees.h"
#include "preprocess/code/jump_tables.h"
#include "preprocess/code/lifted_code.h"

/* What is known of an instruction while the blocks are found. */
enum {
	STARTS_BLOCK = 1 << 0,
	IS_TARGET = 1 << 1,
	IS_OPEN = 1 << 2, /* control can arrive other than by an edge */
	IS_REACHED = 1 << 3,
	FALLS_ON = 1 << 4,
	IS_LANDING_PAD = 1 << 5,
};

struct builder {
	struct flowgraph *graph;
	struct disassembly *disassembly;
	struct jump_tables tables;
	uint32_t count;
	uint8_t *notes;		    /* for each instruction */
	struct lifted_code *lifted; /* NULL until it is needed */
};

static void note(struct builder *builder, uint32_t index, uint8_t notes)
{
	if (index < builder->count)
		builder->notes[index] |= notes;
}

static struct map_span links_of(const struct disassembly *disassembly,
				const struct instruction *from)
{
	uint32_t first = address_search(disassembly->links, from->address);

	return (struct map_span){ first,
				  address_search(disassembly->links, from->address + 1) - first };
}

static const struct link *link_at(const struct disassembly *disassembly, uint32_t index)
{
	return &g_array_index(disassembly->links, struct link, index);
}

/* The instruction in this machine function that a direct jump or branch goes to, or MAP_NONE. */
static uint32_t target_of(const struct disassembly *disassembly, const struct instruction *from)
{
	bool jumps = from->kind == INSTRUCTION_JUMP || from->kind == INSTRUCTION_BRANCH;

	return jumps && from->target ? disassembly_find(disassembly, from->target) : MAP_NONE;
}

static void note_targets(struct builder *builder)
{
	struct disassembly *disassembly = builder->disassembly;

	array_each (struct instruction, from, disassembly->instructions) {
		uint32_t target = target_of(disassembly, from);

		note(builder, target, STARTS_BLOCK | IS_TARGET);
		/*
		 * glibc jumps over a lock prefix. A probe there would miss one way in, or split it.
		 */
		if (target != MAP_NONE &&
		    disassembly_at(disassembly, target)->address != from->target)
			disassembly_at(disassembly, target)->hazard = "a jump lands inside it";
		if (from->kind == INSTRUCTION_CALL && from->target &&
		    from->target != disassembly->entry)
			note(builder, disassembly_find_start(disassembly, from->target),
			     STARTS_BLOCK | IS_OPEN);
	}
	array_each (struct link, link, disassembly->links) {
		note(builder, disassembly_find(disassembly, link->to), STARTS_BLOCK | IS_TARGET);
		note(builder, disassembly_find(disassembly, link->from) + 1, STARTS_BLOCK);
	}
	array_each (uint64_t, address, builder->tables.open_targets)
		note(builder, disassembly_find(disassembly, *address), STARTS_BLOCK | IS_OPEN);
	note(builder, disassembly_find(disassembly, disassembly->entry), STARTS_BLOCK | IS_OPEN);
}

static void note_landing_pads(struct builder *builder)
{
	g_autoptr(GArray) pads = array_new(uint64_t);

	array_each (struct range, range, builder->disassembly->ranges)
		eh_frame_landing_pads(builder->graph->debuginfo->object, range->start, pads);
	array_each (uint64_t, pad, pads)
		note(builder, disassembly_find_start(builder->disassembly, *pad),
		     STARTS_BLOCK | IS_OPEN | IS_LANDING_PAD);
}

/* Unoptimised Rust loads a function's address into a register, and calls that. */
static uint64_t call_target(struct builder *builder, uint32_t index)
{
	const struct instruction *call = disassembly_at(builder->disassembly, index);
	uint64_t target = callee_address(builder->graph->debuginfo, call);

	if (target || !call->indirect || builder->graph->debuginfo->object->kind != OBJECT_USER)
		return target;
	builder->lifted = builder->lifted ?: lifted_code_new(builder->disassembly);

	const struct operand *from =
		builder->lifted ? &builder->lifted->operations[index].from : NULL;
	const GArray *targets = from && from->kind == OPERAND_REGISTER
					? lifted_code_constants(builder->lifted, index, from->base)
					: NULL;

	return targets && targets->len == 1 ? g_array_index(targets, uint64_t, 0) : 0;
}

static bool call_returns(struct builder *builder, uint32_t index)
{
	const struct instruction *call = disassembly_at(builder->disassembly, index);
	uint32_t next = index + 1;

	if (callee_never_returns(builder->graph->debuginfo, call))
		return false;
	while (next < builder->count && disassembly_at(builder->disassembly, next)->padding &&
	       !(builder->notes[next] & (IS_TARGET | IS_LANDING_PAD)))
		next++;
	if (next < builder->count && builder->notes[next] & IS_LANDING_PAD)
		return false;
	/* Code that has no other way in is there because the call returns, which saves a look. */
	if (next < builder->count && !(builder->notes[next] & IS_TARGET))
		return true;

	uint64_t target = call_target(builder, index);

	return !target || disassembler_can_return(builder->graph->disassembler, target);
}

static bool falls_on(struct builder *builder, uint32_t index)
{
	const struct instruction *instruction = disassembly_at(builder->disassembly, index);

	if (index + 1 == builder->count ||
	    instruction[1].address != instruction->address + instruction->size)
		return false;
	if (instruction->kind == INSTRUCTION_CALL)
		return call_returns(builder, index);
	return instruction->kind <= INSTRUCTION_INERT || instruction->kind == INSTRUCTION_BRANCH;
}

static void note_ends(struct builder *builder)
{
	for (uint32_t i = 0; i < builder->count; i++) {
		const struct instruction *instruction = disassembly_at(builder->disassembly, i);

		if (falls_on(builder, i))
			note(builder, i, FALLS_ON);
		if (instruction->kind > INSTRUCTION_INERT || !(builder->notes[i] & FALLS_ON))
			note(builder, i + 1, STARTS_BLOCK);
		if (instruction->kind == INSTRUCTION_UNKNOWN ||
		    (instruction->kind == INSTRUCTION_CALL &&
		     callee_returns_twice(builder->graph->debuginfo, instruction)))
			note(builder, i + 1, IS_OPEN);
	}
}

static void reach_from(struct builder *builder, uint32_t start)
{
	const struct disassembly *disassembly = builder->disassembly;
	g_autoptr(GArray) pending = array_new(uint32_t);

	g_array_append_val(pending, start);
	for (uint32_t done = 0; done < pending->len; done++)
		for (uint32_t i = g_array_index(pending, uint32_t, done);
		     i < builder->count && !(builder->notes[i] & IS_REACHED); i++) {
			struct map_span links =
				links_of(disassembly, disassembly_at(disassembly, i));

			note(builder, i, IS_REACHED);
			if (target_of(disassembly, disassembly_at(disassembly, i)) != MAP_NONE)
				array_add(uint32_t, pending,
					  target_of(disassembly, disassembly_at(disassembly, i)));
			span_each (link, links)
				array_add(uint32_t, pending,
					  disassembly_find(disassembly,
							   link_at(disassembly, link)->to));
			if (!(builder->notes[i] & FALLS_ON))
				break;
		}
}

/* With a jump whose table is unknown, any statement may be a label. */
static void open_every_statement(struct builder *builder)
{
	for (uint32_t i = 0; i < builder->count; i++)
		if (builder->notes[i] & IS_TARGET)
			note(builder, i, IS_OPEN);
	array_each (struct row, row, builder->graph->debuginfo->rows)
		if (row->begins)
			note(builder, disassembly_find_start(builder->disassembly, row->address),
			     STARTS_BLOCK | IS_OPEN);
}

/* Code that no edge reaches is entered in some unknown way. Padding that none reaches is nothing.
 */
static void note_reach(struct builder *builder)
{
	bool any_hidden = false;

	for (uint32_t i = 0; i < builder->count; i++)
		if (builder->notes[i] & IS_OPEN)
			reach_from(builder, i);
	for (uint32_t i = 0; i < builder->count; i++) {
		if (builder->notes[i] & IS_REACHED ||
		    disassembly_at(builder->disassembly, i)->padding)
			continue;
		any_hidden = true;
		if (i == 0 || !(builder->notes[i - 1] & FALLS_ON) ||
		    disassembly_at(builder->disassembly, i - 1)->padding ||
		    builder->notes[i] & IS_TARGET)
			note(builder, i, STARTS_BLOCK | IS_OPEN);
	}
	if (any_hidden && builder->tables.any_unresolved)
		open_every_statement(builder);
	for (uint32_t i = 0; i < builder->count; i++)
		if (builder->notes[i] & IS_OPEN)
			reach_from(builder, i);
}

static void blocks_add(struct builder *builder, uint32_t machine_function)
{
	struct flowgraph *graph = builder->graph;
	GArray *code = array_new(struct block_code);
	uint32_t entry = disassembly_find(builder->disassembly, builder->disassembly->entry);
	uint32_t block = MAP_NONE;

	graph->blocks.first = graph->map->blocks->len;
	for (uint32_t step = 0; step < builder->count; step++) {
		uint32_t i = (entry + step) % builder->count;
		const struct instruction *instruction = disassembly_at(builder->disassembly, i);

		if (!(builder->notes[i] & IS_REACHED)) {
			block = MAP_NONE;
		} else if (builder->notes[i] & STARTS_BLOCK || block == MAP_NONE) {
			block = map_add(block, graph->map, .address = instruction->address,
					.machine_function = machine_function, .site = MAP_NONE,
					.callee = "", .unprobeable = "",
					.flags = builder->notes[i] & IS_OPEN ? BLOCK_OPEN_IN : 0);
			array_add(struct block_code, code, .instructions.first = i,
				  .is_landing_pad = builder->notes[i] & IS_LANDING_PAD);
		}
		graph->block_of[i] = block;
		if (block != MAP_NONE) {
			map_block(graph->map, block)->size += instruction->size;
			g_array_index(code, struct block_code, code->len - 1).instructions.count++;
		}
	}
	graph->blocks.count = code->len;
	graph->code = (struct block_code *)(void *)g_array_free(code, FALSE);
}

/* False if the instruction `to` is not in this machine function. */
static bool edge_add(struct flowgraph *graph, uint32_t from, uint32_t to, enum edge_kind kind)
{
	struct map_span *edges = &map_block(graph->map, from)->edges;

	if (to == MAP_NONE)
		return false;
	span_each (i, *edges)
		if (map_edge(graph->map, i)->to == graph->block_of[to])
			return true;
	map_add(edge, graph->map, .from = from, .to = graph->block_of[to], .kind = kind);
	edges->count++;
	return true;
}

static enum block_end end_of(const struct instruction *last, const struct map_block *block)
{
	switch (last->kind) {
	case INSTRUCTION_JUMP:
		return block->edges.count == 0 && !(block->flags & BLOCK_OPEN_OUT) ? END_TAIL_CALLS
		       : last->indirect						   ? END_SWITCHES
										   : END_JUMPS;
	case INSTRUCTION_BRANCH:
		return END_BRANCHES;
	case INSTRUCTION_CALL:
		return END_CALLS;
	case INSTRUCTION_RETURN:
		return END_RETURNS;
	case INSTRUCTION_TRAP:
		return END_TRAPS;
	default:
		return END_FALLS;
	}
}

static bool jump_is_open(const struct builder *builder, uint64_t address)
{
	GArray *jumps = builder->tables.open_jumps;
	uint32_t index = address_search(jumps, address);

	return index < jumps->len && g_array_index(jumps, uint64_t, index) == address;
}

static void edges_add(struct builder *builder, uint32_t index)
{
	struct flowgraph *graph = builder->graph;
	struct map_block *block = map_block(graph->map, index);
	const struct instruction *last = flowgraph_last(graph, index);
	uint32_t position = last - disassembly_at(builder->disassembly, 0);
	struct map_span links = links_of(builder->disassembly, last);
	bool open = jump_is_open(builder, last->address);

	block->edges.first = graph->map->edges->len;
	if (builder->notes[position] & FALLS_ON)
		edge_add(graph, index, position + 1, EDGE_FALL);
	else
		open |= last->kind <= INSTRUCTION_INERT || last->kind == INSTRUCTION_BRANCH ||
			last->kind == INSTRUCTION_UNKNOWN;
	if (!edge_add(graph, index, target_of(builder->disassembly, last), EDGE_JUMP))
		open |= last->kind == INSTRUCTION_BRANCH;
	span_each (i, links)
		open |= !edge_add(graph, index,
				  disassembly_find(builder->disassembly,
						   link_at(builder->disassembly, i)->to),
				  link_at(builder->disassembly, i)->kind);
	block->flags |= open ? BLOCK_OPEN_OUT : 0;
	block->end = end_of(last, block);
	if (block->end == END_CALLS || block->end == END_TAIL_CALLS)
		block->callee = map_intern_text(graph->map, callee_name(graph->debuginfo, last));
	if (block->end == END_CALLS && !last->indirect && !last->hazard)
		block->callee_address = last->target;
}

static void in_edges_index(struct flowgraph *graph)
{
	uint32_t first = map_block(graph->map, graph->blocks.first)->edges.first;
	struct map_span edges = { first, graph->map->edges->len - first };
	uint32_t used = 0;

	graph->in_edges = g_renew(uint32_t, graph->in_edges, edges.count + 1);
	span_each (block, graph->blocks)
		flowgraph_code(graph, block)->in_edges.count = 0;
	span_each (i, edges)
		flowgraph_code(graph, map_edge(graph->map, i)->to)->in_edges.count++;
	span_each (block, graph->blocks) {
		struct map_span *in_edges = &flowgraph_code(graph, block)->in_edges;

		in_edges->first = used;
		used += in_edges->count;
		in_edges->count = 0;
	}
	span_each (i, edges) {
		struct map_span *in_edges =
			&flowgraph_code(graph, map_edge(graph->map, i)->to)->in_edges;

		graph->in_edges[in_edges->first + in_edges->count++] = i;
	}
}

struct flowgraph *flowgraph_new(struct map *map, uint32_t machine_function,
				struct disassembler *disassembler,
				const struct function_info *debuginfo, GArray *cuts)
{
	struct flowgraph *graph = g_new(struct flowgraph, 1);
	struct disassembly *disassembly =
		disassembly_new(disassembler, debuginfo->ranges, debuginfo->entry, debuginfo->rows);
	g_autofree uint8_t *notes = g_malloc0(disassembly->instructions->len);
	struct builder builder = { .graph = graph,
				   .disassembly = disassembly,
				   .count = disassembly->instructions->len,
				   .notes = notes };

	*graph = (struct flowgraph){ .map = map,
				     .debuginfo = debuginfo,
				     .disassembler = disassembler,
				     .disassembly = disassembly,
				     .block_of = g_new(uint32_t, builder.count) };
	jump_tables_resolve(&builder.tables, debuginfo->object, disassembly);
	note_targets(&builder);
	note_landing_pads(&builder);
	note_ends(&builder);
	note_reach(&builder);
	array_each (uint64_t, address, cuts)
		note(&builder, disassembly_find_start(disassembly, *address), STARTS_BLOCK);
	blocks_add(&builder, machine_function);
	span_each (block, graph->blocks)
		edges_add(&builder, block);
	in_edges_index(graph);
	jump_tables_clear(&builder.tables);
	lifted_code_free(builder.lifted);
	return graph;
}

/* Makes room for a block after `head`, and for an edge before those that leave it. */
static void rows_renumber(struct flowgraph *graph, uint32_t head)
{
	struct map *map = graph->map;

	for (uint32_t i = map_block(map, graph->blocks.first)->edges.first; i < map->edges->len;
	     i++) {
		map_edge(map, i)->from += map_edge(map, i)->from >= head;
		map_edge(map, i)->to += map_edge(map, i)->to > head;
	}
	for (uint32_t i = head + 1; i < map->blocks->len; i++)
		map_block(map, i)->edges.first++;
	for (uint32_t i = 0; i < graph->disassembly->instructions->len; i++)
		graph->block_of[i] += graph->block_of[i] != MAP_NONE && graph->block_of[i] > head;
}

uint32_t flowgraph_split(struct flowgraph *graph, uint64_t address)
{
	struct map *map = graph->map;
	uint32_t first = disassembly_find_start(graph->disassembly, address);
	uint32_t index = graph->block_of[first];
	struct map_block *head = map_block(map, index), tail = *head;
	struct map_edge edge = { .from = index, .to = index + 1, .kind = EDGE_FALL };

	rows_renumber(graph, index);
	head->size = address - head->address;
	head->end = END_FALLS;
	head->flags &= ~BLOCK_OPEN_OUT;
	head->edges.count = 1;
	head->callee = "";
	head->callee_address = 0;
	tail.address = address;
	tail.size -= head->size;
	tail.flags &= ~BLOCK_OPEN_IN;
	tail.edges.first++;
	g_array_insert_val(map->edges, head->edges.first, edge);
	g_array_insert_val(map->blocks, index + 1, tail);
	graph->code = g_renew(struct block_code, graph->code, ++graph->blocks.count);
	map_machine_function(map, tail.machine_function)->blocks = graph->blocks;

	struct block_code *code = flowgraph_code(graph, index);

	memmove(code + 1, code, (map->blocks->len - 1 - index) * sizeof(*code));
	code[0].instructions.count = first - code[0].instructions.first;
	code[1].is_landing_pad = false;
	code[1].instructions.first = first;
	code[1].instructions.count -= code[0].instructions.count;
	span_each (i, code[1].instructions)
		graph->block_of[i] = index + 1;
	in_edges_index(graph);
	return tail.edges.first - 1;
}

void flowgraph_free(struct flowgraph *graph)
{
	if (!graph)
		return;
	disassembly_free(graph->disassembly);
	g_free(graph->code);
	g_free(graph->block_of);
	g_free(graph->in_edges);
	g_free(graph);
}

uint32_t flowgraph_block_at(const struct flowgraph *graph, uint64_t address)
{
	uint32_t index = disassembly_find_start(graph->disassembly, address);

	return index == MAP_NONE ? MAP_NONE : graph->block_of[index];
}
