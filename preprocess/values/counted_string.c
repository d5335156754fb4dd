#include "preprocess/values/counted_string.h"

#include <dwarf.h>

#define MAX_NESTING 8

/* A type's name, as a glob, and the name of the member, at any depth, that has its length. */
static const struct {
	const char *type, *length;
} layouts[] = {
	{ "&str", "length" },
	{ "&mut str", "length" },
	{ "alloc::boxed::Box<str,*", "length" },
	{ "&std::path::Path", "length" },
	{ "&std::ffi::os_str::OsStr", "length" },
	{ "String", "len" },
	{ "PathBuf", "len" },
	{ "OsString", "len" },
	{ "string", "len" },
	{ "basic_string<char,*", "_M_string_length" },
	{ "basic_string_view<char,*", "_M_len" },
};

static bool type_is_rust_reference(const struct type *type)
{
	Dwarf_Die die = type->die;

	return type->class == CLASS_POINTER && !type->indirections &&
	       g_str_has_prefix(dwarf_diename(&die) ?: "", "&");
}

/* A struct of C's may have any of those names, and a `len` that means something else. */
static bool type_is_of_c(Dwarf_Die die)
{
	Dwarf_Die unit;
	int language = dwarf_diecu(&die, &unit, NULL, NULL) ? dwarf_srclang(&unit) : -1;

	return language != DW_LANG_Rust && language != DW_LANG_Go;
}

static const char *length_name(const struct type *given)
{
	struct type type = type_is_rust_reference(given) ? type_inside(given) : *given;
	const char *name = type.class == CLASS_RECORD ? dwarf_diename(&type.die) : NULL;

	for (size_t i = 0; name && i < G_N_ELEMENTS(layouts); i++)
		if (g_pattern_match_simple(layouts[i].type, name) &&
		    (*layouts[i].length == '_' || !type_is_of_c(type.die)))
			return layouts[i].length;
	return NULL;
}

bool type_is_counted_string(const struct type *type)
{
	return length_name(type);
}

/* The first member with that name or, if `name` is NULL, the first that is a pointer. */
static bool member_search(const struct lvalue *record, const char *name,
			  const struct surroundings *around, int nesting, struct lvalue *found)
{
	g_autoptr(GArray) members = type_members(&record->type, false);

	array_each (struct member, member, members) {
		struct lvalue part = lvalue_member(record, member, around);

		if (name ? g_str_equal(member->name, name) : part.type.class == CLASS_POINTER) {
			*found = part;
			return true;
		}
		if (part.type.class == CLASS_RECORD && nesting < MAX_NESTING &&
		    member_search(&part, name, around, nesting + 1, found))
			return true;
	}
	return false;
}

bool counted_string_split(const struct lvalue *string, const struct surroundings *around,
			  struct lvalue *pointer, struct lvalue *length)
{
	const char *name = length_name(&string->type);

	if (!name)
		return false;

	struct lvalue record =
		string->type.class == CLASS_POINTER ? lvalue_pointee(string, 0, around) : *string;

	lvalue_complete(&record, around);
	return member_search(&record, NULL, around, 0, pointer) &&
	       member_search(&record, name, around, 0, length) && length->type.size == 8;
}
