#include "preprocess/machine_function.h"

#include "preprocess/map_builder.h"

struct function_loader {
	struct map *map;
	struct sources *sources;
	struct map_builder *builder;
	GHashTable *disassemblers; /* by object */
	GHashTable *functions;	   /* by struct symbol, or by DWARF entry */
};

void machine_function_drop_graph(struct machine_function *function)
{
	g_clear_pointer(&function->graph, flowgraph_free);
}

static void machine_function_free(void *data)
{
	struct machine_function *function = data;

	flowgraph_free(function->graph);
	function_info_free(function->debuginfo);
	g_free(function);
}

struct function_loader *function_loader_new(struct map *map, struct sources *sources)
{
	struct function_loader *loader = g_new(struct function_loader, 1);

	*loader = (struct function_loader){
		.map = map,
		.sources = sources,
		.builder = map_builder_new(map),
		.disassemblers =
			g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)disassembler_free),
		.functions = g_hash_table_new_full(NULL, NULL, NULL, machine_function_free),
	};
	return loader;
}

void function_loader_free(struct function_loader *loader)
{
	if (!loader)
		return;
	g_hash_table_unref(loader->functions);
	g_hash_table_unref(loader->disassemblers);
	map_builder_free(loader->builder);
	g_free(loader);
}

struct machine_function *function_loader_read(struct function_loader *loader,
					      const struct match *match)
{
	void *key = match->symbol ? (void *)match->symbol : match->subprogram.addr;
	struct machine_function *function = g_hash_table_lookup(loader->functions, key);

	if (!function) {
		function = g_new0(struct machine_function, 1);
		function->debuginfo = function_info_read(match, sources_files(loader->sources));
		g_hash_table_insert(loader->functions, key, function);
	}
	return function->debuginfo ? function : NULL;
}

static struct disassembler *disassembler_of(struct function_loader *loader, struct object *object,
					    GError **error)
{
	struct disassembler *disassembler = g_hash_table_lookup(loader->disassemblers, object);

	if (!disassembler && (disassembler = disassembler_new(object, error)))
		g_hash_table_insert(loader->disassemblers, object, disassembler);
	return disassembler;
}

bool function_loader_decode(struct function_loader *loader, struct machine_function *function,
			    GArray *cuts, GError **error)
{
	struct disassembler *disassembler =
		disassembler_of(loader, function->debuginfo->object, error);
	g_autoptr(GArray) no_cuts = array_new(uint64_t);

	if (!disassembler || function->graph)
		return disassembler;
	function->index = map_builder_begin_function(loader->builder, function->debuginfo);
	function->graph = flowgraph_new(loader->map, function->index, disassembler,
					function->debuginfo, cuts ?: no_cuts);
	map_machine_function(loader->map, function->index)->blocks = function->graph->blocks;
	return true;
}

struct disassembly *function_loader_disassemble(struct function_loader *loader,
						const struct function_info *debuginfo,
						GError **error)
{
	struct disassembler *disassembler = disassembler_of(loader, debuginfo->object, error);

	return disassembler ? disassembly_new(disassembler, debuginfo->ranges, debuginfo->entry,
					      debuginfo->rows)
			    : NULL;
}

struct decoder *function_loader_decoder(struct function_loader *loader, struct object *object,
					GError **error)
{
	struct disassembler *disassembler = disassembler_of(loader, object, error);

	return disassembler ? &disassembler->decoder : NULL;
}

struct map_builder *function_loader_builder(struct function_loader *loader)
{
	return loader->builder;
}
