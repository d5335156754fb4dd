#include "record/count/ptrace/plan_builder.h"

#include <string.h>

#include "record/ptrace/tracee.h"

bool block_is_ours(const struct plan_builder *builder, const struct map_block *block)
{
	return map_machine_function(builder->map, block->machine_function)->object ==
	       builder->object;
}

uint64_t block_trap_address(const struct plan_builder *builder, const struct map_block *block)
{
	struct instruction first;

	if (block->site != MAP_NONE)
		return map_site(builder->map, block->site)->address;
	return program_text_decode(builder->text, block->address, &first) &&
			       (builder->ways_in[map_block_index(builder->map, block)] < 2 ||
				!first.hazard || first.kind != INSTRUCTION_PLAIN)
		       ? block->address
		       : 0;
}

void trap_add(const struct plan_builder *builder, uint64_t address, uint8_t flags)
{
	struct machine_code trap = tracee_support()->trap;
	const uint8_t *bytes = program_text_at(builder->text, address, trap.size);
	struct breakpoint breakpoint = {
		.address = address, .resume = address, .patch_address = address, .flags = flags
	};

	if (!bytes)
		return;
	if (tracee_support()->is_trap(bytes))
		breakpoint.flags |= BREAKPOINT_OWN_TRAP;
	memcpy(breakpoint.original, bytes, trap.size);
	memcpy(breakpoint.patched,
	       tracee_support()->is_trap(bytes) ? (const void *)bytes : trap.bytes, trap.size);
	g_array_append_val(builder->plan->breakpoints, breakpoint);
}

void observed_add(const struct plan_builder *builder, struct observed_row row, uint32_t block)
{
	row.may_be_unseen = builder->runs_early[map_block(builder->map, block)->machine_function];
	g_array_append_val(builder->plan->observed, row);
}

void breakpoints_settle(GArray *breakpoints)
{
	struct breakpoint *all = (struct breakpoint *)(void *)breakpoints->data;
	guint kept = 0;

	g_array_sort(breakpoints, address_compare);
	for (guint i = 0; i < breakpoints->len; i++) {
		all[i].partner = all[i].join = all[i].select = all[i].after_select = MAP_NONE;
		if (kept && all[kept - 1].address == all[i].address)
			all[kept - 1].flags |= all[i].flags;
		else
			all[kept++] = all[i];
	}
	g_array_set_size(breakpoints, kept);
	for (guint i = 0; i < kept; i++) {
		uint32_t other = address_search(breakpoints, all[i].patch_address);

		if (other != i && other < kept && all[other].address == all[i].patch_address) {
			all[i].partner = other;
			all[other].partner = i;
		}
	}
}
