#include "preprocess/values/type_lookup.h"

#include <stdlib.h>
#include <string.h>

#include "preprocess/values/die.h"

#define MAX_NESTING 16

struct type_query {
	int tag; /* 0 for any */
	const char *name;
	enum type_choice choice;
	char *spelling; /* as a base type */
};

static int compare_words(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* The same for "unsigned long" and GCC's "long unsigned int". */
static char *base_type_spelling(const char *name)
{
	g_auto(GStrv) words = g_strsplit(name, " ", -1);
	GString *spelling = g_string_new(NULL);

	qsort(words, g_strv_length(words), sizeof(*words), compare_words);
	for (char **word = words; *word; word++)
		if (!g_str_equal(*word, "int"))
			g_string_append(spelling, *word);
	return g_string_free(spelling, FALSE);
}

static bool die_answers(Dwarf_Die *die, const struct type_query *query)
{
	int tag = dwarf_tag(die);
	bool has_tag = tag == DW_TAG_structure_type || tag == DW_TAG_union_type ||
		       tag == DW_TAG_class_type || tag == DW_TAG_enumeration_type;

	if (!query->tag && tag == DW_TAG_base_type) {
		g_autofree char *spelling = base_type_spelling(dwarf_diename(die) ?: "?");

		return g_str_equal(spelling, query->spelling);
	}
	return (query->tag ? tag == query->tag : has_tag || tag == DW_TAG_typedef) &&
	       !g_strcmp0(dwarf_diename(die), query->name) &&
	       !dwarf_hasattr(die, DW_AT_declaration);
}

static bool children_search(Dwarf_Die *parent, const struct type_query *query, int nesting,
			    Dwarf_Die *found)
{
	for (Dwarf_Die die = die_child(parent); die.addr; die = die_next(die)) {
		if (die_answers(&die, query)) {
			*found = die;
			return true;
		}
		if (dwarf_tag(&die) == DW_TAG_namespace && nesting < MAX_NESTING &&
		    children_search(&die, query, nesting + 1, found))
			return true;
	}
	return false;
}

static bool types_agree(Dwarf_Die *a, Dwarf_Die *b)
{
	return type_described_by(a).size == type_described_by(b).size;
}

static Dwarf_Die *object_search(struct object *object, const struct type_query *query)
{
	Dwarf_Die top, die, first = { 0 };

	for (Dwarf_CU *unit = NULL;
	     object->dwarf &&
	     dwarf_get_units(object->dwarf, unit, &unit, NULL, NULL, NULL, NULL) == 0;) {
		object_full_unit(object, unit, &top);
		if (!children_search(&top, query, 0, &die))
			continue;
		if (first.addr && !types_agree(&first, &die))
			return NULL;
		first = first.addr ? first : die;
		if (query->choice == TYPE_FIRST)
			break;
	}
	return first.addr ? g_memdup2(&first, sizeof(first)) : NULL;
}

static struct type_query query_read(const char *name)
{
	static const struct {
		const char *word;
		int tag;
	} keywords[] = { { "struct ", DW_TAG_structure_type },
			 { "union ", DW_TAG_union_type },
			 { "class ", DW_TAG_class_type },
			 { "enum ", DW_TAG_enumeration_type } };

	for (size_t i = 0; i < G_N_ELEMENTS(keywords); i++)
		if (g_str_has_prefix(name, keywords[i].word))
			return (struct type_query){ .tag = keywords[i].tag,
						    .name = name + strlen(keywords[i].word) };
	return (struct type_query){ .name = name };
}

bool type_lookup(struct object *object, Dwarf_Die *unit, const char *name, enum type_choice choice,
		 GHashTable *cache, struct type *type)
{
	g_autofree char *key = g_strdup_printf("(%s) in %s", name, object->name);
	g_autofree char *spelling = base_type_spelling(name);
	struct type_query query = query_read(name);
	Dwarf_Die near, *found = &near;

	*type = (struct type){ .class = CLASS_NONE };
	if (g_str_equal(name, "void"))
		return true;
	query.choice = choice;
	query.spelling = spelling;
	if (!(unit && children_search(unit, &query, 0, &near)) &&
	    !g_hash_table_lookup_extended(cache, key, NULL, (void **)&found)) {
		found = object_search(object, &query);
		g_hash_table_insert(cache, g_steal_pointer(&key), found);
	}
	if (found)
		*type = type_described_by(found);
	return found;
}
