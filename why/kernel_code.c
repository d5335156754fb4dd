#include "why/kernel_code.h"

#include <dwarf.h>
#include <string.h>

#include "debuginfo/kernel_address.h"
#include "lib/util/error.h"

/* ftrace's stub follows at most a landing mark and, on arm64, one other instruction. */
#define STUB_REACH 3

struct kernel_code_private {
	struct function_loader *loader;
	const struct kernel_layout *layout;
	uint64_t slide;		/* of vmlinux, from KASLR */
	GHashTable *by_address; /* the functions that code_instruction_at() has found */
	struct kernel_function *latest;
	GHashTable *functions; /* by DWARF entry */
};

static void function_free(struct kernel_function *function)
{
	g_array_unref(function->slides);
	g_free(function->info);
	g_free(function->operations);
	g_free(function);
}

static bool kernel_check(struct kernel_code *code, GError **error)
{
	const struct object *kernel = code->kernel;

	if (!kernel->dwarf || !object_symbol_named(code->kernel, "_stext"))
		return fail(error, "%s", kernel->no_dwarf ?: "the kernel's file has no symbols");
	if (!(code->arch = arch_find(kernel->machine)))
		return fail(error, "why does not know this machine (ELF machine %u)",
			    kernel->machine);
	code->semantics = code->arch->semantics;
	return true;
}

struct kernel_code *code_open(const struct plan_options *options, GError **error)
{
	g_autoptr(KernelCode) code = g_new0(struct kernel_code, 1);

	code->finder = finder_new(&options->finder);
	code->map = map_new();
	code->private = g_new(struct kernel_code_private, 1);
	*code->private = (struct kernel_code_private){
		.by_address = g_hash_table_new(NULL, NULL),
		.functions = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)function_free),
	};
	if (!(code->sources = sources_new(options->source_roots, error)) ||
	    !(code->kernel = finder_object(code->finder, NULL, error)))
		return NULL;
	code->private->loader = function_loader_new(code->map, code->sources);
	for (guint i = 0; options->finder.kmods && i < options->finder.kmods->len; i++)
		if (!finder_module(code->finder, options->finder.kmods->pdata[i], error))
			return NULL;
	return kernel_check(code, error) ? g_steal_pointer(&code) : NULL;
}

void code_free(struct kernel_code *code)
{
	if (!code)
		return;
	g_hash_table_unref(code->private->by_address);
	g_hash_table_unref(code->private->functions);
	function_loader_free(code->private->loader);
	g_free(code->private);
	map_free(code->map);
	g_clear_pointer(&code->sources, sources_free);
	finder_free(code->finder);
	g_free(code);
}

static bool build_id_check(const struct object *object, const char *traced, GError **error)
{
	return g_str_equal(object->build_id, traced) ||
	       fail(error,
		    "the traced %s has build id %s, but %s has %s\n"
		    "  pass the debuginfo that matches it",
		    object->kind == OBJECT_MODULE ? "module" : "kernel", *traced ? traced : "none",
		    object->path, *object->build_id ? object->build_id : "none");
}

bool code_set_layout(struct kernel_code *code, const struct kernel_layout *layout, GError **error)
{
	code->private->layout = layout;
	code->private->slide = layout->text - object_symbol_named(code->kernel, "_stext")->address;
	return build_id_check(code->kernel, layout->build_id, error);
}

void code_update_layout(struct kernel_code *code, const struct kernel_layout *layout)
{
	code->private->layout = layout;
}

/* The run-time address of a link-time address, less that address. */
static uint64_t slide_of(struct kernel_code *code, struct object *object, uint64_t address)
{
	if (object == code->kernel)
		return code->private->slide;

	const struct section *section = object_section_at(object, address);
	const struct loaded_module *loaded =
		kernel_layout_module(code->private->layout, object->name);

	return section && loaded ? loaded_module_section(loaded, section->name) - section->address
				 : 0;
}

static struct object *module_open(struct kernel_code *code, const struct loaded_module *loaded,
				  GError **error)
{
	struct object *module = loaded ? finder_module(code->finder, loaded->name, error) : NULL;

	return module && build_id_check(module, loaded->build_id, error) ? module : NULL;
}

static struct link_address address_resolve(struct kernel_code *code, uint64_t address)
{
	return kernel_address_resolve(code->finder, code->private->layout, address);
}

char *code_explain_missing_function(struct kernel_code *code, uint64_t address)
{
	const struct loaded_module *loaded =
		kernel_layout_module_at(code->private->layout, address);
	g_autoptr(GError) error = NULL;
	struct object *module = module_open(code, loaded, &error);

	if (error || (module && module->no_dwarf))
		return g_strdup_printf("it came out of module %s: %s", loaded->name,
				       error ? error->message : module->no_dwarf);
	return g_strdup_printf("it came out of %s, which no debuginfo describes",
			       code_symbol_at(code, address) ?: "code");
}

static struct kernel_function *function_new(struct kernel_code *code,
					    const struct machine_function *loaded)
{
	struct kernel_function *function = g_new(struct kernel_function, 1);
	struct function_info *debuginfo = loaded->debuginfo;
	struct flowgraph *graph = loaded->graph;
	uint32_t count = graph->disassembly->instructions->len;

	*function = (struct kernel_function){
		.code = code,
		.debuginfo = debuginfo,
		.graph = graph,
		.disassembly = graph->disassembly,
		.count = count,
		.first = disassembly_find(graph->disassembly, debuginfo->entry),
		.entry = debuginfo->entry + slide_of(code, debuginfo->object, debuginfo->entry),
		.slides = array_new(uint64_t),
		.info = g_new0(struct instruction_info, count),
	};
	array_each (struct range, range, debuginfo->ranges)
		array_add(uint64_t, function->slides,
			  slide_of(code, debuginfo->object, range->start));
	if (code->semantics) {
		function->operations = g_new(struct operation, count);
		code->semantics->lift(graph->disassembly, function->operations);
	}
	return function;
}

static struct kernel_function *function_read(struct kernel_code *code, struct link_address at)
{
	struct match match = { .object = at.object };

	if (!at.object || !object_subprogram_at(at.object, at.address, &match.subprogram))
		return NULL;
	match.scope = match.subprogram;

	struct kernel_function *function =
		g_hash_table_lookup(code->private->functions, match.subprogram.addr);
	struct machine_function *loaded =
		function ? NULL : function_loader_read(code->private->loader, &match);

	if (loaded && function_loader_decode(code->private->loader, loaded, NULL, NULL)) {
		function = function_new(code, loaded);
		g_hash_table_insert(code->private->functions, match.subprogram.addr, function);
	}
	return function;
}

struct kernel_function *code_function_at(struct kernel_code *code, uint64_t address)
{
	return function_read(code, address_resolve(code, address));
}

struct kernel_function *code_function_named(struct kernel_code *code, const char *symbol)
{
	const struct symbol *found = object_symbol_named(code->kernel, symbol);

	return found ? function_read(code, (struct link_address){ code->kernel, found->address })
		     : NULL;
}

struct kernel_function *code_instruction_at(struct kernel_code *code, uint64_t address,
					    uint32_t *index)
{
	struct kernel_code_private *private = code->private;
	struct kernel_function *function =
		g_hash_table_lookup(private->by_address, GSIZE_TO_POINTER(address));

	/* A lookup in DWARF is slow. Hits repeat, and probes come function by function. */
	if (!function) {
		if (!private->latest ||
		    function_instruction_at(private->latest, address) == MAP_NONE)
		private->latest = code_function_at(code, address);
		function = private->latest;
		g_hash_table_insert(private->by_address, GSIZE_TO_POINTER(address), function);
	}
	*index = function ? function_instruction_at(function, address) : MAP_NONE;
	return *index == MAP_NONE ? NULL : function;
}

struct kernel_function *code_function_in_file(struct kernel_code *code, const char *module,
					      const char *build_id, uint64_t address)
{
	struct object *object =
		*module ? module_open(code, kernel_layout_module(code->private->layout, module),
				      NULL)
			: code->kernel;

	if (!object || !g_str_equal(object->build_id, build_id))
		return NULL;
	return function_read(code, (struct link_address){ object, address });
}

const char *code_symbol_at(struct kernel_code *code, uint64_t address)
{
	const struct symbol *symbol =
		object_symbol_at(code->kernel, address - code->private->slide);

	return symbol ? symbol->name : NULL;
}

uint64_t code_symbol_address(const struct kernel_code *code, const struct symbol *symbol)
{
	return symbol->address + code->private->slide;
}

static struct result_type function_result(Dwarf_Die function)
{
	Dwarf_Attribute attribute;
	Dwarf_Word encoding = 0;
	Dwarf_Die type;

	if (!dwarf_formref_die(dwarf_attr_integrate(&function, DW_AT_type, &attribute), &type) ||
	    dwarf_peel_type(&type, &type) != 0)
		return (struct result_type){ RESULT_NOTHING, 0 };
	if (dwarf_tag(&type) == DW_TAG_pointer_type)
		return (struct result_type){ RESULT_POINTER, 8 };

	uint8_t size = CLAMP(dwarf_bytesize(&type), 1, 8);

	dwarf_formudata(dwarf_attr(&type, DW_AT_encoding, &attribute), &encoding);
	if (encoding == DW_ATE_boolean)
		return (struct result_type){ RESULT_BOOL, 1 };
	/* mmap() and its helpers return errors as unsigned long. */
	if ((encoding == DW_ATE_signed && size >= 4) || (encoding == DW_ATE_unsigned && size == 8))
		return (struct result_type){ RESULT_NUMBER, size };
	return (struct result_type){ RESULT_OTHER, size };
}

struct result_type code_result_at(struct kernel_code *code, uint64_t address)
{
	struct link_address at = address_resolve(code, address);
	Dwarf_Die function;

	if (at.object && object_subprogram_at(at.object, at.address, &function))
		return function_result(function);
	return (struct result_type){ RESULT_OTHER, 4 };
}

struct result_type scope_result(const struct function_info *debuginfo, uint32_t scope)
{
	return function_result(function_info_scope(debuginfo, scope)->die);
}

uint32_t function_instruction_at(const struct kernel_function *function, uint64_t address)
{
	for (guint i = 0; i < function->slides->len; i++) {
		const struct range *range =
			&g_array_index(function->debuginfo->ranges, struct range, i);
		uint64_t linked = address - g_array_index(function->slides, uint64_t, i);

		if (linked >= range->start && linked < range->end)
			return disassembly_find(function->disassembly, linked);
	}
	return MAP_NONE;
}

uint64_t function_address(const struct kernel_function *function, uint32_t index)
{
	uint64_t linked = disassembly_at(function->disassembly, index)->address;

	for (guint i = 0; i < function->slides->len; i++) {
		const struct range *range =
			&g_array_index(function->debuginfo->ranges, struct range, i);

		if (linked >= range->start && linked < range->end)
			return linked + g_array_index(function->slides, uint64_t, i);
	}
	g_assert_not_reached();
}

static const struct map_block *block_ended_by(const struct kernel_function *function,
					      uint32_t index)
{
	uint32_t block = function->graph->block_of[index];

	if (block == MAP_NONE ||
	    flowgraph_last(function->graph, block) != disassembly_at(function->disassembly, index))
		return NULL;
	return map_block(function->code->map, block);
}

static bool block_jumps_out(const struct map_block *block)
{
	return block->end == END_TAIL_CALLS ||
	       (block->flags & BLOCK_OPEN_OUT && block->end != END_FALLS);
}

bool function_calls_at(const struct kernel_function *function, uint32_t index)
{
	const struct map_block *block = block_ended_by(function, index);

	return block && (block->end == END_CALLS || block_jumps_out(block));
}

static bool function_is_traced(struct kernel_code *code, struct link_address at)
{
	struct decoder *decoder = function_loader_decoder(code->private->loader, at.object, NULL);
	struct instruction instruction = { .address = at.address };

	for (int i = 0; decoder && i < STUB_REACH; i++) {
		if (!decoder_decode(decoder, instruction.address + instruction.size,
				    at.address + 2 * STUB_DISTANCE, &instruction) ||
		    instruction.traced || instruction.kind > INSTRUCTION_INERT)
			break;
	}
	return instruction.traced;
}

const struct instruction_info *function_call_info(const struct kernel_function *function,
						  uint32_t index)
{
	const struct instruction *call = disassembly_at(function->disassembly, index);
	struct link_address at = { function->debuginfo->object, call->target };
	struct instruction_info *info = &function->info[index];
	struct kernel_code *code = function->code;

	/* A static call goes wherever it has been patched to go, or nowhere. */
	if (info->resolved || call->indirect || g_str_has_prefix(call->callee ?: "", "__SCT__"))
		return info;
	info->resolved = true;
	if (!call->target && call->callee) {
		const struct symbol *symbol = object_symbol_named(code->kernel, call->callee);

		at = (struct link_address){ code->kernel, symbol ? symbol->address : 0 };
	}
	if (at.address) {
		info->callee = at.address + slide_of(code, at.object, at.address);
		info->traced = !call->hazard && call->kind != INSTRUCTION_BRANCH &&
			       function_is_traced(code, at);
	}
	return info;
}

uint32_t function_successors(const struct kernel_function *function, uint32_t index,
			     uint32_t successors[MAX_SUCCESSORS])
{
	const struct map_block *block = block_ended_by(function, index);
	uint32_t count = 0;

	if (!block) {
		successors[0] = index + 1;
		return 1;
	}
	span_each (i, block->edges)
		if (count < MAX_SUCCESSORS - 1)
			successors[count++] = flowgraph_code(function->graph,
							     map_edge(function->code->map, i)->to)
						      ->instructions.first;
	if (block->end == END_RETURNS || block_jumps_out(block))
		successors[count++] = function->count;
	return count;
}

bool function_branches_on_flags(const struct kernel_function *function, uint32_t index)
{
	return function->operations &&
	       disassembly_at(function->disassembly, index)->kind == INSTRUCTION_BRANCH &&
	       function->operations[index].condition > CONDITION_UNKNOWN + 1;
}

bool function_starts_block(const struct kernel_function *function, uint32_t index)
{
	uint32_t block = function->graph->block_of[index];

	return block != MAP_NONE &&
	       flowgraph_code(function->graph, block)->instructions.first == index;
}

struct place function_place(const struct kernel_function *function, uint32_t index)
{
	return function_info_place_at(function->debuginfo,
				      disassembly_at(function->disassembly, index)->address);
}
