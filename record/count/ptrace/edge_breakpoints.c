#include "record/count/ptrace/edge_breakpoints.h"

#include <string.h>

#include "record/count/ptrace/shared_tails.h"
#include "record/count/ptrace/trap_targets.h"
#include "record/ptrace/tracee.h"

/* An edge into a join that has to be observed, or that of another such edge. */
struct incoming_edge {
	uint64_t join_address;
	uint32_t edge;
	struct instruction last; /* of its source */
	struct range reach;	 /* empty unless it can be redirected */
	uint64_t patch_address, trap_target;
};

/* The addresses of the traps of a join and its edges, until the breakpoints have been sorted. */
struct join_addresses {
	GArray *joins, *edges;
};

static bool block_decode_last(const struct plan_builder *builder, const struct map_block *block,
			      struct instruction *last)
{
	*last = (struct instruction){ .address = block->address };
	do {
		if (!program_text_decode(builder->text, last->address + last->size, last))
			return false;
	} while (last->address + last->size < block->address + block->size);
	return last->address + last->size == block->address + block->size;
}

/* Whether the blocks at its two ends do not tell if the edge was taken. */
static bool edge_needs_observing(const struct plan_builder *builder, uint32_t index)
{
	const struct map_edge *edge = map_edge(builder->map, index);
	const struct map_block *from = map_block(builder->map, edge->from);

	return builder->demand->edges[index] && builder->ways_in[edge->to] > 1 &&
	       (from->edges.count > 1 || from->flags & BLOCK_OPEN_OUT || from->end == END_CALLS);
}

static void incoming_find_reach(const struct plan_builder *builder, struct incoming_edge *incoming)
{
	const struct map_edge *edge = map_edge(builder->map, incoming->edge);
	const struct instruction *last = &incoming->last;

	if (edge->kind != EDGE_JUMP || last->kind != INSTRUCTION_BRANCH ||
	    !tracee_support()->branch_reach(
		    last, program_text_at(builder->text, last->address, last->size),
		    &incoming->reach, &incoming->patch_address))
		incoming->reach = (struct range){ 0 };
}

static void builder_find_incoming(const struct plan_builder *builder)
{
	const struct map *map = builder->map;
	g_autofree bool *is_join = g_new0(bool, map->blocks->len);

	map_each (edge, map)
		is_join[edge->to] |= block_is_ours(builder, map_block(map, edge->to)) &&
				     edge_needs_observing(builder, map_edge_index(map, edge));
	array_each (struct shared_tail, tail, builder->tails)
		array_each (struct tail_entry, entry, tail->entries)
			is_join[map_edge(map, entry->edge)->to] |=
				block_is_ours(builder, map_block(map, tail->end.block));
	map_each (edge, map) {
		struct incoming_edge incoming = { .join_address = map_block(map, edge->to)->address,
						  .edge = map_edge_index(map, edge) };

		if (!is_join[edge->to])
			continue;
		if (edge->kind == EDGE_FAULT ||
		    !block_decode_last(builder, map_block(map, edge->from), &incoming.last))
			incoming.last = (struct instruction){ .kind = INSTRUCTION_UNKNOWN };
		incoming_find_reach(builder, &incoming);
		g_array_append_val(builder->incoming, incoming);
	}
	g_array_sort(builder->incoming, address_compare);
}

static GArray *builder_list_patches(const struct plan_builder *builder)
{
	GArray *patches = array_new(uint64_t);

	array_each (struct breakpoint, breakpoint, builder->plan->breakpoints)
		g_array_append_val(patches, breakpoint->patch_address);
	array_each (struct incoming_edge, incoming, builder->incoming) {
		g_array_append_val(patches, incoming->last.address);
		g_array_append_val(patches, incoming->patch_address);
	}
	g_array_sort(patches, address_compare);
	return patches;
}

static GArray *builder_list_blocks(const struct plan_builder *builder)
{
	GArray *blocks = array_new(struct range);

	map_each (block, builder->map)
		if (block_is_ours(builder, block))
			array_add(struct range, blocks, .start = block->address,
				  .end = block->address + block->size);
	g_array_sort(blocks, address_compare);
	return blocks;
}

static void redirection_add(const struct plan_builder *builder, struct incoming_edge *incoming,
			    const struct trap_target *trap_target)
{
	const struct breakpoint_support *support = tracee_support();
	const struct instruction *branch = &incoming->last;
	const uint8_t *bytes = program_text_at(builder->text, branch->address, branch->size);
	bool wanted = edge_needs_observing(builder, incoming->edge);
	struct breakpoint breakpoint = {
		.address = trap_target->address,
		.resume = branch->target,
		.patch_address = incoming->patch_address,
		.flags = BREAKPOINT_TRAP_TARGET | (trap_target->is_padding ? BREAKPOINT_FILLS : 0) |
			 (wanted ? BREAKPOINT_WANTED : 0),
	};

	memcpy(breakpoint.original, bytes + (incoming->patch_address - branch->address),
	       support->trap.size);
	support->branch_redirect(branch, bytes, trap_target->address, breakpoint.patched);
	g_array_append_val(builder->plan->breakpoints, breakpoint);
	incoming->trap_target = trap_target->address;
	if (wanted)
		observed_add(builder,
			     (struct observed_row){ .address = trap_target->address,
						    .kind = OBSERVED_EDGE,
						    .row = incoming->edge },
			     map_edge(builder->map, incoming->edge)->to);
}

static int reach_end_compare(const void *one, const void *other)
{
	return COMPARE((*(struct incoming_edge *const *)one)->reach.end,
		       (*(struct incoming_edge *const *)other)->reach.end);
}

/* Serving the branch whose reach ends first, with the first trap target, satisfies the most. */
static void builder_redirect_branches(const struct plan_builder *builder)
{
	g_autoptr(GPtrArray) branches = g_ptr_array_new();
	struct range all = { .start = UINT64_MAX };

	array_each (struct incoming_edge, incoming, builder->incoming) {
		if (!incoming->reach.end)
			continue;
		g_ptr_array_add(branches, incoming);
		all = (struct range){ .start = MIN(all.start, incoming->reach.start),
				      .end = MAX(all.end, incoming->reach.end) };
	}
	if (!branches->len)
		return;

	g_autoptr(GArray) patches = builder_list_patches(builder);
	g_autoptr(GArray) blocks = builder_list_blocks(builder);
	g_autoptr(GArray) trap_targets = trap_targets_find(builder->text, all, blocks, patches);

	g_ptr_array_sort(branches, reach_end_compare);
	for (guint i = 0; i < branches->len; i++) {
		struct incoming_edge *incoming = branches->pdata[i];
		const struct trap_target *trap_target =
			trap_targets_take(trap_targets, incoming->reach);

		if (trap_target)
			redirection_add(builder, incoming, trap_target);
	}
}

static bool incoming_needs_elimination(const struct plan_builder *builder,
				       const struct incoming_edge *incoming)
{
	return !incoming->trap_target && edge_needs_observing(builder, incoming->edge);
}

static uint64_t incoming_trap_address(const struct incoming_edge *incoming)
{
	return incoming->trap_target ?: incoming->last.address;
}

/* Adds it to the join that will be added next. */
static void join_edge_add(const struct plan_builder *builder, const struct incoming_edge *incoming,
			  struct join_edge edge, const struct join_addresses *addresses)
{
	if (!incoming->trap_target)
		trap_add(builder, incoming->last.address, 0);
	edge.join = builder->plan->joins->len;
	array_append(builder->plan->edges, &edge);
	array_add(uint64_t, addresses->edges, incoming_trap_address(incoming));
}

/* `incoming` are all the edges into one block. */
static void join_add(const struct plan_builder *builder, const struct incoming_edge *incoming,
		     uint32_t count, const struct join_addresses *addresses)
{
	const struct breakpoint_plan *plan = builder->plan;
	uint32_t block = map_edge(builder->map, incoming->edge)->to;
	uint64_t address = block_trap_address(builder, map_block(builder->map, block));
	struct join join = { .edges = { .first = plan->edges->len, .count = count } };
	bool needed = false, possible = address && !map_block_is_open(builder->map, block);

	for (uint32_t i = 0; i < count; i++) {
		needed |= incoming_needs_elimination(builder, &incoming[i]);
		possible &= incoming[i].last.kind < INSTRUCTION_RETURN;
		join.after_call |= incoming[i].last.kind == INSTRUCTION_CALL;
	}
	if (!needed || !possible)
		return;
	for (uint32_t i = 0; i < count; i++) {
		bool wanted = incoming_needs_elimination(builder, &incoming[i]);

		if (wanted)
			observed_add(builder,
				     (struct observed_row){ .address = incoming[i].last.address,
							    .kind = OBSERVED_BY_ELIMINATION,
							    .row = incoming[i].edge,
							    .detail = plan->edges->len },
				     block);

		/* A recursive call can end the elimination before the outer one returns. */
		join_edge_add(
			builder, &incoming[i],
			(struct join_edge){ .wanted = wanted,
					    .doubtful = incoming[i].last.kind == INSTRUCTION_CALL },
			addresses);
	}
	g_array_append_val(plan->joins, join);
	g_array_append_val(addresses->joins, address);
}

static const struct incoming_edge *incoming_of(const struct plan_builder *builder, uint32_t edge)
{
	const struct incoming_edge *incoming = &g_array_index(
		builder->incoming, struct incoming_edge,
		address_search(builder->incoming,
			       map_block(builder->map, map_edge(builder->map, edge)->to)->address));

	while (incoming->edge != edge)
		incoming++;
	return incoming;
}

/*
 * Edges that share a trap, as those of a jump table do, are one edge of the join. None of those is
 * wanted, nor one that has the trap of the join itself.
 */
static void tail_add(const struct plan_builder *builder, const struct shared_tail *tail,
		     const struct join_addresses *addresses)
{
	const struct breakpoint_plan *plan = builder->plan;
	uint64_t address = block_trap_address(builder, map_block(builder->map, tail->end.block));
	struct join join = { .edges.first = plan->edges->len, .after_call = true };

	array_each (struct tail_entry, entry, tail->entries)
		if (!address || incoming_of(builder, entry->edge)->last.kind >= INSTRUCTION_RETURN)
			return;
	array_each (struct tail_entry, entry, tail->entries) {
		const struct incoming_edge *incoming = incoming_of(builder, entry->edge);
		struct observed_via via = { .point = tail->end, .join_edge = join.edges.first };

		while (via.join_edge < plan->edges->len &&
		       g_array_index(addresses->edges, uint64_t, via.join_edge) !=
			       incoming_trap_address(incoming))
			via.join_edge++;
		if (via.join_edge < plan->edges->len) {
			g_array_index(plan->edges, struct join_edge, via.join_edge).wanted = false;
			continue;
		}
		join_edge_add(
			builder, incoming,
			(struct join_edge){ .wanted = entry->is_wanted &&
						      incoming_trap_address(incoming) != address },
			addresses);
		via.point.via = entry->edge;
		array_append(plan->vias, &via);
	}
	join.edges.count = plan->edges->len - join.edges.first;
	array_append(plan->joins, &join);
	array_append(addresses->joins, &address);
}

static void joins_link(const struct breakpoint_plan *plan, const struct join_addresses *addresses)
{
	struct breakpoint *all = (struct breakpoint *)(void *)plan->breakpoints->data;
	uint32_t used = 0;

	for (guint i = 0; i < plan->joins->len; i++) {
		struct join *join = &g_array_index(plan->joins, struct join, i);

		join->breakpoint = address_search(plan->breakpoints,
						  g_array_index(addresses->joins, uint64_t, i));
		join->next = all[join->breakpoint].join;
		all[join->breakpoint].join = i;
	}
	for (guint i = 0; i < plan->edges->len; i++) {
		struct join_edge *edge = &g_array_index(plan->edges, struct join_edge, i);

		edge->breakpoint = address_search(plan->breakpoints,
						  g_array_index(addresses->edges, uint64_t, i));
		all[edge->breakpoint].guards.count++;
	}
	array_each (struct breakpoint, breakpoint, plan->breakpoints) {
		breakpoint->guards.first = used;
		used += breakpoint->guards.count;
		breakpoint->guards.count = 0;
	}
	g_array_set_size(plan->guards, used);
	for (guint i = 0; i < plan->edges->len; i++) {
		struct map_span *guards =
			&all[g_array_index(plan->edges, struct join_edge, i).breakpoint].guards;

		g_array_index(plan->guards, uint32_t, guards->first + guards->count++) = i;
	}
}

static void builder_add_joins(const struct plan_builder *builder)
{
	g_autoptr(GArray) joins = array_new(uint64_t);
	g_autoptr(GArray) edges = array_new(uint64_t);
	struct join_addresses addresses = { .joins = joins, .edges = edges };
	const struct incoming_edge *all = (struct incoming_edge *)(void *)builder->incoming->data;

	for (guint first = 0, end = 0; first < builder->incoming->len; first = end) {
		while (end < builder->incoming->len &&
		       all[end].join_address == all[first].join_address)
			end++;
		/* Folded functions are several machine functions at one address, whose joins would
		 * clash. */
		if (end - first == builder->ways_in[map_edge(builder->map, all[first].edge)->to])
			join_add(builder, &all[first], end - first, &addresses);
	}
	array_each (struct shared_tail, tail, builder->tails)
		if (block_is_ours(builder, map_block(builder->map, tail->end.block)))
			tail_add(builder, tail, &addresses);
	breakpoints_settle(builder->plan->breakpoints);
	joins_link(builder->plan, &addresses);
}

void edge_breakpoints_add(struct plan_builder builder)
{
	g_autoptr(GArray) incoming = array_new(struct incoming_edge);
	g_autoptr(GArray) tails = shared_tails_find(builder.map, builder.demand);

	builder.incoming = incoming;
	builder.tails = tails;
	builder_find_incoming(&builder);
	builder_redirect_branches(&builder);
	builder_add_joins(&builder);
}
