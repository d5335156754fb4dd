#include "preprocess/values/value_rows.h"

#include <string.h>

#include "preprocess/values/counted_string.h"
#include "preprocess/values/dentry_path.h"

/* What $vars and its like show of an array, and of a record. */
#define MAX_WILD_ELEMENTS 8
#define MAX_WILD_MEMBERS 8
#define MAX_MEMBERS 48
/* What they show of a string, in words. */
#define MAX_WILD_WORDS 8

/* One value in the making. */
struct draft {
	struct display *display;
	const char *name;
	struct type type;
	struct map_type shown;
	GString *formula;
	const char *absence;
	struct subject subject;
};

static const struct expression *expression_of(const struct display *display)
{
	return display->request->expression;
}

static uint32_t type_enter(struct fetch_requests *requests, const struct type *type,
			   struct map_type shown)
{
	g_autofree char *name = type->written.addr ? type_name(type) : NULL;
	g_autofree char *key = g_strdup_printf(
		"%p %u %u %u %u %s", shown.format == FORMAT_ENUM ? type->die.addr : NULL,
		shown.format, shown.flags, shown.bits, shown.length, name ?: "");
	uint32_t index = GPOINTER_TO_UINT(g_hash_table_lookup(requests->types, key)) - 1;

	if (index != MAP_NONE)
		return index;
	shown.name = map_intern_text(requests->map, name);
	if (shown.format == FORMAT_ENUM)
		shown.enumerators = type_add_enumerators(type, requests->map);
	index = array_append(requests->map->types, &shown);
	g_hash_table_insert(requests->types, g_steal_pointer(&key), GUINT_TO_POINTER(index + 1));
	return index;
}

static struct map_value *display_find(const struct display *display, const char *name)
{
	const struct map *map = display->requests->map;

	for (uint32_t i = display->first; i < map->values->len; i++)
		if (g_str_equal(map_value(map, i)->name, name))
			return map_value(map, i);
	return NULL;
}

static void draft_enter(struct draft *draft)
{
	struct display *display = draft->display;
	struct map *map = display->requests->map;
	struct subject *subject = &draft->subject;

	subject->name = map_intern_text(map, draft->name);
	subject->other_name =
		draft->name == display->request->name ? expression_of(display)->body : "";
	subject->type = type_enter(display->requests, &draft->type, draft->shown);
	subject->formula = map_intern(map, draft->absence ? "" : draft->formula->str);
	subject->per_cpu = display->per_cpu;
	subject->cpu = display->around->cpu;
	if (draft->absence)
		subject->field = MAP_NONE;
	g_array_append_val(display->subjects, *subject);
	g_hash_table_add(display->list->value_names, (char *)subject->name);
	display->request->fetched |= !draft->absence;
	display->request->absence = draft->absence ?: display->request->absence;

	struct map_value *old = display_find(display, subject->name);
	bool continues = old && display->per_cpu && subject->cpu > 0;
	g_autofree char *formula = g_strconcat(continues ? old->formula : "", subject->formula,
					       display->per_cpu ? ";" : "", NULL);

	if (continues)
		old->formula = map_intern(map, formula);
	else if (display->first + MAP_MAX_VALUES <= map->values->len)
		display->list->crowded = true;
	else if (!old)
		map_add(value, map, .name = subject->name, .type = subject->type,
			.expression = map_intern_text(map, subject->other_name),
			.formula = map_intern(map, formula),
			.absence = map_intern(map, draft->absence));
}

/* If not, the draft says why. */
static bool draft_can_fetch(struct draft *draft, const struct term *term)
{
	if (term->kind == TERM_ABSENT)
		draft->absence = term->text;
	else if (draft->display->elsewhere &&
		 (term->kind != TERM_NUMBER || draft->display->unplaced))
		draft->absence = ABSENT_UNREACHABLE;
	return !draft->absence;
}

static void draft_take_field(struct draft *draft, uint32_t field)
{
	draft->subject.field = field;
	g_string_printf(draft->formula, "$%u", field);
	if (field == MAP_NONE)
		draft->absence = ABSENT_UNREACHABLE;
}

static bool draft_is_filtered(const struct draft *draft)
{
	const struct filter *filter = draft->display->list->filter;

	return filter_mentions(filter, draft->name) ||
	       filter_mentions(filter, expression_of(draft->display)->body);
}

static char style_of(const struct map_type *shown)
{
	if (shown->format == FORMAT_HEX || shown->format == FORMAT_FLOAT ||
	    shown->format == FORMAT_SYMBOL)
		return 'x';
	return shown->flags & TYPE_SIGNED ? 's' : 'u';
}

static void draft_number(struct draft *draft, const struct term *term)
{
	struct fields *fields = draft->display->fields;
	const struct term *base = term_split(term, &draft->subject.addend);
	/* A constant needs no field, and sites that differ only in those can share an event. */
	bool needs_field = term->kind != TERM_NUMBER || draft_is_filtered(draft);

	if (!draft_can_fetch(draft, term))
		return;
	if (needs_field && base->bits >= draft->shown.bits) {
		/* A field that is not the value must not pass for it, read without us. */
		draft_take_field(draft,
				 fields_add_number(fields, base == term ? draft->name : NULL, base,
						   draft->shown.bits, style_of(&draft->shown)));
		if (base != term)
			g_string_append_printf(draft->formula, ",0x%" G_GINT64_MODIFIER "x,add",
					       draft->subject.addend);
	} else if (!fields_add_formula(fields, term, draft->formula)) {
		draft->absence = ABSENT_UNREACHABLE;
	}
}

/* `element` is described by `shown` already. */
static void draft_array(struct draft *draft, const struct term *load, uint64_t length,
			uint64_t most)
{
	g_autofree char *type =
		g_strdup_printf("%c%u[%u]", style_of(&draft->shown), draft->shown.bits,
				(unsigned int)MIN(length ?: most, most));

	draft->shown.length = MIN(length ?: most, most);
	draft->shown.flags |= draft->shown.length != length ? TYPE_CUT : 0;
	if (!draft_can_fetch(draft, load))
		return;
	/* The kernel has no arrays in user memory, but most machines need no telling. */
	draft_take_field(draft,
			 fields_add_memory(draft->display->fields, draft->name,
					   term_load(load->left, 64, load->flags & ~LOAD_USER),
					   type, draft->shown.length * draft->shown.bits / 8));
}

/*
 * The kernel drops an event whose strings come to a page, and a uprobe warns of it too. A char *
 * may well point into such a buffer, so its start is fetched as an array, unless more is asked for.
 */
static void draft_string_start(struct draft *draft, const struct term *load)
{
	struct fields *fields = draft->display->fields;
	unsigned int words = !expression_is_wildcard(expression_of(draft->display)) &&
					     fields_can_spare(fields, 8 * FIELDS_MAX_ELEMENTS)
				     ? FIELDS_MAX_ELEMENTS
				     : MAX_WILD_WORDS;

	draft->shown.length = 8 * words;
	draft->shown.flags |= TYPE_CUT;
	if (draft_can_fetch(draft, load))
		draft_take_field(draft, fields_add_string_start(fields, draft->name, load, words));
}

static void draft_whole_string(struct draft *draft, const struct term *load,
			       const struct type *type)
{
	if (type->length > 1 && type->size <= MAP_MAX_LENGTH)
		draft->shown.length = type->size;
	if (draft_can_fetch(draft, load))
		draft_take_field(draft,
				 fields_add_memory(draft->display->fields, draft->name, load,
						   expression_of(draft->display)->user ? "ustring"
										       : "string",
						   sizeof(uint32_t)));
}

static void draft_string(struct draft *draft, const struct lvalue *lvalue)
{
	const struct expression *expression = expression_of(draft->display);
	unsigned int flags = expression->user ? LOAD_USER : 0;
	bool is_inline = lvalue->type.class >= CLASS_ARRAY ||
			 (lvalue->is_raw && lvalue->storage.pieces->kind == PIECE_MEMORY);
	struct lvalue text =
		is_inline ? *lvalue : lvalue_pointee(lvalue, flags, draft->display->around);
	const struct term *load = lvalue_memory(&text);
	/* Anyone who can feed a traced program a long string must not make the kernel warn. */
	bool may_warn = draft->display->fields->object->kind == OBJECT_USER;
	bool is_bounded =
		is_inline && !lvalue->is_raw &&
		(!may_warn || expression_is_wildcard(expression) ||
		 (lvalue->type.length > 1 && lvalue->type.size <= 8 * FIELDS_MAX_ELEMENTS));
	bool needs_all = (expression->cast.kind && !may_warn) || expression->user ||
			 draft_is_filtered(draft);
	uint64_t addend = 0;

	if (load->left)
		term_split(load->left, &addend);
	draft->shown = (struct map_type){ .format = FORMAT_STRING, .bits = 8 };
	if (!addend && (!is_inline || lvalue->is_raw))
		draft->shown.flags = TYPE_INDIRECT;
	if (needs_all || (is_bounded && !expression_is_wildcard(expression)))
		draft_whole_string(draft, load, &lvalue->type);
	else if (is_bounded)
		draft_array(draft, load, lvalue->type.length, FIELDS_MAX_ELEMENTS);
	else
		draft_string_start(draft, load);
}

static void draft_text(struct draft *draft, const struct term *term, const char *type)
{
	draft->shown = (struct map_type){ .format = FORMAT_STRING, .bits = 8 };
	if (draft_can_fetch(draft, term))
		draft_take_field(draft,
				 fields_add_text(draft->display->fields, draft->name, term, type));
}

static void draft_add_second_part(struct draft *draft, const struct term *term)
{
	if (!draft->absence && draft_can_fetch(draft, term) &&
	    !fields_add_formula(draft->display->fields, term,
				g_string_append_c(draft->formula, '|')))
		draft->absence = ABSENT_UNREACHABLE;
}

/* False if it is no such string. */
static bool draft_counted_string(struct draft *draft, const struct lvalue *lvalue)
{
	const struct surroundings *around = draft->display->around;
	struct lvalue pointer, length;

	if (!counted_string_split(lvalue, around, &pointer, &length))
		return false;

	struct lvalue text = lvalue_pointee(&pointer, 0, around);

	draft->shown = (struct map_type){ .format = FORMAT_STRING,
					  .flags = TYPE_COUNTED | TYPE_INDIRECT,
					  .bits = 8 };
	draft_string_start(draft, lvalue_memory(&text));
	draft_add_second_part(draft, lvalue_read(&length, 64, around));
	return true;
}

/* `unsigned char` is any byte, so it takes a name like d_name.name to show that it is text. */
static bool draft_holds_name(const struct draft *draft, const struct type *inside)
{
	Dwarf_Die die = inside->die;

	return inside->class == CLASS_UNSIGNED && inside->size == 1 &&
	       !g_strcmp0(dwarf_diename(&die), "unsigned char") &&
	       (g_str_has_suffix(draft->name, "name") ||
		g_str_has_suffix(expression_of(draft->display)->body, "name"));
}

static void draft_name_pointer(struct draft *draft, const struct lvalue *lvalue)
{
	draft_string(draft, lvalue);
	draft->shown.flags |= TYPE_NAME;
	draft_add_second_part(draft, lvalue_read(lvalue, 64, draft->display->around));
}

/* An address is in network order, in the value itself or where that points. */
static void draft_address(struct draft *draft, const struct lvalue *lvalue, bool is_ipv6)
{
	const struct surroundings *around = draft->display->around;
	struct fields *fields = draft->display->fields;
	bool points = lvalue->type.class == CLASS_POINTER ||
		      (is_ipv6 && lvalue->is_raw && lvalue->storage.pieces->kind != PIECE_MEMORY);
	struct lvalue address = points ? lvalue_pointee(lvalue, 0, around) : *lvalue;

	if (!is_ipv6) {
		draft->shown =
			(struct map_type){ .format = FORMAT_IPV4,
					   .flags = fields->object->big_endian ? 0 : TYPE_SWAPPED,
					   .bits = 32 };
		draft_number(draft, lvalue_read(&address, 32, around));
		return;
	}
	draft->shown = (struct map_type){ .format = FORMAT_IPV6, .bits = 64 };
	draft_number(draft, lvalue_read(&address, 64, around));
	address.offset += 64;
	draft_add_second_part(draft, lvalue_read(&address, 64, around));
}

static void draft_path(struct draft *draft, const struct lvalue *lvalue)
{
	const struct surroundings *around = draft->display->around;
	struct path_fields path;

	draft->shown = (struct map_type){ .format = FORMAT_PATH, .bits = 8 };
	if (!draft_can_fetch(draft, kernel_path_dentry(lvalue, around)))
		return;
	if (!kernel_path_add(draft->display->fields, lvalue, around, &path)) {
		draft->absence = ABSENT_UNREACHABLE;
		return;
	}
	draft->subject.field = path.chains[0].dentries[0];
	path_fields_append(draft->formula, &path);
}

static bool name_is_status(const char *name)
{
	static const char *const names[] = { "ret", "retval", "rc",	"res", "result",
					     "err", "error",  "status", "r",   NULL };

	return g_strv_contains(names, name);
}

static uint32_t flags_of_typedef(const struct type *type, bool big_endian)
{
	static const char *const big[] = { "__be16", "__be32", "__be64", NULL };
	static const char *const little[] = { "__le16", "__le32", "__le64", NULL };
	static const char *const modes[] = { "umode_t", "mode_t", "__mode_t", "__kernel_mode_t",
					     NULL };

	return (type_is_named(type, big_endian ? little : big) ? TYPE_SWAPPED : 0) |
	       (type_is_named(type, modes) ? TYPE_OCTAL : 0);
}

static struct map_type shown_of(const struct draft *draft, const struct type *type,
				unsigned int bits)
{
	static const uint8_t formats[] = {
		[CLASS_SIGNED] = FORMAT_DECIMAL,  [CLASS_UNSIGNED] = FORMAT_DECIMAL,
		[CLASS_BOOLEAN] = FORMAT_BOOLEAN, [CLASS_CHARACTER] = FORMAT_CHARACTER,
		[CLASS_FLOAT] = FORMAT_FLOAT,	  [CLASS_POINTER] = FORMAT_HEX,
	};

	if (type->class == CLASS_NONE || type->class > CLASS_POINTER || type->size > 8 ||
	    (type->size & (type->size - 1)) || (type->class == CLASS_FLOAT && type->size < 4))
		return (struct map_type){ 0 };
	return (struct map_type){
		.format = type_is_enum(type) ? FORMAT_ENUM : formats[type->class],
		.bits = bits && bits <= 64 ? bits : 8 * type->size,
		.flags =
			(type_is_signed(type) ? TYPE_SIGNED : 0) |
			(type->class == CLASS_POINTER ? TYPE_ERRNO : 0) |
			(bits ? 0
			      : flags_of_typedef(type, draft->display->fields->object->big_endian)),
	};
}

static void shown_cast(struct map_type *shown, const struct cast *cast, bool keeps_size)
{
	if (!cast->kind)
		return;
	if (cast->bits && !(keeps_size && shown->bits < cast->bits))
		shown->bits = cast->bits;
	shown->format = cast->kind == CAST_SYMBOL ? FORMAT_SYMBOL
			: cast->style == 'x'	  ? FORMAT_HEX
			: cast->style == 'c'	  ? FORMAT_CHARACTER
						  : FORMAT_DECIMAL;
	shown->flags = cast->style == 's' ? TYPE_SIGNED : cast->style == 'o' ? TYPE_OCTAL : 0;
}

static bool draft_is_status(const struct draft *draft)
{
	const struct expression *expression = expression_of(draft->display);
	const struct map_type *shown = &draft->shown;

	if (shown->bits < 32 || !(shown->flags & TYPE_SIGNED || shown->bits == 64) ||
	    (shown->format != FORMAT_DECIMAL && shown->format != FORMAT_HEX))
		return false;
	return expression->root == ROOT_RESULT ? !expression->steps->len
					       : name_is_status(draft->name);
}

static void draft_scalar(struct draft *draft, const struct lvalue *lvalue)
{
	const struct cast *cast = &expression_of(draft->display)->cast;
	struct map_type natural = shown_of(draft, &lvalue->type, lvalue->bits);

	draft->shown =
		natural.bits ? natural : (struct map_type){ .format = FORMAT_HEX, .bits = 64 };
	if (!natural.bits && !lvalue->is_raw && !cast->kind) {
		draft->shown.bits = 0;
		draft->absence = lvalue_read(lvalue, 8, draft->display->around)->kind == TERM_ABSENT
					 ? ABSENT_OPTIMISED
					 : ABSENT_UNREACHABLE;
		return;
	}
	shown_cast(&draft->shown, cast, natural.bits);

	const struct term *term =
		lvalue_read(lvalue, natural.bits ?: draft->shown.bits, draft->display->around);

	if (cast->kind == CAST_SYMBOL_NAME) {
		draft_text(draft, term, "symstr");
		return;
	}
	/* A number that is made wider keeps its value, signed or not. */
	if (natural.bits && cast->bits > natural.bits && cast->style == 's')
		draft->shown.flags = natural.flags & TYPE_SIGNED;
	if (cast->kind == CAST_BITS) {
		term = term_bits(term_bits(term, 0, draft->shown.bits), cast->shift, cast->width);
		draft->shown.bits = cast->width;
	}
	draft->shown.flags |= draft_is_status(draft) ? TYPE_ERRNO : 0;
	draft_number(draft, term);
}

static void draft_fill(struct draft *draft, const struct lvalue *lvalue)
{
	const struct expression *expression = expression_of(draft->display);
	const struct cast *cast = &expression->cast;
	enum type_class class = lvalue->type.class;
	struct type inside = { .class = CLASS_NONE };

	if (class == CLASS_POINTER || class == CLASS_ARRAY)
		inside = type_inside(&lvalue->type);
	if (expression->root == ROOT_TEXT) {
		draft_text(draft, lvalue->storage.pieces->term, "string");
	} else if (cast->kind == CAST_IPV4 || cast->kind == CAST_IPV6) {
		draft_address(draft, lvalue, cast->kind == CAST_IPV6);
	} else if (cast->kind == CAST_PATH) {
		draft_path(draft, lvalue);
	} else if (!cast->kind && class == CLASS_POINTER && draft_holds_name(draft, &inside)) {
		draft_name_pointer(draft, lvalue);
	} else if (cast->kind == CAST_STRING || (!cast->kind && inside.class == CLASS_CHARACTER)) {
		draft_string(draft, lvalue);
	} else if (cast->length) {
		bool points =
			class == CLASS_POINTER || lvalue->storage.pieces->kind != PIECE_MEMORY;
		struct lvalue array =
			points ? lvalue_pointee(lvalue, 0, draft->display->around) : *lvalue;

		shown_cast(&draft->shown, cast, false);
		draft_array(draft, lvalue_memory(&array), cast->length, FIELDS_MAX_ELEMENTS);
	} else if (class == CLASS_ARRAY && !cast->kind && shown_of(draft, &inside, 0).bits) {
		draft->shown = shown_of(draft, &inside, 0);
		draft->shown.flags |= draft_holds_name(draft, &inside) ? TYPE_NAME : 0;
		if (draft->shown.format == FORMAT_ENUM && !draft->display->requests->list_only)
			draft->type = inside;
		draft_array(draft, lvalue_memory(lvalue), lvalue->type.length,
			    expression_is_wildcard(expression) || !lvalue->type.length
				    ? MAX_WILD_ELEMENTS
				    : FIELDS_MAX_ELEMENTS);
	} else if (class >= CLASS_ARRAY && !cast->kind) {
		const struct term *first = lvalue_read(lvalue, 8, draft->display->around);

		if (draft_can_fetch(draft, first) && !draft->display->requests->list_only)
			draft->absence = ABSENT_AGGREGATE;
	} else {
		draft_scalar(draft, lvalue);
	}
}

static GArray *members_of(const struct display *display, const struct type *record)
{
	return type_members(record, display->fields->object->big_endian);
}

/* How many values a type makes, or any number above `most`. */
static unsigned int leaves_count(const struct display *display, const struct type *type,
				 unsigned int most)
{
	if (type->class != CLASS_RECORD || most == 0 || type_is_counted_string(type))
		return 1;

	g_autoptr(GArray) members = members_of(display, type);
	unsigned int count = 0;

	array_each (struct member, member, members) {
		struct type own = type_of(&member->die);

		if (count <= most)
			count += leaves_count(display, &own, most - MAX(count, 1));
	}
	return MAX(count, 1);
}

static void display_add_parts(struct display *display, const char *name,
			      const struct lvalue *lvalue, int levels)
{
	g_autoptr(GArray) members = levels && lvalue->type.class == CLASS_RECORD
					    ? members_of(display, &lvalue->type)
					    : NULL;
	enum cast_kind cast = expression_of(display)->cast.kind;
	g_autoptr(GString) formula = g_string_new(NULL);
	struct draft draft = { .display = display,
			       .name = name,
			       .type = lvalue->type,
			       .formula = formula,
			       .subject.field = MAP_NONE };

	if (display->requests->list_only)
		fields_reset(display->fields);
	if ((!cast || cast == CAST_STRING) && draft_counted_string(&draft, lvalue)) {
		draft_enter(&draft);
	} else if (!members || !members->len) {
		draft_fill(&draft, lvalue);
		draft_enter(&draft);
	}
	if (!members)
		return;
	array_each (struct member, member, members) {
		g_autofree char *inner = *name == '*' && name[1] != '*'
						 ? g_strconcat(name + 1, "->", member->name, NULL)
						 : g_strconcat(name, ".", member->name, NULL);
		struct lvalue part = lvalue_member(lvalue, member, display->around);
		struct type declared = type_of(&member->die);

		display_add_parts(display, inner, &part,
				  declared.class == CLASS_RECORD ? levels - 1 : 0);
	}
}

static bool record_refuse(const struct display *display, const struct lvalue *record,
			  GError **error)
{
	const struct expression *expression = expression_of(display);
	g_autoptr(GArray) members = members_of(display, &record->type);
	g_autoptr(GPtrArray) names = g_ptr_array_new();
	g_autofree char *type = type_name(&record->type);

	array_each (struct member, member, members)
		g_ptr_array_add(names, (char *)member->name);
	caret_set(error, ERROR_FAILED, expression->text, expression->root_at,
		  "%s is too large to fetch whole: name a member", type);
	caret_offer(error, "", "members", names);
	return false;
}

static bool lvalue_fits_address(const struct lvalue *lvalue, enum cast_kind cast)
{
	return (cast != CAST_IPV4 && cast != CAST_IPV6) || !lvalue->type.size ||
	       lvalue->type.class == CLASS_POINTER ||
	       lvalue->type.size >= (cast == CAST_IPV4 ? 4 : 16);
}

bool display_add(struct display *display, const char *name, const struct lvalue *lvalue,
		 GError **error)
{
	const struct expression *expression = expression_of(display);
	bool is_wild = expression_is_wildcard(expression);
	unsigned int most =
		is_wild && !display->requests->list_only ? MAX_WILD_MEMBERS : MAX_MEMBERS;
	bool splits = lvalue->type.class == CLASS_RECORD && !expression->cast.kind &&
		      (!display->requests->list_only || lvalue->storage.count > 1);

	if (expression->cast.kind == CAST_SYMBOL_NAME &&
	    display->fields->object->kind == OBJECT_USER)
		return caret_fail(error, ERROR_FAILED, expression->text, expression->cast.at,
				  "only the kernel's own addresses have a symstr");
	if (expression->cast.kind == CAST_PATH &&
	    (display->fields->object->kind == OBJECT_USER || !lvalue_has_path(lvalue)))
		return caret_fail(error, ERROR_FAILED, expression->text, expression->cast.at,
				  "only the kernel's struct file, path and dentry have a path");
	if (!lvalue_fits_address(lvalue, expression->cast.kind))
		return caret_fail(error, ERROR_FAILED, expression->text, expression->cast.at,
				  "this has %" G_GUINT64_FORMAT
				  " bytes, too few for such an address",
				  lvalue->type.size);
	if (splits && leaves_count(display, &lvalue->type, most) > most) {
		if (!is_wild)
			return record_refuse(display, lvalue, error);
		splits = false;
	}
	if (!is_wild || !display_find(display, name))
		display_add_parts(display, name, lvalue, splits ? (int)most : 0);
	return true;
}

void display_add_absent(struct display *display, const char *name)
{
	struct map *map = display->requests->map;

	array_add(struct subject, display->subjects, .name = name,
		  .other_name = expression_of(display)->body, .type = MAP_NONE, .field = MAP_NONE);
	if (!display_find(display, name) && map->values->len < display->first + MAP_MAX_VALUES)
		map_add(value, map, .name = map_intern_text(map, name),
			.expression = map_intern_text(map, expression_of(display)->body),
			.formula = "", .absence = ABSENT_OPTIMISED,
			.type = type_enter(display->requests, &(struct type){ .class = CLASS_NONE },
					   (struct map_type){ 0 }));
}
