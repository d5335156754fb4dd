#include "record/count/callers.h"

#include <elf.h>

#include "lib/flow/solver.h"

/* A site this far into a function follows only ftrace's stub, and perhaps an endbr64. */
#define AFTER_STUB 5
#define AFTER_ENDBR_AND_STUB 9

/* A block that ends in a call, and the entry that it leads to. */
struct counted_call {
	uint64_t returns_to; /* at run time */
	uint32_t site, entry;
};

struct callers {
	const struct map *map;
	GArray *calls; /* in order of `returns_to` */
};

static int call_compare(const void *one, const void *other)
{
	return COMPARE(((const struct counted_call *)one)->returns_to,
		       ((const struct counted_call *)other)->returns_to);
}

/* The block's site, if it is in the built-in code of an x86 kernel and fetches nothing. */
static struct map_site *block_plain_site(const struct map *map, const struct map_block *block)
{
	if (!map_block_is_probed(map, block))
		return NULL;

	struct map_site *site = map_site(map, block->site);
	const struct map_object *object = map_site_object(map, site);

	return object->kind == OBJECT_KERNEL && object->machine == EM_X86_64 &&
			       g_str_equal(site->anchor, "_text") && !site->fields.count
		       ? site
		       : NULL;
}

/* A tail call or a jump back could pass the entry again with the same return address. */
static bool machine_function_sees_callers(const struct map *map,
					  const struct map_machine_function *machine_function)
{
	const struct map_block *entry = map_block(map, machine_function->blocks.first);
	const struct map_site *site = block_plain_site(map, entry);

	if (!site || (site->address != entry->address + AFTER_STUB &&
		      site->address != entry->address + AFTER_ENDBR_AND_STUB))
		return false;
	span_each (i, machine_function->blocks) {
		const struct map_block *block = map_block(map, i);

		if (block->end == END_TAIL_CALLS || block->flags & BLOCK_OPEN_OUT)
			return false;
		span_each (edge, block->edges)
			if (map_edge(map, edge)->to == machine_function->blocks.first)
				return false;
	}
	return true;
}

/* Maps the address of each function whose entry sees its callers to its first block. */
static GHashTable *entries_find(const struct map *map)
{
	GHashTable *entries = g_hash_table_new(g_int64_hash, g_int64_equal);

	map_each (machine_function, map) {
		struct map_block *entry = map_block(map, machine_function->blocks.first);

		if (machine_function_sees_callers(map, machine_function))
			g_hash_table_insert(entries, &entry->address, entry);
	}
	return entries;
}

/* The return address is on top of the stack only there, so the site must not move. */
static void entry_fetch_caller(struct map *map, struct map_site *site)
{
	if (site->fields.count)
		return;
	site->fields.first = map_add(field, map, .name = CALLER_FIELD, .fetch = "$stack0",
				     .type = "x64", .pointer = MAP_NONE, .fault_check = MAP_NONE);
	site->fields.count = 1;
	site->moves = 0;
}

struct callers *callers_new(struct map *map, uint64_t text, const bool *unprobed)
{
	g_autoptr(GHashTable) entries = entries_find(map);
	struct callers *callers = g_new(struct callers, 1);

	*callers = (struct callers){ map, array_new(struct counted_call) };
	map_each (block, map) {
		const struct map_site *site = block_plain_site(map, block);
		const struct map_block *entry =
			g_hash_table_lookup(entries, &block->callee_address);
		bool is_entry = map_machine_function(map, block->machine_function)->blocks.first ==
				map_block_index(map, block);

		if (block->end == END_CALLS && site && entry && !is_entry &&
		    !(unprobed &&
		      (unprobed[block->machine_function] || unprobed[entry->machine_function])))
			array_add(struct counted_call, callers->calls,
				  text + site->offset + block->address + block->size -
					  site->address,
				  block->site, entry->site);
	}
	g_array_sort(callers->calls, call_compare);
	array_each (struct counted_call, call, callers->calls)
		entry_fetch_caller(map, map_site(map, call->entry));
	return callers;
}

void callers_free(struct callers *callers)
{
	if (!callers)
		return;
	g_array_unref(callers->calls);
	g_free(callers);
}

/* A live patch redirects a call before it reaches the entry's site. */
bool callers_can_be_trusted(void)
{
	g_autoptr(GDir) patches = g_dir_open("/sys/kernel/livepatch", 0, NULL);

	return histogram_is_available() && !(patches && g_dir_read_name(patches));
}

void callers_mark(struct callers *callers, bool *counted)
{
	guint kept = 0;

	array_each (struct counted_call, call, callers->calls) {
		counted[call->site] = !*map_site(callers->map, call->entry)->refusal;
		if (counted[call->site])
			g_array_index(callers->calls, struct counted_call, kept++) = *call;
	}
	g_array_set_size(callers->calls, kept);
}

bool site_fetches_caller(const struct map *map, uint32_t site)
{
	struct map_span fields = map_site(map, site)->fields;

	return fields.count && g_str_equal(map_field(map, fields.first)->name, CALLER_FIELD);
}

void callers_attribute(const struct callers *callers, const GArray *rows, struct site_counts *sites)
{
	g_autofree uint64_t *via_trampoline = g_new0(uint64_t, callers->map->sites->len);

	array_each (struct caller_hits, row, rows) {
		const struct counted_call *call = bsearch(
			&(struct counted_call){ .returns_to = row->caller }, callers->calls->data,
			callers->calls->len, sizeof(*call), call_compare);

		if (call && call->entry == row->site)
			sites[call->site].hits += row->hits;
		else if (row->via_trampoline)
			via_trampoline[row->site] += row->hits;
	}
	array_each (struct counted_call, call, callers->calls)
		sites[call->site].missed =
			count_sum(sites[call->entry].missed, via_trampoline[call->entry]);
}
