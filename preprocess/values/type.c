#include "preprocess/values/type.h"

#include <string.h>

#include "preprocess/values/die.h"

/* Types that nest deeper are damage, and may be a loop. */
#define MAX_NESTING 16
#define MAX_MEMBERS 4096

bool attribute_constant(Dwarf_Attribute *attribute, uint64_t *number)
{
	if (attribute && dwarf_whatform(attribute) == DW_FORM_sdata)
		return dwarf_formsdata(attribute, (Dwarf_Sword *)number) == 0;
	return dwarf_formudata(attribute, number) == 0;
}

static uint64_t die_number(Dwarf_Die *die, unsigned int name, uint64_t otherwise)
{
	Dwarf_Attribute attribute;
	uint64_t number;

	return attribute_constant(dwarf_attr_integrate(die, name, &attribute), &number) ? number
											: otherwise;
}

static enum type_class class_of_encoding(Dwarf_Die *die)
{
	switch (die_number(die, DW_AT_encoding, 0)) {
	case DW_ATE_signed:
		return CLASS_SIGNED;
	case DW_ATE_signed_char:
		return g_strcmp0(dwarf_diename(die), "char") ? CLASS_SIGNED : CLASS_CHARACTER;
	case DW_ATE_unsigned_char:
		return g_strcmp0(dwarf_diename(die), "char") ? CLASS_UNSIGNED : CLASS_CHARACTER;
	case DW_ATE_unsigned:
	case DW_ATE_UTF:
		return CLASS_UNSIGNED;
	case DW_ATE_boolean:
		return CLASS_BOOLEAN;
	case DW_ATE_float:
		return CLASS_FLOAT;
	default:
		return CLASS_NONE;
	}
}

static enum type_class class_of(Dwarf_Die *die)
{
	Dwarf_Die base;

	switch (dwarf_tag(die)) {
	case DW_TAG_base_type:
		return class_of_encoding(die);
	case DW_TAG_enumeration_type:
		if (!die_follow(die, DW_AT_type, &base) || dwarf_peel_type(&base, &base) != 0)
			return CLASS_SIGNED;
		return class_of_encoding(&base) == CLASS_SIGNED ? CLASS_SIGNED : CLASS_UNSIGNED;
	case DW_TAG_pointer_type:
		return CLASS_POINTER;
	case DW_TAG_reference_type:
	case DW_TAG_rvalue_reference_type:
		return CLASS_REFERENCE;
	case DW_TAG_array_type:
		return CLASS_ARRAY;
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
	case DW_TAG_class_type:
		return CLASS_RECORD;
	default:
		return CLASS_NONE;
	}
}

/* Finds the length of an array's dimension, and says whether it has that one. */
static bool dimension_read(Dwarf_Die array, uint32_t dimension, uint64_t *length)
{
	for (Dwarf_Die range = die_child(&array); range.addr; range = die_next(range)) {
		if (dwarf_tag(&range) != DW_TAG_subrange_type || dimension--)
			continue;
		*length = die_number(&range, DW_AT_count,
				     die_number(&range, DW_AT_upper_bound, UINT64_MAX) + 1);
		return true;
	}
	return false;
}

static struct type type_read(Dwarf_Die *owner, int nesting);

static void array_measure(struct type *array, int nesting)
{
	uint64_t length;

	array->size = type_read(&array->die, nesting + 1).size;
	array->length = 0;
	dimension_read(array->die, array->dimension, &array->length);
	for (uint32_t i = array->dimension; dimension_read(array->die, i, &length); i++)
		array->size *= length;
	if (!array->length)
		array->size = 0;
}

static struct type type_describe(Dwarf_Die written, int nesting)
{
	struct type type = { .class = CLASS_NONE, .written = written };
	Dwarf_Die defined;

	if (!written.addr || dwarf_peel_type(&type.written, &type.die) != 0)
		return type;
	if (die_follow(&type.die, DW_AT_signature, &defined))
		type.die = defined;
	type.class = class_of(&type.die);
	type.size = die_number(&type.die, DW_AT_byte_size, 0);
	if (type.class == CLASS_POINTER || type.class == CLASS_REFERENCE)
		type.size = sizeof(uint64_t);
	if (type.class == CLASS_ARRAY)
		array_measure(&type, nesting);
	return type;
}

static struct type type_read(Dwarf_Die *owner, int nesting)
{
	Dwarf_Die written;

	if (nesting > MAX_NESTING || !die_follow(owner, DW_AT_type, &written))
		return (struct type){ .class = CLASS_NONE };
	return type_describe(written, nesting);
}

struct type type_described_by(Dwarf_Die *die)
{
	return type_describe(*die, 0);
}

struct type type_pointer_to(const struct type *type)
{
	return (struct type){ .class = CLASS_POINTER,
			      .written = type->written,
			      .size = sizeof(uint64_t),
			      .indirections = type->indirections + 1 };
}

bool type_is_named(const struct type *type, const char *const *names)
{
	Dwarf_Die die = type->written;

	for (int i = 0;
	     die.addr && die.addr != type->die.addr && !type->indirections && i < MAX_NESTING;
	     i++) {
		if (dwarf_tag(&die) == DW_TAG_typedef &&
		    g_strv_contains(names, dwarf_diename(&die) ?: ""))
			return true;
		if (!die_follow(&die, DW_AT_type, &die))
			break;
	}
	return false;
}

struct type type_of(Dwarf_Die *die)
{
	return type_read(die, 0);
}

struct type type_inside(const struct type *type)
{
	struct type inner = *type;

	if (type->indirections)
		return --inner.indirections ? inner : type_describe(type->written, 0);
	if (type->class != CLASS_ARRAY ||
	    !dimension_read(inner.die, ++inner.dimension, &inner.length))
		return type_of(&inner.die);
	array_measure(&inner, 0);
	return inner;
}

bool type_is_signed(const struct type *type)
{
	Dwarf_Die die = type->die;

	return type->class == CLASS_SIGNED ||
	       (type->class == CLASS_CHARACTER &&
		die_number(&die, DW_AT_encoding, 0) == DW_ATE_signed_char);
}

bool type_is_enum(const struct type *type)
{
	Dwarf_Die die = type->die;

	return die.addr && dwarf_tag(&die) == DW_TAG_enumeration_type;
}

static bool definition_find(Dwarf_Die *parent, const char *name, Dwarf_Die *found, int nesting)
{
	for (Dwarf_Die die = die_child(parent); die.addr; die = die_next(die)) {
		if (dwarf_tag(&die) == DW_TAG_namespace && nesting < MAX_NESTING &&
		    definition_find(&die, name, found, nesting + 1))
			return true;
		if (class_of(&die) == CLASS_RECORD && !dwarf_hasattr(&die, DW_AT_declaration) &&
		    !g_strcmp0(dwarf_diename(&die), name)) {
			*found = die;
			return true;
		}
	}
	return false;
}

/* Unrelated files may each have a struct of one name. Then it is not known which is meant. */
static Dwarf_Die *definition_search(struct object *object, const char *name)
{
	Dwarf_Die top, die, first = { 0 };

	for (Dwarf_CU *unit = NULL;
	     dwarf_get_units(object->dwarf, unit, &unit, NULL, NULL, NULL, NULL) == 0;) {
		object_full_unit(object, unit, &top);
		if (!definition_find(&top, name, &die, 0))
			continue;
		if (!first.addr)
			first = die;
		if (dwarf_bytesize(&die) != dwarf_bytesize(&first) ||
		    die_number(&die, DW_AT_decl_line, 0) != die_number(&first, DW_AT_decl_line, 0))
			return NULL;
	}
	return first.addr ? g_memdup2(&first, sizeof(first)) : NULL;
}

void type_complete(struct type *type, struct object *object, GHashTable *cache)
{
	const char *name = type->class == CLASS_RECORD ? dwarf_diename(&type->die) : NULL;
	Dwarf_Die *found;

	if (!name || !dwarf_hasattr(&type->die, DW_AT_declaration))
		return;
	if (!g_hash_table_lookup_extended(cache, name, NULL, (void **)&found)) {
		found = definition_search(object, name);
		g_hash_table_insert(cache, g_strdup(name), found);
	}
	if (found) {
		type->die = *found;
		type->size = die_number(found, DW_AT_byte_size, 0);
	}
}

static void name_append(GString *out, Dwarf_Die die, int nesting);

static void name_append_inner(GString *out, Dwarf_Die die, int nesting)
{
	if (nesting < MAX_NESTING && die_follow(&die, DW_AT_type, &die))
		name_append(out, die, nesting + 1);
	else
		g_string_append(out, "void");
}

static void name_append(GString *out, Dwarf_Die die, int nesting)
{
	int tag = dwarf_tag(&die);
	uint64_t length;

	switch (tag) {
	case DW_TAG_pointer_type:
	case DW_TAG_reference_type:
	case DW_TAG_rvalue_reference_type:
		name_append_inner(out, die, nesting);
		g_string_append(out, g_str_has_suffix(out->str, "*") ? "" : " ");
		g_string_append_c(out, tag == DW_TAG_pointer_type ? '*' : '&');
		return;
	case DW_TAG_array_type:
		name_append_inner(out, die, nesting);
		for (uint32_t i = 0; dimension_read(die, i, &length); i++)
			g_string_append_printf(out, "[%.0" G_GUINT64_FORMAT "]", length);
		return;
	case DW_TAG_const_type:
	case DW_TAG_volatile_type:
	case DW_TAG_restrict_type:
	case DW_TAG_atomic_type:
		name_append_inner(out, die, nesting);
		return;
	case DW_TAG_subroutine_type:
		g_string_append(out, "function");
		return;
	default:
		g_string_append(out, tag == DW_TAG_structure_type     ? "struct "
				     : tag == DW_TAG_union_type	      ? "union "
				     : tag == DW_TAG_enumeration_type ? "enum "
								      : "");
		g_string_append(out, dwarf_diename(&die) ?: "{...}");
	}
}

char *type_name(const struct type *type)
{
	GString *name = g_string_new(type->written.addr ? "" : "void");

	if (type->written.addr)
		name_append(name, type->written, 0);
	for (uint32_t i = 0; i < type->indirections; i++)
		g_string_append(name, g_str_has_suffix(name->str, "*") ? "*" : " *");
	return g_string_free(name, FALSE);
}

static void member_place(struct member *member, bool big_endian)
{
	Dwarf_Die *die = &member->die;
	Dwarf_Attribute location;
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_attr(die, DW_AT_data_member_location, &location)) {
		if (dwarf_getlocation(&location, &ops, &count) == 0 && count == 1 &&
		    ops->atom == DW_OP_plus_uconst)
			member->bit_offset += 8 * ops->number;
		else
			member->is_virtual = true;
	}
	member->bits = die_number(die, DW_AT_bit_size, 0);
	member->bit_offset += die_number(die, DW_AT_data_bit_offset, 0);
	if (!dwarf_hasattr(die, DW_AT_bit_offset))
		return;

	/* The older attribute counts from the top bit of a unit, whatever the byte order. */
	uint64_t from_top = die_number(die, DW_AT_bit_offset, 0);
	uint64_t unit = 8 * die_number(die, DW_AT_byte_size, type_of(die).size);

	member->bit_offset += big_endian ? from_top : unit - from_top - member->bits;
}

struct member_walk {
	GArray *members;
	bool big_endian;
	unsigned int visits;
};

static void members_add(struct member_walk *walk, Dwarf_Die record, const struct member *outer,
			int nesting)
{
	static const int tags[] = { DW_TAG_member, DW_TAG_inheritance };

	for (size_t i = 0; i < G_N_ELEMENTS(tags) && nesting < MAX_NESTING; i++) {
		for (Dwarf_Die die = die_child(&record); die.addr && walk->visits < MAX_MEMBERS;
		     die = die_next(die)) {
			if (dwarf_tag(&die) != tags[i] || dwarf_hasattr(&die, DW_AT_declaration))
				continue;

			struct member member = { dwarf_diename(&die), die, outer->bit_offset, 0,
						 outer->is_virtual };

			walk->visits++;
			member_place(&member, walk->big_endian);
			if (member.name && !dwarf_hasattr(&die, DW_AT_artificial))
				g_array_append_val(walk->members, member);
			else if (!member.name && type_of(&die).class == CLASS_RECORD)
				members_add(walk, type_of(&die).die, &member, nesting + 1);
		}
	}
}

GArray *type_members(const struct type *record, bool big_endian)
{
	struct member_walk walk = { array_new(struct member), big_endian, 0 };

	members_add(&walk, record->die, &(struct member){ 0 }, 0);
	return walk.members;
}

struct map_span type_add_enumerators(const struct type *type, struct map *map)
{
	uint32_t first = map->enumerators->len;
	Dwarf_Die parent = type->die;

	if (!type_is_enum(type))
		return (struct map_span){ first, 0 };
	for (Dwarf_Die die = die_child(&parent); die.addr; die = die_next(die))
		if (dwarf_tag(&die) == DW_TAG_enumerator)
			map_add(enumerator, map, die_number(&die, DW_AT_const_value, 0),
				map_intern_text(map, dwarf_diename(&die)));
	return (struct map_span){ first, map->enumerators->len - first };
}
