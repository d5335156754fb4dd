/*
 * Loads machine functions: first their debuginfo, which is cheap, and then on demand their
 * disassembly and flow graph. A machine function is one out-of-line copy of a source function, with
 * its cold parts and all that is inlined in it.
 */
#pragma once

#include "preprocess/code/flowgraph.h"
#include "source/source.h"

struct machine_function {
	struct function_info *debuginfo; /* its debuginfo */
	struct flowgraph *graph;	 /* with its disassembly; NULL while it is not decoded */
	uint32_t index; /* its row among the map's machine functions, once it is decoded */
};

/* The map and the sources must outlive the loader, which owns all that it loads. */
struct function_loader *function_loader_new(struct map *map, struct sources *sources);
void function_loader_free(struct function_loader *loader);

typedef struct function_loader FunctionLoader;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FunctionLoader, function_loader_free)

/* The function that holds the match, the same each time. NULL if it has no code. */
struct machine_function *function_loader_read(struct function_loader *loader,
					      const struct match *match);

/*
 * Disassembles the function and adds its blocks and edges to the map, unless it has a graph. `cuts`
 * are further addresses where a block must start, or NULL. Fails for an unsupported machine.
 */
bool function_loader_decode(struct function_loader *loader, struct machine_function *function,
			    GArray *cuts, GError **error);

/* Frees the graph, which takes most of the memory. The function must not be decoded again. */
void machine_function_drop_graph(struct machine_function *function);

/* Only its instructions, with nothing added to the map. The caller frees them. */
struct disassembly *function_loader_disassemble(struct function_loader *loader,
						const struct function_info *debuginfo,
						GError **error);

/* For single instructions. NULL, with an error, for an unsupported machine. */
struct decoder *function_loader_decoder(struct function_loader *loader, struct object *object,
					GError **error);

/* Enters the places of the function that was decoded last in the map: see map_builder.h. */
struct map_builder *function_loader_builder(struct function_loader *loader);
