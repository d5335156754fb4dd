#include "lib/trace/value.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "lib/map/formula.h"
#include "lib/map/literal.h"
#include "lib/trace/value_path.h"
#include "lib/util/errno_names.h"
#include "lib/util/log.h"
#include "lib/util/text.h"

#define PAGE 4096ULL

bool value_is_result(const struct map *map, const struct map_site *site,
		     const struct map_value *value)
{
	if (site->kind != SITE_RETURN)
		return false;
	if (*value->expression || site->request == MAP_NONE || !g_str_equal(value->name, "arg1"))
		return g_str_equal(value->expression, VALUE_RESULT_NAME);

	/* An old map has no expressions, but its SPEC shows what the first value is. */
	const char *first = strchr(map_request(map, site->request)->spec, ' ');

	return first && g_str_has_prefix(first + strspn(first, " "), VALUE_RESULT_NAME);
}

static const struct map_site *site_of(const struct reading *reading)
{
	return map_site(reading->map, reading->hit.site);
}

static bool reading_is_of_user(const struct reading *reading)
{
	return map_site_object(reading->map, site_of(reading))->kind == OBJECT_USER;
}

static const struct map_field *field_row(const struct reading *reading, uint32_t position)
{
	return map_field(reading->map, site_of(reading)->fields.first + position);
}

/* The reader has checked that every field lies within the record. */
static uint64_t element_read(const struct reading *reading, const struct tep_format_field *field,
			     uint32_t index, int size)
{
	const uint8_t *bytes =
		(const uint8_t *)reading->record->data + field->offset + index * size;
	bool big_endian = tep_is_file_bigendian(reading->event->tep);
	uint64_t number = 0;

	for (int i = 0; i < MIN(size, 8); i++)
		number = number << 8 | bytes[big_endian ? i : size - 1 - i];
	return number;
}

/* Where a string is in the record. */
struct extent {
	uint32_t offset, size;
};

static bool field_is_string(const struct tep_format_field *field)
{
	return field && field->flags & TEP_FIELD_IS_DYNAMIC && field->size == 4;
}

static struct extent extent_of(const struct reading *reading, uint32_t position)
{
	const struct tep_format_field *field = reading->fields[position];
	uint32_t both = field_is_string(field) ? element_read(reading, field, 0, 4) : 0;

	return (struct extent){ both & 0xffff, both >> 16 };
}

/*
 * When a pointer on the way to a string cannot be read, the kernel leaves the field claiming all
 * the room that is left, and puts the next string in the same place.
 */
static bool string_was_abandoned(const struct reading *reading, uint32_t position)
{
	struct extent own = extent_of(reading, position);

	for (uint32_t i = position + 1; own.size && i < site_of(reading)->fields.count; i++)
		if (field_is_string(reading->fields[i]))
			return extent_of(reading, i).offset == own.offset;
	return false;
}

/* The position of one of the two fields that end a site's, or MAP_NONE. */
static uint32_t helper_find(const struct reading *reading, const char *name, uint32_t from_end)
{
	uint32_t count = site_of(reading)->fields.count;

	return count > from_end && g_str_equal(field_row(reading, count - 1 - from_end)->name, name)
		       ? count - 1 - from_end
		       : MAP_NONE;
}

static bool pointer_is_wild(uint64_t pointer)
{
	return pointer < VALUE_LEAST_POINTER || pointer >= (uint64_t)-VALUE_MAX_ERRNO;
}

/* Some kernels, such as Debian's 5.10, leave no sign of a pointer that they could not follow. */
static void unchecked_faults_announce(const struct reading *reading)
{
	static bool is_announced;
	uint32_t control = is_announced ? MAP_NONE : helper_find(reading, MAP_FIELD_CONTROL, 1);

	if (control == MAP_NONE || extent_of(reading, control).size)
		return;
	is_announced = true;
	log_notice("the traced kernel does not report faults, so a value that is read through a "
		   "pointer to unmapped memory shows as zero or stale");
}

static bool field_read(const void *context, uint64_t position, uint64_t *number);

static bool field_is_sound(const struct reading *reading, uint64_t position)
{
	if (position >= site_of(reading)->fields.count || !reading->fields[position])
		return false;

	const struct map_field *row = field_row(reading, position);
	uint64_t pointer;

	if (row->pointer != MAP_NONE &&
	    (!field_read(reading, row->pointer, &pointer) || pointer_is_wild(pointer)))
		return false;
	if (row->fault_check != MAP_NONE)
		unchecked_faults_announce(reading);
	return row->fault_check == MAP_NONE || !string_was_abandoned(reading, row->fault_check);
}

static bool field_read(const void *context, uint64_t position, uint64_t *number)
{
	const struct reading *reading = context;

	if (!field_is_sound(reading, position))
		return false;
	*number = element_read(reading, reading->fields[position], 0,
			       reading->fields[position]->size);
	return true;
}

uint64_t value_load_bias(const struct reading *reading)
{
	const struct tep_format_field *field = tep_find_field(
		reading->event,
		map_site_is_return_probe(site_of(reading)) ? "__probe_func" : "__probe_ip");
	uint64_t address = field ? element_read(reading, field, 0, field->size) : 0;

	/* Loading moves code by whole pages, and the kernel may move a probe by a few bytes. */
	return (address - site_of(reading)->address + PAGE / 2) & -PAGE;
}

static const char *formula_of(const struct reading *reading, const struct map_value *value,
			      bool second)
{
	return formula_select(value->formula, reading->hit.cpu, second);
}

static bool part_read(const struct reading *reading, const struct map_value *value, bool second,
		      uint64_t *number)
{
	struct formula_inputs inputs = { field_read, reading,
					 strstr(value->formula, FORMULA_BIAS)
						 ? value_load_bias(reading)
						 : 0 };

	return formula_evaluate(formula_of(reading, value, second), &inputs, number);
}

bool value_read_number(const struct reading *reading, const struct map_value *value,
		       uint64_t *number)
{
	return part_read(reading, value, false, number);
}

/* That of a string or an array, whose formula is one field. */
static uint64_t position_of(const struct reading *reading, const struct map_value *value)
{
	const char *formula = formula_of(reading, value, false);

	return *formula == '$' ? g_ascii_strtoull(formula + 1, NULL, 10) : MAP_NONE;
}

bool value_read_word(const struct reading *reading, const struct map_value *value, uint32_t index,
		     uint64_t *word)
{
	uint64_t position = position_of(reading, value);

	if (!field_is_sound(reading, position) ||
	    index >= reading->fields[position]->size / sizeof(*word))
		return false;
	*word = element_read(reading, reading->fields[position], index, sizeof(*word));
	return true;
}

struct printer {
	GString *out;
	const struct reading *reading;
	const struct map_type *type;
	bool json;
	bool *is_cut;
	bool plain; /* see value_append_readable_json() */
};

static void print_absence(const struct printer *printer, const char *reason)
{
	if (printer->json) {
		g_string_append(printer->out, "null");
		return;
	}
	g_string_append_c(printer->out, '<');
	text_append_printable(printer->out, reason);
	g_string_append_c(printer->out, '>');
}

/* JSON needs more escaped than its own rules ask, since it too is read on terminals. */
static void append_json_string(GString *out, const char *bytes)
{
	g_autofree char *text = g_utf8_make_valid(bytes, -1);

	g_string_append_c(out, '"');
	for (const char *at = text; *at; at = g_utf8_next_char(at)) {
		gunichar character = g_utf8_get_char(at);

		if (character == '"' || character == '\\')
			g_string_append_printf(out, "\\%c", *at);
		else if (character > 0xffff || g_unichar_isprint(character))
			g_string_append_unichar(out, character);
		else
			g_string_append_printf(out, "\\u%04x", character);
	}
	g_string_append_c(out, '"');
}

static void append_quoted(GString *out, const char *text, char quote)
{
	g_autoptr(GString) escaped = g_string_new(NULL);

	for (; *text; text++) {
		const char *special = strchr("\n\t\r\\", *text);

		if (special || *text == quote)
			g_string_append_c(escaped, '\\');
		g_string_append_c(escaped, *text == '\n'   ? 'n'
					   : *text == '\t' ? 't'
					   : *text == '\r' ? 'r'
							   : *text);
	}
	g_string_append_c(out, quote);
	text_append_printable(out, escaped->str);
	g_string_append_c(out, quote);
}

static void print_name(const struct printer *printer, const char *name)
{
	if (printer->json)
		append_json_string(printer->out, name);
	else
		text_append_printable(printer->out, name);
}

static void print_hex(const struct printer *printer, uint64_t number)
{
	g_string_append_printf(printer->out, printer->json ? "\"0x%" PRIx64 "\"" : "0x%" PRIx64,
			       number);
}

/* In user space -1 only says that errno is set. */
static void print_errno(const struct printer *printer, uint64_t number)
{
	const char *name = errno_symbol(-number);

	if (name && !printer->json &&
	    (number != UINT64_MAX || !reading_is_of_user(printer->reading)))
		g_string_append_printf(printer->out, " (%s)", name);
}

static void print_float(const struct printer *printer, uint64_t number)
{
	bool is_single = printer->type->bits == 32;
	char format[8], text[G_ASCII_DTOSTR_BUF_SIZE];
	double real;
	float single;

	memcpy(&real, &number, sizeof(real));
	memcpy(&single, &(uint32_t){ number }, sizeof(single));
	real = is_single ? single : real;
	/* The fewest digits that give the same number back. */
	for (int digits = 6; digits <= 17; digits++) {
		g_snprintf(format, sizeof(format), "%%.%dg", digits);

		double back =
			g_ascii_strtod(g_ascii_formatd(text, sizeof(text), format, real), NULL);

		if (is_single ? (float)back == single : back == real)
			break;
	}
	if (isfinite(real))
		g_string_append(printer->out, text);
	else
		print_name(printer, text);
}

static bool print_enumerator(const struct printer *printer, uint64_t number)
{
	const struct map *map = printer->reading->map;

	span_each (i, printer->type->enumerators) {
		if ((map_enumerator(map, i)->number ^ number) & bits_mask(printer->type->bits))
			continue;
		print_name(printer, map_enumerator(map, i)->name);
		return true;
	}
	return false;
}

static bool print_symbol(const struct printer *printer, uint64_t address)
{
	struct tep_handle *tep = printer->reading->event->tep;
	const char *name = tep_find_function(tep, address);
	uint64_t offset = address - tep_find_function_address(tep, address);
	g_autofree char *text =
		name ? g_strdup_printf(offset ? "%s+0x%" PRIx64 : "%s", name, offset) : NULL;

	if (text)
		print_name(printer, text);
	return text;
}

static void print_address(const struct printer *printer, int family, const void *bytes)
{
	char text[INET6_ADDRSTRLEN];

	print_name(printer, inet_ntop(family, bytes, text, sizeof(text)));
}

static bool print_octal(const struct printer *printer, uint64_t number)
{
	if (!(printer->type->flags & TYPE_OCTAL) || printer->plain)
		return false;
	g_string_append_printf(printer->out, printer->json ? "\"%#" PRIo64 "\"" : "%#" PRIo64,
			       number & bits_mask(printer->type->bits));
	return true;
}

/* False if the type has no special form for this number. */
static bool print_special(const struct printer *printer, uint64_t number)
{
	switch (printer->type->format) {
	case FORMAT_ENUM:
		return print_enumerator(printer, number);
	case FORMAT_SYMBOL:
		return print_symbol(printer, number);
	case FORMAT_IPV4:
		print_address(printer, AF_INET, &(uint32_t){ htonl(number) });
		return true;
	case FORMAT_FLOAT:
		print_float(printer, number);
		return true;
	case FORMAT_BOOLEAN:
		if (number <= 1)
			g_string_append(printer->out, number ? "true" : "false");
		return number <= 1;
	case FORMAT_CHARACTER:
		if (!printer->json && !number)
			g_string_append(printer->out, "'\\0'");
		else if (!printer->json)
			append_quoted(printer->out, (char[]){ (char)number, 0 }, '\'');
		return !printer->json;
	default:
		return print_octal(printer, number);
	}
}

static void print_number(const struct printer *printer, uint64_t number)
{
	const struct map_type *type = printer->type;

	if (!printer->plain || type->format == FORMAT_IPV4)
		number = type_swap_bytes(type, number & bits_mask(type->bits));
	number = bits_extend(number, type->bits, type->flags & TYPE_SIGNED);
	if (print_special(printer, number))
		return;
	if (type->format == FORMAT_HEX || type->format == FORMAT_SYMBOL)
		print_hex(printer, number);
	else
		g_string_append_printf(printer->out,
				       type->flags & TYPE_SIGNED ? "%" PRId64 : "%" PRIu64, number);
	if (type->flags & TYPE_ERRNO)
		print_errno(printer, number);
}

static void print_array(const struct printer *printer, const struct tep_format_field *field)
{
	int size = MAX(printer->type->bits / 8, 1);

	g_string_append_c(printer->out, '[');
	for (int i = 0; i < field->size / size; i++) {
		g_string_append(printer->out, i ? "," : "");
		print_number(printer, element_read(printer->reading, field, i, size));
	}
	*printer->is_cut = printer->type->flags & TYPE_CUT;
	g_string_append(printer->out, *printer->is_cut && !printer->json ? ",...]" : "]");
}

/* A string that outgrew what the kernel had measured takes the room of those after it. */
static bool string_was_cut(const struct reading *reading, uint32_t position)
{
	uint32_t end = helper_find(reading, MAP_FIELD_END, 0);
	struct extent own = extent_of(reading, position);

	return end != MAP_NONE && !extent_of(reading, end).size &&
	       extent_of(reading, end).offset == own.offset + own.size;
}

/* A kprobe gives no bytes for an empty string in user memory, as it does for a fault. */
static bool string_is_empty(const struct reading *reading, uint32_t position)
{
	uint32_t control = helper_find(reading, MAP_FIELD_CONTROL, 1);

	return field_row(reading, position)->fault_check != MAP_NONE && control != MAP_NONE &&
	       string_was_abandoned(reading, control);
}

static void print_text(const struct printer *printer, struct extent extent, bool may_go_on)
{
	g_autofree char *text =
		g_strndup((char *)printer->reading->record->data + extent.offset, extent.size);

	*printer->is_cut |= may_go_on && strlen(text) == extent.size;
	if (printer->json) {
		append_json_string(printer->out, text);
		return;
	}
	append_quoted(printer->out, text, '"');
	g_string_append(printer->out, *printer->is_cut ? "..." : "");
}

static bool print_whole_string(const struct printer *printer, uint32_t position)
{
	const struct reading *reading = printer->reading;
	struct extent extent = extent_of(reading, position);

	if (!field_is_sound(reading, position) ||
	    extent.offset + extent.size > (uint32_t)reading->record->size ||
	    (extent.size ? string_was_abandoned(reading, position)
			 : !string_is_empty(reading, position)))
		return false;
	extent.size = MIN(extent.size, printer->type->length ?: extent.size);
	*printer->is_cut = string_was_cut(reading, position);
	print_text(printer, extent, false);
	return true;
}

/* An array may run into a page that cannot be read, where a kprobe leaves stale bytes. */
static uint32_t array_sound_size(const struct reading *reading, uint32_t position)
{
	const struct map_field *row = field_row(reading, position);
	uint32_t size = reading->fields[position]->size;
	uint64_t pointer;

	if (row->fault_check == MAP_NONE || field_is_sound(reading, row->fault_check) ||
	    !field_read(reading, row->pointer, &pointer))
		return size;
	pointer += g_ascii_strtoll(row->fetch, NULL, 10);
	return MIN(size, (PAGE - pointer % PAGE) & -sizeof(pointer));
}

/*
 * A fault check reads a whole word, so it fails for a string in the last bytes before a gap. A
 * uprobe stores zeros for a fault, so any other byte is real.
 */
static bool string_ends_page(const struct printer *printer, uint32_t position)
{
	const struct reading *reading = printer->reading;
	const struct tep_format_field *field = reading->fields[position];
	uint64_t pointer;

	return reading_is_of_user(reading) && printer->type->flags & TYPE_INDIRECT &&
	       field_read(reading, field_row(reading, position)->pointer, &pointer) &&
	       field->size && element_read(reading, field, 0, 1);
}

static bool print_string(const struct printer *printer, uint64_t position)
{
	const struct reading *reading = printer->reading;
	const struct tep_format_field *field =
		position < site_of(reading)->fields.count ? reading->fields[position] : NULL;

	if (field_is_string(field))
		return print_whole_string(printer, position);
	if (!field_is_sound(reading, position) && !(field && string_ends_page(printer, position)))
		return false;
	print_text(printer, (struct extent){ field->offset, array_sound_size(reading, position) },
		   printer->type->flags & TYPE_CUT);
	return true;
}

/* Shows a char * that is null, or an error, as that. */
static bool print_wild_pointer(const struct printer *printer, uint64_t position)
{
	const struct reading *reading = printer->reading;
	uint64_t pointer;

	if (!(printer->type->flags & TYPE_INDIRECT) || position >= site_of(reading)->fields.count ||
	    !field_read(reading, field_row(reading, position)->pointer, &pointer) ||
	    !pointer_is_wild(pointer))
		return false;
	if (pointer)
		print_hex(printer, pointer);
	else
		g_string_append(printer->out, printer->json ? "null" : "NULL");
	print_errno(printer, pointer);
	return true;
}

static bool print_counted_string(const struct printer *printer, const struct map_value *value)
{
	const struct reading *reading = printer->reading;
	uint64_t position = position_of(reading, value), length;

	if (!part_read(reading, value, true, &length))
		return false;
	/* The pointer of an empty one leads nowhere. */
	if (!length) {
		print_text(printer, (struct extent){ 0 }, false);
		return true;
	}
	if (position >= site_of(reading)->fields.count || !reading->fields[position] ||
	    (!field_is_sound(reading, position) && !string_ends_page(printer, position)))
		return false;

	struct extent extent = { reading->fields[position]->offset,
				 MIN(length, array_sound_size(reading, position)) };

	/* It is shown only up to a zero byte. */
	*printer->is_cut = extent.size < length ||
			   memchr((char *)reading->record->data + extent.offset, 0, extent.size);
	print_text(printer, extent, false);
	return true;
}

static bool print_ipv6(const struct printer *printer, const struct map_value *value)
{
	bool big_endian = tep_is_file_bigendian(printer->reading->event->tep);
	uint64_t halves[2];

	for (int second = false; second <= true; second++) {
		if (!part_read(printer->reading, value, second, &halves[second]))
			return false;
		halves[second] =
			big_endian ? GUINT64_TO_BE(halves[second]) : GUINT64_TO_LE(halves[second]);
	}
	print_address(printer, AF_INET6, halves);
	return true;
}

static char *field_read_string(const void *context, uint64_t position)
{
	const struct reading *reading = context;

	if (!field_is_sound(reading, position))
		return NULL;

	struct extent extent = extent_of(reading, position);

	if (!extent.size || extent.offset + extent.size > (uint32_t)reading->record->size ||
	    string_was_abandoned(reading, position))
		return NULL;
	return g_strndup((char *)reading->record->data + extent.offset, extent.size);
}

static bool print_path(const struct printer *printer, const struct map_value *value)
{
	const struct field_source source = { field_read, field_read_string, printer->reading };
	struct path_fields path;

	if (!path_fields_parse(formula_of(printer->reading, value, false), &path))
		return false;

	g_autofree char *text = value_path_read(&path, &source, printer->is_cut);

	if (text && printer->json)
		append_json_string(printer->out, text);
	else if (text)
		append_quoted(printer->out, text, '"');
	return text;
}

static bool print_name_pointer(const struct printer *printer, const struct map_value *value)
{
	uint64_t pointer;

	if (!part_read(printer->reading, value, true, &pointer))
		return false;
	print_hex(printer, pointer);
	return true;
}

static bool print_fetched(const struct printer *printer, const struct map_value *value)
{
	const struct reading *reading = printer->reading;
	uint64_t position = position_of(reading, value), number;

	if (printer->type->format == FORMAT_IPV6 || printer->type->format == FORMAT_PATH)
		return (printer->type->format == FORMAT_IPV6 ? print_ipv6 : print_path)(printer,
											value);
	if (printer->type->flags & TYPE_COUNTED)
		return print_counted_string(printer, value);
	if (printer->type->flags & TYPE_NAME && printer->type->format == FORMAT_STRING &&
	    printer->plain)
		return print_name_pointer(printer, value);
	if (printer->type->format != FORMAT_STRING && !printer->type->length) {
		if (!value_read_number(reading, value, &number))
			return false;
		print_number(printer, number);
		return true;
	}
	if (printer->type->format == FORMAT_STRING ||
	    (printer->type->flags & TYPE_NAME && !printer->plain))
		return print_string(printer, position) || print_wild_pointer(printer, position);
	if (!field_is_sound(reading, position))
		return false;
	print_array(printer, reading->fields[position]);
	return true;
}

static void print_value(struct printer printer, const struct map_statement *statement,
			const struct map_value *value)
{
	bool needs_hit = strchr(value->formula, '$') || strstr(value->formula, FORMULA_BIAS);

	if (value->type != MAP_NONE)
		printer.type = map_type(printer.reading->map, value->type);
	if (*value->absence)
		print_absence(&printer, value->absence);
	else if (!printer.type ||
		 (needs_hit && formula_is_empty(formula_of(printer.reading, value, false))) ||
		 (needs_hit && statement->block != site_of(printer.reading)->block))
		print_absence(&printer, "not fetched");
	else if (!print_fetched(&printer, value))
		print_absence(&printer, "fault");
}

void value_append_text(GString *out, const struct reading *reading,
		       const struct map_statement *statement, const struct map_value *value)
{
	print_value((struct printer){ out, reading, .is_cut = &(bool){ false } }, statement, value);
}

bool value_append_json(GString *out, const struct reading *reading,
		       const struct map_statement *statement, const struct map_value *value)
{
	bool is_cut = false;

	print_value((struct printer){ out, reading, NULL, true, &is_cut, .plain = true }, statement,
		    value);
	return !is_cut;
}

bool value_append_readable_json(GString *out, const struct reading *reading,
				const struct map_statement *statement,
				const struct map_value *value)
{
	const struct map_type *type =
		value->type == MAP_NONE ? NULL : map_type(reading->map, value->type);

	if (!type || !(type->flags & (TYPE_SWAPPED | TYPE_OCTAL | TYPE_NAME)) ||
	    type->format == FORMAT_IPV4)
		return false;
	print_value((struct printer){ out, reading, .json = true, .is_cut = &(bool){ false } },
		    statement, value);
	return true;
}
