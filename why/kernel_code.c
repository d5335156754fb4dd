#include "why/kernel_code.h"

#include <dwarf.h>
#include <string.h>

#include "lib/util/error.h"
#include "preprocess/machine_function.h"
#include "record/host/preflight.h"
#include "record/host/running_kernel.h"

/* ftrace's stub follows at most a landing mark and, on arm64, one other instruction. */
#define STUB_REACH 3

struct kernel_code_private {
	struct function_loader *loader;
	uint64_t slide;
	GHashTable *functions; /* by the struct symbol or DWARF entry */
};

struct link_address {
	struct object *object;
	uint64_t address;
};

static void function_free(struct kernel_function *function)
{
	g_array_unref(function->slides);
	g_free(function->info);
	g_free(function->operations);
	g_free(function);
}

static bool kernel_locate(struct kernel_code *code, GError **error)
{
	const struct object *kernel = code->kernel;
	const struct symbol *text = object_symbol_named(code->kernel, "_stext");
	struct map_object described = { kernel->kind, kernel->machine, kernel->name, kernel->path,
					kernel->build_id };

	if (!kernel->dwarf || !text)
		return fail(error, "%s", kernel->no_dwarf ?: "the kernel's file has no symbols");
	if (!(code->arch = arch_find(kernel->machine)))
		return fail(error, "why does not know this machine (ELF machine %u)",
			    kernel->machine);
	code->semantics = code->arch->semantics;
	if (!preflight_kernel_object(&described, error))
		return false;

	uint64_t address = running_kernel_text();

	code->private->slide = address - text->address;
	return address ||
	       fail(error, "the kernel hides its addresses, so its trace cannot be read\n"
			   "  show them to root with: sysctl kernel.kptr_restrict=1");
}

struct kernel_code *code_open(const struct plan_options *options, GError **error)
{
	g_autoptr(KernelCode) code = g_new0(struct kernel_code, 1);

	code->finder = finder_new(&options->finder);
	code->map = map_new();
	code->private = g_new(struct kernel_code_private, 1);
	*code->private = (struct kernel_code_private){
		.functions = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)function_free),
	};
	if (!(code->sources = sources_new(options->source_roots, error)) ||
	    !(code->kernel = finder_object(code->finder, NULL, error)))
		return NULL;
	code->private->loader = function_loader_new(code->map, code->sources);
	for (guint i = 0; options->finder.kmods && i < options->finder.kmods->len; i++)
		if (!finder_module(code->finder, options->finder.kmods->pdata[i], error))
			return NULL;
	return kernel_locate(code, error) ? g_steal_pointer(&code) : NULL;
}

void code_free(struct kernel_code *code)
{
	if (!code)
		return;
	g_hash_table_unref(code->private->functions);
	function_loader_free(code->private->loader);
	g_free(code->private);
	map_free(code->map);
	g_clear_pointer(&code->sources, sources_free);
	finder_free(code->finder);
	g_free(code);
}

/* Where the kernel has put a section of a module, or 0. */
static uint64_t section_address(const char *module, const char *section)
{
	g_autofree char *path = g_strdup_printf("/sys/module/%s/sections/%s", module, section);
	g_autofree char *text = NULL;

	return g_file_get_contents(path, &text, NULL, NULL) ? g_ascii_strtoull(text, NULL, 16) : 0;
}

static uint64_t slide_of(struct kernel_code *code, struct object *object, uint64_t address)
{
	const struct section *section = object_section_at(object, address);

	if (object == code->kernel)
		return code->private->slide;
	return section ? section_address(object->name, section->name) - section->address : 0;
}

/* The name of the module whose code holds `address`, or NULL. The command may have loaded it. */
static char *module_at(uint64_t address)
{
	g_autofree char *text = NULL;
	char *best = NULL;
	uint64_t nearest = UINT64_MAX;

	if (!g_file_get_contents("/proc/modules", &text, NULL, NULL))
		return NULL;

	g_auto(GStrv) rows = g_strsplit(text, "\n", 0);

	for (char **row = rows; *row; row++) {
		const char *base = strstr(*row, " 0x");
		char *size = strchr(*row, ' ');
		uint64_t distance = base ? address - g_ascii_strtoull(base, NULL, 16) : UINT64_MAX;

		/* From 6.4 the size counts data that lies elsewhere, so modules seem to overlap. */
		if (base && distance < nearest && distance < g_ascii_strtoull(size, NULL, 10)) {
			nearest = distance;
			*size = '\0';
			best = *row;
		}
	}
	return g_strdup(best);
}

static struct link_address module_resolve(struct object *module, uint64_t address)
{
	g_autofree char *path = g_strdup_printf("/sys/module/%s/sections", module->name);
	g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);

	for (const char *name; directory && (name = g_dir_read_name(directory));) {
		const struct section *section = object_section_named(module, name);

		if (!section || !section->executable || g_str_has_prefix(name, ".init"))
			continue;

		uint64_t offset = address - section_address(module->name, name);

		if (offset < section->size)
			return (struct link_address){ module, section->address + offset };
	}
	return (struct link_address){ 0 };
}

static struct object *module_open(struct kernel_code *code, const char *name, GError **error)
{
	struct object *module = finder_module(code->finder, name, error);

	if (!module)
		return NULL;

	struct map_object described = { module->kind, module->machine, module->name, module->path,
					module->build_id };

	return preflight_kernel_object(&described, error) ? module : NULL;
}

static struct link_address address_resolve(struct kernel_code *code, uint64_t address)
{
	const struct section *section =
		object_section_at(code->kernel, address - code->private->slide);

	if (section && section->executable)
		return (struct link_address){ code->kernel, address - code->private->slide };

	g_autofree char *name = module_at(address);
	struct object *module = name ? module_open(code, name, NULL) : NULL;

	return module ? module_resolve(module, address) : (struct link_address){ 0 };
}

char *code_explain_missing_function(struct kernel_code *code, uint64_t address)
{
	g_autofree char *name = module_at(address);
	g_autoptr(GError) error = NULL;
	struct object *module = name ? module_open(code, name, &error) : NULL;

	if (error || (module && module->no_dwarf))
		return g_strdup_printf("it came out of module %s: %s", name,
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

struct kernel_function *code_function_of(struct kernel_code *code, const struct map *map,
					 const struct map_routine *function)
{
	const struct map_object *described = map_object(map, function->object);
	struct object *object = described->kind == OBJECT_MODULE
					? module_open(code, described->name, NULL)
					: code->kernel;

	if (!object || !function->blocks.count ||
	    strcmp(object->build_id, described->build_id) != 0)
		return NULL;
	return function_read(
		code,
		(struct link_address){ object, map_block(map, function->blocks.first)->address });
}

const char *code_symbol_at(struct kernel_code *code, uint64_t address)
{
	const struct symbol *symbol =
		object_symbol_at(code->kernel, address - code->private->slide);

	return symbol ? symbol->name : NULL;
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
