#include "preprocess/verify.h"

#include <inttypes.h>
#include <string.h>

#include "arch/hazards.h"
#include "debuginfo/debug_file.h"
#include "lib/map/probe_definition.h"
#include "lib/util/error.h"
#include "lib/util/log.h"
#include "preprocess/code/disassembler.h"
#include "preprocess/verify_live.h"

struct verifier {
	struct map *map;
	struct live_code *live; /* the code in memory, where no file holds it */
	struct object *object;
	struct disassembler *disassembler;
	GArray *frames;			 /* struct range, in order; read when first needed */
	struct disassembly *disassembly; /* of the latest site's machine function */
	bool has_entry;			 /* the listing's entry is known to be that of a function */
};

/*
 * The code of each entry in .eh_frame, which `strip` keeps. Linkers write it as two 32-bit fields.
 */
static GArray *frames_read(struct object *object)
{
	const struct section *section = object_section_named(object, ".eh_frame");
	GArray *frames = array_new(struct range);
	int64_t length, common, distance, size;

	for (uint64_t at = section ? section->address : 0;
	     section && at - section->address < section->size &&
	     object_read_number(object, at, 4, &length) && length > 0;
	     at += 4 + length)
		if (object_read_number(object, at + 4, 4, &common) && common &&
		    object_read_number(object, at + 8, 4, &distance) &&
		    object_read_number(object, at + 12, 4, &size) && size > 0)
			array_add(struct range, frames, at + 8 + distance,
				  at + 8 + distance + size);
	g_array_sort(frames, address_compare);
	return frames;
}

/*
 * The frame that covers `address`, or else the gap between frames, which may hold many functions.
 */
static struct range frame_at(struct verifier *verifier, const struct section *section,
			     uint64_t address)
{
	struct range gap = { section->address, section->address + section->size };

	if (!verifier->frames)
		verifier->frames = frames_read(verifier->object);

	uint32_t next = address_search(verifier->frames, address + 1);
	struct range before = next ? g_array_index(verifier->frames, struct range, next - 1)
				   : (struct range){ 0 };

	verifier->has_entry = address < before.end && before.start >= gap.start;
	if (verifier->has_entry)
		return (struct range){ before.start, MIN(before.end, gap.end) };
	if (next < verifier->frames->len)
		gap.end = MIN(gap.end, g_array_index(verifier->frames, struct range, next).start);
	return (struct range){ before.end <= address ? MAX(gap.start, before.end) : gap.start,
			       gap.end };
}

/* Gives the entry, or 0. */
static uint64_t ranges_from_dwarf(struct object *object, uint64_t address, GArray *ranges)
{
	Dwarf_Addr base, start, end, entry = 0;
	Dwarf_Die machine_function;

	if (!object->dwarf || !object_subprogram_at(object, address, &machine_function))
		return 0;
	for (ptrdiff_t next = 0;
	     (next = dwarf_ranges(&machine_function, next, &base, &start, &end)) > 0;) {
		const struct section *section = object_section_at(object, start);

		if (!section || !section->executable || start >= end ||
		    end - section->address > section->size)
			continue;
		array_add(struct range, ranges, start, end);
		entry = entry ?: start;
	}
	return dwarf_entrypc(&machine_function, &start) == 0 && entry ? start : entry;
}

/* Gives the entry. Nothing but its name ties a cold part to its function. */
static uint64_t ranges_from_symbol(struct object *object, const struct symbol *symbol,
				   GArray *ranges)
{
	const char *cold = strstr(symbol->name, ".cold");
	g_autofree char *name = cold ? g_strndup(symbol->name, cold - symbol->name)
				     : g_strconcat(symbol->name, ".cold", NULL);
	const struct symbol *other = object_symbol_named(object, name);

	array_add(struct range, ranges, symbol->address, symbol->address + symbol->size);
	if (!other || other->address == symbol->address)
		return symbol->address;
	array_add(struct range, ranges, other->address, other->address + other->size);
	return cold ? other->address : symbol->address;
}

/* Decodes the machine function that the object, not the map, says that the site is in. */
static void machine_function_decode(struct verifier *verifier, const struct section *section,
				    const struct map_site *site)
{
	g_autoptr(GArray) ranges = array_new(struct range);
	g_autoptr(GArray) starts = array_new(uint64_t);
	const struct symbol *symbol = object_symbol_at(verifier->object, site->address);
	uint64_t entry = ranges_from_dwarf(verifier->object, site->address, ranges);

	verifier->has_entry = true;
	if (!entry && symbol) {
		entry = ranges_from_symbol(verifier->object, symbol, ranges);
		verifier->has_entry = entry != symbol->address || !strstr(symbol->name, ".cold");
	} else if (!entry) {
		struct range frame = frame_at(verifier, section, site->address);

		entry = frame.start;
		g_array_append_val(ranges, frame);
	}
	/*
	 * Only after bytes that do not decode is the map believed, on where the next block starts.
	 */
	span_each (i, map_machine_function(verifier->map,
					   map_block(verifier->map, site->block)->machine_function)
			      ->blocks)
		array_add(uint64_t, starts, map_block(verifier->map, i)->address);
	g_array_sort(starts, address_compare);
	g_array_sort(ranges, address_compare);
	disassembly_free(verifier->disassembly);
	verifier->disassembly = disassembly_new(verifier->disassembler, ranges, entry, starts);
}

static const char *fault_at(const struct disassembly *disassembly, uint64_t address)
{
	uint32_t index = disassembly_find_start(disassembly, address);

	if (index == MAP_NONE)
		return VERIFY_NOT_A_START;
	return disassembly->unprobeable ?: disassembly_at(disassembly, index)->hazard;
}

static const char *file_code_fault(struct verifier *verifier, const struct map_site *site,
				   unsigned int *move)
{
	const struct section *section = object_section_at(verifier->object, site->address);
	const char *anchor, *fault = NULL;
	uint64_t offset;

	if (!section || !section->executable || !section->bytes)
		return "it is outside the code";
	if (!object_probe_place(verifier->object, site->address, &anchor, &offset) ||
	    !g_str_equal(anchor, site->anchor) || offset != site->offset)
		return "its anchor and offset are those of another place";
	if (!verifier->disassembly ||
	    disassembly_find(verifier->disassembly, site->address) == MAP_NONE)
		machine_function_decode(verifier, section, site);
	if (map_site_is_return_probe(site) && verifier->object->kind == OBJECT_USER)
		return HAZARD_TRAMPOLINE;
	if (map_site_is_return_probe(site) &&
	    (!verifier->has_entry || site->address != verifier->disassembly->entry || site->moves))
		return VERIFY_NOT_AN_ENTRY;
	for (*move = 0; *move < 64; ++*move)
		if ((site->moves | 1) >> *move & 1 &&
		    (fault = fault_at(verifier->disassembly, site->address + *move)))
			break;
	return fault;
}

/* Why the site must not be installed, or NULL. *move is how far on from it the fault is. */
static const char *site_fault(struct verifier *verifier, const struct map_site *site,
			      unsigned int *move)
{
	*move = 0;
	return verifier->live ? live_code_fault(verifier->live, site,
						map_block(verifier->map, site->block), move)
			      : file_code_fault(verifier, site, move);
}

/* A map that was sound when it was made loses only what is now known to do harm. */
static const char *site_mend(struct verifier *verifier, struct map_site *site, unsigned int *move)
{
	static const char *const known_since[] = { HAZARD_LONG_NOP, HAZARD_SHADOW_STACK,
						   HAZARD_TRAMPOLINE, HAZARD_MODULE_END, NULL };
	const char *fault;

	while ((fault = site_fault(verifier, site, move)) && g_strv_contains(known_since, fault)) {
		if (*move == 0) {
			log_notice("the map's probe at %#" PRIx64 " in %s is left out: %s\n"
				   "  make the map again, with `linetrace probes -L SPEC -o MAP`",
				   site->address, map_site_object(verifier->map, site)->name,
				   fault);
			definition_refuse(verifier->map, map_site_index(verifier->map, site),
					  fault);
			return NULL;
		}
		site->moves &= ~(1ULL << *move);
	}
	return fault;
}

static bool site_refuse(struct map *map, const struct map_site *site, unsigned int move,
			const char *fault, GError **error)
{
	return fail(
		error,
		"the map does not fit the code of %s: it would probe %#" PRIx64 " in %s, but %s\n"
		"  make the map again, with `linetrace probes -L SPEC -o MAP`",
		map_site_object(map, site)->name, site->address + move,
		map_machine_function(map, map_block(map, site->block)->machine_function)->symbol,
		fault);
}

static bool verify_sites(struct verifier *verifier, const struct map_object *wanted, GError **error)
{
	map_each (site, verifier->map) {
		unsigned int move = 0;
		const char *fault = map_site_object(verifier->map, site) == wanted
					    ? site_mend(verifier, site, &move)
					    : NULL;

		if (fault)
			return site_refuse(verifier->map, site, move, fault, error);
	}
	return true;
}

static bool verify_by_file(struct map *map, const struct map_object *wanted, struct object *object,
			   GError **error)
{
	struct verifier verifier = { .map = map,
				     .object = object,
				     .disassembler = disassembler_new(object, error) };
	bool sound = verifier.disassembler && verify_sites(&verifier, wanted, error);

	disassembly_free(verifier.disassembly);
	g_clear_pointer(&verifier.frames, g_array_unref);
	disassembler_free(verifier.disassembler);
	return sound;
}

static bool verify_by_memory(struct map *map, const struct map_object *wanted,
			     struct object *kernel, const struct kernel_layout *running,
			     GError **error)
{
	g_autoptr(GError) unreadable = NULL;
	g_autoptr(LiveCode) live = live_code_open(kernel, running, wanted, &unreadable);

	if (!live) {
		log_notice(
			"the map's sites in %s are not checked against the code: it has no debuginfo here, and %s",
			wanted->name, unreadable->message);
		return true;
	}
	return verify_sites(&(struct verifier){ .map = map, .live = live }, wanted, error);
}

static bool build_check(const struct map_object *wanted, struct object *object, GError **error)
{
	bool running = object->kind == OBJECT_KERNEL && !object_code_elf(object);

	if (g_str_equal(wanted->build_id, object->build_id) && wanted->machine == object->machine)
		return true;
	return fail(error,
		    "%s has build id %s, but the probes were planned for %s\n"
		    "  plan again for this build",
		    running ? "the running kernel" : object->path,
		    *object->build_id ? object->build_id : "none",
		    *wanted->build_id ? wanted->build_id : "one with none");
}

static bool verify_object(struct map *map, const struct map_object *wanted, struct finder *finder,
			  GError **error)
{
	const struct kernel_layout *running = finder_running_kernel(finder);
	struct object *object =
		finder_object(finder, wanted->kind == OBJECT_USER ? wanted->path : NULL, error);

	if (!object)
		return false;
	if (wanted->kind == OBJECT_MODULE) {
		struct object *module = finder_module(finder, wanted->name, NULL);

		/*
		 * The file may be newer than the module that is loaded, whose build id is checked
		 * later.
		 */
		return module && object_code_elf(module) && build_check(wanted, module, NULL)
			       ? verify_by_file(map, wanted, module, error)
			       : verify_by_memory(map, wanted, object, running, error);
	}
	if (!build_check(wanted, object, error))
		return false;
	return object_code_elf(object) ? verify_by_file(map, wanted, object, error)
				       : verify_by_memory(map, wanted, object, running, error);
}

bool verify_map(struct map *map, const struct finder_options *options, GError **error)
{
	g_autoptr(Finder) finder = finder_new(options);
	bool sound = true;

	/* A map is there so that this machine needs no debuginfo. */
	debuginfo_allow_servers(false);
	map_each (object, map)
		sound = sound && verify_object(map, object, finder, error);
	debuginfo_allow_servers(true);
	return sound;
}
