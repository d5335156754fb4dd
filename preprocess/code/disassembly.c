#include "preprocess/code/disassembly.h"

#include <string.h>

/* ftrace's stub follows at most a landing mark and, on arm64, one other instruction. */
#define STUB_REACH 3

struct machine *machine_new(struct object *object, GError **error)
{
	g_autofree struct machine *machine = g_new0(struct machine, 1);

	if (!decoder_open(&machine->decoder, object, error))
		return NULL;
	patches_read(&machine->patches, &machine->decoder);
	machine->returning = g_hash_table_new(NULL, NULL);
	return g_steal_pointer(&machine);
}

void machine_free(struct machine *machine)
{
	if (!machine)
		return;
	decoder_close(&machine->decoder);
	patches_clear(&machine->patches);
	g_hash_table_unref(machine->returning);
	g_free(machine);
}

static bool symbol_can_return(struct machine *machine, const struct symbol *symbol)
{
	uint64_t end = symbol->address + symbol->size;
	struct instruction at = { .address = symbol->address };

	while (at.address + at.size < end) {
		if (!decoder_decode(&machine->decoder, at.address + at.size, end, &at) ||
		    at.kind == INSTRUCTION_RETURN)
			return true;
		if ((at.kind == INSTRUCTION_JUMP || at.kind == INSTRUCTION_BRANCH) &&
		    (at.target < symbol->address || at.target >= end))
			return true;
	}
	/* Assembly may run on into the next function. */
	return at.kind == INSTRUCTION_PLAIN && !at.padding;
}

bool machine_can_return(struct machine *machine, uint64_t address)
{
	const struct symbol *symbol = object_symbol_at(machine->decoder.object, address);
	void *known;

	if (!symbol || symbol->address != address)
		return true;
	if (!g_hash_table_lookup_extended(machine->returning, symbol, NULL, &known)) {
		known = symbol_can_return(machine, symbol) ? machine : NULL;
		g_hash_table_insert(machine->returning, (void *)symbol, known);
	}
	return known;
}

uint32_t listing_find(const struct listing *listing, uint64_t address)
{
	uint32_t after = address_search(listing->instructions, address + 1);

	if (after == 0)
		return MAP_NONE;

	const struct instruction *instruction = listing_at(listing, after - 1);

	return address - instruction->address < instruction->size ? after - 1 : MAP_NONE;
}

uint32_t listing_find_start(const struct listing *listing, uint64_t address)
{
	uint32_t index = listing_find(listing, address);

	return index != MAP_NONE && listing_at(listing, index)->address == address ? index
										   : MAP_NONE;
}

bool listing_same_range(const struct listing *listing, uint64_t a, uint64_t b)
{
	array_each (struct range, range, listing->ranges)
		if (a >= range->start && a < range->end)
			return b >= range->start && b < range->end;
	return false;
}

const uint8_t *listing_bytes(const struct listing *listing, const struct instruction *instruction)
{
	const struct section *section =
		object_section_at(listing->machine->decoder.object, instruction->address);

	return section->bytes + (instruction->address - section->address);
}

void listing_mark_data(struct listing *listing, uint64_t start, uint64_t end, const char *hazard)
{
	for (uint32_t i = listing_find(listing, start);
	     i < listing->instructions->len && listing_at(listing, i)->address < end; i++) {
		listing_at(listing, i)->hazard = hazard;
		listing_at(listing, i)->padding = true;
	}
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

static void decode_range(struct listing *listing, const struct range *range, GArray *rows)
{
	/* What the latest forward jump skips. Assembly keeps data in such places. */
	struct range skipped = { 0 };
	uint32_t skipped_from = 0;
	struct instruction at = { .address = range->start };

	for (uint64_t address; (address = at.address + at.size) < range->end;) {
		if (!decoder_decode(&listing->machine->decoder, address, range->end, &at))
			at = undecoded(address, next_row(rows, address, range->end));
		if (address < skipped.end && address + at.size > skipped.end) {
			g_array_set_size(listing->instructions, skipped_from);
			at = undecoded(skipped.start, skipped.end);
			at.padding = true;
		}
		g_array_append_val(listing->instructions, at);
		if (at.kind == INSTRUCTION_JUMP && at.target > address + at.size &&
		    at.target < range->end && (address >= skipped.end || at.target < skipped.end)) {
			skipped = (struct range){ address + at.size, at.target };
			skipped_from = listing->instructions->len;
		}
	}
}

static void link_add(struct listing *listing, const struct instruction *from, uint64_t to,
		     enum edge_kind kind)
{
	array_add(struct link, listing->links, from->address, to, kind);
}

/* Links `from` to wherever the code at [start, end) jumps back into the routine. */
static void link_through(struct listing *listing, const struct instruction *from, uint64_t start,
			 uint64_t end)
{
	struct instruction at = { .address = start };

	while (decoder_decode(&listing->machine->decoder, at.address + at.size, end, &at)) {
		if (at.kind != INSTRUCTION_JUMP && at.kind != INSTRUCTION_BRANCH)
			continue;
		if (listing_find(listing, at.target) != MAP_NONE)
			link_add(listing, from, at.target, EDGE_JUMP);
		if (at.kind == INSTRUCTION_JUMP)
			break;
	}
}

static void apply_alternative(struct listing *listing, const struct patch *patch, uint32_t first)
{
	struct instruction *last = NULL;

	for (uint32_t i = first; i < listing->instructions->len &&
				 listing_at(listing, i)->address < patch->address + patch->size;
	     i++) {
		last = listing_at(listing, i);
		last->hazard = "the kernel rewrites it to suit the processor";
		last->padding = last->traced = false;
		if (last->kind != INSTRUCTION_JUMP)
			continue;
		last->kind = INSTRUCTION_BRANCH;

		const struct section *section =
			object_section_at(listing->machine->decoder.object, last->target);

		/* A feature test jumps out to start-up code until it is patched. */
		if (section && g_str_equal(section->name, ".altinstr_aux")) {
			link_through(listing, last, last->target, last->target + 32);
			last->target = last->address + last->size;
		}
	}
	if (last)
		link_through(listing, last, patch->target, patch->target + patch->target_size);
}

static void apply_restartable(struct listing *listing, const struct patch *patch, uint32_t first)
{
	for (uint32_t i = first; i < listing->instructions->len &&
				 listing_at(listing, i)->address < patch->address + patch->size;
	     i++) {
		listing_at(listing, i)->hazard = "it is in a restartable sequence";
		link_add(listing, listing_at(listing, i), patch->target, EDGE_FAULT);
	}
}

static void apply_patch(struct listing *listing, const struct patch *patch)
{
	uint32_t index = listing_find(listing, patch->address);

	if (index == MAP_NONE)
		return;

	struct instruction *instruction = listing_at(listing, index);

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
		link_add(listing, instruction, patch->target, EDGE_FAULT);
		break;
	case PATCH_WARNING:
		link_add(listing, instruction, instruction->address + instruction->size, EDGE_FALL);
		break;
	case PATCH_RESTARTABLE:
		apply_restartable(listing, patch, index);
		break;
	default:
		apply_alternative(listing, patch, index);
	}
}

/* glibc jumps over a lock prefix. A probe there would miss one way in, or split it. */
static void mark_split_instructions(struct listing *listing)
{
	array_each (struct instruction, from, listing->instructions) {
		uint32_t index = from->target ? listing_find(listing, from->target) : MAP_NONE;

		if (index != MAP_NONE && listing_at(listing, index)->address != from->target)
			listing_at(listing, index)->hazard = "a jump lands inside it";
	}
}

static const char *why_unprobeable(struct listing *listing)
{
	const struct machine *machine = listing->machine;
	uint32_t entry = listing_find(listing, listing->entry);
	const char *forbidden = patches_forbid(&machine->patches, listing->entry);

	if (code_is_freed(machine->decoder.object, listing->entry))
		return "it is start-up code, which the kernel has freed";
	if (forbidden || !machine->patches.has_ftrace)
		return forbidden;
	for (uint32_t i = entry; i < listing->instructions->len && i < entry + STUB_REACH; i++) {
		if (!listing_at(listing, i)->traced)
			continue;
		/* A hit before the stub would be printed outside the function's call graph. */
		for (uint32_t before = entry; before <= i; before++)
			listing_at(listing, before)->costly = true;
		return NULL;
	}
	/* A kernel that takes such a probe can recurse in it until it crashes. */
	return "it is notrace";
}

/* On arm64, a kernel function's DWARF starts after the nops that ftrace will use. */
static void take_in_head(struct listing *listing)
{
	struct decoder *decoder = &listing->machine->decoder;
	const struct symbol *symbol = object_symbol_at(decoder->object, listing->entry);

	if (!symbol || decoder->object->kind == OBJECT_USER)
		return;

	struct instruction at = { .address = symbol->address };

	while (at.address + at.size < listing->entry)
		if (!decoder_decode(decoder, at.address + at.size, listing->entry, &at) ||
		    at.kind != INSTRUCTION_INERT)
			return;
	array_each (struct range, range, listing->ranges)
		if (range->start == listing->entry)
			range->start = symbol->address;
	listing->entry = symbol->address;
}

struct listing *listing_new(struct machine *machine, GArray *ranges, uint64_t entry, GArray *rows)
{
	struct listing *listing = g_new(struct listing, 1);

	*listing = (struct listing){ .machine = machine,
				     .ranges = g_array_copy(ranges),
				     .instructions = array_new(struct instruction),
				     .links = array_new(struct link),
				     .entry = entry };
	take_in_head(listing);
	array_each (struct range, range, listing->ranges)
		decode_range(listing, range, rows);
	array_each (struct range, range, listing->ranges) {
		struct map_span patches = patches_in(&machine->patches, range->start, range->end);

		span_each (i, patches)
			apply_patch(listing, &g_array_index(machine->patches.all, struct patch, i));
	}
	mark_split_instructions(listing);
	machine->decoder.arch->review(listing);
	g_array_sort(listing->links, address_compare);
	listing->unprobeable = why_unprobeable(listing);
	return listing;
}

void listing_free(struct listing *listing)
{
	if (!listing)
		return;
	g_array_unref(listing->ranges);
	g_array_unref(listing->instructions);
	g_array_unref(listing->links);
	g_free(listing);
}
