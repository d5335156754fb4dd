#include "why/kernel_code.h"

#include <dwarf.h>
#include <string.h>

#include "debuginfo/kernel_address.h"
#include "lib/util/error.h"
#include "lib/util/log.h"
#include "why/kernel_settings.h"
#include "why/source_queries.h"

/* ftrace's stub follows at most a landing mark and, on arm64, one other instruction. */
#define STUB_REACH 3

struct kernel_code_private {
	struct function_loader *loader;
	const struct kernel_layout *layout;
	uint64_t slide;		/* of vmlinux, from KASLR */
	GHashTable *by_address; /* the functions that code_instruction_at() has found */
	struct kernel_function *latest;
	GHashTable *functions;	 /* by DWARF entry or symbol */
	GHashTable *call_frames; /* the struct cfi of each object */
	struct source_cache *parsed;
	GHashTable *sysctls; /* once they are asked for */
};

static void function_free(struct kernel_function *function)
{
	g_array_unref(function->slides);
	g_clear_pointer(&function->reads, g_array_unref);
	g_free(function->info);
	g_free(function->operations);
	g_free(function);
}

static bool kernel_check(struct kernel_code *code, GError **error)
{
	const struct object *kernel = code->kernel;

	if (!object_symbol_named(code->kernel, "_stext"))
		return fail(error, "%s", kernel->no_dwarf ?: "the kernel's file has no symbols");
	if (!(code->arch = arch_find(kernel->machine)) || !code->arch->semantics)
		return fail(error,
			    "why works only on x86-64 and arm64\n"
			    "  trace a function that you suspect with `linetrace record -L`");
	if (!kernel->dwarf)
		log_notice(
			"%s\n  until then, the answer is a function and an offset; --save keeps what is needed for the line",
			kernel->no_dwarf);
	code->semantics = code->arch->semantics;
	return true;
}

static bool program_check(struct kernel_code *code, GError **error)
{
	code->arch = arch_find(code->kernel->machine);
	code->semantics = code->arch ? code->arch->semantics : NULL;
	if (!code->semantics || !code->semantics->ptrace_registers)
		return fail(error, "why -x works only on programs for x86-64");
	return code->kernel->dwarf || fail(error, "%s", finder_why_no_dwarf(code->kernel));
}

/* `program` is NULL for the kernel. */
static struct kernel_code *code_new(const struct plan_options *options, const char *program,
				    GError **error)
{
	g_autoptr(KernelCode) code = g_new0(struct kernel_code, 1);
	struct finder_options finder = options->finder;

	finder.read_memory = true;
	code->finder = finder_new(&finder);
	code->map = map_new();
	code->private = g_new(struct kernel_code_private, 1);
	*code->private = (struct kernel_code_private){
		.by_address = g_hash_table_new(NULL, NULL),
		.functions = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)function_free),
		.call_frames = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)cfi_free),
		.parsed = source_cache_new(),
	};
	if (!(code->sources = sources_new(options->source_roots, error)) ||
	    !(code->kernel = finder_object(code->finder, program, error)))
		return NULL;
	code->private->loader = function_loader_new(code->map, code->sources);
	for (guint i = 0; options->finder.kmods && i < options->finder.kmods->len; i++)
		if (!finder_module(code->finder, options->finder.kmods->pdata[i], error))
			return NULL;
	return (program ? program_check : kernel_check)(code, error) ? g_steal_pointer(&code)
								     : NULL;
}

struct kernel_code *code_open(const struct plan_options *options, GError **error)
{
	return code_new(options, NULL, error);
}

struct kernel_code *code_open_program(const struct plan_options *options, const char *program,
				      GError **error)
{
	return code_new(options, program, error);
}

void code_free(struct kernel_code *code)
{
	if (!code)
		return;
	g_hash_table_unref(code->private->by_address);
	g_hash_table_unref(code->private->functions);
	g_hash_table_unref(code->private->call_frames);
	g_clear_pointer(&code->private->sysctls, g_hash_table_unref);
	source_cache_free(code->private->parsed);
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
		    object->kind == OBJECT_USER	    ? "file"
		    : object->kind == OBJECT_MODULE ? "module"
						    : "kernel",
		    *traced ? traced : "none", object->path,
		    *object->build_id ? object->build_id : "none");
}

bool code_set_layout(struct kernel_code *code, const struct kernel_layout *layout, GError **error)
{
	code->private->layout = layout;
	/* Those that were read to find the function of --call have no run-time addresses. */
	if (code_is_program(code))
		g_hash_table_remove_all(code->private->functions);
	else
		code->private->slide =
			layout->text - object_symbol_named(code->kernel, "_stext")->address;
	return build_id_check(code->kernel, layout->build_id, error);
}

void code_update_layout(struct kernel_code *code, const struct kernel_layout *layout)
{
	/* An address may be in a module that is new. */
	if (layout != code->private->layout)
		g_hash_table_remove_all(code->private->by_address);
	code->private->layout = layout;
}

/* The run-time address of a link-time address, less that address. */
static uint64_t slide_of(struct kernel_code *code, struct object *object, uint64_t address)
{
	if (code_is_program(code)) {
		const struct loaded_module *file =
			code->private->layout
				? kernel_layout_module(code->private->layout, object->path)
				: NULL;

		return file ? file->base : 0;
	}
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
	struct object *module = !loaded ? NULL
				: code_is_program(code)
					? finder_object(code->finder, loaded->name, error)
					: finder_module(code->finder, loaded->name, error);

	return module && build_id_check(module, loaded->build_id, error) ? module : NULL;
}

static struct link_address process_resolve(struct kernel_code *code, uint64_t address)
{
	const GPtrArray *files = code->private->layout->modules;
	const struct loaded_module *below = NULL;

	for (guint i = 0; i < files->len; i++) {
		const struct loaded_module *file = files->pdata[i];

		if (file->base <= address && (!below || file->base > below->base))
			below = file;
	}

	struct object *object = module_open(code, below, NULL);

	return object && object_section_at(object, address - below->base)
		       ? (struct link_address){ object, address - below->base }
		       : (struct link_address){ 0 };
}

bool code_is_stub(struct kernel_code *code, uint64_t address)
{
	struct link_address at = process_resolve(code, address);

	return at.object &&
	       g_str_has_prefix(object_section_at(at.object, at.address)->name, ".plt");
}

static struct link_address address_resolve(struct kernel_code *code, uint64_t address)
{
	if (code_is_program(code))
		return process_resolve(code, address);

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
		.entry = graph->disassembly->entry +
			 slide_of(code, debuginfo->object, debuginfo->entry),
		.slides = array_new(uint64_t),
		.info = g_new0(struct instruction_info, count),
		.operations = g_new(struct operation, count),
	};
	array_each (struct range, range, debuginfo->ranges)
		array_add(uint64_t, function->slides,
			  slide_of(code, debuginfo->object, range->start));
	for (uint32_t i = 0; code_is_program(code) && i < count; i++)
		function->info[i].probe = PROBE_ARMED;
	function->fully_probed = code_is_program(code);
	code->semantics->lift(graph->disassembly, function->operations);
	return function;
}

static struct kernel_function *function_of_match(struct kernel_code *code,
						 const struct match *match)
{
	void *key = match->symbol ? (void *)match->symbol : match->subprogram.addr;
	struct kernel_function *function = g_hash_table_lookup(code->private->functions, key);
	struct machine_function *loaded =
		function ? NULL : function_loader_read(code->private->loader, match);

	if (loaded && function_loader_decode(code->private->loader, loaded, NULL, NULL)) {
		function = function_new(code, loaded);
		g_hash_table_insert(code->private->functions, key, function);
	}
	return function;
}

/* For an address in a cold part, it gives the symbol of the function itself. */
static const struct symbol *symbol_of_function(struct link_address at)
{
	const struct symbol *symbol = object_symbol_at(at.object, at.address);

	if (!symbol || !g_str_has_suffix(symbol->name, ".cold"))
		return symbol;

	g_autofree char *name = g_strndup(symbol->name, strlen(symbol->name) - strlen(".cold"));

	return object_symbol_named(at.object, name);
}

static struct kernel_function *function_read(struct kernel_code *code, struct link_address at)
{
	struct match match = { .object = at.object };

	if (at.object && !at.object->dwarf)
		return (match.symbol = symbol_of_function(at)) ? function_of_match(code, &match)
							       : NULL;
	if (!at.object || !object_subprogram_at(at.object, at.address, &match.subprogram))
		return NULL;
	match.scope = match.subprogram;
	return function_of_match(code, &match);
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

struct kernel_function *code_function_in_process(struct kernel_code *code, const char *symbol)
{
	const GPtrArray *files = code->private->layout->modules;

	for (guint i = 0; i < files->len; i++) {
		struct object *object = module_open(code, files->pdata[i], NULL);
		const struct symbol *found = object ? object_symbol_named(object, symbol) : NULL;

		if (found)
			return function_read(code, (struct link_address){ object, found->address });
	}
	return NULL;
}

struct kernel_function *code_instruction_at(struct kernel_code *code, uint64_t address,
					    uint32_t *index)
{
	struct kernel_code_private *cache = code->private;
	struct kernel_function *function =
		g_hash_table_lookup(cache->by_address, GSIZE_TO_POINTER(address));

	/* A lookup in DWARF is slow. Hits repeat, and probes come function by function. */
	if (!function && !g_hash_table_contains(cache->by_address, GSIZE_TO_POINTER(address))) {
		if (!cache->latest || function_instruction_at(cache->latest, address) == MAP_NONE)
			cache->latest = code_function_at(code, address);
		function = cache->latest;
		g_hash_table_insert(cache->by_address, GSIZE_TO_POINTER(address), function);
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

const uint8_t *code_bytes_at(struct kernel_code *code, uint64_t address, size_t *size)
{
	struct link_address at = address_resolve(code, address);
	const struct symbol *symbol = at.object ? object_symbol_at(at.object, at.address) : NULL;
	const struct section *section =
		symbol ? object_section_at(at.object, symbol->address) : NULL;

	if (!section || !section->bytes)
		return NULL;
	*size = symbol->size;
	return section->bytes + (symbol->address - section->address);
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

uint64_t code_address_of(const struct kernel_code *code, const char *name)
{
	const struct symbol *symbol = object_symbol_named(code->kernel, name);

	return symbol ? code_symbol_address(code, symbol) : 0;
}

static struct result_type function_result(Dwarf_Die function)
{
	Dwarf_Attribute attribute;
	Dwarf_Word encoding = 0;
	Dwarf_Die type;

	if (!dwarf_formref_die(dwarf_attr_integrate(&function, DW_AT_type, &attribute), &type) ||
	    dwarf_peel_type(&type, &type) != 0)
		return (struct result_type){ RESULT_NOTHING, 0 };
	if (dwarf_tag(&type) == DW_TAG_unspecified_type) /* it is written in assembly */
		return (struct result_type){ RESULT_NUMBER, 4 };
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

	if (at.object && at.object->dwarf && object_subprogram_at(at.object, at.address, &function))
		return function_result(function);
	return (struct result_type){ RESULT_OTHER, 4 };
}

struct result_type scope_result(const struct function_info *debuginfo, uint32_t scope)
{
	if (!debuginfo->described)
		return (struct result_type){ RESULT_NUMBER, 4 };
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

uint64_t function_global_address(const struct kernel_function *function, uint64_t linked)
{
	struct object *object = function->debuginfo->object;
	uint64_t slide = slide_of(function->code, object, linked);

	/* A module that failed to load has only its code in the layout. */
	return object == function->code->kernel || (slide && linked + slide >= KERNEL_HALF)
		       ? linked + slide
		       : 0;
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
	unsigned int nops = 0;

	for (int i = 0; decoder && i < STUB_REACH; i++) {
		if (!decoder_decode(decoder, instruction.address + instruction.size,
				    at.address + 2 * STUB_DISTANCE, &instruction) ||
		    instruction.traced || instruction.kind > INSTRUCTION_INERT)
			break;
		if (instruction.padding && ++nops == code->semantics->stub_nops)
			return true;
	}
	return instruction.traced;
}

GPtrArray *code_find_call(struct kernel_code *code, const char *name, GError **error)
{
	g_autoptr(Spec) spec = spec_parse(name, error);

	if (spec && (spec->kind != SPEC_FUNCTION || spec->has_lines || spec->returns ||
		     *spec->values || spec_is_glob(spec->place))) {
		(void)fail_usage(error, "--call takes one function, as NAME or NAME@FILE");
		return NULL;
	}

	if (spec && code_is_program(code))
		spec->program = g_strdup(code->kernel->path);

	g_autoptr(GArray) matches = spec ? finder_match(code->finder, spec, error) : NULL;
	g_autoptr(GPtrArray) copies = g_ptr_array_new();
	const char *obstacle = "it exists only inlined in its callers";
	unsigned int unseen = 0;

	if (!matches)
		return NULL;
	array_each (struct match, match, matches) {
		bool inlined = !match->symbol && match->scope.addr != match->subprogram.addr;
		struct kernel_function *function = inlined ? NULL : function_of_match(code, match);

		if (function && match->object != code->kernel &&
		    !kernel_layout_module(code->private->layout, match->object->name))
			obstacle = "its module is not loaded";
		else if (function && function->disassembly->unprobeable)
			obstacle = function->disassembly->unprobeable;
		else if (function && g_ptr_array_find(copies, function, NULL))
			continue;
		else if (function) {
			g_ptr_array_add(copies, function);
			continue;
		}
		unseen++;
	}
	if (!copies->len) {
		(void)fail(error,
			   "the returns of %s cannot be seen: %s\n  name a function that calls it",
			   name, obstacle);
		return NULL;
	}
	if (unseen)
		log_notice(
			"%u of the copies of %s are inlined or cannot be probed, and their failures are not seen",
			unseen, name);
	return g_steal_pointer(&copies);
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
	if (code_is_program(code)) {
		const struct section *section = object_section_at(at.object, at.address);

		if (section && !g_str_has_prefix(section->name, ".plt"))
			info->callee = at.address + slide_of(code, at.object, at.address);
	} else if (at.address) {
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
	return disassembly_at(function->disassembly, index)->kind == INSTRUCTION_BRANCH &&
	       function->operations[index].condition > CONDITION_UNKNOWN + 1;
}

bool function_reads_table_at(const struct kernel_function *function, uint32_t index)
{
	const struct section *section =
		object_section_at(function->debuginfo->object, function->operations[index].table);

	return function->operations[index].table && section && section->address &&
	       g_str_has_prefix(section->name, ".rodata");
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

bool function_is_hot(const struct kernel_function *function)
{
	static const char *const paths[] = { "mm/slub.c",	    "mm/slab*",
					     "mm/page_alloc.c",	    "mm/memcontrol.c",
					     "kernel/locking/*",    "kernel/rcu/*",
					     "kernel/sched/core.c", "kernel/trace/*",
					     "include/trace/*" };
	const struct source_file *file = function_info_scope(function->debuginfo, 0)->declared.file;

	for (size_t i = 0; file && i < G_N_ELEMENTS(paths); i++)
		if (g_pattern_match_simple(paths[i], file->path))
			return true;
	return false;
}

const struct function_source *function_source(const struct kernel_function *function,
					      struct place place)
{
	return source_cache_get(function->code->private->parsed, function->debuginfo, place,
				function_info_scope_name(function->debuginfo, place.scope));
}

bool place_is_in_header(struct place place)
{
	return !place.file || g_str_has_suffix(place.file->path, ".h");
}

struct place place_outside_headers(const struct kernel_function *function, struct place place)
{
	while (place.scope && place_is_in_header(place))
		place = function_info_scope(function->debuginfo, place.scope)->call;
	return place;
}

bool function_frame_rule(const struct kernel_function *function, uint32_t index,
			 struct cfi_rule *rule)
{
	GHashTable *all = function->code->private->call_frames;
	struct object *object = function->debuginfo->object;

	if (!g_hash_table_contains(all, object))
		g_hash_table_insert(all, object, cfi_new(object));
	return cfi_rule_at(g_hash_table_lookup(all, object),
			   disassembly_at(function->disassembly, index)->address, rule);
}

const char *function_sysctl_at(const struct kernel_function *function, uint64_t linked)
{
	struct kernel_code *code = function->code;

	if (function->debuginfo->object->kind != OBJECT_KERNEL)
		return NULL;
	code->private->sysctls = code->private->sysctls ?: sysctls_find(code->kernel);
	return g_hash_table_lookup(code->private->sysctls, GSIZE_TO_POINTER(linked));
}
