#include "record/count/ptrace/trap_targets.h"

#include "record/ptrace/tracee.h"

/* Compilers align code to at most a cache line. */
#define MAX_PADDING 64
/* The processor may fetch a whole instruction before it finds that the opcode is undefined. */
#define FETCH_SIZE 16

/* Whether the bytes between two blocks are padding that the first does not fall into. */
static bool gap_is_padding(struct program_text *text, struct range gap)
{
	struct instruction instruction;
	uint64_t at = gap.start;

	if (gap.end <= gap.start || gap.end - gap.start > MAX_PADDING)
		return false;
	for (; at < gap.end; at += instruction.size)
		if (!program_text_decode(text, at, &instruction) || !instruction.padding)
			return false;
	return at == gap.end;
}

/* Padding that is run belongs to a block, unless it follows a call that was taken not to return. */
static bool block_ends_in_jump(struct program_text *text, const struct range *block)
{
	struct instruction last = { .address = block->start };

	while (last.address + last.size < block->end)
		if (!program_text_decode(text, last.address + last.size, &last))
			return false;
	return last.kind == INSTRUCTION_JUMP || last.kind == INSTRUCTION_RETURN;
}

static GArray *paddings_find(struct program_text *text, GArray *blocks)
{
	GArray *paddings = array_new(struct range);

	for (guint i = 1; i < blocks->len; i++) {
		const struct range *before = &g_array_index(blocks, struct range, i - 1);
		struct range gap = { .start = before->end, .end = before[1].start };

		if (gap_is_padding(text, gap) && block_ends_in_jump(text, before))
			g_array_append_val(paddings, gap);
	}
	return paddings;
}

static bool overlaps_patch(GArray *patches, uint64_t address, unsigned int size)
{
	uint32_t next = address_search(patches, address);

	return next < patches->len && g_array_index(patches, uint64_t, next) < address + size;
}

static void trap_target_add(GArray *trap_targets, uint64_t address, bool is_padding)
{
	array_add(struct trap_target, trap_targets, .address = address,
		  .next_free = trap_targets->len, .is_padding = is_padding);
}

static void trap_targets_add_undefined(GArray *trap_targets, const struct program_text *text,
				       struct range range, GArray *patches)
{
	const struct breakpoint_support *support = tracee_support();

	array_each (struct text_segment, segment, text->segments) {
		uint64_t end = segment->address + segment->size;
		uint64_t at = MAX(range.start, segment->address);

		for (at += -at % support->trap.size; at < range.end && at + FETCH_SIZE <= end;
		     at += support->trap.size) {
			unsigned int size = support->undefined_size(text->bytes + segment->offset +
								    (at - segment->address));

			if (size && at + size <= range.end && !overlaps_patch(patches, at, size))
				trap_target_add(trap_targets, at, false);
		}
	}
}

GArray *trap_targets_find(struct program_text *text, struct range range, GArray *blocks,
			  GArray *patches)
{
	g_autoptr(GArray) paddings = paddings_find(text, blocks);
	GArray *trap_targets = array_new(struct trap_target);

	array_each (struct range, padding, paddings) {
		trap_targets_add_undefined(
			trap_targets, text,
			(struct range){ .start = range.start, .end = padding->start }, patches);
		for (uint64_t at = padding->start; at < padding->end;
		     at += tracee_support()->trap.size)
			trap_target_add(trap_targets, at, true);
		range.start = padding->end;
	}
	trap_targets_add_undefined(trap_targets, text, range, patches);
	return trap_targets;
}

const struct trap_target *trap_targets_take(GArray *trap_targets, struct range reach)
{
	struct trap_target *all = (struct trap_target *)(void *)trap_targets->data;
	uint32_t first = address_search(trap_targets, reach.start), index = first;

	while (index < trap_targets->len && all[index].next_free != index)
		index = all[index].next_free;
	if (index == trap_targets->len || all[index].address >= reach.end)
		return NULL;
	/* Later searches skip the whole run of taken ones. */
	for (uint32_t at = first, next; at != index; at = next) {
		next = all[at].next_free;
		all[at].next_free = index + 1;
	}
	all[index].next_free = index + 1;
	return &all[index];
}
