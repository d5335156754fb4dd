/*
 * Makes a map whose sites are another tool's probes. The Python linetrace probes every statement,
 * so its probes stand for blocks and give paths. Those of other tools stand alone, as points.
 */
#include <inttypes.h>
#include <string.h>

#include "annotate/input/foreign_probe.h"

#define NOT_PROBED "it had no probe"

struct request_list {
	GPtrArray *specs;
	GHashTable *texts;
};

static void requests_add(struct request_list *list, const struct foreign_probe *probe,
			 const char *text, bool as_points)
{
	struct spec *spec =
		g_hash_table_add(list->texts, g_strconcat(text, " ", probe->program, NULL))
			? spec_parse(text, NULL)
			: NULL;

	if (!spec)
		return;
	spec->program = g_strdup(probe->program);
	/* Under a filter, the planner gives each line's address a point of its own. */
	spec->filter = as_points ? g_strdup("cpu >= 0") : NULL;
	g_ptr_array_add(list->specs, spec);
}

static GPtrArray *probes_specs(GPtrArray *probes, bool with_addresses)
{
	g_autoptr(GHashTable) texts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct request_list list = { g_ptr_array_new_with_free_func((GDestroyNotify)spec_free),
				     texts };

	for (guint i = 0; i < probes->len; i++) {
		const struct foreign_probe *probe = probes->pdata[i];
		int length = probe->function ? (int)strcspn(probe->function, ".") : 0;

		if (!length)
			continue;

		bool is_point = !probe->file && !probe->returns;
		g_autofree char *function = g_strdup_printf("\"%.*s\"%s", length, probe->function,
							    probe->returns ? "%return" : "");
		g_autofree char *address = g_strdup_printf("0x%" PRIx64, probe->address);

		requests_add(&list, probe, function, is_point);
		if (with_addresses && is_point && !probe->in_module)
			requests_add(&list, probe, address, false);
	}
	return list.specs;
}

static bool machine_function_is_in(const struct map *map,
				   const struct map_machine_function *machine_function,
				   const struct foreign_probe *probe, struct finder *finder)
{
	const struct map_object *object = map_object(map, machine_function->object);

	if (probe->in_module)
		return object->kind == OBJECT_MODULE &&
		       g_str_equal(machine_function->symbol, probe->function);
	return g_str_equal(object->path, finder_object(finder, probe->program, NULL)->path);
}

/* Sets `offset` to that of the probe in the block. */
static uint32_t probe_block(const struct map *map, const struct foreign_probe *probe,
			    struct finder *finder, uint64_t *offset)
{
	map_each (machine_function, map) {
		uint64_t base = probe->in_module
					? map_block(map, machine_function->blocks.first)->address
					: 0;

		if (!machine_function_is_in(map, machine_function, probe, finder))
			continue;
		span_each (i, machine_function->blocks) {
			*offset = base + probe->address - map_block(map, i)->address;
			if (*offset < map_block(map, i)->size)
				return i;
		}
	}
	return MAP_NONE;
}

/* A point for the lines that begin there is better than one for the bare address. */
static uint32_t block_point(const struct map *map, uint32_t block, enum site_kind kind)
{
	uint32_t found = MAP_NONE;

	map_each (site, map) {
		if (site->block != block || site->kind != kind)
			continue;
		if (found == MAP_NONE || *map_request(map, site->request)->filter)
			found = map_site_index(map, site);
	}
	return found;
}

static uint32_t block_site(struct map *map, uint32_t index)
{
	struct map_block *block = map_block(map, index);

	if (block->site == MAP_NONE)
		block->site =
			map_add(site, map, .kind = SITE_BLOCK, .block = index, .request = MAP_NONE,
				.address = block->address, .anchor = "", .refusal = "");
	return block->site;
}

/* Of the probes that come to one site, the first stands for all. */
static void probe_take_site(struct foreign_probe *probe, uint32_t site, GHashTable *taken)
{
	probe->placed = site != MAP_NONE;
	if (probe->placed && g_hash_table_add(taken, GUINT_TO_POINTER(site)))
		probe->site = site;
}

static char *place_name(const struct map_place *place)
{
	return g_strdup_printf("%u:%u", place->file, place->line);
}

/* The report keeps to the lines that had a probe. Their other copies leave the count open. */
static void map_drop_untaken(struct map *map, GHashTable *taken)
{
	g_autoptr(GHashTable) probed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	map_each (site, map)
		span_each (i, site->statements)
			if (g_hash_table_contains(taken,
						  GUINT_TO_POINTER(map_site_index(map, site))))
				g_hash_table_add(probed, place_name(&map_statement(map, i)->place));
	map_each (site, map) {
		if (g_hash_table_contains(taken, GUINT_TO_POINTER(map_site_index(map, site))))
			continue;
		site->refusal = NOT_PROBED;
		if (site->kind == SITE_BLOCK)
			map_block(map, site->block)->site = MAP_NONE;
		span_each (i, site->statements) {
			g_autofree char *name = place_name(&map_statement(map, i)->place);

			if (site->kind == SITE_RETURN ||
			    !*map_request(map, site->request)->filter ||
			    !g_hash_table_contains(probed, name))
				map_statement(map, i)->flags = 0;
		}
	}
	map_each (request, map)
		request->filter = "";
}

static struct map *specs_plan(GPtrArray *probes, bool with_addresses, struct finder *finder,
			      struct plan_options options, GError **error)
{
	g_autoptr(GPtrArray) specs = probes_specs(probes, with_addresses);

	options.specs = specs;
	options.return_probes = true;
	return plan_make_with(finder, &options, error);
}

struct map *probes_plan(GPtrArray *probes, struct finder *finder,
			const struct plan_options *options, GError **error)
{
	g_autoptr(GHashTable) taken = g_hash_table_new(NULL, NULL);
	/* The planner refuses an address that is unsafe to probe, though the other tool took it. */
	struct map *map = specs_plan(probes, true, finder, *options, NULL)
				  ?: specs_plan(probes, false, finder, *options, error);

	for (guint i = 0; map && i < probes->len; i++) {
		struct foreign_probe *probe = probes->pdata[i];
		uint64_t offset;
		uint32_t block =
			probe->function ? probe_block(map, probe, finder, &offset) : MAP_NONE;

		if (block != MAP_NONE && probe->file)
			probe_take_site(probe, block_site(map, block), taken);
		else if (block != MAP_NONE && (offset == 0 || probe->returns))
			probe_take_site(
				probe,
				block_point(map, block, probe->returns ? SITE_RETURN : SITE_POINT),
				taken);
	}
	if (map)
		map_drop_untaken(map, taken);
	return map;
}

static uint32_t names_file(struct map *map, const char *path)
{
	map_each (file, map)
		if (g_str_equal(file->path, path))
			return map_file_index(map, file);
	return map_add(file, map, .path = map_intern_text(map, path), .location = "", .digest = "");
}

static uint32_t names_add_site(struct map *map, const struct foreign_probe *probe,
			       struct tep_handle *tep)
{
	const char *symbol = probe->ip ? tep_find_function(tep, probe->ip) : NULL;
	uint32_t machine_function =
		map_add(machine_function, map, .symbol = map_intern_text(map, symbol ?: "?"),
			.scope = MAP_NONE, .blocks = { map->blocks->len, 1 });
	uint32_t block = map_add(block, map, .address = probe->address, .size = 1,
				 .machine_function = machine_function, .end = END_RETURNS,
				 .site = MAP_NONE, .callee = "", .unprobeable = "",
				 .exit = { .file = MAP_NONE, .scope = MAP_NONE });

	return map_add(site, map, .kind = SITE_POINT, .block = block, .request = MAP_NONE,
		       .address = probe->address, .anchor = "",
		       .statements = { map->statements->len, 0 }, .refusal = "");
}

static int probe_compare_addresses(const void *first, const void *second)
{
	const struct foreign_probe *a = *(struct foreign_probe *const *)first,
				   *b = *(struct foreign_probe *const *)second;

	return COMPARE(a->address, b->address) ?: COMPARE(a->event->id, b->event->id);
}

/* Probes at one address fire last first. One site puts their lines back in order. */
struct map *probes_map_names(GPtrArray *probes, struct tep_handle *tep)
{
	g_autoptr(GHashTable) taken = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) lines = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct map *map = map_new();
	uint32_t site = MAP_NONE;

	map_add(object, map, .kind = OBJECT_KERNEL, .name = "vmlinux", .path = "", .build_id = "");
	g_ptr_array_sort(probes, probe_compare_addresses);
	for (guint i = 0; i < probes->len; i++) {
		struct foreign_probe *probe = probes->pdata[i];

		if (!probe->file)
			continue;
		if (site == MAP_NONE || map_site(map, site)->address != probe->address)
			site = names_add_site(map, probe, tep);
		probe_take_site(probe, site, taken);

		struct map_place place = { names_file(map, probe->file), probe->line, probe->column,
					   MAP_NONE };
		/*
		 * A line's count is not the sum over its addresses, but it is at least that of
		 * each.
		 */
		bool is_first = g_hash_table_add(lines, place_name(&place));

		map_add(statement, map, .reason = "", .place = place,
			.block = map_site(map, site)->block, .edge = MAP_NONE,
			.flags = STATEMENT_SELECTED | (is_first ? 0 : STATEMENT_CONTINUES));
		map_site(map, site)->statements.count++;
	}
	return map;
}
