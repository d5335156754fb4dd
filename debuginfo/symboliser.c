#include "debuginfo/symboliser.h"

#include <gelf.h>

#include "debuginfo/cfi.h"
#include "debuginfo/function_info.h"
#include "debuginfo/names.h"

struct symboliser {
	struct source_files *sources;
	GHashTable *cfis;	/* by object */
	GHashTable *debuginfos; /* by the address of their entry in the DWARF */
};

struct symboliser *symboliser_new(void)
{
	struct symboliser *symboliser = g_new(struct symboliser, 1);

	*symboliser = (struct symboliser){
		source_files_new(),
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)cfi_free),
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)function_info_free)
	};
	return symboliser;
}

void symboliser_free(struct symboliser *symboliser)
{
	g_hash_table_unref(symboliser->debuginfos);
	g_hash_table_unref(symboliser->cfis);
	source_files_free(symboliser->sources);
	g_free(symboliser);
}

static void frame_set_rule(struct symboliser *symboliser, struct object *object, uint64_t call,
			   struct map_frame *frame)
{
	const struct abi *abi = arch_abi(object->machine);
	struct cfi_rule rule;

	if (!g_hash_table_contains(symboliser->cfis, object))
		g_hash_table_insert(symboliser->cfis, object, cfi_new(object));
	if (!cfi_rule_at(g_hash_table_lookup(symboliser->cfis, object), call, &rule))
		return;
	if (rule.return_address.kind == SAVED_NOWHERE)
		frame->flags |= FRAME_OUTERMOST;
	if (rule.return_address.kind != SAVED_IN_FRAME ||
	    (rule.base != abi->stack_pointer && rule.base != abi->frame_pointer))
		return;
	frame->flags |= FRAME_UNWINDS | (rule.base == abi->frame_pointer ? FRAME_FROM_LINK : 0);
	frame->size = rule.offset - abi->caller_cfa;
	frame->return_at = rule.return_address.where + abi->caller_cfa;
	if (rule.frame_pointer.kind == SAVED_IN_FRAME) {
		frame->flags |= FRAME_SAVES_LINK;
		frame->link_at = rule.frame_pointer.where + abi->caller_cfa;
	} else if (rule.frame_pointer.where == abi->frame_pointer) {
		frame->flags |= FRAME_KEEPS_LINK;
	}
}

static const struct function_info *body_at(struct symboliser *symboliser, struct object *object,
					   uint64_t address)
{
	struct match match = { .object = object };

	if (!object->dwarf || !object_subprogram_at(object, address, &match.subprogram))
		return NULL;
	if (!g_hash_table_contains(symboliser->debuginfos, match.subprogram.addr))
		g_hash_table_insert(symboliser->debuginfos, match.subprogram.addr,
				    function_info_read(&match, symboliser->sources));
	return g_hash_table_lookup(symboliser->debuginfos, match.subprogram.addr);
}

void symboliser_describe(struct symboliser *symboliser, struct object *object, uint64_t address,
			 struct map *map)
{
	/* A call that never returns may be its function's last instruction. */
	uint64_t call = address - 1;
	const struct function_info *debuginfo = body_at(symboliser, object, call);
	const struct symbol *symbol = object_symbol_at(object, call);
	g_autofree char *name = symbol ? name_of_symbol(object, symbol->name) : NULL;
	struct map_frame frame = { .function = map_intern_text(map, name),
				   .path = "",
				   .object = map_intern_text(map, object->name),
				   .offset = address - (symbol ? symbol->address : 0) };
	struct place place =
		debuginfo ? function_info_place_at(debuginfo, call) : (struct place){ 0 };

	for (; place.file; place = function_info_scope(debuginfo, place.scope)->call) {
		frame.function =
			map_intern_text(map, function_info_scope_name(debuginfo, place.scope));
		frame.path = map_intern_text(map, place.file->path);
		frame.line = place.line;
		if (!function_info_scope(debuginfo, place.scope)->call.file)
			break;
		map_frame(map, array_append(map->frames, &frame))->flags = FRAME_INLINED;
	}
	if (object->kind == OBJECT_USER)
		frame_set_rule(symboliser, object, call, &frame);
	g_array_append_val(map->frames, frame);
}

uint64_t symboliser_address_at(struct object *object, uint64_t offset)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(object_code_elf(object), i, &segment); i++)
		if (segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
		    offset - segment.p_offset <= segment.p_filesz)
			return offset - segment.p_offset + segment.p_vaddr;
	return 0;
}
