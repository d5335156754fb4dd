#include "preprocess/sites.h"

#include "arch/arch.h"
#include "lib/map/select_site.h"

static bool is_usable(const struct instruction *instruction)
{
	return !instruction->hazard && !instruction->costly;
}

/* The first instruction of `span` that can be probed, or MAP_NONE with the reason. */
static uint32_t first_usable(const struct flowgraph *graph, struct map_span span, bool exact,
			     const char **reason)
{
	*reason = graph->disassembly->unprobeable;
	if (*reason)
		return MAP_NONE;
	span_each (i, span) {
		const struct instruction *instruction = disassembly_at(graph->disassembly, i);

		if (is_usable(instruction))
			return i;
		*reason = instruction->hazard ?: *reason;
		if (exact && instruction->kind != INSTRUCTION_INERT)
			return MAP_NONE;
	}
	/* Probing ftrace's stub is slow to set up, but safe. */
	span_each (i, span)
		if (disassembly_at(graph->disassembly, i)->traced &&
		    !disassembly_at(graph->disassembly, i)->hazard)
			return i;
	*reason = *reason ?: "it has no instruction that can be probed";
	return MAP_NONE;
}

/* The instructions from `first` to the end of its block. */
static struct map_span rest_of_block(const struct flowgraph *graph, uint32_t first)
{
	struct map_span all = flowgraph_code(graph, graph->block_of[first])->instructions;

	return (struct map_span){ first, all.first + all.count - first };
}

static uint64_t moves_from(const struct flowgraph *graph, uint32_t first)
{
	uint64_t start = disassembly_at(graph->disassembly, first)->address, moves = 0;
	struct map_span rest = rest_of_block(graph, first);

	span_each (i, rest) {
		const struct instruction *instruction = disassembly_at(graph->disassembly, i);

		if (instruction->address - start >= 64)
			break;
		if (i > first && is_usable(instruction))
			moves |= 1ULL << (instruction->address - start);
	}
	return moves;
}

static uint32_t site_place(const struct flowgraph *graph, struct map_site site, const char **reason)
{
	if (!object_probe_place(graph->debuginfo->object, site.address, &site.anchor,
				&site.offset)) {
		*reason = "the kernel cannot be told where it is";
		return MAP_NONE;
	}
	site.anchor = map_intern(graph->map, site.anchor);
	site.request = MAP_NONE;
	site.filter = site.refusal = "";
	return array_append(graph->map->sites, &site);
}

static uint32_t site_add(const struct flowgraph *graph, enum site_kind kind, uint32_t instruction,
			 bool movable, const char **reason)
{
	if (instruction == MAP_NONE)
		return MAP_NONE;

	struct map_site site = { .kind = kind,
				 .block = graph->block_of[instruction],
				 .address =
					 disassembly_at(graph->disassembly, instruction)->address,
				 .moves = movable ? moves_from(graph, instruction) : 0 };

	return site_place(graph, site, reason);
}

void sites_add_for_blocks(const struct flowgraph *graph)
{
	span_each (index, graph->blocks) {
		struct map_block *block = map_block(graph->map, index);
		const char *reason;
		uint32_t first = first_usable(graph, flowgraph_code(graph, index)->instructions,
					      false, &reason);

		if (block->flags & BLOCK_WANTED)
			block->site = site_add(graph, SITE_BLOCK, first, true, &reason);
		if (first == MAP_NONE || (block->flags & BLOCK_WANTED && block->site == MAP_NONE))
			block->unprobeable = reason;
	}
}

void sites_fetch_flags(const struct flowgraph *graph, uint32_t block, struct flags_test test)
{
	struct map *map = graph->map;
	uint32_t index = map_block(map, block)->site;
	struct map_site *site = index == MAP_NONE ? NULL : map_site(map, index);

	if (!site || site->flags & SITE_SELECT || site->address != map_block(map, block)->address)
		return;
	site->moves = 0;
	site->flags |= SITE_SELECT;
	site->test = test;
	site->fields = (struct map_span){
		.first = map_add(field, map, .name = SELECT_FIELD,
				 .fetch = graph->disassembly->decoder->arch->abi.flags,
				 .type = "x32", .pointer = MAP_NONE, .fault_check = MAP_NONE),
		.count = 1
	};
}

/* A return probe must be at the very entry, however costly. */
static uint32_t entry_if_safe(const struct flowgraph *graph, uint32_t entry, const char **reason)
{
	*reason = graph->disassembly->unprobeable
			  ?: disassembly_at(graph->disassembly, entry)->hazard;
	return *reason ? MAP_NONE : entry;
}

/* All that is known of a kernel without its file. It vets a probe on a symbol's start itself. */
static bool is_unseen_entry(const struct flowgraph *graph, uint64_t address)
{
	const struct function_info *debuginfo = graph->debuginfo;
	const struct section *section = object_section_at(debuginfo->object, address);

	return debuginfo->object->kind != OBJECT_USER && address == debuginfo->entry && section &&
	       !section->bytes && !debuginfo->described;
}

uint32_t sites_add_one(const struct flowgraph *graph, enum site_kind kind, uint64_t address,
		       bool exact, const char **reason)
{
	uint32_t first = disassembly_find_start(graph->disassembly, address);

	if (first == MAP_NONE || graph->block_of[first] == MAP_NONE) {
		*reason = first == MAP_NONE ? "it is not the start of an instruction"
					    : "it is padding, which never runs";
		return MAP_NONE;
	}
	if (is_unseen_entry(graph, address))
		return site_add(graph, kind, first, false, reason);
	if (kind == SITE_RETURN)
		return site_add(graph, kind, entry_if_safe(graph, first, reason), false, reason);
	return site_add(graph, kind,
			first_usable(graph, rest_of_block(graph, first), exact, reason), !exact,
			reason);
}

uint32_t sites_add_return_point(const struct flowgraph *graph, const struct return_point *point,
				const char **reason)
{
	return site_place(graph,
			  (struct map_site){ .kind = SITE_RETURN,
					     .flags = point->flags,
					     .block = graph->blocks.first,
					     .address = point->address },
			  reason);
}

uint32_t sites_add_probe(const struct flowgraph *graph, enum site_kind kind, uint64_t address,
			 bool exact, const struct probe_field *fields)
{
	struct map *map = graph->map;
	const char *reason;
	uint32_t index = sites_add_one(graph, kind, address, exact, &reason);

	if (index == MAP_NONE)
		return MAP_NONE;

	struct map_site *site = map_site(map, index);

	site->moves = 0;
	site->fields.first = map->fields->len;
	for (; fields->name; fields++, site->fields.count++)
		map_add(field, map, .name = fields->name, .fetch = map_intern(map, fields->fetch),
			.type = fields->type, .pointer = MAP_NONE, .fault_check = MAP_NONE);
	return index;
}
