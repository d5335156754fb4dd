#include "preprocess/values/fields.h"

#include <inttypes.h>
#include <string.h>

#include "lib/map/probe_definition.h"

/* The kernel's limits, from kernel/trace/trace_probe.h, less what every definition needs. */
#define MAX_FETCH 63
#define MAX_NAME 32
#define MAX_ROWS (MAP_MAX_FIELDS - 2)
#define MAX_SIZE 3000
#define MAX_LENGTH 2800
#define MAX_DEREFERENCES 8 /* in 7.3; older kernels take a few more */

/* Adding this to anything but a rare accident gives an address that cannot be read. */
#define FAR_AWAY "+0xa5a5a5a5a5a5a5a"

void fields_init(struct fields *fields, struct map *map, struct object *object, uint64_t address)
{
	*fields = (struct fields){ .map = map,
				   .object = object,
				   .address = address,
				   .rows = array_new(struct map_field) };
}

void fields_clear(struct fields *fields)
{
	g_array_unref(fields->rows);
}

void fields_reset(struct fields *fields)
{
	g_array_set_size(fields->rows, 0);
	fields->size = fields->length = 0;
	fields->is_full = false;
}

bool fields_can_spare(const struct fields *fields, size_t size)
{
	return fields->size + size <= MAX_SIZE * 3 / 4;
}

/* A uprobe counts "@+N" from its own place in the file, so N is not the variable's place there. */
static char *global_spell(const struct fields *fields, const struct term *global, uint64_t addend)
{
	bool user = fields->object->kind == OBJECT_USER;
	const char *anchor = global->text;
	uint64_t offset = 0;

	if (!anchor && !object_probe_place(fields->object, user ? fields->address : global->number,
					   &anchor, &offset))
		return NULL;
	if (user)
		return g_strdup_printf("@+%" PRId64, (int64_t)(offset + global->number + addend -
							       fields->address));
	return g_strdup_printf("@%s%+" PRId64, anchor, (int64_t)(offset + addend));
}

static char *term_spell(const struct fields *fields, const struct term *term);

static char *load_spell(const struct fields *fields, const struct term *load)
{
	uint64_t addend;
	const struct term *base = term_split(load->left, &addend);

	if (base->kind == TERM_ADDRESS)
		return global_spell(fields, base, addend);

	g_autofree char *inner = base->bits == 64 ? term_spell(fields, base) : NULL;
	bool negative = (int64_t)addend < 0;

	if (!inner)
		return NULL;
	return g_strdup_printf("%c%s%" PRIu64 "(%s)", negative ? '-' : '+',
			       load->flags & LOAD_USER ? "u" : "", negative ? -addend : addend,
			       inner);
}

static char *term_spell(const struct fields *fields, const struct term *term)
{
	switch (term->kind) {
	case TERM_NUMBER:
		return g_strdup_printf("\\%" PRId64, (int64_t)term->number);
	case TERM_SOURCE:
		return g_strdup(term->text);
	case TERM_LOAD:
		return load_spell(fields, term);
	default:
		return NULL;
	}
}

static bool name_is_taken(const struct fields *fields, const char *name)
{
	array_each (struct map_field, row, fields->rows)
		if (g_str_equal(row->name, name))
			return true;
	return !definition_field_name_is_valid(name) || g_str_equal(name, MAP_FIELD_CONTROL) ||
	       g_str_equal(name, MAP_FIELD_END);
}

static const char *name_choose(const struct fields *fields, const char *wanted)
{
	g_autofree char *plain = g_strcanon(g_strndup(wanted ?: "", MAX_NAME - strlen("_999_")),
					    G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
	char name[MAX_NAME + 1];

	g_strlcpy(name, plain, sizeof(name));
	/* Sites can share an event only if their fields' names are the same, so count from 1. */
	for (unsigned int i = 1; name_is_taken(fields, name); i++)
		g_snprintf(name, sizeof(name), "_%u%s%s", i, wanted ? "_" : "", plain);
	return map_intern(fields->map, name);
}

static uint32_t row_find(const struct fields *fields, const char *fetch, const char *type)
{
	for (uint32_t i = 0; fetch && i < fields->rows->len; i++)
		if (g_str_equal(fields_at(fields, i)->fetch, fetch) &&
		    g_str_equal(fields_at(fields, i)->type, type))
			return i;
	return MAP_NONE;
}

static bool fetch_fits(const char *fetch, const char *type)
{
	/* A probe's definition spells "@+N" as "+N(%ip)". */
	return fetch &&
	       strlen(fetch) + (strstr(fetch, "@+") ? strlen("(%ip)") : 0) + 1 + strlen(type) <=
		       MAX_FETCH;
}

static uint32_t row_add(struct fields *fields, const char *name, struct map_field row, size_t size)
{
	uint32_t old = row_find(fields, row.fetch, row.type);

	if (old != MAP_NONE || !fetch_fits(row.fetch, row.type))
		return old;
	row.name = name_choose(fields, name);
	row.fetch = map_intern(fields->map, row.fetch);
	row.type = map_intern(fields->map, row.type);

	size_t length = strlen(row.name) + strlen(row.fetch) + strlen(row.type) + strlen(" =:");

	if (fields->rows->len >= MAX_ROWS || fields->size + size > MAX_SIZE ||
	    fields->length + length > MAX_LENGTH) {
		fields->is_full = true;
		return MAP_NONE;
	}
	fields->size += size;
	fields->length += length;
	return array_append(fields->rows, &row);
}

static struct map_field row_of(const char *fetch, const char *type)
{
	return (struct map_field){ "", fetch, type, MAP_NONE, MAP_NONE };
}

static uint32_t fault_check_add(struct fields *fields, const char *fetch)
{
	g_autofree char *beyond = g_strdup_printf(FAR_AWAY "(%s)", fetch);
	/* This says as much, but it copies a string if the word happens to point at one. */
	g_autofree char *near = g_strdup_printf("+0(%s)", fetch);

	return row_add(fields, NULL, row_of(fetch_fits(beyond, "string") ? beyond : near, "string"),
		       sizeof(uint32_t));
}

/* Which reads are vouched for. A fault check speaks for every pointer on the way too. */
enum vouch {
	VOUCH_LOAD = 1 << 0,
	VOUCH_POINTER = 1 << 1, /* the last one, apart from what it points at */
};

static uint32_t load_add(struct fields *fields, const char *name, const struct term *load,
			 const char *type, size_t size, unsigned int vouch)
{
	g_autofree char *fetch = load_spell(fields, load);
	struct map_field row = row_of(fetch, type);
	uint64_t addend;
	const struct term *base = term_split(load->left, &addend);

	if (!fetch_fits(fetch, type))
		return MAP_NONE;
	if (!(load->flags & LOAD_MAY_FAULT) || base->kind == TERM_ADDRESS)
		return row_add(fields, name, row, size);
	row.pointer = base->kind == TERM_LOAD ? load_add(fields, NULL, base, "x64", 8,
							 vouch & VOUCH_POINTER ? VOUCH_LOAD : 0)
					      : fields_add_number(fields, NULL, base, 64, 'x');
	if (row.pointer == MAP_NONE)
		return MAP_NONE;
	if (vouch & VOUCH_LOAD && (row.fault_check = fault_check_add(fields, fetch)) == MAP_NONE)
		return MAP_NONE;

	uint32_t position = row_add(fields, name, row, size);

	if (position != MAP_NONE && vouch & VOUCH_LOAD)
		fields_at(fields, position)->fault_check = row.fault_check;
	return position;
}

uint32_t fields_add_number(struct fields *fields, const char *name, const struct term *term,
			   unsigned int bits, char style)
{
	bool is_part = term->kind == TERM_BITS;
	const struct term *whole = is_part ? term->left : term;
	unsigned int wanted = is_part ? MIN(bits, term->bits) : bits;
	bool is_even = wanted >= 8 && !(wanted & (wanted - 1));
	unsigned int size = whole->kind != TERM_LOAD && !is_part && is_even ? wanted : whole->bits;
	g_autofree char *type =
		wanted >= size ? g_strdup_printf("%c%u", style, size)
			       : g_strdup_printf("b%u@%u/%u", wanted,
						 is_part ? (unsigned int)term->number : 0, size);

	if (whole->kind == TERM_LOAD)
		return load_add(fields, name, whole, type, size / 8, VOUCH_LOAD);

	g_autofree char *fetch = term_spell(fields, whole);

	return row_add(fields, name, row_of(fetch, type), size / 8);
}

uint32_t fields_add_memory(struct fields *fields, const char *name, const struct term *load,
			   const char *type, size_t size)
{
	/* A string tells of its own fault, but to a kprobe an empty one in user memory is one. */
	unsigned int vouch = !g_str_has_suffix(type, "string")	   ? VOUCH_LOAD
			     : fields->object->kind == OBJECT_USER ? VOUCH_POINTER
								   : VOUCH_POINTER | VOUCH_LOAD;

	return load->kind == TERM_LOAD ? load_add(fields, name, load, type, size, vouch) : MAP_NONE;
}

uint32_t fields_add_trusted(struct fields *fields, const struct term *term, const char *type)
{
	g_autofree char *fetch = term_spell(fields, term);
	unsigned int depth = 0;

	for (const char *at = fetch; at && (at = strchr(at, '(')); at++)
		depth++;
	return depth > MAX_DEREFERENCES
		       ? MAP_NONE
		       : row_add(fields, NULL, row_of(fetch, type), sizeof(uint64_t));
}

uint32_t fields_add_string_start(struct fields *fields, const char *name, const struct term *load,
				 unsigned int words)
{
	g_autofree char *type = g_strdup_printf("x64[%u]", words);
	uint32_t position =
		load_add(fields, name, load, type, 8 * words, VOUCH_POINTER | VOUCH_LOAD);
	uint32_t start = position == MAP_NONE ? MAP_NONE : fields_at(fields, position)->fault_check;

	/* A uprobe stores zeros for what it cannot read. */
	if (start == MAP_NONE || fields->object->kind == OBJECT_USER)
		return position;

	/* Strings of any length may share these fault checks, so this one is that of the longest.
	 */
	g_autofree char *last_word = load_spell(
		fields, term_load(term_add(load->left, 8 * (FIELDS_MAX_ELEMENTS - 1)), 64, 0));
	uint32_t end = fault_check_add(fields, last_word);

	fields_at(fields, start)->fault_check = end;
	return end == MAP_NONE ? MAP_NONE : position;
}

uint32_t fields_add_text(struct fields *fields, const char *name, const struct term *term,
			 const char *type)
{
	g_autofree char *fetch = term_spell(fields, term);

	return row_add(fields, name, row_of(fetch, type), sizeof(uint32_t));
}

bool fields_add_formula(struct fields *fields, const struct term *term, GString *formula)
{
	uint32_t position;

	switch (term->kind) {
	case TERM_ABSENT:
		return false;
	case TERM_NUMBER:
		g_string_append_printf(formula, "0x%" PRIx64, term->number);
		return true;
	case TERM_ADDRESS:
		g_string_append_printf(formula, FORMULA_BIAS ",0x%" PRIx64 ",add", term->number);
		return !term->text;
	case TERM_OPERATION:
		if (!fields_add_formula(fields, term->left, formula) ||
		    !fields_add_formula(fields, term->right, g_string_append_c(formula, ',')))
			return false;
		g_string_append_printf(formula, ",%s", formula_operator_names[term->operation]);
		return true;
	default:
		position = fields_add_number(fields, NULL, term, 64, 'x');
		g_string_append_printf(formula, "$%u", position);
		return position != MAP_NONE;
	}
}

struct map_span fields_commit(const struct fields *fields)
{
	struct map *map = fields->map;
	uint32_t first = map->fields->len, strings = 0;
	bool has_checks = false;

	array_each (struct map_field, row, fields->rows) {
		g_array_append_val(map->fields, *row);
		strings += g_str_has_suffix(row->type, "string");
		has_checks |= row->fault_check != MAP_NONE;
	}
	if (has_checks)
		map_add(field, map, MAP_FIELD_CONTROL, "+0(+0(\\0))", "string", MAP_NONE, MAP_NONE);
	if (strings > 1 || has_checks)
		map_add(field, map, MAP_FIELD_END, "$comm", "string", MAP_NONE, MAP_NONE);
	return (struct map_span){ first, map->fields->len - first };
}
