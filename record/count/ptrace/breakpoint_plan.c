#include "record/count/ptrace/breakpoint_plan.h"

#include <string.h>

#include "record/count/ptrace/edge_breakpoints.h"
#include "record/ptrace/tracee.h"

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
	struct plan_builder builder = { .plan = plan,
					.map = map,
					.object = object,
					.demand = demand,
					.text = text,
					.ways_in = ways_in,
					.runs_early = runs_early };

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
	edge_breakpoints_add(builder);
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
