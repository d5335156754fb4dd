#include "preprocess/values/frame.h"

#include <dwarf.h>
#include <string.h>

/* No prologue has more instructions. */
#define MAX_PROLOGUE 32

static bool rules_agree(const struct cfi_rule *a, const struct cfi_rule *b)
{
	return a->base == b->base && a->offset == b->offset;
}

/* Each step of clang's prologue lasts one instruction, so the first rule to last longer is it. */
static void steady_find(struct frame_facts *frame)
{
	const struct disassembly *disassembly = frame->graph->disassembly;
	struct cfi_rule entry = cfi_entry_rule(frame->abi), before = entry, rule;
	unsigned int seen = 0;

	frame->steady = entry;
	for (uint32_t i = disassembly_find(disassembly, disassembly->entry);
	     i < disassembly->instructions->len && seen < MAX_PROLOGUE; i++) {
		if (!cfi_rule_at(frame->cfi, disassembly_at(disassembly, i)->address, &rule))
			return;
		if (rule.base == frame->abi->frame_pointer) {
			frame->steady = rule;
			break;
		}
		if (rules_agree(&frame->steady, &entry) && rules_agree(&rule, &before))
			frame->steady = rule;
		seen += !rules_agree(&rule, &entry);
		before = rule;
	}
	frame->has_steady = true;
}

/* Unoptimised code stores its parameters under its first row; other code, in its first block. */
static uint64_t prologue_end_find(const struct frame_facts *frame)
{
	const struct function_info *debuginfo = frame->graph->debuginfo;
	const struct disassembly *disassembly = frame->graph->disassembly;
	uint32_t i;

	for (i = address_search(debuginfo->rows, debuginfo->entry + 1);
	     !frame->optimised && i < debuginfo->rows->len; i++)
		if (function_info_row(debuginfo, i)->place.file)
			return function_info_row(debuginfo, i)->address;
	i = disassembly_find(disassembly, debuginfo->entry);
	while (i + 1 < disassembly->instructions->len &&
	       disassembly_at(disassembly, i)->kind <= INSTRUCTION_INERT)
		i++;
	return disassembly_at(disassembly, i)->address + disassembly_at(disassembly, i)->size;
}

struct frame_facts frame_study(const struct flowgraph *graph, struct cfi *cfi)
{
	const struct function_info *debuginfo = graph->debuginfo;
	struct frame_facts frame = { graph, &graph->disassembly->decoder->arch->abi, cfi,
				     .by_gcc = true };
	Dwarf_Die unit = debuginfo->unit, *function = &function_info_scope(debuginfo, 0)->die;
	Dwarf_Attribute attribute;

	if (!debuginfo->described)
		return frame;

	const char *producer =
		dwarf_formstring(dwarf_attr_integrate(&unit, DW_AT_producer, &attribute)) ?: "";
	const char *level = g_strrstr(producer, " -O");

	frame.is_compiled = dwarf_srclang(&unit) != DW_LANG_Mips_Assembler;
	frame.by_gcc = g_str_has_prefix(producer, "GNU ");
	/* clang describes calls only when it optimises. */
	frame.optimised = frame.by_gcc ? debuginfo->has_markers || (level && level[3] != '0')
				       : dwarf_hasattr(function, DW_AT_call_all_calls) ||
						 dwarf_hasattr(function, DW_AT_GNU_all_call_sites);
	frame.untracked = frame.optimised && (strstr(producer, " -fno-var-tracking ") ||
					      g_str_has_suffix(producer, " -fno-var-tracking"));
	frame.prologue_end = prologue_end_find(&frame);
	if (!frame.by_gcc)
		steady_find(&frame);
	return frame;
}

uint64_t frame_skip_inert(const struct frame_facts *frame, uint64_t address)
{
	const struct disassembly *disassembly = frame->graph->disassembly;

	for (uint32_t i = disassembly_find_start(disassembly, address);
	     i < disassembly->instructions->len &&
	     disassembly_at(disassembly, i)->kind == INSTRUCTION_INERT;
	     i++)
		address += disassembly_at(disassembly, i)->size;
	return address;
}

bool frame_is_at_entry(const struct frame_facts *frame, uint64_t address)
{
	uint64_t entry = frame->graph->debuginfo->entry;

	return address >= entry && address <= frame_skip_inert(frame, entry);
}

bool frame_loops_before(const struct frame_facts *frame, uint64_t address)
{
	const struct flowgraph *graph = frame->graph;

	span_each (i, graph->blocks) {
		uint64_t start = map_block(graph->map, i)->address;

		if (start < graph->debuginfo->entry || start > address)
			break;
		if (flowgraph_code(graph, i)->in_edges.count != (i != graph->blocks.first))
			return true;
	}
	return false;
}

bool frame_has_private_convention(const struct frame_facts *frame)
{
	return !frame->by_gcc && frame->optimised &&
	       !dwarf_hasattr_integrate(&function_info_scope(frame->graph->debuginfo, 0)->die,
					DW_AT_external);
}

bool frame_rule_at(const struct frame_facts *frame, uint64_t address, struct cfi_rule *rule)
{
	if (cfi_rule_at(frame->cfi, address, rule))
		return true;
	*rule = cfi_entry_rule(frame->abi);
	return frame_is_at_entry(frame, address);
}

struct slot frame_slot_from_cfa(const struct frame_facts *frame, GPtrArray *pool, uint64_t address,
				int64_t offset)
{
	struct cfi_rule rule;

	if (!frame_rule_at(frame, address, &rule))
		return (struct slot){ term_absent(pool, ABSENT_UNREACHABLE), offset < 0 };
	/* A kprobe's own trap overwrites what is below the stack pointer. */
	if (frame->graph->debuginfo->object->kind != OBJECT_USER &&
	    rule.base == frame->abi->stack_pointer && rule.offset + offset < 0)
		return (struct slot){ term_absent(pool, ABSENT_OPTIMISED), true };
	return (struct slot){ term_add(term_source(pool, frame->abi->names[rule.base]),
				       (uint64_t)rule.offset + offset),
			      offset < 0 };
}

/* clang counts from the stack or frame pointer as it is in the body, even where it is not yet. */
struct slot frame_slot_from_register(const struct frame_facts *frame, GPtrArray *pool,
				     uint64_t address, int base, int64_t offset)
{
	const struct cfi_rule *steady = &frame->steady;
	bool is_stack = base == frame->abi->stack_pointer;
	struct slot slot = { term_add(term_source(pool, frame->abi->names[base]), offset),
			     is_stack || (base == frame->abi->frame_pointer && offset < 0) };
	struct cfi_rule rule;

	if (!frame->has_steady || (base != steady->base && !is_stack) ||
	    !frame_rule_at(frame, address, &rule))
		return slot;
	if (base == steady->base)
		slot = frame_slot_from_cfa(frame, pool, address, offset - steady->offset);
	if (slot.in_own_frame && (rule.base != steady->base || rule.offset < steady->offset))
		slot.address = term_absent(pool, ABSENT_OPTIMISED);
	return slot;
}
