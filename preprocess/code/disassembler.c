#include "preprocess/code/disassembler.h"

#include <string.h>

#include "arch/hazards.h"
#include "preprocess/code/object_image.h"

/* ftrace's stub follows at most a landing mark and, on arm64, one other instruction. */
#define STUB_REACH 3
#define JUMP_DISPLACEMENT_SIZE 4

struct disassembler *disassembler_new(struct object *object, GError **error)
{
	g_autofree struct disassembler *disassembler = g_new0(struct disassembler, 1);

	if (!decoder_open(&disassembler->decoder, object_image(object), error))
		return NULL;
	disassembler->object = object;
	patches_read(&disassembler->patches, object);
	disassembler->text_ends = module_text_ends_find(object);
	disassembler->returning = g_hash_table_new(NULL, NULL);
	return g_steal_pointer(&disassembler);
}

void disassembler_free(struct disassembler *disassembler)
{
	if (!disassembler)
		return;
	decoder_close(&disassembler->decoder);
	patches_clear(&disassembler->patches);
	g_hash_table_unref(disassembler->returning);
	g_free(disassembler);
}

static bool symbol_can_return(struct disassembler *disassembler, const struct symbol *symbol)
{
	uint64_t end = symbol->address + symbol->size;
	struct instruction at = { .address = symbol->address };

	while (at.address + at.size < end) {
		if (!decoder_decode(&disassembler->decoder, at.address + at.size, end, &at) ||
		    at.kind == INSTRUCTION_RETURN)
			return true;
		if ((at.kind == INSTRUCTION_JUMP || at.kind == INSTRUCTION_BRANCH) &&
		    (at.target < symbol->address || at.target >= end))
			return true;
	}
	/* Assembly may run on into the next function. */
	return at.kind == INSTRUCTION_PLAIN && !at.padding;
}

bool disassembler_can_return(struct disassembler *disassembler, uint64_t address)
{
	const struct symbol *symbol = object_symbol_at(disassembler->object, address);
	void *known;

	if (!symbol || symbol->address != address)
		return true;
	if (!g_hash_table_lookup_extended(disassembler->returning, symbol, NULL, &known)) {
		known = symbol_can_return(disassembler, symbol) ? disassembler : NULL;
		g_hash_table_insert(disassembler->returning, (void *)symbol, known);
	}
	return known;
}

static uint64_t next_row(GArray *rows, uint64_t after, uint64_t end)
{
	uint32_t index = rows ? address_search(rows, after + 1) : 0;

	if (!rows || index == rows->len)
		return end;
	return MIN(end, *(uint64_t *)(void *)(rows->data +
					      (size_t)index * g_array_get_element_size(rows)));
}

static struct instruction undecoded(uint64_t start, uint64_t end)
{
	return (struct instruction){ .address = start,
				     .size = MIN(end - start, G_MAXINT32),
				     .kind = INSTRUCTION_UNKNOWN,
				     .hazard = "its instructions do not decode" };
}

static void decode_range(struct disassembly *disassembly, const struct range *range, GArray *rows)
{
	/* What the latest forward jump skips. Assembly keeps data in such places. */
	struct range skipped = { 0 };
	uint32_t skipped_from = 0;
	struct instruction at = { .address = range->start };

	for (uint64_t address; (address = at.address + at.size) < range->end;) {
		if (!decoder_decode(disassembly->decoder, address, range->end, &at))
			at = undecoded(address, next_row(rows, address, range->end));
		if (address < skipped.end && address + at.size > skipped.end) {
			g_array_set_size(disassembly->instructions, skipped_from);
			at = undecoded(skipped.start, skipped.end);
			at.padding = true;
		}
		g_array_append_val(disassembly->instructions, at);
		if (at.kind == INSTRUCTION_JUMP && at.target > address + at.size &&
		    at.target < range->end && (address >= skipped.end || at.target < skipped.end)) {
			skipped = (struct range){ address + at.size, at.target };
			skipped_from = disassembly->instructions->len;
		}
	}
}

static void link_add(struct disassembly *disassembly, const struct instruction *from, uint64_t to,
		     enum edge_kind kind)
{
	array_add(struct link, disassembly->links, from->address, to, kind);
}

/* Links `from` to wherever the code at [start, end) jumps back into the machine function. */
static void link_through(struct disassembly *disassembly, const struct instruction *from,
			 uint64_t start, uint64_t end)
{
	struct instruction at = { .address = start };

	while (decoder_decode(disassembly->decoder, at.address + at.size, end, &at)) {
		if (at.kind != INSTRUCTION_JUMP && at.kind != INSTRUCTION_BRANCH)
			continue;
		if (disassembly_find(disassembly, at.target) != MAP_NONE)
			link_add(disassembly, from, at.target, EDGE_JUMP);
		if (at.kind == INSTRUCTION_JUMP)
			break;
	}
}

static void apply_alternative(struct object *object, struct disassembly *disassembly,
			      const struct kernel_patch *patch, uint32_t first)
{
	struct instruction *last = NULL;

	for (uint32_t i = first;
	     i < disassembly->instructions->len &&
	     disassembly_at(disassembly, i)->address < patch->address + patch->size;
	     i++) {
		last = disassembly_at(disassembly, i);
		last->hazard = "the kernel rewrites it to suit the processor";
		last->padding = last->traced = false;
		if (last->kind != INSTRUCTION_JUMP)
			continue;
		last->kind = INSTRUCTION_BRANCH;

		const struct section *section = object_section_at(object, last->target);

		/* A feature test jumps out to start-up code until it is patched. */
		if (section && g_str_equal(section->name, ".altinstr_aux")) {
			link_through(disassembly, last, last->target, last->target + 32);
			last->target = last->address + last->size;
		}
	}
	if (last)
		link_through(disassembly, last, patch->target, patch->target + patch->target_size);
}

static void apply_restartable(struct disassembly *disassembly, const struct kernel_patch *patch,
			      uint32_t first)
{
	for (uint32_t i = first;
	     i < disassembly->instructions->len &&
	     disassembly_at(disassembly, i)->address < patch->address + patch->size;
	     i++) {
		disassembly_at(disassembly, i)->hazard = "it is in a restartable sequence";
		link_add(disassembly, disassembly_at(disassembly, i), patch->target, EDGE_FAULT);
	}
}

static void apply_patch(struct object *object, struct disassembly *disassembly,
			const struct kernel_patch *patch)
{
	uint32_t index = disassembly_find(disassembly, patch->address);

	if (index == MAP_NONE)
		return;

	struct instruction *instruction = disassembly_at(disassembly, index);

	switch (patch->kind) {
	case PATCH_JUMP_LABEL:
		*instruction = (struct instruction){
			.address = instruction->address,
			.size = instruction->size,
			.kind = INSTRUCTION_BRANCH,
			.target = patch->target,
			.hazard = "it is a jump label, which the kernel rewrites",
		};
		break;
	case PATCH_FIXUP:
		instruction->hazard =
			"it may fault, and the kernel finds its fix-up by its address";
		instruction->padding = false;
		link_add(disassembly, instruction, patch->target, EDGE_FAULT);
		break;
	case PATCH_WARNING:
		link_add(disassembly, instruction, instruction->address + instruction->size,
			 EDGE_FALL);
		break;
	case PATCH_WARNING_CALL:
		instruction->hazard = "it is in the kernel's table of warnings";
		break;
	case PATCH_RESTARTABLE:
		apply_restartable(disassembly, patch, index);
		break;
	default:
		apply_alternative(object, disassembly, patch, index);
	}
}

/* glibc jumps over a lock prefix. A probe there would miss one way in, or split it. */
static void mark_split_instructions(struct disassembly *disassembly)
{
	array_each (struct instruction, from, disassembly->instructions) {
		uint32_t index =
			from->target ? disassembly_find(disassembly, from->target) : MAP_NONE;

		if (index != MAP_NONE &&
		    disassembly_at(disassembly, index)->address != from->target)
			disassembly_at(disassembly, index)->hazard = "a jump lands inside it";
	}
}

static bool range_holds(const struct range *range, uint64_t address)
{
	return address >= range->start && address < range->end;
}

/* Leaves only the sites that stop the kernel before it decodes past the module's text. */
static void mark_module_end(const struct range *symbol, struct disassembly *disassembly)
{
	g_autoptr(GArray) targets = array_new(uint64_t);

	/* A jump with a hazard may be one that the kernel has rewritten. */
	array_each (struct instruction, at, disassembly->instructions)
		if ((at->kind == INSTRUCTION_JUMP || at->kind == INSTRUCTION_BRANCH) &&
		    !at->hazard && range_holds(symbol, at->address) &&
		    range_holds(symbol, at->target))
			g_array_append_val(targets, at->target);
	g_array_sort(targets, address_compare);

	bool has_stub = false;

	array_each (struct instruction, at, disassembly->instructions)
		has_stub |= at->traced;
	array_each (struct instruction, at, disassembly->instructions) {
		/* A probe at the entry goes through ftrace, and is never made a jump. */
		if (!range_holds(symbol, at->address) || at->hazard || (at->costly && has_stub))
			continue;

		uint32_t next = address_search(targets, at->address + 1);

		if (next == targets->len ||
		    g_array_index(targets, uint64_t, next) > at->address + JUMP_DISPLACEMENT_SIZE)
			at->hazard = HAZARD_MODULE_END;
	}
}

static const char *why_unprobeable(const struct disassembler *disassembler,
				   struct disassembly *disassembly)
{
	uint32_t entry = disassembly_find(disassembly, disassembly->entry);
	const char *forbidden = patches_forbid(&disassembler->patches, disassembly->entry);

	if (code_is_freed(disassembler->object, disassembly->entry))
		return "it is start-up code, which the kernel has freed";
	if (forbidden || !disassembler->patches.has_ftrace)
		return forbidden;
	for (uint32_t i = entry; i < disassembly->instructions->len && i < entry + STUB_REACH;
	     i++) {
		if (!disassembly_at(disassembly, i)->traced)
			continue;
		/* A hit before the stub would be printed outside the function's call graph. */
		for (uint32_t before = entry; before <= i; before++)
			disassembly_at(disassembly, before)->costly = true;
		return NULL;
	}
	/* A kernel that takes such a probe can recurse in it until it crashes. */
	return "the kernel allows no probes in a function that has no ftrace entry (notrace, Rust or assembly)";
}

/* On arm64, a kernel function's DWARF starts after the nops that ftrace will use. */
static void take_in_head(struct object *object, struct disassembly *disassembly)
{
	struct decoder *decoder = disassembly->decoder;
	const struct symbol *symbol = object_symbol_at(object, disassembly->entry);

	if (!symbol || object->kind == OBJECT_USER)
		return;

	struct instruction at = { .address = symbol->address };

	while (at.address + at.size < disassembly->entry)
		if (!decoder_decode(decoder, at.address + at.size, disassembly->entry, &at) ||
		    at.kind != INSTRUCTION_INERT)
			return;
	array_each (struct range, range, disassembly->ranges)
		if (range->start == disassembly->entry)
			range->start = symbol->address;
	disassembly->entry = symbol->address;
}

/* A stub starts with its jump through the GOT, or with an endbr64 and then that. */
static void imports_name(struct disassembler *disassembler, struct disassembly *disassembly)
{
	array_each (struct instruction, call, disassembly->instructions) {
		const struct section *section =
			call->target && !call->callee
				? object_section_at(disassembler->object, call->target)
				: NULL;
		struct instruction stub = { .address = call->target, .kind = INSTRUCTION_INERT };

		if (!section || !g_str_has_prefix(section->name, ".plt"))
			continue;
		for (int i = 0; i < 2 && stub.kind == INSTRUCTION_INERT; i++)
			decoder_decode(&disassembler->decoder, stub.address + stub.size, UINT64_MAX,
				       &stub);
		if (stub.kind == INSTRUCTION_JUMP && stub.reference)
			call->import = object_import_name(disassembler->object, stub.reference);
	}
}

struct disassembly *disassembly_new(struct disassembler *disassembler, GArray *ranges,
				    uint64_t entry, GArray *rows)
{
	struct disassembly *disassembly = g_new(struct disassembly, 1);

	*disassembly = (struct disassembly){ .decoder = &disassembler->decoder,
					     .ranges = g_array_copy(ranges),
					     .instructions = array_new(struct instruction),
					     .links = array_new(struct link),
					     .entry = entry };
	take_in_head(disassembler->object, disassembly);
	array_each (struct range, range, disassembly->ranges)
		decode_range(disassembly, range, rows);
	array_each (struct range, range, disassembly->ranges) {
		struct map_span patches =
			patches_in(&disassembler->patches, range->start, range->end);

		span_each (i, patches)
			apply_patch(
				disassembler->object, disassembly,
				&g_array_index(disassembler->patches.all, struct kernel_patch, i));
	}
	if (disassembler->object->kind == OBJECT_USER)
		imports_name(disassembler, disassembly);
	mark_split_instructions(disassembly);
	disassembler->decoder.arch->review(disassembly);
	g_array_sort(disassembly->links, address_compare);
	disassembly->unprobeable = why_unprobeable(disassembler, disassembly);
	for (size_t i = 0; i < G_N_ELEMENTS(disassembler->text_ends.symbols); i++)
		if (disassembler->text_ends.symbols[i].end)
			mark_module_end(&disassembler->text_ends.symbols[i], disassembly);
	return disassembly;
}
