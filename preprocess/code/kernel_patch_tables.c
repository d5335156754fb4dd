#include "preprocess/code/kernel_patch_tables.h"

#include <linux/rseq.h>

#include "arch/arch.h"
#include "lib/util/address_array.h"

#define BUGFLAG_WARNING 0x01
/* The entry is of a call that traps elsewhere, and points at an ordinary instruction. */
#define BUGFLAG_ARGS 0x10

struct region {
	uint64_t start, end;
	const char *reason;
};

/* A table is a section of its own in a module. vmlinux merges most, and marks them by symbols. */
static struct region region_find(struct object *object, const char *section_name,
				 const char *start_name, const char *end_name)
{
	const struct section *section =
		section_name ? object_section_named(object, section_name) : NULL;

	if (section)
		return (struct region){ section->address, section->address + section->size, NULL };
	if (object->kind != OBJECT_KERNEL)
		return (struct region){ 0 };

	const struct symbol *start = object_symbol_named(object, start_name);
	const struct symbol *end = object_symbol_named(object, end_name);

	return start && end && object_section_at(object, start->address)
		       ? (struct region){ start->address, end->address, NULL }
		       : (struct region){ 0 };
}

/* Where the 32-bit distance at `address` points, or 0. */
static uint64_t pointer_at(struct object *object, uint64_t address)
{
	const struct relocation *relocation = object_relocation_in(object, address, address + 1);
	int64_t number;

	if (relocation)
		return relocation->undefined ? 0 : relocation->target;
	return object_read_number(object, address, 4, &number) ? address + number : 0;
}

static uint8_t byte_at(struct object *object, uint64_t address, size_t size)
{
	int64_t number;

	return object_read_number(object, address, size, &number) ? number & 0xff : 0;
}

/*
 * Entries differ in size between kernels. Only the right size makes each start with a code pointer.
 */
static bool table_has_stride(struct object *object, struct region table, size_t stride)
{
	if (!stride || table.end <= table.start || (table.end - table.start) % stride)
		return false;
	for (uint64_t at = table.start; at < table.end && at < table.start + 16 * stride;
	     at += stride) {
		const struct section *section = object_section_at(object, pointer_at(object, at));

		if (!section || !section->executable)
			return false;
	}
	return true;
}

static void read_pairs(struct patches *patches, struct object *object, struct region table,
		       enum patch_kind kind, size_t stride)
{
	if (!table_has_stride(object, table, stride))
		stride = 8;
	for (uint64_t at = table.start, address;
	     at < table.end && (address = pointer_at(object, at)); at += stride)
		array_add(struct kernel_patch, patches->all, .kind = kind, .address = address,
			  .target = pointer_at(object, at + 4));
}

static void read_warnings(struct patches *patches, struct object *object)
{
	struct region table =
		region_find(object, "__bug_table", "__start___bug_table", "__stop___bug_table");
	/* The shorter entry, without file and line, has its flags right after the pointer. */
	size_t stride = table_has_stride(object, table, 12)   ? 12
			: table_has_stride(object, table, 16) ? 16
							      : 8;

	for (uint64_t at = table.start, address;
	     at < table.end && (address = pointer_at(object, at)); at += stride) {
		uint8_t flags = byte_at(object, at + (stride == 8 ? 4 : stride - 2), 2);

		if (flags & BUGFLAG_WARNING)
			array_add(struct kernel_patch, patches->all,
				  .kind = flags & BUGFLAG_ARGS ? PATCH_WARNING_CALL : PATCH_WARNING,
				  .address = address);
	}
}

static void read_alternatives(struct patches *patches, struct object *object)
{
	struct region table = region_find(object, ".altinstructions", "__alt_instructions",
					  "__alt_instructions_end");
	const struct alternative_layout *layout = arch_find(object->machine)->alternatives;

	while (layout->size && !table_has_stride(object, table, layout->size))
		layout++;
	for (uint64_t at = table.start, address;
	     layout->size && at < table.end && (address = pointer_at(object, at));
	     at += layout->size)
		array_add(struct kernel_patch, patches->all, .kind = PATCH_ALTERNATIVE,
			  .address = address, .target = pointer_at(object, at + 4),
			  .size = byte_at(object, at + layout->length_at, 1),
			  .target_size = byte_at(object, at + layout->replacement_length_at, 1));
}

static void read_restartable(struct patches *patches, struct object *object)
{
	struct region table = region_find(object, "__rseq_cs", NULL, NULL);
	int64_t size;

	for (uint64_t at = table.start;
	     at < table.end &&
	     object_read_number(object, at + offsetof(struct rseq_cs, post_commit_offset), 8,
				&size);
	     at += sizeof(struct rseq_cs))
		array_add(struct kernel_patch, patches->all, .kind = PATCH_RESTARTABLE,
			  .address = object_read_pointer(object,
							 at + offsetof(struct rseq_cs, start_ip)),
			  .target = object_read_pointer(object,
							at + offsetof(struct rseq_cs, abort_ip)),
			  .size = MIN((uint64_t)size, UINT16_MAX));
}

static void read_blacklist(struct patches *patches, struct object *object)
{
	struct region table = region_find(object, "_kprobe_blacklist", "__start_kprobe_blacklist",
					  "__stop_kprobe_blacklist");

	for (uint64_t at = table.start; at < table.end && object_section_at(object, at); at += 8)
		array_add(uint64_t, patches->blacklist, object_read_pointer(object, at));
	g_array_sort(patches->blacklist, address_compare);
}

static void read_forbidden(struct patches *patches, struct object *object)
{
	static const struct {
		const char *name, *reason;
	} texts[] = {
		{ "noinstr", "it is noinstr code, which must not be instrumented" },
		{ "cpuidle", "it is idle code, which must not be instrumented" },
		{ "entry", "it is the kernel's entry code" },
		{ "irqentry", "it is the kernel's interrupt entry code" },
		{ "hyp", "it is the hypervisor's code" },
		{ "idmap", "it runs with no address translation" },
		{ "kprobes", "kprobes themselves use it" },
	};
	struct region own = region_find(object, NULL, "_stext", "_etext");
	const char *outside = "it is outside the kernel's own text";

	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
		g_autofree char *section = g_strdup_printf(".%s.text", texts[i].name);
		g_autofree char *start = g_strdup_printf("__%s_text_start", texts[i].name);
		g_autofree char *end = g_strdup_printf("__%s_text_end", texts[i].name);
		struct region text = region_find(object, section, start, end);

		text.reason = texts[i].reason;
		g_array_append_val(patches->forbidden, text);
	}
	if (own.end) {
		array_add(struct region, patches->forbidden, 0, own.start, outside);
		array_add(struct region, patches->forbidden, own.end, UINT64_MAX, outside);
	}
}

static void read_kernel_tables(struct patches *patches, struct object *object)
{
	read_pairs(
		patches, object,
		region_find(object, "__jump_table", "__start___jump_table", "__stop___jump_table"),
		PATCH_JUMP_LABEL, 16);
	read_pairs(patches, object,
		   region_find(object, "__ex_table", "__start___ex_table", "__stop___ex_table"),
		   PATCH_FIXUP, 12);
	read_warnings(patches, object);
	read_alternatives(patches, object);
	read_forbidden(patches, object);
	read_blacklist(patches, object);
	patches->has_ftrace =
		region_find(object, "__mcount_loc", "__start_mcount_loc", "__stop_mcount_loc").end;
}

void patches_read(struct patches *patches, struct object *object)
{
	*patches = (struct patches){
		.all = array_new(struct kernel_patch),
		.forbidden = array_new(struct region),
		.blacklist = array_new(uint64_t),
	};
	if (object->kind == OBJECT_USER)
		read_restartable(patches, object);
	else
		read_kernel_tables(patches, object);
	g_array_sort(patches->all, address_compare);
}

void patches_clear(struct patches *patches)
{
	g_clear_pointer(&patches->all, g_array_unref);
	g_clear_pointer(&patches->forbidden, g_array_unref);
	g_clear_pointer(&patches->blacklist, g_array_unref);
}

struct map_span patches_in(const struct patches *patches, uint64_t start, uint64_t end)
{
	uint32_t first = address_search(patches->all, start);

	return (struct map_span){ first, address_search(patches->all, end) - first };
}

const char *patches_forbid(const struct patches *patches, uint64_t entry)
{
	array_each (struct region, text, patches->forbidden)
		if (entry >= text->start && entry < text->end)
			return text->reason;

	uint32_t found = address_search(patches->blacklist, entry);

	return found < patches->blacklist->len &&
			       g_array_index(patches->blacklist, uint64_t, found) == entry
		       ? "it is on the kprobe blacklist"
		       : NULL;
}

bool code_is_freed(struct object *object, uint64_t address)
{
	const struct section *section = object_section_at(object, address);

	if (!section || (object->kind != OBJECT_KERNEL && !object->loaded))
		return false;
	return g_str_has_prefix(section->name, ".init") ||
	       (object->kind == OBJECT_KERNEL && g_str_has_prefix(section->name, ".exit"));
}
