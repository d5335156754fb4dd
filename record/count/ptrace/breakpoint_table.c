#include "record/count/ptrace/breakpoint_table.h"

#include <stdlib.h>

size_t breakpoint_table_size(const struct breakpoint_table_header *header)
{
	return sizeof(*header) + header->breakpoints * sizeof(struct breakpoint) +
	       header->joins * sizeof(struct join) +
	       header->edges * (sizeof(struct join_edge) + sizeof(uint32_t)) +
	       header->selects * sizeof(struct watched_select);
}

struct breakpoint_table breakpoint_table_view(void *memory)
{
	struct breakpoint_table table = { .header = memory };

	table.breakpoints = (struct breakpoint *)(table.header + 1);
	table.joins = (struct join *)(table.breakpoints + table.header->breakpoints);
	table.edges = (struct join_edge *)(table.joins + table.header->joins);
	table.guards = (uint32_t *)(table.edges + table.header->edges);
	table.selects = (struct watched_select *)(table.guards + table.header->edges);
	return table;
}

uint32_t breakpoint_table_find(const struct breakpoint_table *table, uint64_t address)
{
	const struct breakpoint *found =
		bsearch(&address, table->breakpoints, table->header->breakpoints, sizeof(*found),
			address_compare);

	return found ? found - table->breakpoints : MAP_NONE;
}
