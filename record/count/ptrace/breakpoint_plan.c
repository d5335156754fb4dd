#include "record/count/ptrace/breakpoint_plan.h"

#include <string.h>

#include "record/count/ptrace/shared_tails.h"
#include "record/count/ptrace/trap_targets.h"
#include "record/ptrace/tracee.h"

enum observed_kind {
	OBSERVED_BLOCK,
	OBSERVED_EDGE, /* by its trap target */
	OBSERVED_SITE,
	OBSERVED_BY_ELIMINATION, /* an edge */
	OBSERVED_SELECT,	 /* of a block */
};

/* What tells whether one row of the map ran. */
struct observed_row {
	uint64_t address; /* of its breakpoint */
	uint32_t kind, row;
	uint32_t detail; /* its row of `edges` or `selects` in the table */
	bool may_be_unseen;
};

/* A way through a shared tail, and the row of the table's `edges` that tells if it was seen. */
struct observed_via {
	struct flow_point point;
	uint32_t join_edge;
};

struct breakpoint_plan {
	GArray *breakpoints, *joins, *edges, *guards, *selects; /* as in the table */
	GArray *select_ranges; /* the instruction of each of `selects` */
	GArray *observed;      /* of struct observed_row */
	GArray *vias;	       /* of struct observed_via */
};

/* An edge into a join that has to be observed, or that of another such edge. */
struct incoming_edge {
	uint64_t join_address;
	uint32_t edge;
	struct instruction last; /* of its source */
	struct range reach;	 /* empty unless it can be redirected */
	uint64_t patch_address, trap_target;
};

struct plan_builder {
	struct breakpoint_plan *plan;
	const struct map *map;
	uint32_t object;
	const struct demand *demand;
	struct program_text *text;
	uint32_t *ways_in; /* for each block */
	bool *runs_early; /* for each machine function: it may run before its breakpoints are set */
	GArray *incoming; /* of struct incoming_edge, by join */
	GArray *tails;	  /* of struct shared_tail */
};

static bool block_is_ours(const struct plan_builder *builder, const struct map_block *block)
{
	return map_machine_function(builder->map, block->machine_function)->object ==
	       builder->object;
}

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

/*
 * A breakpoint has none of a uprobe's hazards, as the instruction runs in place once it has been
 * removed. But it must be on an instruction that every way into the block runs from its start.
 */
static uint64_t block_trap_address(const struct plan_builder *builder,
				   const struct map_block *block)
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

static void trap_add(const struct plan_builder *builder, uint64_t address, uint8_t flags)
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

static void observed_add(const struct plan_builder *builder, struct observed_row row,
			 uint32_t block)
{
	row.may_be_unseen = builder->runs_early[map_block(builder->map, block)->machine_function];
	g_array_append_val(builder->plan->observed, row);
}

static void select_add(const struct plan_builder *builder, const struct map_site *site)
{
	struct instruction instruction;

	if (!program_text_decode(builder->text, site->address, &instruction) ||
	    !instruction.selects)
		return;
	trap_add(builder, site->address + instruction.size, 0);
	observed_add(builder,
		     (struct observed_row){ .address = site->address,
					    .kind = OBSERVED_SELECT,
					    .row = site->block,
					    .detail = builder->plan->selects->len },
		     site->block);
	array_add(struct watched_select, builder->plan->selects, .test = site->test);
	array_add(struct range, builder->plan->select_ranges, .start = site->address,
		  .end = site->address + instruction.size);
}

static void builder_add_blocks(const struct plan_builder *builder)
{
	const struct map *map = builder->map;
	g_autofree bool *needed = g_memdup2(builder->demand->blocks, map->blocks->len);

	map_each (edge, map)
		if (builder->demand->edges[map_edge_index(map, edge)])
			needed[edge->from] = needed[edge->to] = true;
	map_each (block, map) {
		uint32_t index = map_block_index(map, block);
		uint64_t address = needed[index] && block_is_ours(builder, block)
					   ? block_trap_address(builder, block)
					   : 0;

		if (!address)
			continue;
		trap_add(builder, address, BREAKPOINT_WANTED);
		observed_add(builder,
			     (struct observed_row){
				     .address = address, .kind = OBSERVED_BLOCK, .row = index },
			     index);
		if (block->site != MAP_NONE && map_site(map, block->site)->flags & SITE_SELECT)
			select_add(builder, map_site(map, block->site));
	}
}

static void builder_add_points(const struct plan_builder *builder)
{
	map_each (site, builder->map) {
		if (site->kind == SITE_BLOCK ||
		    !block_is_ours(builder, map_block(builder->map, site->block)))
			continue;
		trap_add(builder, site->address, BREAKPOINT_WANTED);
		observed_add(builder,
			     (struct observed_row){ .address = site->address,
						    .kind = OBSERVED_SITE,
						    .row = map_site_index(builder->map, site) },
			     site->block);
	}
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

/* The addresses of the traps of a join and its edges, until the breakpoints have been sorted. */
struct join_addresses {
	GArray *joins, *edges;
};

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

/* Sorts the breakpoints, and makes one of those that share an address. */
static void breakpoints_settle(GArray *breakpoints)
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

static void selects_link(const struct breakpoint_plan *plan)
{
	struct breakpoint *all = (struct breakpoint *)(void *)plan->breakpoints->data;

	for (guint i = 0; i < plan->selects->len; i++) {
		struct watched_select *select =
			&g_array_index(plan->selects, struct watched_select, i);
		struct range range = g_array_index(plan->select_ranges, struct range, i);

		select->breakpoint = address_search(plan->breakpoints, range.start);
		select->next = address_search(plan->breakpoints, range.end);
		if (select->next < plan->breakpoints->len && all[select->next].address == range.end)
			all[select->breakpoint].select = all[select->next].after_select = i;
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

static void resolver_note(const char *name G_GNUC_UNUSED, const GElf_Sym *symbol, void *resolvers)
{
	if (GELF_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
		g_hash_table_add(resolvers, GSIZE_TO_POINTER(symbol->st_value));
}

/* The loader can run a library's IFUNC resolvers before it says that the library is there. */
static bool *machine_functions_find_early(const struct map *map, const struct program_text *text)
{
	g_autoptr(GHashTable) resolvers = g_hash_table_new(NULL, NULL);
	bool *early = g_new0(bool, map->machine_functions->len);

	if (text->file->header.e_type == ET_DYN && !elf_file_section(text->file, ".interp"))
		program_text_each_function(text, resolver_note, resolvers);
	map_each (machine_function, map)
		early[map_machine_function_index(map, machine_function)] =
			machine_function->blocks.count &&
			g_hash_table_contains(
				resolvers,
				GSIZE_TO_POINTER(
					map_block(map, machine_function->blocks.first)->address));
	return early;
}

struct breakpoint_plan *breakpoint_plan_new(const struct map *map, uint32_t object,
					    const struct demand *demand, struct program_text *text)
{
	struct breakpoint_plan *plan = g_new(struct breakpoint_plan, 1);
	g_autofree uint32_t *ways_in = g_new0(uint32_t, map->blocks->len);
	g_autofree bool *runs_early = machine_functions_find_early(map, text);
	g_autoptr(GArray) incoming = array_new(struct incoming_edge);
	g_autoptr(GArray) tails = shared_tails_find(map, demand);
	struct plan_builder builder = { .plan = plan,
					.map = map,
					.object = object,
					.demand = demand,
					.text = text,
					.ways_in = ways_in,
					.runs_early = runs_early,
					.incoming = incoming,
					.tails = tails };

	*plan = (struct breakpoint_plan){ .breakpoints = array_new(struct breakpoint),
					  .joins = array_new(struct join),
					  .edges = array_new(struct join_edge),
					  .guards = array_new(uint32_t),
					  .selects = array_new(struct watched_select),
					  .select_ranges = array_new(struct range),
					  .observed = array_new(struct observed_row),
					  .vias = array_new(struct observed_via) };
	for (uint32_t block = 0; block < map->blocks->len; block++)
		ways_in[block] = map_block_is_open(map, block);
	map_each (edge, map)
		ways_in[edge->to]++;
	builder_add_blocks(&builder);
	builder_add_points(&builder);
	builder_find_incoming(&builder);
	builder_redirect_branches(&builder);
	builder_add_joins(&builder);
	selects_link(plan);
	return plan;
}

void breakpoint_plan_free(struct breakpoint_plan *plan)
{
	if (!plan)
		return;
	g_array_unref(plan->breakpoints);
	g_array_unref(plan->joins);
	g_array_unref(plan->edges);
	g_array_unref(plan->guards);
	g_array_unref(plan->selects);
	g_array_unref(plan->select_ranges);
	g_array_unref(plan->observed);
	g_array_unref(plan->vias);
	g_free(plan);
}

static struct breakpoint_table_header plan_header(const struct breakpoint_plan *plan)
{
	struct breakpoint_table_header header = { .breakpoints = plan->breakpoints->len,
						  .joins = plan->joins->len,
						  .edges = plan->edges->len,
						  .selects = plan->selects->len };
	struct range *patches = &header.patches;

	patches->start = header.breakpoints ? UINT64_MAX : 0;
	array_each (struct breakpoint, breakpoint, plan->breakpoints) {
		uint64_t other = breakpoint->flags & BREAKPOINT_FILLS ? breakpoint->address
								      : breakpoint->patch_address;

		patches->start = MIN(patches->start, MIN(breakpoint->patch_address, other));
		patches->end = MAX(patches->end, MAX(breakpoint->patch_address, other) +
							 tracee_support()->trap.size);
	}
	return header;
}

size_t breakpoint_plan_size(const struct breakpoint_plan *plan)
{
	struct breakpoint_table_header header = plan_header(plan);

	return breakpoint_table_size(&header);
}

static void array_copy_to(void *memory, GArray *array)
{
	if (array->len)
		memcpy(memory, array->data, (size_t)array->len * g_array_get_element_size(array));
}

void breakpoint_plan_write(const struct breakpoint_plan *plan, void *memory)
{
	*(struct breakpoint_table_header *)memory = plan_header(plan);

	struct breakpoint_table table = breakpoint_table_view(memory);

	array_copy_to(table.breakpoints, plan->breakpoints);
	array_copy_to(table.joins, plan->joins);
	array_copy_to(table.edges, plan->edges);
	array_copy_to(table.guards, plan->guards);
	array_copy_to(table.selects, plan->selects);
}

static struct count observed_count(const struct observed_row *observed,
				   const struct breakpoint_table *table, bool throughout,
				   bool value)
{
	uint32_t index = table ? breakpoint_table_find(table, observed->address) : MAP_NONE;
	bool seen = index != MAP_NONE && table->breakpoints[index].fired;
	bool doubtful = !throughout || (table && (index == MAP_NONE || observed->may_be_unseen));

	if (seen && observed->kind == OBSERVED_BY_ELIMINATION) {
		seen = table->edges[observed->detail].seen;
		doubtful |= table->edges[observed->detail].doubtful;
	}
	if (seen && observed->kind == OBSERVED_SELECT) {
		const struct watched_select *select = &table->selects[observed->detail];

		seen = select->seen[value];
		doubtful |=
			select->doubtful || table->breakpoints[index].select != observed->detail;
	}
	return (struct count){ .low = seen, .high = seen || doubtful ? COUNT_UNBOUNDED : 0 };
}

void breakpoint_plan_count(const struct breakpoint_plan *plan, const struct breakpoint_table *table,
			   bool throughout, struct flow *flow)
{
	array_each (struct observed_row, observed, plan->observed) {
		struct count *counts = observed->kind == OBSERVED_BLOCK	 ? flow->blocks
				       : observed->kind == OBSERVED_SITE ? flow->sites
									 : flow->edges;

		if (observed->kind != OBSERVED_SELECT)
			counts[observed->row] = observed_count(observed, table, throughout, true);
		for (int value = false; observed->kind == OBSERVED_SELECT && value <= true; value++)
			flow->selects[observed->row][value] =
				observed_count(observed, table, throughout, value);
	}
	array_each (struct observed_via, via, plan->vias)
		if (table && table->edges[via->join_edge].seen)
			flow_note_via(flow, via->point);
}
